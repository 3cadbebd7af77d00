// +groupName=sexton.dev
// +versionName=v1alpha1

package expiry

import (
	"cmp"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/rules"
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

	Spec Spec `json:"spec"`
	// +optional
	Status rules.Status `json:"status,omitzero"`
}

// Spec says which objects can expire.
// +kubebuilder:validation:XValidation:rule="!has(self.ttl) || has(self.selector) && (has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0 || has(self.selector.matchExpressions) && size(self.selector.matchExpressions) > 0)",message="with a ttl, the selector must not be empty"
type Spec struct {
	rules.DeletingSpec       `json:",inline"`
	rules.OptionalNamespaces `json:",inline"`
	// The kinds whose objects can expire.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Kinds []rules.KindRef `json:"kinds"`
	// Selects objects by their labels.
	// +optional
	Selector rules.Selector `json:"selector,omitzero"`
	// The time to live of objects with no annotation. By default they never expire.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero"
	TTL rules.Duration `json:"ttl,omitempty"`
	// How long before its delete an object gets an Event.
	// +kubebuilder:default="1h"
	WarnBefore rules.Duration `json:"warnBefore,omitempty"`
	// The least time between Sexton seeing that an object is due and deleting it.
	// +kubebuilder:default="0s"
	Grace rules.Duration `json:"grace,omitempty"`
}

// RuleKind is the name of the job's kind of rule.
const RuleKind = "ExpiryRule"

var ruleKind = &rules.Kind{
	Name:      RuleKind,
	Traits:    rules.Traits{Deletes: true, GoesByLifetime: true},
	Tempering: []string{"warnBefore"},
	Compiler:  compile,
}

// Compile compiles the fact of one of the job's rules.
func Compile(fact *pb.Object) *Rule { return ruleKind.Compile(fact).(*Rule) }

// RulesIn returns the job's rules in a set, sorted by name.
func RulesIn(set *rules.Set) []*Rule { return rules.Of[*Rule](set, RuleKind) }

// Rule is a compiled ExpiryRule.
type Rule struct {
	rules.Deleting
	// TTL is empty if objects without an annotation never expire.
	TTL        rules.Duration
	WarnBefore time.Duration
}

func compile(c *rules.Compiler) rules.Rule {
	var spec Spec
	c.Decode(&spec)
	rule := &Rule{
		Deleting: c.Deleting(spec.DeletingSpec, spec.Namespaces, cmp.Or(spec.Grace, "0s")),
		TTL:      spec.TTL,
	}
	rule.Labels = c.Selector("spec.selector", spec.Selector)
	rule.WarnBefore = c.Duration("spec.warnBefore", spec.WarnBefore, time.Hour)
	rule.Targets = c.Targets("spec.kinds", spec.Kinds)
	// The CRD refuses this too, but an edited CRD must not make a rule delete everything.
	if spec.TTL != "" && (c.Duration("spec.ttl", spec.TTL, time.Hour) <= 0 || rule.Labels.Empty()) {
		c.Fail("spec.ttl", errors.New("must be longer than zero, and needs a selector that is not empty"))
	}
	return rule
}
