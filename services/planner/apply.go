package planner

import (
	"context"
	"errors"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// receive waits for one piece of news, or for the alarm, and takes it in.
func (l *loop) receive(ctx context.Context, alarm <-chan time.Time) error {
	// Heartbeats come first, so that a busy planner does not take its watchers for silent.
	for len(l.heartbeats) > 0 {
		l.noteHeartbeat(<-l.heartbeats)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-alarm:
	case term := <-l.terms:
		l.term = term
	case query := <-l.queries:
		l.keepQuery(query)
	case result := <-l.lookUps.results:
		l.finishLookUp(ctx, result)
	case instance := <-l.heartbeats:
		l.noteHeartbeat(instance)
	case message := <-l.messages:
		return l.applyBurst(ctx, message)
	}
	return nil
}

// applyBurst applies a message and all that wait behind it, so that a burst is decided once.
func (l *loop) applyBurst(ctx context.Context, first bus.Message) error {
	if err := l.apply(ctx, first); err != nil {
		return err
	}
	for range len(l.messages) {
		if err := l.apply(ctx, <-l.messages); err != nil {
			return err
		}
	}
	return nil
}

// apply takes one message of the state stream into the view.
func (l *loop) apply(ctx context.Context, message bus.Message) error {
	l.position, l.behind = message.Sequence, message.Pending
	l.continuity.Saw(message.Sequence)
	l.tagAges.apply(message)
	l.checkpoints.note(message)
	if errors.Is(message.Err, bus.ErrUnknownType) { // The record is for the services of a later release.
		return nil
	}
	if message.Err != nil {
		return bus.RetryInterrupted(ctx, func() error { return l.Bus.DeadLetter(ctx, "", message) })
	}
	if !l.leading {
		l.agenda.Load(message.Data)
	} else if !isWrittenByPlanner(message) { // The leader's own records went into the view when it made them.
		l.agenda.Apply(message.Data)
		l.hasNews = l.hasNews || !isAftermath(message)
	}
	if l.isSuccessorsTerm(message) {
		return bus.ErrDeposed
	}
	return nil
}

// isAftermath reports whether a message is of a sort that a flood of deletes brings by the thousand.
func isAftermath(message bus.Message) bool {
	switch record := message.Data.(type) {
	case *pb.Outcome, *pb.Removed:
		return true
	case *pb.Object:
		return record.GetDeleting()
	default:
		return false
	}
}

// isSuccessorsTerm reports whether a message begins a planner's term after this planner's own.
func (l *loop) isSuccessorsTerm(message bus.Message) bool {
	term, isTerm := message.Data.(*pb.Term)
	isPlannersTerm := isTerm && term.GetCluster() == ""
	return isPlannersTerm && l.term != nil && message.Sequence > l.term.Fence()
}

// isWrittenByPlanner reports whether a message is of a type that only comes from the agenda's own batches.
func isWrittenByPlanner(message bus.Message) bool {
	switch record := message.Data.(type) {
	case *pb.Case, *pb.RuleReport, *pb.Downtime:
		return true
	case *pb.Ruling:
		return record.GetAction() != "" // A ruling without an action is from a gateway of an earlier release.
	case *pb.Removed:
		return record.GetObject() == nil && record.GetOutcomeId() == "" && !record.GetClusterState() && record.GetTagImage() == ""
	default:
		return false
	}
}
