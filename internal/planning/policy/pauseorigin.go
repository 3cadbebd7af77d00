package policy

import (
	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// DescribePauseInFull names the scope of a pause, and then in a sentence who paused, when and why, if that is known.
func DescribePauseInFull(pause *pb.Pause) string {
	if pause.GetTime() == nil {
		return DescribePause(pause) + "."
	}
	return DescribePause(pause) + ". It was " + pauses.Origin(pause) + "."
}

// AnnouncePause says in whole sentences that a pause or a hold is in force.
func AnnouncePause(pause *pb.Pause) string {
	if pauses.IsHold(pause) {
		return "Held: " + pauses.ExplainHold(pause) + "."
	}
	return "Paused: " + DescribePauseInFull(pause)
}
