package deletion

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// Two holds last until an operator answers: that of the brake, and that for a cluster which was replaced. Neither may be
// lifted by accident, as when the rule is applied anew, or is edited and the edit undone. So the case remembers them
// while the rule is away or leaves the object out.

// hasLastingHold reports whether the case has one of those holds.
func (d *pendingDelete) hasLastingHold() bool {
	return d.hasBrakeHold() || d.state.GetClusterReplaced()
}

func (d *pendingDelete) hasBrakeHold() bool {
	return d.state.GetStage() == stageBraked || d.state.GetStage() == stageOutOfScope
}

// awaitsOperator reports whether the case has one of those holds, or a dead letter.
func (d *pendingDelete) awaitsOperator() bool {
	return d.hasLastingHold() || ledger.Dead(d.outcomeOf(d.stored))
}

// isHeldOutOfView reports whether a held object may be missing only because its kind is not being followed. A kind is
// watched only while a rule names it, so that is so for a moment after the rule has been applied anew.
func (d *pendingDelete) isHeldOutOfView() bool {
	return d.object == nil && d.hasLastingHold() && policy.Unready(d.cluster, &d.rule.Common) != nil
}

// rememberHold ends the grace, and keeps a hold for up to policy.AbsenceLimit. Without a hold it cancels the delete.
func (d *pendingDelete) rememberHold() {
	// HiddenSince is when the absence began, unless the state still has a cause. In that case it belongs to the grace, and
	// the absence begins now.
	absentSince := d.state.GetHiddenSince()
	if absentSince == nil || d.state.GetCause() != "" {
		absentSince = timestamppb.New(d.clusterTime())
	}
	left := policy.AbsenceLimit - d.clusterTime().Sub(absentSince.AsTime())
	if !d.hasLastingHold() || left <= 0 {
		d.cancel()
		return
	}
	d.endGrace()
	d.state.HiddenSince = absentSince
	d.wakeAt(d.now.Add(left))
}

// leaveScope cancels the delete of an object that the rule no longer wants gone. If that came with an edit of the rule,
// the brake's hold is remembered, in case the edit is undone.
func (d *pendingDelete) leaveScope() {
	if d.wasBraked() && d.leftByEdit() && !d.isKnownToBeGone() {
		d.state.Stage = stageOutOfScope
		d.rememberHold()
		return
	}
	d.cancel()
}

// setHoldAside remembers the brake's hold on a target that a mark has switched off, for when the mark is removed. Nobody is
// asked about such a target, so it must not keep the brake engaged for the others.
func (d *pendingDelete) setHoldAside() {
	if d.hasBrakeHold() && isSwitchedOff(d.surroundings.HoldByMarks(d.under())) {
		d.state.Stage = stageOutOfScope
	}
}

// leftByEdit reports whether the rule has been edited since the brake last held the object.
func (d *pendingDelete) leftByEdit() bool {
	return d.state.GetStage() == stageOutOfScope || !proto.Equal(d.state.GetRule(), d.rule.Ref)
}

// isKnownToBeGone tells an object that was deleted from one that has left the view because the rule no longer names its kind.
func (d *pendingDelete) isKnownToBeGone() bool {
	if d.object != nil {
		return d.object.GetDeleting()
	}
	return d.rule.Rank(d.stored.GetSubject()) >= 0
}
