package policy

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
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
}

// Of touches the errands that a record, which is yet to be applied, may change.
func (r Reach) Of(record proto.Message) {
	switch record := record.(type) {
	case *pb.Cluster, *pb.Identity:
		r.Touch(Everything)
	case *pb.Controls:
		r.Touch(Stored)
	case *pb.Object:
		r.changed(r.Cluster.Object(record.GetRef().GetUid()))
		r.changed(record)
	case *pb.Removed:
		r.changed(r.Cluster.Object(record.GetObject().GetUid()))
		r.ruled(r.Cluster.Ruling(record.GetRulingTicket()))
		r.refreshChanged(record.GetCaseKey(), nil)
	case *pb.Outcome:
		r.key(record.GetCaseKey())
	case *pb.Ruling:
		r.ruled(record)
		if record.GetCaseKey() == nil {
			r.Touch(Stored)
		}
	case *pb.Case:
		r.refreshChanged(record.GetKey(), record)
	}
}

// refreshChanged touches the errands about a workload's pods, if what their replacements would pull has changed.
func (r Reach) refreshChanged(key *pb.CaseKey, after *pb.Case) {
	if key.GetJob() != RefreshJob {
		return
	}
	was, is := ObjectToPulls(HeldImages(r.Cluster.Case(view.KeyOf(key)))), ObjectToPulls(HeldImages(after))
	if was == nil && is == nil || was != nil && is != nil && was.ID == is.ID {
		return
	}
	for _, pod := range r.Cluster.PodsOf(key.GetUid()) {
		r.Object(pod)
	}
}

// descendants touches the errands about the objects that a parent's wishes cover.
func (r Reach) descendants(parent *pb.Object) {
	if parent == nil || r.RuleKind == rules.FinalizerKind || !r.Cluster.Rules.Has(r.RuleKind) {
		return
	}
	for _, child := range descendants(r.Cluster, parent) {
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
	if ruling.GetCaseKey().GetJob() == RefreshJob && view.IsRefusal(ruling.GetKind()) {
		for _, pod := range r.Cluster.PodsOf(ruling.GetTargetUid()) {
			r.Object(pod)
		}
	}
	if ruling.GetCaseKey().GetJob() != r.Job {
		return
	}
	target := r.Cluster.Object(ruling.GetTargetUid())
	r.descendants(target)
	for _, above := range append(Ancestors(r.Cluster, target), r.Cluster.Namespace(ruling.GetTarget().GetNamespace())) {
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
		r.Touch(Everything)
	case kinds.Pod: // An eviction that is queued rests on the owner's other pods.
		for evicting := range r.Cluster.Occupants(ownersLimit(r.Cluster, object)) {
			r.key(evicting.GetKey())
		}
	case kinds.Namespace:
		for key := range r.Cluster.Kinds() {
			for inside := range r.Cluster.OfKindIn(key, ref.GetName()) {
				r.Object(inside)
			}
		}
		if ref.GetName() == KubeSystem {
			r.Touch(Stored)
		}
	}
}

// Place gathers the surroundings of an object, and reports whether the view knows them and the object's kind yet.
func Place(cluster *view.Cluster, ref *pb.Ref) (s Surroundings, known bool) {
	s = SurroundingsIn(cluster, kinds.Home(ref))
	key := kinds.KeyOf(ref)
	if (key == kinds.Pod || key == kinds.Claim) && !cluster.Follows(kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.ReplicaSet) {
		return s, false // Its parent may be protected, and not listed yet.
	}
	return s, cluster.Follows(kinds.Namespace, key) && (s.Namespace != nil || kinds.Home(ref) == "")
}

// Targets returns the objects of a rule's kinds that it selects.
func Targets(cluster *view.Cluster, rule *rules.Common, selects func(*pb.Object) bool) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for _, kind := range rule.Targets {
			for object := range cluster.OfKind(kind.Key()) {
				if selects(object) && !yield(object) {
					return
				}
			}
		}
	}
}
