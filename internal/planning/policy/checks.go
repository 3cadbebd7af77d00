package policy

import (
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A compiled rule may implement these interfaces, to add checks of its own to those that every rule gets.

// ReadinessCheck is a rule that needs more than its kinds to be followed before it can cause anything.
type ReadinessCheck interface {
	// Unready says what the rule lacks, or returns nil. It is called only once all of the rule's Needs are met.
	Unready(cluster *view.Cluster) *ledger.Verdict
}

// AncestorCheck is a rule that may keep an object for what a live read shows of the object's ancestors.
type AncestorCheck interface {
	// KeptByAncestors says why the object has to stay for now, or returns nil.
	KeptByAncestors(family Family) *ledger.Verdict
}

// Family is an object that is about to be deleted, and its ancestors as they were just read.
type Family struct {
	Object    *pb.Object
	Ancestors []*pb.Object
	// Compat lists the tools whose annotations are obeyed.
	Compat []string
	// Now is on the cluster's clock.
	Now time.Time
	// Requested is set if an operator asked for the delete.
	Requested bool
}

// ContentsCheck is a rule under which an object has a further way to ask that its Namespace be kept.
type ContentsCheck interface {
	// OutlastsNamespace says how an object asks to stay for longer than its namespace, or returns nil.
	OutlastsNamespace(object, namespace *pb.Object, now time.Time) *ledger.Verdict
}

// TemplateChange is what a worker writes to a workload's pod template.
type TemplateChange struct {
	// Stamp is the new value of sexton.dev/refreshed-for.
	Stamp string
	// Tags holds the bare tag to move each container to, by its name. Its pin goes, unless Digests has a new one.
	Tags map[string]string
	// RolledBack is the new value of sexton.dev/rolled-back, or "" for none.
	RolledBack string
	// Digests holds the digest to pin for each container name.
	Digests map[string]string
	// Unpinned names the containers that are restarted for a push without a pin. A pin of an earlier push must not return to them.
	Unpinned []string
	// AtAdmission is set if the admission policy is relied on. The digests then go into the annotation that it reads.
	AtAdmission bool
}

// HasPins reports whether a workload's template has a pin of either kind, or the record of one that may be put back.
func HasPins(workload *pb.Object) bool {
	return workload.GetWorkload().GetHasAdmissionPins() || slices.ContainsFunc(workload.GetWorkload().GetContainers(), HasPin)
}

// HasPin is HasPins for one container of a template.
func HasPin(container *pb.Container) bool {
	return container.GetPinnedBySexton() || container.GetAdmissionDigest() != "" || container.GetLostPin() != ""
}
