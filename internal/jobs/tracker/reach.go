package tracker

import (
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Reach works out which of a job's cases a record may change, and touches them, which has them decided again. It knows
// what bears on every job: namespaces, parents, rules, pauses, rulings and outcomes. The job says which cases an object has.
type Reach struct {
	Cluster       *view.Cluster
	Job, RuleKind string
	// Touch is the function that policy.Policy's Affected was given.
	Touch func(id string)
	// Object touches the cases about an object.
	Object func(*pb.Object)
	// Dependents, if set, touches the cases about other objects that a change of this object bears on.
	Dependents func(*pb.Object)
	// Descendant, if set, does the same for an object one of whose ancestors has changed.
	Descendant func(*pb.Object)
	// PerRule is set if the job's policy is a policy.PerRule.
	PerRule bool
	// IgnoresParents is set if nothing about an object's parents bears on its case.
	IgnoresParents bool
}

// Of touches the cases that a record may change. The record has not been applied yet, so the view still has what it replaces.
func (r Reach) Of(record proto.Message) {
	switch record := record.(type) {
	case *pb.Cluster, *pb.Identity:
		r.Touch(policy.Everything)
	case *pb.Controls:
		r.Touch(policy.Stored)
	case *pb.Object:
		r.objectChanged(r.Cluster.Object(record.GetRef().GetUid()))
		r.objectChanged(record)
	case *pb.Removed:
		r.objectChanged(r.Cluster.Object(record.GetObject().GetUid()))
		r.rulingChanged(r.Cluster.Ruling(record.GetRulingTicket()))
		r.caseChanged(record.GetCaseKey(), nil)
	case *pb.Outcome:
		r.touchCase(record.GetCaseKey())
	case *pb.Ruling:
		r.rulingChanged(record)
		if record.GetCaseKey() == nil { // The ruling is about a whole rule.
			r.Touch(policy.Stored)
		}
	case *pb.Case:
		r.caseChanged(record.GetKey(), record)
	}
}

// objectChanged touches the cases that one version of an object bears on. The object may be nil.
func (r Reach) objectChanged(object *pb.Object) {
	if object == nil {
		return
	}
	r.Object(object)
	if r.Dependents != nil {
		r.Dependents(object)
	}
	r.touchDescendants(object)
	switch ref := object.GetRef(); kinds.KeyOf(ref) {
	case r.RuleKind:
		if r.PerRule {
			r.Touch(policy.UnderRule(ref.GetName()))
		} else {
			r.Touch(policy.Everything)
		}
	case kinds.Pod:
		// An eviction that is queued is right only while the owner's other pods are available.
		for evicting := range r.Cluster.Occupants(policy.EvictionLimit(r.Cluster, object)) {
			r.touchCase(evicting.GetKey())
		}
	case kinds.Namespace:
		r.touchNamespace(ref.GetName())
	}
}

// rulingChanged touches the case that a ruling is about. A refusal also keeps the target's descendants, and holds the
// delete of whatever would take the target along, so those cases are touched too. The ruling may be nil.
func (r Reach) rulingChanged(ruling *pb.Ruling) {
	key := ruling.GetCaseKey()
	r.touchCase(key)
	if r.Cluster.View.IsAboutWorkload(view.KeyOf(key)) && view.IsRefusal(ruling.GetKind()) {
		r.touchPods(ruling.GetTargetUid())
	}
	if key.GetJob() != r.Job {
		return
	}
	target := r.Cluster.Object(ruling.GetTargetUid())
	r.touchDescendants(target)
	for _, ancestor := range policy.Ancestors(r.Cluster, target) {
		r.Object(ancestor)
	}
	if namespace := r.Cluster.Namespace(ruling.GetTarget().GetNamespace()); namespace != nil {
		r.Object(namespace)
	}
}

// caseChanged touches the cases about a workload's pods if a case about the workload now holds other images back, since
// a pod's replacement might pull those. next is nil for a case that is removed.
func (r Reach) caseChanged(key *pb.CaseKey, next *pb.Case) {
	if !r.Cluster.View.IsAboutWorkload(view.KeyOf(key)) {
		return
	}
	if heldImagesID(r.Cluster.Case(view.KeyOf(key))) != heldImagesID(next) {
		r.touchPods(key.GetUid())
	}
}

// heldImagesID identifies the images that a case about a workload holds back, and whether pins keep them out. It is "" if
// there are none.
func heldImagesID(decided *pb.Case) string {
	if objection := policy.ObjectToPulls(policy.HeldImages(decided)); objection != nil {
		return objection.ID + view.AdmissionProblem(decided)
	}
	return ""
}

// touchCase touches a case if it is one of the job's.
func (r Reach) touchCase(key *pb.CaseKey) {
	if key.GetJob() == r.Job {
		r.Touch(key.GetUid())
	}
}

func (r Reach) touchPods(workloadUID string) {
	for _, pod := range r.Cluster.PodsOf(workloadUID) {
		r.Object(pod)
	}
}

// touchDescendants touches the cases about the objects that inherit a parent's protection. The parent may be nil.
func (r Reach) touchDescendants(parent *pb.Object) {
	if parent == nil || r.IgnoresParents || !r.Cluster.Rules.Has(r.RuleKind) {
		return
	}
	for _, child := range policy.Descendants(r.Cluster, parent) {
		r.Object(child)
		if r.Descendant != nil {
			r.Descendant(child)
		}
	}
}

// touchNamespace touches the cases about what is inside a namespace.
func (r Reach) touchNamespace(name string) {
	for kind := range r.Cluster.Kinds() {
		for object := range r.Cluster.OfKindIn(kind, name) {
			r.Object(object)
		}
	}
	if name == policy.KubeSystem { // Its annotation can pause the whole cluster.
		r.Touch(policy.Stored)
	}
}
