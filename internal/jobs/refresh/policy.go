package refresh

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

type refreshPolicy struct{}

// Decide implements policy.Policy.
func (refreshPolicy) Decide(cluster *view.Cluster, uid string, now time.Time) policy.Decision {
	stored := cluster.Case(view.Key{Job: JobName, UID: uid})
	w := gather(cluster, uid, stored)
	if w == nil || !synced(cluster, w.Ref) {
		return policy.Decision{Case: stored}
	}
	return decide(cluster, w, now)
}

// gather returns nil if there is nothing to decide. A workload that is gone has no Namespace, and so no images.
func gather(cluster *view.Cluster, uid string, stored *pb.Case) *Workload {
	w := &Workload{Ref: stored.GetSubject(), Rules: RulesIn(cluster.Rules)}
	w.watched, _ = cluster.Synced(kinds.Namespace)
	// The view may hold a custom owner for another job. Workers do not read it, so it has no say here.
	if object := cluster.Object(uid); kinds.RunsContainers(object.GetRef()) {
		if cluster.WorkloadOf(object).GetUid() != uid { // it has been given an owner
			return gone(stored)
		}
		w.Object, w.Ref = object, object.GetRef()
		w.Surroundings = policy.SurroundingsIn(cluster, w.Ref.GetNamespace())
		if stored == nil && w.spec() != nil && !w.mayBeOptedIn() {
			return nil
		}
	}
	w.Pods = LivePods(cluster.PodsOf(uid))
	if w.Ref == nil && len(w.Pods) > 0 {
		w.Ref = cluster.WorkloadOf(w.Pods[0])
	}
	if w.Ref == nil || w.Object == nil && isBuiltIn(w.Ref) {
		return gone(stored)
	}
	w.Surroundings = policy.SurroundingsIn(cluster, w.Ref.GetNamespace())
	return w
}

func gone(stored *pb.Case) *Workload {
	if stored == nil {
		return nil
	}
	return &Workload{Ref: stored.GetSubject()}
}

func isBuiltIn(ref *pb.Ref) bool { return kinds.Workload(ref) != "" }

// synced reports whether every kind that bears on a workload is being followed.
func synced(cluster *view.Cluster, workload *pb.Ref) bool {
	needed := []string{kinds.Namespace, kinds.Pod, RuleKind}
	switch kind := kinds.Workload(workload); kind {
	case kinds.Deployment:
		needed = append(needed, kind, kinds.ReplicaSet)
	case "":
	default:
		needed = append(needed, kind)
	}
	return cluster.Follows(needed...)
}

// Affected implements policy.Policy.
func (refreshPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	a := affected{cluster, touch}
	switch r := record.(type) {
	case *pb.Cluster:
		touch(policy.Everything)
	case *pb.Controls:
		touch(policy.Stored)
	case *pb.Tag:
		a.tag(r.GetImage())
	case *pb.Object:
		a.object(r)
		a.object(cluster.Object(r.GetRef().GetUid()))
	case *pb.Removed:
		a.object(cluster.Object(r.GetObject().GetUid()))
		a.key(cluster.Ruling(r.GetRulingTicket()).GetCaseKey())
	case *pb.Outcome:
		a.key(r.GetCaseKey())
	case *pb.Ruling:
		a.key(r.GetCaseKey())
	case *pb.Case:
		a.decision(r)
	}
}

// Candidates implements policy.Policy.
func (refreshPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for namespace := range cluster.Namespaces() {
		affected{cluster, touch}.all(cluster.TopsIn(namespace))
	}
}

type affected struct {
	cluster *view.Cluster
	touch   func(uid string)
}

func (a affected) object(object *pb.Object) {
	switch ref := object.GetRef(); kinds.KeyOf(ref) {
	case RuleKind:
		a.touch(policy.Everything)
	case kinds.Namespace:
		a.all(a.cluster.TopsIn(ref.GetName()))
		if ref.GetName() == policy.KubeSystem {
			a.touch(policy.Stored)
		}
	case kinds.ConfigMap.Name, kinds.Secret:
		a.all(a.cluster.Using(kinds.Source(ref.GetKind(), ref.GetNamespace(), ref.GetName())))
		a.all(a.cluster.Using(kinds.AnySource(ref.GetNamespace())))
	default:
		if kinds.RunsContainers(ref) {
			a.touch(a.cluster.WorkloadOf(object).GetUid())
		}
	}
}

// decision finds the cases that depend on another: through a stalled push, or a place that it waits for.
func (a affected) decision(decided *pb.Case) {
	before := a.cluster.Case(view.KeyOf(decided.GetKey()))
	if stalled := view.StalledPushes(decided); !equalAll(stalled, view.StalledPushes(before)) {
		for _, push := range stalled {
			a.tag(push.GetImage())
		}
	}
	if decided.GetAwaits() == before.GetAwaits() && decided.GetParked() == before.GetParked() && slices.Equal(decided.GetOccupies(), before.GetOccupies()) {
		return
	}
	// A workload that is blocked gives way once its rule is full and another waits.
	for _, rule := range RulesIn(a.cluster.Rules) {
		fills := slices.Contains(decided.GetOccupies(), rule.Key) && a.cluster.Occupied(rule.Key)+1 == rule.MaxConcurrent
		if fills || rule.Key == decided.GetAwaits() {
			for occupant := range a.cluster.Occupants(rule.Key) {
				a.key(occupant.GetKey())
			}
		}
	}
}

func (a affected) key(key *pb.CaseKey) {
	if key.GetJob() == JobName {
		a.touch(key.GetUid())
	}
}

func (a affected) tag(image string) {
	// Each rule's aliases on their own too, since another rule's may claim the same mirror.
	var all []Alias
	var names []string
	for _, rule := range RulesIn(a.cluster.Rules) {
		all = append(all, rule.Aliases...)
		names = append(names, spellings(rule.Aliases, image)...)
	}
	names = append(names, spellings(all, image)...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		a.all(a.cluster.Using(name))
		for decided := range a.cluster.Tracking(name) {
			a.key(decided.GetKey())
		}
	}
}

func (a affected) all(objects iter.Seq[*pb.Object]) {
	for object := range objects {
		a.touch(a.cluster.WorkloadOf(object).GetUid())
	}
}

// Unblocked implements policy.Policy.
func (j refreshPolicy) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() policy.Decision] {
	return func(yield func(string, func() policy.Decision) bool) {
		for _, rule := range RulesIn(cluster.Rules) {
			if isFull(cluster, rule) {
				continue
			}
			for _, waiter := range slices.SortedFunc(cluster.Waiters(rule.Key), longestWaitFirst) {
				if isFull(cluster, rule) {
					break
				}
				if uid := waiter.GetKey().GetUid(); !yield(uid, func() policy.Decision { return j.Decide(cluster, uid, now) }) {
					return
				}
			}
		}
	}
}

func longestWaitFirst(a, b *pb.Case) int {
	return cmp.Or(lastChange(a).Compare(lastChange(b)), cmp.Compare(a.GetKey().GetUid(), b.GetKey().GetUid()))
}

func lastChange(decided *pb.Case) time.Time {
	last := decided.GetRefresh().GetAttempt().GetTurnChanged().AsTime()
	for _, standing := range decided.GetStandings() {
		last = later(last, standing.GetSince().AsTime())
	}
	return last
}
