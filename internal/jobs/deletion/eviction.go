package deletion

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The running pods of one owner are evicted one at a time, whichever rules want them gone. A case that has a command
// for one occupies the owner's limit, and the others await it.

const (
	// replacementTime is how long an owner that does not say how many pods it wants gets to replace one.
	replacementTime = 10 * time.Second
)

// evictionLimit returns the limit that an object's delete counts against, or "" if it is no running pod with an owner.
func evictionLimit(cluster *view.Cluster, object *pb.Object) string {
	if !policy.IsRunning(object) || cluster.View.Simulated {
		return ""
	}
	return policy.EvictionLimit(cluster, object)
}

// awaitTurn holds back the wish to evict a pod, unless its owner can spare it now.
func (s *sentence) awaitTurn(wish *tracker.Intent) {
	limit := evictionLimit(s.Cluster, s.Object)
	if limit == "" || s.keepsIdleCommand(wish) {
		return
	}
	// Counting the owner's pods for each of them would cost too much, so only the one whose turn it is does that.
	isNext := slices.Contains(s.before.GetOccupies(), limit) || s.Turn && s.Cluster.Occupied(limit) == 0
	owner := s.Cluster.WorkloadOf(s.Object)
	message := "the pods of " + ledger.Describe(owner) + " are evicted one at a time, each once all the others are available"
	if isNext {
		obstacle := s.whyNotSpare(owner)
		if obstacle == "" {
			return
		}
		message += "; " + obstacle
	}
	s.awaits, wish.Quiet, wish.Amends = limit, true, true
	wish.Unless(ledger.Say(ledger.Waiting, ledger.AwaitingTurn, "%s", message))
	if before := s.before.GetStandings(); !isNext && len(before) > 0 && before[0].GetReason() == ledger.AwaitingTurn {
		wish.Verdict = ledger.VerdictOf(before[0]) // It may name an obstacle, which only its turn can tell again.
	}
}

// keepsIdleCommand reports whether the wish leaves the case with a command that will evict nothing, and so needs no
// turn: a dead letter, or the very command that the deleter objects to.
func (s *sentence) keepsIdleCommand(wish *tracker.Intent) bool {
	return slices.ContainsFunc(s.before.GetCommands(), func(command *pb.Command) bool {
		outcome := s.Cluster.Outcome(command.GetId())
		if outcome.GetObjection() == "" {
			return ledger.Dead(outcome)
		}
		return tracker.Identify(wish.CommandFor(s.Object)) == s.before.GetErrand().GetWish()
	})
}

// whyNotSpare says which of an owner's other pods is missing or not available, or returns "". A pod that is not ready is no loss.
func (s *sentence) whyNotSpare(owner *pb.Ref) string {
	if !s.Object.GetPod().GetReady() {
		return ""
	}
	for _, key := range s.Cluster.View.WorkloadKeys(owner.GetUid()) {
		if len(s.Cluster.Case(key).GetCommands()) > 0 {
			return "a " + key.Job + " is replacing them"
		}
	}
	workload, live := s.Cluster.Object(owner.GetUid()).GetWorkload(), int32(0)
	var unavailable []string
	for _, pod := range s.Cluster.PodsOf(owner.GetUid()) {
		if pod.GetDeleting() || pod.GetPod().GetFinished() {
			continue
		}
		live++
		available := policy.AvailableAt(pod, workload)
		if s.clusterTime().Before(available) {
			s.wakeAtClusterTime(available)
		}
		if !pod.GetPod().GetReady() || s.clusterTime().Before(available) {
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

// occupies returns the limits that the case counts against after this decision.
func (s *sentence) occupies(decided *pb.Case, wanted bool) []string {
	turnEnds := s.doom.GetTurnEnds()
	s.doom.TurnEnds = nil
	if s.Object != nil && !s.Object.GetDeleting() {
		stuck := slices.ContainsFunc(decided.GetCommands(), func(command *pb.Command) bool {
			outcome := s.Cluster.Outcome(command.GetId())
			return ledger.Dead(outcome) || outcome.GetObjection() != ""
		})
		if limit := evictionLimit(s.Cluster, s.Object); limit != "" && wanted && !stuck {
			return []string{limit}
		}
		return nil
	}
	// The pod has been evicted. An owner with a number of replicas shows by itself that one is missing.
	had := s.before.GetOccupies()
	if len(had) == 0 || s.Cluster.Object(strings.TrimPrefix(had[0], policy.EvictionPrefix)).GetWorkload() != nil {
		return nil
	}
	if s.Object != nil {
		return had
	}
	turnEnds = cmp.Or(turnEnds, timestamppb.New(s.clusterTime().Add(replacementTime)))
	if !s.clusterTime().Before(turnEnds.AsTime()) {
		return nil
	}
	s.doom.TurnEnds = turnEnds
	s.wakeAtClusterTime(turnEnds.AsTime())
	return had
}

// nextToEvict returns, for each owner none of whose pods is being evicted, the job's case whose turn it is.
func nextToEvict(cluster *view.Cluster, job string) (ids []string) {
	isReady := func(decided *pb.Case) bool { return cluster.Object(decided.GetSubject().GetUid()).GetPod().GetReady() }
	for limit := range cluster.Awaited() {
		if !strings.HasPrefix(limit, policy.EvictionPrefix) || cluster.Occupied(limit) > 0 {
			continue
		}
		var next *pb.Case
		for waiter := range cluster.Waiters(limit) {
			switch {
			case waiter.GetKey().GetJob() != job:
			case next == nil, isReady(next) && !isReady(waiter): // The ready pods would wait for one that is not.
				next = waiter
			case isReady(next) == isReady(waiter) && waiter.GetKey().GetUid() < next.GetKey().GetUid():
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

// replacementObjection objects to deleting a pod whose replacement would run an image that operators have not let in.
func (s *sentence) replacementObjection() *policy.Objection {
	if !policy.IsRunning(s.Object) || policy.EvictionLimit(s.Cluster, s.Object) == "" {
		return nil
	}
	var held []policy.HeldImage
	for _, key := range s.Cluster.View.WorkloadKeys(s.Cluster.WorkloadOf(s.Object).GetUid()) {
		held = slices.Concat(held, policy.HeldImages(s.Cluster.Case(key)), policy.RefusedImages(s.Cluster, key))
	}
	return policy.ObjectToReplacing(s.Object, held)
}
