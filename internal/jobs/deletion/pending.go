package deletion

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// pendingDelete is one rule's delete of one object, for the length of one decision.
type pendingDelete struct {
	cluster *view.Cluster
	key     view.Key
	now     time.Time
	// object is nil if it is gone, or has left the view.
	object *pb.Object
	// rule is nil if it is gone. assessor is the same rule as its job knows it.
	rule     *rules.Deleting
	assessor Rule
	// stored is the case as it is, and may be nil.
	stored *pb.Case
	// secondPass is set once all other cases are up to date. Only then are the brake's budget and an owner's pods counted.
	secondPass bool

	// The decision fills in the fields below.

	surroundings policy.Surroundings
	// state begins as a copy of the stored one, and is stored with the next version of the case.
	state *deleteState
	// awaitedLimit is the limit on evictions that the delete waits for, or the group in which the object is spared.
	awaitedLimit string
	// nextWake, if set, is when to decide again.
	nextWake time.Time
}

// decide returns what the case should be now.
func (d *pendingDelete) decide() policy.Decision {
	if isOfLaterRelease(d.stored) || d.awaitsOnlyOutcome() {
		return policy.Decision{Case: d.stored}
	}
	d.refundBudgetIfDue()
	intent, known := d.intent()
	if !known {
		return d.leaveUnchanged()
	}
	decision := tracker.CommandTracker{
		Cluster:       d.cluster,
		Key:           d.key,
		Object:        d.object,
		Intent:        intent,
		LeaveToWorker: d.mayHaveDeleted,
	}.Decide(d.now)

	occupied := d.occupiedLimits(decision.Case, intent.HasCommand())
	d.chargeBudget(decision.Case, intent.HasCommand())
	if d.isWorthStoring() || len(occupied) > 0 {
		decision.Case = d.withState(decision.Case)
	}
	if decision.Case != nil {
		decision.Case.Occupies = occupied
		decision.Case.Awaits = d.awaitedLimit
	}
	if !d.nextWake.IsZero() {
		decision.Wake(d.nextWake)
	}
	decision.Settled = d.isSettled(decision.Case)
	return decision
}

// isSettled reports whether a decision is one of the two that each delete of a flood has: its command is issued, or has ended
// with its target gone. Nothing follows from storing those.
func (d *pendingDelete) isSettled(decided *pb.Case) bool {
	had, has := tracker.CommandOf(d.stored) != nil, tracker.CommandOf(decided) != nil
	isIssued := !had && has && !isLook(decided)
	hasEnded := had && !has && d.object == nil
	return (isIssued || hasEnded) && len(decided.GetOccupies()) == 0
}

// intent returns what the rule wants for the object, which may be nil. That is not known while the view is incomplete.
func (d *pendingDelete) intent() (intent *tracker.Intent, known bool) {
	if d.rule == nil || d.isHeldOutOfView() {
		d.rememberHold()
		return nil, true
	}
	if d.isGone() {
		d.leaveScope()
		return nil, true
	}
	unready := policy.Unready(d.cluster, &d.rule.Common)
	d.surroundings, known = policy.Place(d.cluster, d.object.GetRef())
	switch {
	case unready == policy.Pending:
		return nil, false
	case unready != nil:
		return d.waitUnseen(unready.WithResult(ledger.Waiting)), true
	case !known:
		return nil, false
	case !d.rule.Covers(d.surroundings.Namespace) || d.rule.LeavesOut(d.object):
		d.leaveScope()
		return nil, true
	default:
		return d.intentFor(d.assessor.Assess(d.cluster, d.object))
	}
}

// intentFor is intent for an object that a ready rule has assessed.
func (d *pendingDelete) intentFor(assessment *Assessment) (intent *tracker.Intent, known bool) {
	if assessment.CallsForDelete() {
		d.surroundings = d.surroundings.Around(policy.LineageOf(d.cluster, d.object)...)
	}
	if assessment.CallsForDelete() && !assessment.Requested {
		if refused := d.refusedParent(); refused != nil {
			return d.cancelAndReport(refused), true
		}
	}
	switch {
	case assessment == nil:
		d.leaveScope()
		return nil, true
	case assessment.Verdict == policy.Pending:
		return nil, false
	case assessment.Result == ledger.Waiting:
		return d.waitUnseen(assessment.Verdict), true
	case assessment.Result == ledger.Skipped:
		return d.cancelAndReport(assessment.Verdict), true
	case assessment.Spared != nil:
		return d.spare(assessment), true
	case assessment.Forecast != nil:
		return d.deleteWhenDue(assessment), true
	default:
		return d.deleteIfAllowed(assessment), true
	}
}

