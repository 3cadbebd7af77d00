package finalizer

import (
	"context"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/worker"
)

// recordUntoldDeletes records the entries that a withdrawn command may have deleted without saying so. A later command for the
// same owner begins afresh, and would take them for gone already.
func recordUntoldDeletes(ctx context.Context, attempt worker.Attempt, owner finalizer.Owner, object *live.Object) worker.Result {
	content, err := object.Content()
	if err != nil {
		return worker.GiveUp(ledger.Internal, err)
	}
	s := &sweep{Attempt: attempt, progress: loadProgress(attempt.Sweep)}
	_, _ = s.list(owner, object, content) // What is malformed has not been deleted.
	s.doubtIfRepeated()
	result := worker.Wait(ledger.Say(ledger.Waiting, ledger.NoLongerWanted, "the planner withdrew this finalize"))
	for _, next := range s.progress.withinReach(s.items) {
		if err := s.recordIfGone(ctx, next); err != nil && worker.Classify(err).MayPass() {
			result = worker.Classify(err)
		}
	}
	return result
}

// recordIfGone records a doubted entry whose object is gone or is being deleted, unless Sexton would have left that alone.
func (s *sweep) recordIfGone(ctx context.Context, next item) error {
	if !s.progress.doubted[next.key] || next.CheckKind() != nil {
		return nil
	}
	target, object, err := s.read(ctx, next)
	switch {
	case err != nil:
		return err
	case object == nil:
		return s.Note(ctx, next.entryKey(), ledger.Delete, target, s.alreadyGone(next, "gone"))
	case object.Fact().GetDeleting() && next.Judge(object.Fact()) == nil:
		return s.Note(ctx, next.entryKey(), ledger.Delete, object.Fact().GetRef(), s.alreadyGone(next, "being deleted"))
	}
	return nil
}
