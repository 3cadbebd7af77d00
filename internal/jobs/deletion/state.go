package deletion

import (
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// deleteState is what a case remembers of its delete: the cause, the grace, and its part in the rule's budget. Stored
// records call it a Doom, and commands.proto describes its fields.
//
// HiddenSince is set in three situations: the cause cannot be seen, the grace is over, or the rule of a held delete is absent.
type deleteState = pb.Doom

// These stages say how a target counts against the brake before its delete is issued.
const (
	// stageUncounted is for an object that is no target, or whose delete the brake has no say in.
	stageUncounted = pb.Doom_STAGE_UNSPECIFIED
	// stageWaiting is for a known delete that waits for its grace, a pause, a window or its turn.
	stageWaiting = pb.Doom_STAGE_PENDING
	// stageDue is for a known delete that waits only for the second pass.
	stageDue = pb.Doom_STAGE_DUE
	// stageBraked is for a delete that the brake holds.
	stageBraked = pb.Doom_STAGE_BRAKED
	// stageOutOfScope is for a delete that the brake held until an edit of the rule left its object out, or a mark
	// switched it off. It does not count, and is held again once that is undone.
	stageOutOfScope = pb.Doom_STAGE_OUT_OF_SCOPE
)

// stateOf returns the state that a case has. Either may be nil.
func stateOf(decided *pb.Case) *deleteState { return decided.GetDoom() }

// isOfLaterRelease reports whether a case has a stage that this release does not know. That may be a hold, so the case is
// left as it is, for a planner that knows it.
func isOfLaterRelease(stored *pb.Case) bool {
	_, knowsStage := pb.Doom_Stage_name[int32(stateOf(stored).GetStage())]
	return !knowsStage
}

// storeState puts the state into a case.
func (d *pendingDelete) storeState(decided *pb.Case) { decided.Doom = d.state }

// outcomeOf returns what the deleter has said of a case's command. It is nil if there is no command, or no attempt yet.
func (d *pendingDelete) outcomeOf(decided *pb.Case) *pb.Outcome {
	command := tracker.CommandOf(decided)
	if command == nil {
		return nil
	}
	return d.cluster.Outcome(command.GetId())
}

// isObjectedTo reports whether the deleter has found a harm in a case's command. The deleter then only goes on looking,
// and ends the command once the harm is gone. So the command deletes nothing, and counts against no limit.
func (d *pendingDelete) isObjectedTo(decided *pb.Case) bool {
	return d.outcomeOf(decided).GetObjection() != ""
}

// clusterTime returns the time on the cluster's clock. Lengths of time go by it, so that mending the planner's clock cuts
// none of them short.
func (d *pendingDelete) clusterTime() time.Time { return d.cluster.ClusterTime(d.now) }

// slowerTime returns the earlier of the planner's time and the cluster's. Dates go by it, so that neither clock alone
// makes anything due.
func (d *pendingDelete) slowerTime() time.Time { return d.now.Add(-max(d.cluster.Skew, 0)) }

// wakeAt asks for another decision no later than a time on the planner's clock.
func (d *pendingDelete) wakeAt(at time.Time) {
	if d.nextWake.IsZero() || at.Before(d.nextWake) {
		d.nextWake = at
	}
}

func (d *pendingDelete) wakeAtClusterTime(at time.Time) { d.wakeAt(at.Add(d.cluster.Skew)) }

func (d *pendingDelete) wakeAtSlowerTime(at time.Time) { d.wakeAt(at.Add(max(d.cluster.Skew, 0))) }