// cancel ends the grace and any hold, since the object is no target any more.
func (d *pendingDelete) cancel() {
	d.endGrace()
	d.state.Stage = stageUncounted
	d.state.ClusterReplaced = false
}

// cancelAndReport cancels the delete, and reports why.
func (d *pendingDelete) cancelAndReport(why *ledger.Verdict) *tracker.Intent {
	d.cancel()
	return &tracker.Intent{Action: ledger.Delete, Rules: d.under(), Verdict: why}
}

// waitUnseen makes a target wait while its cause cannot be seen. Its grace stands still, and its rulings and holds stay.
// It returns nil for an object that was no target.
func (d *pendingDelete) waitUnseen(why *ledger.Verdict) *tracker.Intent {
	if d.state.GetCause() == "" {
		return nil
	}
	d.stopGrace()
	if !d.wasBraked() {
		d.state.Stage = stageUncounted
	}
	return &tracker.Intent{
		Action:     ledger.Delete,
		Rules:      d.under(),
		Verdict:    why,
		Obstructed: true,
		Ticket:     d.ticket(),
		Tickets:    d.stored.GetTickets(),
	}
}

// leaveUnchanged leaves the case as it is while the view is incomplete, apart from stopping its grace.
func (d *pendingDelete) leaveUnchanged() policy.Decision {
	d.stopGrace()
	if proto.Equal(d.state.GetHiddenSince(), stateOf(d.stored).GetHiddenSince()) {
		return policy.Decision{Case: d.stored}
	}
	stopped := proto.CloneOf(d.stored)
	d.storeState(stopped)
	return policy.Decision{Case: stopped}
}

// isWorthStoring reports whether the state has anything to remember: a cause, a hold, or budget that is in use.
func (d *pendingDelete) isWorthStoring() bool {
	return d.state.GetCause() != "" || d.hasLastingHold() || d.state.GetSpent()
}

// withState adds the state to the case that the tracker has decided, or to an empty one if the tracker needs none.
func (d *pendingDelete) withState(decided *pb.Case) *pb.Case {
	if decided == nil {
		decided = &pb.Case{Cluster: d.cluster.Name, Key: d.key.Proto(), Subject: d.stored.GetSubject(), Serial: d.stored.GetSerial()}
	}
	if len(decided.GetStandings()) == 0 && d.hasSucceeded() {
		// This standing makes the rule's status count its recent deletes.
		decided.Standings = []*pb.Standing{{Rules: []string{ledger.RuleKey(d.state.GetRule())}, Result: ledger.Done}}
	}
	d.state.Weight = weightOf(decided.GetSubject())
	d.storeState(decided)
	return decided
}

// hasSucceeded reports whether the stored case's delete has been carried out.
func (d *pendingDelete) hasSucceeded() bool {
	return tracker.StandingOf(d.stored).GetResult() == ledger.Done || d.cluster.HasDeleted(d.key)
}

// mayHaveDeleted reports whether a command may be why its target is gone. Such a command stays, so that its worker can
// record the delete. A target also leaves the view when its rule is deleted. The worker then answers RuleChanged, and the
// command has to be withdrawn, or it would wait for ever.
func (d *pendingDelete) mayHaveDeleted(command *pb.Command) bool {
	ruleChanged := d.cluster.Outcome(command.GetId()).GetEntry().GetReason() == ledger.RuleChanged
	return d.isGone() && !ruleChanged && !ledger.OnlyLooks(command)
}

// awaitsOnlyOutcome reports whether the target has gone, and its delete has yet to report. The case is then stored once,
// when it has. One that holds an eviction's turn is not left so, since another pod may be waiting for that.
func (d *pendingDelete) awaitsOnlyOutcome() bool {
	command := tracker.CommandOf(d.stored)
	if command == nil || d.outcomeOf(d.stored) != nil || !d.mayHaveDeleted(command) {
		return false
	}
	// An object may also be out of the view because the rule has changed, or since only some of its kind are facts.
	kind := d.cluster.KindState(kinds.KeyOf(d.stored.GetSubject()))
	isReallyGone := kind.GetSynced() != nil && !kind.GetPartial()
	isSameRule := d.rule != nil && proto.Equal(d.rule.Ref, d.state.GetRule())
	return isReallyGone && isSameRule && len(d.stored.GetOccupies()) == 0
}

// isGone reports whether the object is out of the view, or is being deleted.
func (d *pendingDelete) isGone() bool { return d.object == nil || d.object.GetDeleting() }

// under returns the rule as a list, which is what the checks that all jobs share take.
func (d *pendingDelete) under() []*rules.Common { return []*rules.Common{&d.rule.Common} }
