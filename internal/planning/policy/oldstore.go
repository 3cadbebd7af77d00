package policy

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A hold means that the store lacks some of what happened. The facts are read again from the clusters, but the reasons why
// a write was allowed cannot be: an approval may have been taken back since, or a grace interrupted. So no approval, request
// or grace from before a hold counts after it.

// DateAfterHolds returns the time to give an answer or a command that is made now. That is never before the last hold,
// which may have been dated by a clock that is ahead.
func DateAfterHolds(controls *pb.Controls, now time.Time) *timestamppb.Timestamp {
	if pauses.HeldAfter(controls, now) {
		return pauses.LastHold(controls).GetTime()
	}
	return timestamppb.New(now)
}

// isVoid reports whether a ruling is an approval or a request from before a hold. One that is about a whole rule stands.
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
	restsOnStore := command.GetApproved() || command.GetRequested() || command.GetRemoval() != nil
	if !restsOnStore || !pauses.HeldAfter(controls, command.GetDecided().AsTime()) {
		return nil
	}
	return ledger.Say(ledger.Waiting, pauses.LastHold(controls).GetReason(),
		"it was decided before the store was found to be old or damaged, so it waits for a planner to decide it afresh")
}
