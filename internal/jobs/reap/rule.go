// +groupName=sexton.dev
// +versionName=v1alpha1

package reap

import (
	"errors"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ReapRule deletes what is stamped with another instance's id than the current one.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sexton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Key",type=string,JSONPath=`.spec.instance.key`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.counts.matched`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.counts.waiting`
// +kubebuilder:printcolumn:name="On Hold",type=integer,JSONPath=`.status.counts.held`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ReapRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status rules.Status `json:"status,omitzero"`
}

// Spec says which objects carry a stamp, and which stamp is the current one.
type Spec struct {
	rules.DeletingSpec       `json:",inline"`
	rules.RequiredNamespaces `json:",inline"`
	// Selects objects by their labels.
	// +kubebuilder:validation:XValidation:rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="must not be empty"
	Selector rules.Selector `json:"selector"`
	// The kinds to reap, in the order in which deletes are issued.
	// +kubebuilder:default={{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}, {apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Service}, {apiVersion: v1, kind: Pod}}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Kinds    []rules.KindRef `json:"kinds,omitempty"`
	Instance InstanceSpec    `json:"instance"`
	// How long the cause must last before the delete.
	// +kubebuilder:default="1m"
	Grace rules.Duration `json:"grace,omitempty"`
}

// InstanceSpec says where the stamps and the current id are.
type InstanceSpec struct {
	// The annotation that holds an object's stamp, or the label if there is no such annotation.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Key     string    `json:"key"`
	Current CurrentID `json:"current"`
	// Keep ids that were first seen after the current one was set, and hold those of unknown order for approval.
	// +kubebuilder:default=false
	SpareNewer bool `json:"spareNewer,omitempty"`
}

// CurrentID says where the id of the live instance comes from.
// +kubebuilder:validation:XValidation:rule="[has(self.value), has(self.configMapKeyRef), has(self.leaseRef)].filter(given, given).size() == 1",message="give exactly one of value, configMapKeyRef and leaseRef"
type CurrentID struct {
	// The id itself.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.trim() != ''",message="must not be empty"
	Value string `json:"value,omitempty"`
	// A key of a ConfigMap.
	ConfigMapKeyRef *KeyRef `json:"configMapKeyRef,omitempty"`
	// A Lease, whose holder is the id.
	LeaseRef *ObjectRef `json:"leaseRef,omitempty"`
}

