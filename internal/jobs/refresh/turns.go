package refresh

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// blockedTurn is how long a workload that a disruption budget blocks keeps its place from others like it. Workers
	// try an eviction again within half of that.
	blockedTurn = 30 * time.Second
	// blockedRest keeps it from taking the place back before another has had the chance.
	blockedRest = time.Second
	// linger is how long a held workload keeps its place and its attempt, since a command may have taken effect just as
	// it was withdrawn.
	linger = 30 * time.Second
)

// takeTurn takes or keeps a place under the concurrency limit of each rule, or says which limit to wait for.
//
// A workload that a disruption budget blocks gives its place to one that is not blocked, and takes turns with those
// that are. Its eviction is parked meanwhile, so the limit holds even if the budget frees up.
func (d *decision) takeTurn(under []*Rule, blocked bool) *ledger.Verdict {
	had := len(d.before.GetOccupies()) > 0
	has := had || len(d.plan.Case.GetOccupies()) > 0
	for _, rule := range under {
		if rule.MaxConcurrent == 0 {
			continue
		}
		full := isFull(d.cluster, rule)
		if blocked && d.givesWay(rule, has, full) || !has && full {
			if had {
				d.attempt().TurnChanged = timestamppb.New(d.now)
			}
			d.plan.Case.Occupies, d.plan.Case.Awaits = nil, rule.Key
			return ledger.Say(ledger.Waiting, ledger.ConcurrencyLimit, "%s allows %d at once", rule.Key, rule.MaxConcurrent)
		}
	}
	if !had && d.attempt() != nil && len(under) > 0 {
		d.attempt().TurnChanged = timestamppb.New(d.now)
	}
	d.occupy(under)
	return nil
}

func isFull(cluster *view.Cluster, rule *Rule) bool {
	return rule.MaxConcurrent > 0 && cluster.Occupied(rule.Key) >= rule.MaxConcurrent
}

// givesWay reports whether a blocked workload should do without a place under this rule.
func (d *decision) givesWay(rule *Rule, has, full bool) bool {
	if has && !full {
		return false
	}
	others := false
	for waiter := range d.cluster.Waiters(rule.Key) {
		if waiter != d.before && !waiter.GetParked() {
			return true
		}
		others = others || waiter != d.before
	}
	if !others {
		return false
	}
	until := d.attempt().GetTurnChanged().AsTime().Add(blockedRest)
	if has {
		until = d.attempt().GetTurnChanged().AsTime().Add(blockedTurn)
	}
	if d.now.Before(until) {
		d.plan.Wake(until)
		return !has
	}
	return has
}

// keepTurn keeps a place that the workload has, under the rules that apply now.
func (d *decision) keepTurn() {
	if len(d.before.GetOccupies()) > 0 {
		d.occupy(rulesOf(d.running()))
	}
}

// keepTurnWhileRolling keeps the place of a refresh that a newer push has superseded, for as long as Kubernetes goes
// on replacing its pods, up to the timeout.
func (d *decision) keepTurnWhileRolling() {
	i := slices.IndexFunc(d.tracks, func(t *track) bool { return t.Phase == open && t.Push != nil })
	if i < 0 || len(d.before.GetOccupies()) == 0 || d.atRest() {
		return
	}
	if until := d.tracks[i].seenAt().Add(limitsOf(rulesOf(d.tracks)).timeout + d.minReady()); d.now.Before(until) {
		d.plan.Case.Occupies = d.before.GetOccupies()
		d.plan.Wake(until)
	}
}

// atRest reports whether the workload has all its pods, available and of its present template.
func (w *Workload) atRest() bool {
	outdated := w.hasRollouts() && !w.spec().GetOnDelete() && slices.ContainsFunc(w.Pods, func(pod *pb.Object) bool { return podStamp(pod) != w.templateStamp() })
	return !outdated && count(w.Pods, w.isAvailable) >= max(w.wanted(0), int32(len(w.Pods)))
}

func (d *decision) occupy(under []*Rule) {
	d.plan.Case.Occupies, d.plan.Case.Awaits = terms{rules: under}.ruleKeys(), ""
}
