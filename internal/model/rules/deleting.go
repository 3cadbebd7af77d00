package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// DeletingSpec holds the shared fields of a rule that has a brake. The rule adds OptionalNamespaces or RequiredNamespaces.
type DeletingSpec struct {
	Restraints `json:",inline"`
	// Enforce deletes. DryRun only records what would be deleted. With Approve, each delete waits for `sexton approve`.
	Mode Mode `json:"mode"`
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
	// With Rule, which is the default, all targets share one budget and one hold. With Namespace, each namespace has its own.
	By BrakeScope `json:"by,omitempty"`
}

// BrakeScope says which targets share a budget. The schema gives it no default, since a release from before the field would
// then take every rule for one that it cannot read.
// +kubebuilder:validation:Enum=Rule;Namespace
type BrakeScope string

// The scopes of a brake.
const (
	ByRule      BrakeScope = "Rule"
	ByNamespace BrakeScope = "Namespace"
)

// Deleting is the compiled form of DeletingSpec.
type Deleting struct {
	Common
	Grace time.Duration
	// LongGrace is set if the grace is a part of the rule's condition, and may last for days. Until it is nearly over, a
	// delete then neither counts against the brake nor asks for an approval.
	LongGrace bool
	// BrakeDeletes is how many deletes may be issued in any stretch of BrakePer. 0 is no limit.
	BrakeDeletes int
	BrakePer     time.Duration
	// BrakeByNamespace is set if that is so for each namespace.
	BrakeByNamespace bool
	// Clusters names the clusters whose facts the rule acts on, its own first.
	Clusters []string
	// LookedUp lists what the deleter has a watcher read for it, which may be in another cluster.
	LookedUp []Need
	// AncestorFields lists what a worker has to read from a target's ancestors for the rule's policy.AncestorCheck.
	AncestorFields []fieldpath.Field
}

// Deleting compiles the fields of a rule that has a brake. A grace that is left out lasts a minute.
func (c *Compiler) Deleting(spec DeletingSpec, namespaces []Glob, grace Duration) Deleting {
	if !slices.Contains([]BrakeScope{"", ByRule, ByNamespace}, spec.Brake.By) {
		c.FailAsTooNew(fmt.Errorf("unknown brake.by %q", spec.Brake.By))
	}
	return Deleting{
		Common:           c.common(spec.Mode, namespaces, spec.Restraints),
		Grace:            c.Duration("spec.grace", grace, time.Minute),
		BrakeDeletes:     int(spec.Brake.Deletes),
		BrakePer:         c.Duration("spec.brake.per", spec.Brake.Per, 10*time.Minute),
		BrakeByNamespace: spec.Brake.By == ByNamespace,
		Clusters:         []string{c.Cluster()},
	}
}

// FieldsOf returns the fields that the watcher reads from a target for the rule, which a worker has to read too. A field
// of one named object is none of them, since that object is the rule's source and never its target.
func (d *Deleting) FieldsOf(target *pb.Ref) (fields []fieldpath.Field) {
	key := kinds.KeyOf(target)
	for _, need := range d.Needs {
		isOfTargets := need.Cluster == "" && need.Kind.Key() == key
		if isOfTargets && need.Field != nil && need.Field.Only.Name == "" {
			fields = append(fields, *need.Field)
		}
	}
	return fields
}

// Rank returns the place of an object's kind among the rule's targets, or -1.
func (d *Deleting) Rank(ref *pb.Ref) int {
	key := kinds.KeyOf(ref)
	return slices.IndexFunc(d.Targets, func(kind kinds.Kind) bool { return kind.Key() == key })
}

// Braked is a compiled rule that has a brake.
type Braked interface {
	Rule
	Brake() *Deleting
}

// Brake implements Braked.
func (d *Deleting) Brake() *Deleting { return d }