// ObjectRef names an object in the rule's cluster.
type ObjectRef struct {
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`
	Name string `json:"name"`
}

// KeyRef names a key of a ConfigMap.
type KeyRef struct {
	ObjectRef `json:",inline"`
	Key       rules.DataKey `json:"key"`
}

// RuleKind is the name of the job's kind of rule.
const RuleKind = "ReapRule"

var ruleKind = &rules.Kind{
	Name:      RuleKind,
	Traits:    rules.Traits{Deletes: true},
	Narrowing: []string{"instance.spareNewer"},
	Compiler:  compile,
}

// Compile compiles the fact of one of the job's rules.
func Compile(fact *pb.Object) *Rule { return ruleKind.Compile(fact).(*Rule) }

// RulesIn returns the job's rules in a set, sorted by name.
func RulesIn(set *rules.Set) []*Rule { return rules.Of[*Rule](set, RuleKind) }

// Rule is a compiled ReapRule.
type Rule struct {
	rules.Deleting
	// Stamp is where an object has the id of the instance that made it.
	Stamp      fieldpath.Field
	SpareNewer bool
	// Value is the current id, unless that is in the field Current of the object Source.
	Value   string
	Source  *pb.Ref
	Current fieldpath.Field
}

// IsSource reports whether an object holds the current id.
func (r *Rule) IsSource(ref *pb.Ref) bool { return r.Excepts(ref) }

// StampOf returns an object's stamp, or "" if it has none.
func (r *Rule) StampOf(object *pb.Object) string { return object.GetFields()[r.Stamp.Key].GetText() }

// CurrentID returns the current id, given the object that Source names or nil. The error says why there is none.
func (r *Rule) CurrentID(source *pb.Object) (string, error) {
	if r.Source == nil {
		return r.Value, nil
	}
	where := r.Source.GetKind() + " " + r.Source.GetNamespace() + "/" + r.Source.GetName()
	field := source.GetFields()[r.Current.Key]
	switch {
	case source == nil:
		return "", errors.New(where + " does not exist")
	case field.GetProblem() != "":
		return "", errors.New(where + ": " + field.GetProblem())
	case field.GetText() == "":
		return "", errors.New(where + " has no id at " + r.Current.Path.String())
	default:
		return field.GetText(), nil
	}
}

func compile(c *rules.Compiler) rules.Rule {
	var spec Spec
	c.Decode(&spec)
	key := spec.Instance.Key
	rule := &Rule{
		Deleting:   c.Deleting(spec.DeletingSpec, spec.Namespaces, spec.Grace),
		Stamp:      fieldpath.NewField(fieldpath.Stamp, "", fieldpath.Of("metadata", "annotations", key), fieldpath.Only{}),
		SpareNewer: spec.Instance.SpareNewer,
	}
	rule.Labels = c.Selector("spec.selector", spec.Selector)
	rule.AncestorFields = []fieldpath.Field{rule.Stamp}
	c.CheckKey("spec.instance.key", key)
	if key == rules.LastApplied {
		c.Fail("spec.instance.key", errors.New("that annotation holds an object's contents, which Sexton does not publish"))
	}
	rule.Targets = c.Targets("spec.kinds", spec.Kinds)
	for _, kind := range rule.Targets {
		c.NeedField(kind, rule.Stamp)
	}
	rule.compileCurrent(c, spec.Instance.Current)
	// The CRD refuses this too, but an edited CRD must not make a rule delete everything.
	if len(spec.Namespaces) == 0 || len(spec.Selector.MatchLabels)+len(spec.Selector.MatchExpressions) == 0 {
		c.Fail("spec", errors.New("namespaces and selector must not be empty"))
	}
	return rule
}

// compileCurrent notes where the current id comes from.
func (r *Rule) compileCurrent(c *rules.Compiler, current CurrentID) {
	r.Value = rules.Trim(current.Value)
	given := 0
	for _, isGiven := range []bool{current.Value != "", current.ConfigMapKeyRef != nil, current.LeaseRef != nil} {
		if isGiven {
			given++
		}
	}
	switch {
	case given > 1:
		c.Fail("spec.instance.current", errors.New("give exactly one of value, configMapKeyRef and leaseRef"))
	case current.ConfigMapKeyRef != nil:
		r.readCurrent(c, kinds.ConfigMap, current.ConfigMapKeyRef.ObjectRef, fieldpath.Of("data", string(current.ConfigMapKeyRef.Key)))
	case current.LeaseRef != nil:
		r.readCurrent(c, kinds.Lease, *current.LeaseRef, fieldpath.Of("spec", "holderIdentity"))
	case r.Value == "" || strings.ContainsFunc(r.Value, unicode.IsControl):
		c.Fail("spec.instance.current.value", errors.New("must be one line that is not empty"))
	}
}

// readCurrent takes the current id from a field of one object. The rule never reaps that object.
func (r *Rule) readCurrent(c *rules.Compiler, kind kinds.Kind, at ObjectRef, path fieldpath.Path) {
	r.Source = &pb.Ref{ApiVersion: kind.APIVersion, Kind: kind.Name, Namespace: at.Namespace, Name: at.Name}
	r.Except = r.Source
	only := fieldpath.Only{Namespace: at.Namespace, Name: at.Name}
	r.Current = c.NeedField(kind, fieldpath.NewField(fieldpath.Text, kind.APIVersion, path, only))
}
