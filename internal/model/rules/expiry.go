package rules

import (
	"cmp"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ExpiryRule deletes objects whose time is up.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sexton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="TTL",type=string,JSONPath=`.spec.ttl`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.counts.matched`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.counts.waiting`
// +kubebuilder:printcolumn:name="On Hold",type=integer,JSONPath=`.status.counts.held`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ExpiryRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ExpirySpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// ExpirySpec says which objects can expire.
// +kubebuilder:validation:XValidation:rule="!has(self.ttl) || has(self.selector) && (has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0 || has(self.selector.matchExpressions) && size(self.selector.matchExpressions) > 0)",message="with a ttl, the selector must not be empty"
type ExpirySpec struct {
	DeletingSpec `json:",inline"`
	// Globs on the namespace's name. System namespaces must be named literally.
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Namespaces []Glob `json:"namespaces,omitempty"`
	// The kinds whose objects can expire.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Kinds []KindRef `json:"kinds"`
	// Selects objects by their labels.
	// +optional
	Selector Selector `json:"selector,omitzero"`
	// The time to live of objects with no annotation. By default they never expire.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero"
	TTL Duration `json:"ttl,omitempty"`
	// How long before its delete an object gets an Event.
	// +kubebuilder:default="1h"
	WarnBefore Duration `json:"warnBefore,omitempty"`
	// The least time between Sexton seeing that an object is due and deleting it.
	// +kubebuilder:default="0s"
	Grace Duration `json:"grace,omitempty"`
}

// Expiry is a compiled ExpiryRule.
type Expiry struct {
	Deleting
	// TTL is empty for none.
	TTL        Duration
	WarnBefore time.Duration

	selector labels.Selector
}

// Selects reports whether an object is in the rule's scope, its namespace aside.
func (r *Expiry) Selects(object *pb.Object) bool {
	return r.Rank(object.GetRef()) >= 0 && r.selector.Matches(labels.Set(object.GetLabels()))
}

// CompileExpiry compiles the fact of an ExpiryRule.
func CompileExpiry(fact *pb.Object) *Expiry {
	var (
		spec ExpirySpec
		c    compiler
	)
	c.decode(fact, &spec)
	rule := &Expiry{
		Deleting: c.deleting(fact, spec.DeletingSpec, spec.Namespaces, cmp.Or(spec.Grace, "0s")),
		selector: c.selector("spec.selector", spec.Selector),
		TTL:      spec.TTL, WarnBefore: c.duration("spec.warnBefore", spec.WarnBefore, time.Hour),
	}
	for _, kind := range spec.Kinds {
		rule.Targets = append(rule.Targets, c.watch("spec.kinds", kind))
	}
	// The CRD refuses this too, but an edited CRD must not make a rule delete everything.
	if c.duration("spec.ttl", spec.TTL, time.Hour) <= 0 || spec.TTL != "" && rule.selector.Empty() {
		c.fail("spec.ttl", errors.New("must be longer than zero, and needs a selector that is not empty"))
	}
	c.finish(&rule.Common)
	return rule
}
