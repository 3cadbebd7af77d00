package deletion

import (
	"cmp"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A delete uses its rule's budget from when it is let through until one period of the brake after its command has ended.
// So deletes that wait in a queue cannot pile up beyond the budget. Each case stores its own share, and the view adds
// them up, which is how the count outlasts a failover.

// namespaceWeight is how many deletes a Namespace counts as.
const namespaceWeight = 20

// weightOf returns how many deletes the brake counts for deleting an object.
func weightOf(target *pb.Ref) int32 {
	if kinds.KeyOf(target) == kinds.Namespace {
		return namespaceWeight
	}
	return 1
}

// chargeBudget brings the delete's use of the budget up to date with the case that the tracker has decided, which may be
// nil. wanted is set if the intent has a command.
func (d *pendingDelete) chargeBudget(decided *pb.Case, wanted bool) {
	state := d.state
	if d.rule != nil && !d.hasLastingHold() { // A hold keeps the brake that it was made under, so that a change shows.
		state.Rule = cmp.Or(state.GetRule(), d.rule.Ref)
		state.Brake = brakeOf(d.rule)
	}
	switch {
	case d.isObjectedTo(decided) || d.state.GetKept() != nil || isLook(decided):
		d.refundBudget()
	case wanted || tracker.CommandOf(decided) != nil:
		state.Spent = true
		state.SpentUntil = nil
		state.Stage = stageUncounted // It counts as spent now, and no longer as known.
	case state.GetSpent() && state.GetSpentUntil() == nil: // Its command has just ended.
		period := state.GetBrake().GetPer().AsDuration()
		state.SpentUntil = timestamppb.New(d.clusterTime().Add(period))
	}
	if until := state.GetSpentUntil(); until != nil {
		d.wakeAtClusterTime(until.AsTime())
	}
}

// refundBudgetIfDue gives the budget back once the brake's period has passed.
func (d *pendingDelete) refundBudgetIfDue() {
	if until := d.state.GetSpentUntil(); until != nil && !d.clusterTime().Before(until.AsTime()) {
		d.refundBudget()
	}
}

func (d *pendingDelete) refundBudget() {
	d.state.Spent = false
	d.state.SpentUntil = nil
}
