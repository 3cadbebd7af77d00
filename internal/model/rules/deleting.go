package rules

import (
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// DeletingSpec holds the fields of the rules that have a brake, apart from their namespaces.
type DeletingSpec struct {
	// Enforce deletes. DryRun only records what would be deleted. With Approve, each delete waits for `sexton approve`.
	Mode Mode `json:"mode"`
	// Holds every action of the rule.
	// +kubebuilder:default=false
	Suspend bool `json:"suspend,omitempty"`
	// Selects namespaces by their labels.
	// +optional
	NamespaceSelector Selector `json:"namespaceSelector,omitzero"`
	// If set, actions wait until it is open.
	Window *WindowSpec `json:"window,omitempty"`
	// Holds the rule for approval if it would delete more than this.
	// +kubebuilder:default={}
	// +optional
	Brake BrakeSpec `json:"brake"`
}

// BrakeSpec is a rule's budget of deletes.
type BrakeSpec struct {
	// 0 is no brake. A Namespace counts as 20.
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=0
	// +optional
	Deletes int32 `json:"deletes"`
	// How long a delete counts.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero"
	Per Duration `json:"per,omitempty"`
}

// Deleting is the compiled form of DeletingSpec.
type Deleting struct {
	Common
	Grace time.Duration
	// Deletes is how many may be issued in any stretch of Per. 0 is no limit.
	Deletes int
	Per     time.Duration
	// Clusters names the clusters whose word the rule acts on, its own first.
	Clusters []string
}

func (c *compiler) deleting(fact *pb.Object, spec DeletingSpec, namespaces []Glob, grace Duration) Deleting {
	return Deleting{
		Common: c.common(fact, CommonSpec{Mode: spec.Mode, Suspend: spec.Suspend, Namespaces: namespaces, NamespaceSelector: spec.NamespaceSelector, Window: spec.Window}),
		Grace:  c.duration("spec.grace", grace, time.Minute), Clusters: []string{fact.GetCluster()},
		Deletes: int(spec.Brake.Deletes), Per: c.duration("spec.brake.per", spec.Brake.Per, 10*time.Minute),
	}
}

// Rank returns the place of an object's kind among the rule's targets, or -1.
func (d *Deleting) Rank(ref *pb.Ref) int {
	key := kinds.KeyOf(ref)
	return slices.IndexFunc(d.Targets, func(kind kinds.Kind) bool { return kind.Key() == key })
}

// Braked is a compiled rule that has a brake.
type Braked interface{ Brake() *Deleting }

// Brake implements Braked.
func (d *Deleting) Brake() *Deleting { return d }
