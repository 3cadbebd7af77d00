package deletion

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The running pods of one owner are evicted one at a time, whichever rules want them gone. The view keeps a limit for
// each owner. The case that has the turn occupies that limit, and the others await it.

// replacementTime is how long an owner that does not say how many pods it wants gets to replace one.
const replacementTime = 10 * time.Second

// evictionLimit returns the limit that the delete counts against, or "" if its object is no running pod with an owner.
// A simulation has no limits, since no pod would ever be replaced there.
func (d *pendingDelete) evictionLimit() string {
	if !policy.IsRunning(d.object) || d.cluster.View.Simulated {
		return ""
	}
	return policy.EvictionLimit(d.cluster, d.object)
}

// awaitTurn holds back the intent to evict a pod, unless it is the pod's turn and its owner can spare it now.
func (d *pendingDelete) awaitTurn(intent *tracker.Intent) {
	limit := d.evictionLimit()
	if limit == "" || d.keepsIdleCommand(intent) {
		return
	}
	owner := d.cluster.WorkloadOf(d.object)
	message := "the pods of " + ledger.Describe(owner) + " are evicted one at a time, each once all the others are available"
	// Looking at all of the owner's pods for each of them would cost too much, so only the pod whose turn it is does.
	hasTurn := d.hasTurn(limit)
	if hasTurn {
		obstacle := d.whyOwnerCannotSpare(owner)
		if obstacle == "" {
			return
		}
		message += "; " + obstacle
	}
	d.awaitedLimit = limit
	intent.Quiet = true
	intent.Amends = true
	intent.Unless(ledger.Say(ledger.Waiting, ledger.AwaitingTurn, "%s", message))
	if stored := tracker.StandingOf(d.stored); !hasTurn && stored.GetReason() == ledger.AwaitingTurn {
		// The stored message may name an obstacle, which cannot be checked again until the pod's next turn.
		intent.Verdict = ledger.VerdictOf(stored)
	}
}

// hasTurn reports whether the case occupies the limit already, or may take it now.
func (d *pendingDelete) hasTurn(limit string) bool {
	return slices.Contains(d.stored.GetOccupies(), limit) || (d.secondPass && d.cluster.Occupied(limit) == 0)
}

// keepsIdleCommand reports whether the intent leaves the case with a command that will evict nothing, and so needs no
// turn: a dead letter, or the very command that the deleter objects to.
func (d *pendingDelete) keepsIdleCommand(intent *tracker.Intent) bool {
	if d.isObjectedTo(d.stored) {
		return tracker.Fingerprint(intent.CommandFor(d.object)) == tracker.LastFingerprint(d.stored)
	}
	return ledger.Dead(d.outcomeOf(d.stored))
}

// whyOwnerCannotSpare says why the owner needs the pod for now, or returns "". A pod that is not ready is no loss.
func (d *pendingDelete) whyOwnerCannotSpare(owner *pb.Ref) string {
	if !d.object.GetPod().GetReady() {
		return ""
	}
	for _, key := range d.cluster.View.WorkloadKeys(owner.GetUid()) {
		if len(d.cluster.Case(key).GetCommands()) > 0 {
			return "a " + key.Job + " is replacing them"
		}
	}
	workload, pods := d.cluster.Object(owner.GetUid()).GetWorkload(), d.cluster.PodsOf(owner.GetUid())
	// A workload that is updated in stages may have more pods than replicas, so the pod's own revision has to be whole.
	if revision := d.cluster.Object(d.object.GetController().GetUid()); kinds.LinksPods(revision) && revision.GetWorkload() != nil {
		workload = revision.GetWorkload()
		pods = slices.DeleteFunc(pods, func(pod *pb.Object) bool { return pod.GetController().GetUid() != revision.GetRef().GetUid() })
	}
	var (
		live        int32
		unavailable []string
	)
	for _, pod := range pods {
		if pod.GetDeleting() || pod.GetPod().GetFinished() {
			continue
		}
		live++
		if !d.checkAvailable(pod, workload) {
			unavailable = append(unavailable, pod.GetRef().GetName())
		}
	}
	switch {
	case len(unavailable) > 0:
		return "pod " + slices.Min(unavailable) + " is not"
	case live < workload.GetReplicas():
		return "one is missing"
	default:
		return ""
	}
}

// checkAvailable reports whether a pod has been ready for as long as its workload asks. If it has yet to be, it sets a timer.
func (d *pendingDelete) checkAvailable(pod *pb.Object, workload *pb.Workload) bool {
	if at := policy.AvailableAt(pod, workload); d.clusterTime().Before(at) {
		d.wakeAtClusterTime(at)
		return false
	}
	return pod.GetPod().GetReady()
}

// occupiedLimits returns the limits that the case occupies, given the case that the tracker has decided. wanted is set if
// the intent has a command.
func (d *pendingDelete) occupiedLimits(decided *pb.Case, wanted bool) []string {
	turnEnds := d.state.GetTurnEnds()
	d.state.TurnEnds = nil
	if d.isGone() {
		return d.occupiedAfterEviction(turnEnds)
	}
	isIdle := ledger.Dead(d.outcomeOf(decided)) || d.isObjectedTo(decided)
	if limit := d.evictionLimit(); limit != "" && wanted && !isIdle {
		return []string{limit}
	}
	return nil
}

// occupiedAfterEviction keeps the turn until replacementTime after the pod has gone. That is needed only if the owner is
// no workload that Sexton knows, since the number of replicas of one that it knows shows that a pod is missing.
func (d *pendingDelete) occupiedAfterEviction(turnEnds *timestamppb.Timestamp) []string {
	occupied := d.stored.GetOccupies()
	if len(occupied) == 0 {
		return nil
	}
	ownerUID := strings.TrimPrefix(occupied[0], policy.EvictionPrefix)
	if d.cluster.Object(ownerUID).GetWorkload() != nil {
		return nil
	}
	if d.object != nil { // The pod is still terminating.
		return occupied
	}
	if turnEnds == nil {
		turnEnds = timestamppb.New(d.clusterTime().Add(replacementTime))
	}
	if !d.clusterTime().Before(turnEnds.AsTime()) {
		return nil
	}
	d.state.TurnEnds = turnEnds
	d.wakeAtClusterTime(turnEnds.AsTime())
	return occupied
}

// nextToEvict returns, for each owner none of whose pods is being evicted, the id of the job's case whose turn it is.
func nextToEvict(cluster *view.Cluster, job string) (ids []string) {
	for limit := range cluster.Awaited() {
		if !strings.HasPrefix(limit, policy.EvictionPrefix) || cluster.Occupied(limit) > 0 {
			continue
		}
		var next *pb.Case
		for waiter := range cluster.Waiters(limit) {
			if waiter.GetKey().GetJob() == job && (next == nil || goesBefore(cluster, waiter, next)) {
				next = waiter
			}
		}
		if next != nil {
			ids = append(ids, next.GetKey().GetUid())
		}
	}
	slices.Sort(ids)
	return ids
}

// goesBefore orders the cases that await one limit. A pod that is not ready goes first, since the ready ones would wait
// for it for ever. Otherwise the order is that of the ids, so that every planner comes to the same.
func goesBefore(cluster *view.Cluster, a, b *pb.Case) bool {
	aIsReady := cluster.Object(a.GetSubject().GetUid()).GetPod().GetReady()
	bIsReady := cluster.Object(b.GetSubject().GetUid()).GetPod().GetReady()
	if aIsReady != bIsReady {
		return bIsReady
	}
	return a.GetKey().GetUid() < b.GetKey().GetUid()
}
