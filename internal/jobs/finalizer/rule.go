// +groupName=sexton.dev
// +versionName=v1alpha1

package finalizer

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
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

	Spec Spec `json:"spec"`
	// +optional
	Status rules.Status `json:"status,omitzero"`
}

// Spec says which owners to finalize, and where their inventory is.
type Spec struct {
	rules.CommonSpec `json:",inline"`
	// The kind of the owners.
	Owner rules.KindRef `json:"owner"`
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
	Path rules.Path `json:"path"`
	// A label whose value is the owner's UID. Only with it is an object outside the owner's namespace deleted.
	// +kubebuilder:validation:MaxLength=317
	OwnerLabel string `json:"ownerLabel,omitempty"`
	// If set, only objects of these kinds are deleted, at any version.
	// +kubebuilder:validation:MaxItems=256
	Kinds []rules.KindRef `json:"kinds,omitempty"`
}

// RuleKind is the name of the job's kind of rule.
const RuleKind = "FinalizerRule"

var ruleKind = &rules.Kind{
	Name:      RuleKind,
	Traits:    rules.Traits{Deletes: true},
	Narrowing: []string{"inventory.kinds", "inventory.ownerLabel"},
	Tempering: []string{"propagationPolicy", "finalizer"},
	Compiler:  compile,
}

// Compile compiles the fact of one of the job's rules.
func Compile(fact *pb.Object) *Rule { return ruleKind.Compile(fact).(*Rule) }

// RulesIn returns the job's rules in a set, sorted by name.
func RulesIn(set *rules.Set) []*Rule { return rules.Of[*Rule](set, RuleKind) }

// Rule is a compiled FinalizerRule. Its one target is the kind of the owners.
type Rule struct {
	rules.Common
	Owner     kinds.Kind
	Finalizer string
	// Add is set if Sexton puts the finalizer on owners.
	Add bool
	// Inventory is where an owner lists its objects.
	Inventory fieldpath.Field
	// OwnerLabel, if set, is the label by which an object outside the owner's namespace proves that it is the owner's.
	OwnerLabel  string
	Propagation metav1.DeletionPropagation
	// InventoryKinds lists the kinds that may be deleted. Nil means any.
	InventoryKinds []kinds.Kind
}

// Allows reports whether objects of a kind may be deleted.
func (r *Rule) Allows(kind kinds.Kind) bool {
	isSame := func(allowed kinds.Kind) bool { return allowed.Key() == kind.Key() }
	return r.InventoryKinds == nil || slices.ContainsFunc(r.InventoryKinds, isSame)
}

func compile(c *rules.Compiler) rules.Rule {
	var spec Spec
	c.Decode(&spec)
	rule := &Rule{
		Common:      c.Common(spec.CommonSpec),
		Owner:       c.Watch("spec.owner", spec.Owner),
		Add:         spec.AddFinalizer,
		OwnerLabel:  spec.Inventory.OwnerLabel,
		Propagation: cmp.Or(spec.PropagationPolicy, metav1.DeletePropagationForeground),
	}
	rule.Targets = []kinds.Kind{rule.Owner}
	rule.ReachesOut = rule.OwnerLabel != ""
	rule.Inventory = c.NeedPath("spec.inventory.path", rule.Owner, fieldpath.Inventory, spec.Inventory.Path)
	rule.Finalizer = cmp.Or(spec.Finalizer, rules.OwnFinalizerPrefix+rule.Ref.GetName())
	if err := rules.CheckFinalizer(rule.Finalizer); err != nil {
		c.Fail("spec.finalizer", err)
	}
	c.NoteKey(rule.Finalizer)
	if rule.OwnerLabel != "" {
		c.CheckKey("spec.inventory.ownerLabel", rule.OwnerLabel)
	}
	for _, allowed := range spec.Inventory.Kinds {
		rule.InventoryKinds = append(rule.InventoryKinds, allowed.Compile())
		c.Need(rules.Need{Kind: allowed.Compile(), Spelling: true})
	}
	return rule
}
