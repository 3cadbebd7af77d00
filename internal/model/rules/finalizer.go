package rules

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// FinalizerRule deletes what an owner lists as its inventory, before the owner goes.
// +kubebuilder:validation:XValidation:rule="has(self.spec.finalizer) || size(self.metadata.name) <= 63",message="a name of more than 63 characters is too long for the default finalizer; set spec.finalizer"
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
type FinalizerRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FinalizerSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// FinalizerSpec says which owners to finalize, and where their inventory is.
type FinalizerSpec struct {
	CommonSpec `json:",inline"`
	// The kind of the owners.
	Owner KindRef `json:"owner"`
	// The finalizer that holds an owner until its inventory is gone. By default sexton.dev/ and the rule's name.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!self.matches('(^|[.])(kubernetes|k8s)[.]io/')",message="this finalizer belongs to Kubernetes"
	Finalizer string `json:"finalizer,omitempty"`
	// Put the finalizer on each owner. Turn this off if something else does.
	// +kubebuilder:default=true
	// +optional
	AddFinalizer bool          `json:"addFinalizer"`
	Inventory    InventorySpec `json:"inventory"`
	// How each object of the inventory is deleted.
	// +kubebuilder:default=Foreground
	// +kubebuilder:validation:Enum=Foreground;Background;Orphan
	PropagationPolicy metav1.DeletionPropagation `json:"propagationPolicy,omitempty"`
}

// InventorySpec says where an owner lists its objects, and which of them may be deleted.
type InventorySpec struct {
	// Leads to objects with apiVersion, kind, name, and optionally namespace and uid.
	Path Path `json:"path"`
	// A label whose value is the owner's UID. Only with it is an object outside the owner's namespace deleted.
	// +kubebuilder:validation:MaxLength=317
	OwnerLabel string `json:"ownerLabel,omitempty"`
	// If set, only objects of these kinds are deleted, at any version.
	// +kubebuilder:validation:MaxItems=256
	Kinds []KindRef `json:"kinds,omitempty"`
}

// OwnFinalizerPrefix marks the finalizers that nothing but Sexton would remove.
const OwnFinalizerPrefix = kinds.SextonGroup + "/"

// IsOwnFinalizer reports whether a finalizer has that prefix.
func IsOwnFinalizer(finalizer string) bool { return strings.HasPrefix(finalizer, OwnFinalizerPrefix) }

var kubernetesFinalizer = regexp.MustCompile(`^[^/]*$|(^|\.)(kubernetes|k8s)\.io/`)

// CheckFinalizer refuses a name that no rule can use.
func CheckFinalizer(finalizer string) error {
	if kubernetesFinalizer.MatchString(finalizer) {
		return errors.New("a rule's finalizer is DOMAIN/NAME, such as sexton.dev/stacks, and not one of Kubernetes' own")
	}
	if problems := content.IsLabelKey(finalizer); len(problems) > 0 {
		return errors.New(problems[0])
	}
	return nil
}

// Finalizer is a compiled FinalizerRule.
type Finalizer struct {
	Common
	Owner       kinds.Kind
	Finalizer   string
	Add         bool
	Inventory   fieldpath.Field
	OwnerLabel  string
	Propagation metav1.DeletionPropagation

	allowed []KindRef
}

// Allows reports whether objects of a kind may be deleted.
func (f *Finalizer) Allows(kind kinds.Kind) bool {
	return len(f.allowed) == 0 || slices.ContainsFunc(f.allowed, func(allowed KindRef) bool { return allowed.compile().Key() == kind.Key() })
}

// InventoryKinds returns the kinds that may be deleted. Nil means any.
func (f *Finalizer) InventoryKinds() (all []kinds.Kind) {
	for _, allowed := range f.allowed {
		all = append(all, allowed.compile())
	}
	return all
}

// CompileFinalizer compiles the fact of a FinalizerRule.
func CompileFinalizer(fact *pb.Object) *Finalizer {
	var (
		spec FinalizerSpec
		c    compiler
	)
	c.decode(fact, &spec)
	rule := &Finalizer{
		Common: c.common(fact, spec.CommonSpec), Owner: c.watch("spec.owner", spec.Owner),
		Finalizer: cmp.Or(spec.Finalizer, OwnFinalizerPrefix+fact.GetRef().GetName()), Add: spec.AddFinalizer,
		OwnerLabel: spec.Inventory.OwnerLabel, allowed: spec.Inventory.Kinds,
		Propagation: cmp.Or(spec.PropagationPolicy, metav1.DeletePropagationForeground),
	}
	rule.Inventory = c.read("spec.inventory.path", rule.Owner, fieldpath.Inventory, spec.Inventory.Path)
	if err := CheckFinalizer(rule.Finalizer); err != nil {
		c.fail("spec.finalizer", err)
	}
	if rule.OwnerLabel != "" {
		c.qualifiedName("spec.inventory.ownerLabel", rule.OwnerLabel)
	}
	for _, allowed := range rule.allowed {
		c.needs = append(c.needs, Need{Kind: allowed.compile(), Spelling: true})
	}
	c.keys = append(c.keys, rule.Finalizer)
	rule.Targets = []kinds.Kind{rule.Owner}
	c.finish(&rule.Common)
	return rule
}

// qualifiedName checks the key of a label or an annotation, and notes that the rule names it.
func (c *compiler) qualifiedName(field, name string) {
	c.keys = append(c.keys, name)
	if problems := content.IsLabelKey(name); len(problems) > 0 {
		c.fail(field, errors.New(problems[0]))
	}
}
