package refresh

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// blockedTurn is how long a workload that a disruption budget blocks keeps its slots from others like it. Workers
	// try an eviction again within half of that.
	blockedTurn = 30 * time.Second
	// blockedRest keeps it from taking the slots back before another has had the chance.
	blockedRest = time.Second
)

// slots is a workload's part in the concurrency limits. Each rule has maxConcurrent slots, and a workload has one of
// each of its rules or none at all. The limits are counted from the stored cases, so they hold across a failover.
//
// A decision starts without slots. The workload has them afterwards only if the decision takes or keeps them.
type slots struct {
	cluster *view.Cluster
	// stored is the workload's case before this decision, or nil.
	stored *pb.Case
	out    *output

	// occupied holds the keys of the rules under which the workload has a slot.
	occupied []string
	// awaited is the key of the rule for whose slot it waits.
	awaited string
	// parked is set if it has commands out that workers must leave queued, since it has no slots.
	parked bool
}

// limitingRules returns the rules under which some tracks need a slot. A rollback needs none, since its workload is broken.
func limitingRules(tracks []*track) []*Rule {
	return rulesOf(filter(tracks, func(t *track) bool { return !t.rollsBack() }))
}

func (s *slots) hadBefore() bool { return len(s.stored.GetOccupies()) > 0 }

// take takes or keeps a slot under each rule, or says which limit to wait for. It notes in the rollout's progress, which
// is nil before the start, when the slots changed hands.
func (s *slots) take(under []*Rule, progress *pb.Attempt) (wait *ledger.Verdict) {
	return s.request(under, progress, false)
}

// takeForCommands is take for a workload that has commands out. Those are parked if it gets no slots, so that the limit
// holds even if what blocks them ends.
//
// A workload that is blocked, as by a disruption budget, gives its slots to one that is not, and takes turns with those
// that are.
func (s *slots) takeForCommands(under []*Rule, progress *pb.Attempt, isBlocked bool) (wait *ledger.Verdict) {
	wait = s.request(under, progress, isBlocked)
	s.parked = wait != nil
	return wait
}

func (s *slots) request(under []*Rule, progress *pb.Attempt, isBlocked bool) (wait *ledger.Verdict) {
	has := s.hadBefore() || len(s.occupied) > 0
	denying := firstOf(under, func(rule *Rule) bool {
		if rule.MaxConcurrent == 0 {
			return false
		}
		mustGiveWay := isBlocked && s.givesWay(rule, has, progress.GetTurnChanged().AsTime())
		return mustGiveWay || !has && isFull(s.cluster, rule)
	})
	gets := denying == nil && len(under) > 0
	loses := denying != nil && s.hadBefore()
	if progress != nil && (loses || gets && !s.hadBefore()) {
		progress.TurnChanged = timestamppb.New(s.out.clock.now)
	}
	if denying != nil {
		s.occupied = nil
		s.awaited = denying.Key
		return ledger.Say(ledger.Waiting, ledger.ConcurrencyLimit, "%s allows %d at once", denying.Key, denying.MaxConcurrent)
	}
	s.occupy(under)
	return nil
}

// givesWay reports whether a blocked workload should do without a slot under this rule.
func (s *slots) givesWay(rule *Rule, has bool, turnChanged time.Time) bool {
	if has && !isFull(s.cluster, rule) {
		return false
	}
	otherIsBlocked := false
	for waiter := range s.cluster.Waiters(rule.Key) {
		if waiter == s.stored {
			continue
		}
		if !waiter.GetParked() {
			return true
		}
		otherIsBlocked = true
	}
	switch {
	case !otherIsBlocked:
		return false
	case has:
		return !s.out.waitsUntil(turnChanged.Add(blockedTurn))
	default:
		return s.out.waitsUntil(turnChanged.Add(blockedRest))
	}
}

// keep keeps the slots that the workload had, if any, under the rules that apply now.
func (s *slots) keep(under []*Rule) {
	if s.hadBefore() {
		s.occupy(under)
	}
}

// keepUntil keeps the slots that the workload had, just as they were, until a time. Then it has none.
func (s *slots) keepUntil(until time.Time) {
	s.release()
	if s.out.waitsUntil(until) {
		s.occupied = s.stored.GetOccupies()
	}
}

func (s *slots) release() { s.occupied = nil }

func (s *slots) occupy(under []*Rule) {
	s.occupied = keysOf(under)
	s.awaited = ""
}

func isFull(cluster *view.Cluster, rule *Rule) bool {
	return rule.MaxConcurrent > 0 && cluster.Occupied(rule.Key) >= rule.MaxConcurrent
}

// nextInLine yields the workloads that wait for a rule's slots, longest wait first, for as long as a slot is free.
func nextInLine(cluster *view.Cluster, rule *Rule) iter.Seq[string] {
	return func(yield func(uid string) bool) {
		if isFull(cluster, rule) {
			return
		}
		for _, waiter := range slices.SortedFunc(cluster.Waiters(rule.Key), longestWaitFirst) {
			if isFull(cluster, rule) || !yield(waiter.GetKey().GetUid()) {
				return
			}
		}
	}
}

func longestWaitFirst(a, b *pb.Case) int {
	return cmp.Or(waitsSince(a).Compare(waitsSince(b)), cmp.Compare(a.GetKey().GetUid(), b.GetKey().GetUid()))
}

// waitsSince returns when a case last lost its slots or got a new verdict.
func waitsSince(decided *pb.Case) time.Time {
	last := decided.GetRefresh().GetAttempt().GetTurnChanged().AsTime()
	for _, standing := range decided.GetStandings() {
		last = later(last, standing.GetSince().AsTime())
	}
	return last
}
