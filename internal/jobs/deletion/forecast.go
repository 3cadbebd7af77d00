package deletion

import (
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// A delete that has a date goes through three periods:
//
//	... only a timer ... │ Announce ... a warning ... │ lead ... a known delete ... │ Due
//
// During the lead it already counts against the brake, which therefore sees deletes that are due at about the same time
// as one burst. A rule that has a grace needs no lead, since the grace does the same.

const (
	// The lead is one of leadsPerPeriod parts of the brake's period, and at most maxLead.
	leadsPerPeriod = 10
	maxLead        = time.Minute
)

// deleteWhenDue returns the intent for a delete that has a date, whether or not that has come.
func (d *pendingDelete) deleteWhenDue(assessment *Assessment) *tracker.Intent {
	forecast := assessment.Forecast
	now := d.slowerTime()
	if !now.Before(forecast.Due) {
		return d.deleteIfAllowed(assessment)
	}
	switchedOff := d.isSwitchedOff()
	leadBegins := forecast.Due.Add(-d.lead(switchedOff))
	if now.Before(leadBegins) {
		d.wakeAtSlowerTime(leadBegins)
		return d.beforeLead(assessment, switchedOff)
	}
	d.wakeAtSlowerTime(forecast.Due)
	intent := d.deleteIfAllowed(assessment)
	if !intent.HasCommand() && intent.Verdict.Reason == ledger.Grace { // It waits only for its date, so the warning stands.
		intent.Verdict = forecast.Warning
	}
	return intent
}

// lead returns how long before its date the object becomes a target. A grace must not begin before the date, so a rule
// that has one gets no lead. Nor does a rule that is switched off, unless the brake has a hold on the object to keep.
func (d *pendingDelete) lead(switchedOff bool) time.Duration {
	if d.rule.Grace != 0 || (switchedOff && !d.wasBraked()) {
		return 0
	}
	return d.fullLead()
}

func (d *pendingDelete) fullLead() time.Duration { return min(maxLead, d.rule.BrakePer/leadsPerPeriod) }

// beforeLead returns the intent for an object that is no target yet: a warning, or nil.
func (d *pendingDelete) beforeLead(assessment *Assessment, switchedOff bool) *tracker.Intent {
	forecast := assessment.Forecast
	dueForPlanner := !d.now.Before(forecast.Due)
	if !dueForPlanner && d.cluster.Skew > 0 {
		d.wakeAt(forecast.Due) // The planner's clock gets there first, and the case then reports the skew.
	}
	switch {
	case d.awaitsOperator() && d.state.GetCause() == assessment.cause() && d.protection() == nil:
		// It has been a target for this very date, so a clock has gone back or the rule has been given a grace. Neither may
		// end what waits for an operator.
		return d.waitUnseen(forecast.Warning)
	case switchedOff: // Nobody is warned of a delete that will not be made.
		d.cancel()
		return nil
	case dueForPlanner:
		return d.warn(ledger.Say(ledger.Waiting, ledger.ClockSkew,
			"%s, which has come on Sexton's clock; it is kept, since the cluster's clock is %s behind that",
			forecast.Warning.Message, policy.DescribeSkew(d.cluster.Skew)))
	case d.slowerTime().Before(forecast.Announce):
		d.wakeAtSlowerTime(forecast.Announce)
		d.cancel()
		return nil
	default:
		return d.warn(forecast.Warning)
	}
}

// warn announces a delete that is yet to come. An operator can reject it already.
func (d *pendingDelete) warn(warning *ledger.Verdict) *tracker.Intent {
	if protection := d.protection(); protection != nil {
		return d.cancelAndReport(protection)
	}
	intent := d.cancelAndReport(warning)
	intent.Would = "delete it when its time is up"
	return intent.Obey(tracker.Consent{Ticket: d.ticket(), Refusal: d.refusal()})
}
