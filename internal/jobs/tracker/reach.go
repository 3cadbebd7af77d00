package tracker

import (
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Reach tells which of a job's errands a record may change.
type Reach struct {
	Cluster       *view.Cluster
	Job, RuleKind string
	Touch         func(uid string)
	// Object touches the errands about an object.
	Object func(*pb.Object)
	// Dependents, if set, touches the errands about other objects that a change of this one bears on.
	Dependents func(*pb.Object)
	// Descendant, if set, does the same for an object whose parent has changed.
	Descendant func(*pb.Object)
	// IgnoresParents is set if nothing about an object's parents bears on its case.
	IgnoresParents bool
}

// Of touches the errands that a record, which is yet to be applied, may change.
func (r Reach) Of(record proto.Message) {
	switch record := record.(type) {
	case *pb.Cluster, *pb.Identity:
		r.Touch(policy.Everything)
	case *pb.Controls:
		r.Touch(policy.Stored)
	case *pb.Object:
		r.changed(r.Cluster.Object(record.GetRef().GetUid()))
		r.changed(record)
	case *pb.Removed:
		r.changed(r.Cluster.Object(record.GetObject().GetUid()))
		r.ruled(r.Cluster.Ruling(record.GetRulingTicket()))
		r.workloadChanged(record.GetCaseKey(), nil)
	case *pb.Outcome:
		r.key(record.GetCaseKey())
	case *pb.Ruling:
		r.ruled(record)
		if record.GetCaseKey() == nil {
			r.Touch(policy.Stored)
		}
	case *pb.Case:
		r.workloadChanged(record.GetKey(), record)
	}
}

// workloadChanged touches the errands about a workload's pods, if what their replacements would pull has changed.
func (r Reach) workloadChanged(key *pb.CaseKey, after *pb.Case) {
	if !r.Cluster.View.IsAboutWorkload(view.KeyOf(key)) {
		return
	}
	was, is := policy.ObjectToPulls(policy.HeldImages(r.Cluster.Case(view.KeyOf(key)))), policy.ObjectToPulls(policy.HeldImages(after))
	if was == nil && is == nil || was != nil && is != nil && was.ID == is.ID {
		return
	}
	for _, pod := range r.Cluster.PodsOf(key.GetUid()) {
		r.Object(pod)
	}
}

// descendants touches the errands about the objects that a parent's wishes cover.
func (r Reach) descendants(parent *pb.Object) {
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

// ruled touches the errand that a ruling is about. A refusal also bears on the target's descendants, and on what would
// take the target along.
func (r Reach) ruled(ruling *pb.Ruling) {
	r.key(ruling.GetCaseKey())
	if r.Cluster.View.IsAboutWorkload(view.KeyOf(ruling.GetCaseKey())) && view.IsRefusal(ruling.GetKind()) {
		for _, pod := range r.Cluster.PodsOf(ruling.GetTargetUid()) {
			r.Object(pod)
		}
	}
	if ruling.GetCaseKey().GetJob() != r.Job {
		return
	}
	target := r.Cluster.Object(ruling.GetTargetUid())
	r.descendants(target)
	for _, above := range append(policy.Ancestors(r.Cluster, target), r.Cluster.Namespace(ruling.GetTarget().GetNamespace())) {
		if above != nil {
			r.Object(above)
		}
	}
}

func (r Reach) key(key *pb.CaseKey) {
	if key.GetJob() == r.Job {
		r.Touch(key.GetUid())
	}
}

func (r Reach) changed(object *pb.Object) {
	if object == nil {
		return
	}
	r.Object(object)
	if r.Dependents != nil {
		r.Dependents(object)
	}
	r.descendants(object)
	switch ref := object.GetRef(); kinds.KeyOf(ref) {
	case r.RuleKind:
		r.Touch(policy.Everything)
	case kinds.Pod: // An eviction that is queued rests on the owner's other pods.
		for evicting := range r.Cluster.Occupants(policy.EvictionLimit(r.Cluster, object)) {
			r.key(evicting.GetKey())
		}
	case kinds.Namespace:
		for key := range r.Cluster.Kinds() {
			for inside := range r.Cluster.OfKindIn(key, ref.GetName()) {
				r.Object(inside)
			}
		}
		if ref.GetName() == policy.KubeSystem {
			r.Touch(policy.Stored)
		}
	}
}
