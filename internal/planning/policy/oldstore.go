package policy

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A hold means that the store lacks some of what happened. What it has of the clusters is read again, but not why a write
// was allowed: an approval may have been taken back since, and a grace broken. So no such leave outlasts a hold.

// LastHold returns the hold that began last, whether it is in force or has been lifted, or nil.
func LastHold(controls *pb.Controls) (last *pb.Pause) {
	for _, pause := range slices.Concat(controls.GetPauses(), controls.GetResumes()) {
		if pauses.IsHold(pause) && (last == nil || pause.GetTime().AsTime().After(last.GetTime().AsTime())) {
			last = pause
		}
	}
	return last
}

// DateAfterHolds dates an answer or a command. One that is made now comes after every hold, even if a clock that is ahead
// has dated that.
func DateAfterHolds(controls *pb.Controls, now time.Time) *timestamppb.Timestamp {
	if pauses.HeldAfter(controls, now) {
		return LastHold(controls).GetTime()
	}
	return timestamppb.New(now)
}

// isVoid reports whether a ruling allows one action, and is from before a hold.
func isVoid(cluster *view.Cluster, ruling *pb.Ruling) bool {
	allowsOne := ruling.GetCaseKey() != nil && !view.IsRefusal(ruling.GetKind())
	return allowsOne && pauses.HeldAfter(cluster.View.Controls, ruling.GetTime().AsTime())
}

// IsRequested reports whether an operator's `sexton reap` stands under a ticket.
func IsRequested(cluster *view.Cluster, ticket string) bool {
	ruling := cluster.Ruling(ticket)
	return ruling.GetKind() == pb.Ruling_KIND_REQUESTED && !isVoid(cluster, ruling)
}

// Outdated says that a command rests on an approval or a grace from before a hold, or returns nil. No worker carries it out,
// and the planner decides it afresh.
func Outdated(controls *pb.Controls, command *pb.Command) *ledger.Verdict {
	restsOnStore := command.GetApproved() || command.GetRemoval() != nil
	if !restsOnStore || !pauses.HeldAfter(controls, command.GetDecided().AsTime()) {
		return nil
	}
	return ledger.Say(ledger.Waiting, LastHold(controls).GetReason(),
		"it was decided before the store was found to be old or damaged, so it waits for a planner to decide it afresh")
}
