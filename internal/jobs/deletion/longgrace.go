package deletion

import (
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A grace that is a part of the rule's condition may last for days, and most such causes end before it does. If those
// deletes counted against the brake from the start, a steady trickle would engage it. So like a delete that has a date,
// one becomes a target only a lead before its grace is over. Until then operators are not asked, but can reject it.

// isFarOff reports whether the delete's long grace has more than a lead to run. If so, it sets a timer for the lead.
func (d *pendingDelete) isFarOff() bool {
	if !d.rule.LongGrace || d.wasBraked() { // Only an operator lifts a hold, even if the grace has been made longer.
		return false
	}
	untilLead := d.rule.Grace - d.timeSeen(d.cluster.ObservedTime(d.now)) - d.fullLead()
	if untilLead > 0 {
		d.wakeAt(d.now.Add(untilLead))
	}
	return untilLead > 0
}

// unasked makes the intent one that counts against no brake and asks no operator, though it obeys their refusals.
// It lists no ticket, so an approval lapses: the delete that it was for is no longer called for.
func (d *pendingDelete) unasked(intent *tracker.Intent) *tracker.Intent {
	d.state.Rule = d.rule.Ref
	d.state.Stage = stageUncounted
	intent.Obey(tracker.Consent{Ticket: d.ticket(), Refusal: d.refusal()})
	intent.Tickets = nil
	return intent
}

// spare keeps an object that would go, but for its place in a group. Its grace may run meanwhile, so that it goes as soon
// as it has lost that place. The case awaits the group, which is how its job finds those that are spared.
func (d *pendingDelete) spare(assessment *Assessment) *tracker.Intent {
	intent := d.newIntent(assessment)
	if protection := d.protection(); protection != nil {
		return d.cancelAndReport(intent.WouldBut(protection))
	}
	if assessment.Spared.GraceRuns {
		_ = d.runGrace(assessment) // Whether the grace is over makes no difference yet.
	} else {
		d.cancel()
	}
	d.awaitedLimit = assessment.Spared.Group
	return d.unasked(intent.Unless(assessment.Spared.Why))
}

// Began returns since when a case's cause has been seen without a break, on the cluster's clock. It is the zero time
// unless the case has a long grace, and no mention keeps its object.
func Began(decided *pb.Case) time.Time {
	if began := stateOf(decided).GetBegan(); began != nil && stateOf(decided).GetKept() == nil {
		return began.AsTime()
	}
	return time.Time{}
}
