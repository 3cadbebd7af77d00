package deletion

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// deleteIfAllowed takes a delete that has a cause through the steps that the package comment draws. It returns the
// intent to delete, or the verdict of the first step that stands in the way.
func (d *pendingDelete) deleteIfAllowed(assessment *Assessment) *tracker.Intent {
	intent := d.newIntent(assessment)
	if protection := d.protection(); protection != nil {
		return d.cancelAndReport(intent.WouldBut(protection))
	}

	inGrace := d.runGrace(assessment)
	switch {
	case d.isMentioned():
		return d.keepMentioned(intent, assessment)
	case d.isFarOff():
		intent.Amends = d.isSameGrace()
		intent = d.unasked(intent.Unless(d.suspension()).Unless(inGrace))
	default:
		intent = d.deleteTarget(assessment, intent, inGrace)
	}
	return d.lookDuringGrace(intent, assessment)
}

// deleteTarget takes a delete through the steps that follow the start of its grace. inGrace is nil once that is over.
func (d *pendingDelete) deleteTarget(assessment *Assessment, intent *tracker.Intent, inGrace *ledger.Verdict) *tracker.Intent {
	consent := d.consent(assessment)
	intent.Command.GetRemoval().Waives = consent.Approval.GetWaives()
	d.restage(consent)

	if change := d.surroundings.NextWindowChange(intent.Rules); !change.IsZero() {
		d.wakeAtClusterTime(change)
	}
	restraint := d.surroundings.Hold(intent.Rules)
	if isSwitchedOff(restraint) {
		d.setHoldAside()
		if restraint.Result == ledger.DryRun { // A dry run reports the delete only when it would really be made.
			intent.Unless(inGrace)
		}
		return intent.Unless(restraint).Obey(consent)
	}

	needsBudget := d.needsBudget(consent)
	if needsBudget && d.brakeHolds() {
		d.state.Stage = stageBraked
		consent.Ask = policy.HeldByBrake(d.rule, d.object.GetRef())
	}
	intent.Obey(consent)
	if !intent.HasCommand() {
		return intent
	}

	// An outage moves the end of a grace, which is not worth a new id or another ledger entry.
	intent.Amends = inGrace != nil && assessment.Forecast == nil && d.isSameGrace()
	intent.Unless(inGrace).Unless(restraint)
	if intent.HasCommand() {
		d.awaitTurn(intent)
	}
	if needsBudget {
		d.approachBrake(intent)
	}
	return intent
}

// newIntent returns the intent to delete the object, before anything holds it back.
func (d *pendingDelete) newIntent(assessment *Assessment) *tracker.Intent {
	order := &pb.RemovalOrder{Basis: assessment.Basis, Requested: assessment.Requested}
	if d.object.GetPod() != nil && policy.EvictionLimit(d.cluster, d.object) != "" {
		order.Workload = d.cluster.WorkloadOf(d.object)
	}
	intent := &tracker.Intent{
		Action:  ledger.Delete,
		Rules:   d.under(),
		Would:   "delete it, since " + assessment.Message,
		Command: &pb.Command{Reason: assessment.Reason, Order: &pb.Command_Removal{Removal: order}},
	}
	if assessment.Requested { // The operator's request stands for as long as the case lists its ticket.
		intent.Tickets = []string{policy.RequestTicket(&d.rule.Common, d.object.GetRef().GetUid())}
	}
	return intent
}

// protection says why the object must not be deleted under the rule, or returns nil.
func (d *pendingDelete) protection() *ledger.Verdict {
	return policy.Kept(d.cluster, d.surroundings, d.under(), d.object)
}

// suspension says that the rule is suspended, or returns nil.
func (d *pendingDelete) suspension() *ledger.Verdict {
	if d.rule.Suspend {
		return d.surroundings.Hold(d.under())
	}
	return nil
}

// isSwitchedOff reports whether a verdict of Surroundings.Hold says that a delete is not going to be made as things are:
// under a suspended rule, a dry run, a mark that cannot be read, or windows that never meet. A pause or a closed window only
// puts it off.
func isSwitchedOff(restraint *ledger.Verdict) bool {
	if restraint == nil {
		return false
	}
	lasting := []string{ledger.DryRunMode, ledger.RuleSuspended, ledger.InvalidAnnotation, ledger.OutsideWindow}
	return restraint.Result != ledger.Waiting && slices.Contains(lasting, restraint.Reason)
}
