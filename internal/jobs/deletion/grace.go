package deletion

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
)

// A grace counts only the time for which its cause was seen, and two things see to that. It goes by the cluster's observed
// time, which stands still while no planner or watcher runs. And while just this cause cannot be seen, the state's
// HiddenSince says when the grace stopped.
//
// A grace that is over is stopped too. The planner measures downtime only while some grace runs. If this one ran on, and
// the rule were then given a longer grace, downtime that nobody measured would count towards it.

// runGrace starts the grace or carries it on. It says why the delete has to wait, or returns nil if it need not.
func (d *pendingDelete) runGrace(assessment *Assessment) *ledger.Verdict {
	observed := d.cluster.ObservedTime(d.now)
	if d.mustRestartGrace(assessment, observed) {
		d.restartGrace(assessment, observed)
	}
	seen := d.timeSeen(observed)
	left := d.rule.Grace - seen
	if assessment.Requested {
		left = 0
	}

	d.state.InGrace = left > 0
	if d.state.GetInGrace() {
		// The start moves forward by the time for which the grace stood still.
		d.state.Since = timestamppb.New(observed.Add(-seen))
		d.state.HiddenSince = nil
	} else if d.state.GetHiddenSince() == nil {
		d.state.HiddenSince = timestamppb.New(observed)
	}

	if assessment.Forecast != nil {
		left = max(left, assessment.Forecast.Due.Sub(d.slowerTime()))
	}
	if left <= 0 {
		return nil
	}
	end := d.now.Add(left)
	d.wakeAt(end)
	return ledger.Say(ledger.Waiting, ledger.Grace, "its grace lasts until %s", end.UTC().Format(time.RFC3339))
}

// timeSeen returns for how long the stored cause has been seen, given the cluster's observed time.
func (d *pendingDelete) timeSeen(observed time.Time) time.Duration {
	until := observed
	if stopped := d.state.GetHiddenSince(); stopped != nil {
		until = stopped.AsTime()
	}
	return until.Sub(d.state.GetSince().AsTime())
}

// mustRestartGrace reports whether the cause is new, or may have been interrupted since the grace began.
func (d *pendingDelete) mustRestartGrace(assessment *Assessment, observed time.Time) bool {
	isNewCause := assessment.cause() != d.state.GetCause()
	clockWentBack := d.timeSeen(observed) < 0
	// A store that has been held lacks some of what happened, which may include an interruption of the cause.
	lastHold := d.lastStoreHold()
	storeWasHeld := lastHold != nil && !proto.Equal(lastHold, d.state.GetLastHold())
	wasBroken := assessment.LastBreak.After(d.state.GetLastBreak().AsTime())
	wasInterrupted := wasBroken || storeWasHeld || d.isRefuted()
	return isNewCause || clockWentBack || wasInterrupted
}

func (d *pendingDelete) restartGrace(assessment *Assessment, observed time.Time) {
	if assessment.cause() != d.state.GetCause() {
		d.forgetMention()
	}
	if assessment.LastBreak.After(d.state.GetLastBreak().AsTime()) {
		d.state.LastBreak = timestamppb.New(assessment.LastBreak)
	}
	if d.rule.LongGrace {
		d.state.Began = timestamppb.New(d.clusterTime())
	}
	d.state.Cause = assessment.cause()
	d.state.Since = timestamppb.New(observed)
	d.state.HiddenSince = nil
	d.state.LastHold = d.lastStoreHold()
}

// lastStoreHold returns when the store was last found to be old or damaged, or nil.
func (d *pendingDelete) lastStoreHold() *timestamppb.Timestamp {
	return pauses.LastHold(d.cluster.View.Controls).GetTime()
}

// isRefuted reports whether the deleter has skipped the delete, because a live read did not bear the cause out. A look
// that fails refutes nothing. Nor does one that finds nothing, unless a mention had kept the object until then.
func (d *pendingDelete) isRefuted() bool {
	entry := d.outcomeOf(d.stored).GetEntry()
	isAsBefore := entry.GetReason() == ledger.NotMentioned && stateOf(d.stored).GetKept() == nil
	return entry.GetResult() == ledger.Skipped && entry.GetReason() != ledger.SearchFailed && !isAsBefore
}

// isSameGrace reports whether the grace is the one that the stored case had, although an outage may have moved its end.
func (d *pendingDelete) isSameGrace() bool {
	stored := stateOf(d.stored)
	return stored.GetCause() == d.state.GetCause() &&
		proto.Equal(stored.GetRule(), d.state.GetRule()) &&
		proto.Equal(stored.GetLastHold(), d.state.GetLastHold()) &&
		!d.isRefuted()
}

// stopGrace has a grace that is running stand still until its cause is seen again.
func (d *pendingDelete) stopGrace() {
	// A case from a release that did not store InGrace shows its grace only in its standing.
	isRunning := d.state.GetInGrace() || tracker.StandingOf(d.stored).GetReason() == ledger.Grace
	if isRunning && d.state.GetHiddenSince() == nil {
		d.state.HiddenSince = timestamppb.New(d.cluster.ObservedTime(d.now))
		d.state.InGrace = false
	}
}

// endGrace forgets the cause and its grace.
func (d *pendingDelete) endGrace() {
	d.state.Cause = ""
	d.state.Since = nil
	d.state.HiddenSince = nil
	d.state.LastHold = nil
	d.state.InGrace = false
	d.state.Began = nil
	d.state.LastBreak = nil
	d.forgetMention()
}
