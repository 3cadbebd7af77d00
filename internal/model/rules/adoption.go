package rules

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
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

	Spec AdoptionSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AdoptionSpec says which owners adopt which children.
type AdoptionSpec struct {
	CommonSpec `json:",inline"`
	// The kind of the owners.
	// +kubebuilder:validation:XValidation:rule="!(self.apiVersion.startsWith('apps/') && self.kind in ['Deployment', 'StatefulSet', 'DaemonSet']) && !(self.apiVersion.startsWith('batch/') && self.kind == 'Job')",message="Deployments, StatefulSets, DaemonSets and Jobs claim their pods by other rules, which Sexton would fight"
	Owner KindRef `json:"owner"`
	// Where an owner has its selector: a label selector, a plain map or a selector string.
	// +kubebuilder:default=".spec.selector"
	SelectorPath Path `json:"selectorPath,omitempty"`
	// The kinds of the children.
	// +kubebuilder:default={{apiVersion: v1, kind: Pod}}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Children []KindRef `json:"children,omitempty"`
}

// Adoption is a compiled AdoptionRule.
type Adoption struct {
	Common
	Owner    kinds.Kind
	Selector fieldpath.Field
	Children []kinds.Kind
}

// HasChildKind reports whether the rule's owners take children of a kind, given by its key.
func (a *Adoption) HasChildKind(key string) bool {
	return slices.ContainsFunc(a.Children, func(kind kinds.Kind) bool { return kind.Key() == key })
}

// CompileAdoption compiles the fact of an AdoptionRule.
func CompileAdoption(fact *pb.Object) *Adoption {
	var (
		spec AdoptionSpec
		c    compiler
	)
	c.decode(fact, &spec)
	rule := &Adoption{Common: c.common(fact, spec.CommonSpec), Owner: c.watch("spec.owner", spec.Owner)}
	rule.Selector = c.read("spec.selectorPath", rule.Owner, fieldpath.Selector, cmp.Or(spec.SelectorPath, ".spec.selector"))
	for _, child := range spec.Children {
		rule.Children = append(rule.Children, c.watch("spec.children", child))
	}
	if slices.Contains([]string{kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, "Job.batch"}, rule.Owner.Key()) { // as in the CRD, which `sexton plan` does not ask
		c.fail("spec.owner", errors.New("this kind claims its pods by other rules, which Sexton would fight"))
	}
	rule.Targets = rule.Children
	c.finish(&rule.Common)
	return rule
}
