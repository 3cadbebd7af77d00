// +groupName=sexton.dev
// +versionName=v1alpha1

package adoption

import (
	"cmp"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// AdoptionRule gives owners the children that their selector matches, and takes away those that it no longer does.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sexton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.spec.owner.kind`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.counts.matched`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.counts.waiting`
// +kubebuilder:printcolumn:name="On Hold",type=integer,JSONPath=`.status.counts.held`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AdoptionRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status rules.Status `json:"status,omitzero"`
}

// Spec says which owners adopt which children.
type Spec struct {
	rules.CommonSpec `json:",inline"`
	// The kind of the owners.
	// +kubebuilder:validation:XValidation:rule="!(self.apiVersion.startsWith('apps/') && self.kind in ['Deployment', 'StatefulSet', 'DaemonSet']) && !(self.apiVersion.startsWith('batch/') && self.kind == 'Job')",message="Deployments, StatefulSets, DaemonSets and Jobs claim their pods by other rules, which Sexton would fight"
	Owner rules.KindRef `json:"owner"`
	// Where an owner has its selector: a label selector, a plain map or a selector string.
	// +kubebuilder:default=".spec.selector"
	SelectorPath rules.Path `json:"selectorPath,omitempty"`
	// The kinds of the children.
	// +kubebuilder:default={{apiVersion: v1, kind: Pod}}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Children []rules.KindRef `json:"children,omitempty"`
}

// RuleKind is the name of the job's kind of rule.
const RuleKind = "AdoptionRule"

var ruleKind = &rules.Kind{
	Name:      RuleKind,
	Narrowing: []string{"children"},
	Tempering: []string{"selectorPath"},
	Compiler:  compile,
}

// Compile compiles the fact of one of the job's rules.
func Compile(fact *pb.Object) *Rule { return ruleKind.Compile(fact).(*Rule) }

// RulesIn returns the job's rules in a set, sorted by name.
func RulesIn(set *rules.Set) []*Rule { return rules.Of[*Rule](set, RuleKind) }

// Rule is a compiled AdoptionRule. Its Targets are the kinds of the children.
type Rule struct {
	rules.Common
	Owner kinds.Kind
	// Selector is where an owner has its selector.
	Selector fieldpath.Field
}

// isOwnerKind reports whether an object is of the kind of the rule's owners.
func (r *Rule) isOwnerKind(object *pb.Object) bool {
	return r.Owner.Key() == kinds.KeyOf(object.GetRef())
}

// hasOwner reports whether an object, which is in a namespace or in none, may adopt and release under the rule.
func (r *Rule) hasOwner(object, namespace *pb.Object) bool {
	if !r.isOwnerKind(object) || object.GetDeleting() {
		return false
	}
	return object.GetRef().GetNamespace() == "" || r.Covers(namespace)
}

// selectorOf returns the field in which an owner has its selector.
func (r *Rule) selectorOf(owner *pb.Object) *pb.Field { return owner.GetFields()[r.Selector.Key] }

// claimsByOtherRules reports whether the controller of a kind claims other pods than just those that its selector matches.
func claimsByOtherRules(kind kinds.Kind) bool {
	workload := kinds.Workloads.Essential().WithKey(kind.Key())
	return kind.Key() == kinds.Job || (workload != nil && !workload.AdoptsBySelector)
}

func compile(c *rules.Compiler) rules.Rule {
	var spec Spec
	c.Decode(&spec)
	rule := &Rule{
		Common: c.Common(spec.CommonSpec),
		Owner:  c.Watch("spec.owner", spec.Owner),
	}
	rule.Selector = c.NeedPath("spec.selectorPath", rule.Owner, fieldpath.Selector, cmp.Or(spec.SelectorPath, ".spec.selector"))
	rule.Targets = c.WatchAll("spec.children", spec.Children)
	// The CRD refuses this too, but it may have been edited.
	if claimsByOtherRules(rule.Owner) {
		c.Fail("spec.owner", errors.New("this kind claims its pods by other rules, which Sexton would fight"))
	}
	return rule
}
