package worker

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// nextOutcome folds a result into a command's last outcome.
func (w *Worker) nextOutcome(ctx context.Context, attempt Attempt, last *pb.Outcome, result Result) *pb.Outcome {
	command := attempt.Command
	entry := ledger.ForCommand(command, result.verdict)
	entry.Attempts = last.GetFailures() + 1
	entry.TraceId = telemetry.TraceID(ctx)
	if result.undoable && entry.GetResult() == ledger.Done && entry.GetAction() != ledger.Finalize {
		entry.Undoable = true
	}
	outcome := &pb.Outcome{
		Id:         command.GetId(),
		Cluster:    w.Cluster.Name,
		CaseKey:    command.GetCaseKey(),
		Entry:      entry,
		Failures:   last.GetFailures(),
		Entries:    last.GetEntries(),
		Generation: result.Generation,
		Persists:   command.GetPersists() && result.step != stepGiveUp,
		Objection:  nextObjection(command, last, result),
		Sweep:      nextSweep(attempt, last, result),
		Doubted:    attempt.Repeated && !sawTarget(result),
	}
	if result.Fails() {
		outcome.Failures++
		if int(outcome.GetFailures()) >= w.MaxAttempts {
			entry.Result = ledger.Failed
		}
	}
	// A state that has not changed is recorded only once.
	if isSameState(outcome, last) {
		entry.Id, entry.Time = last.GetEntry().GetId(), last.GetEntry().GetTime()
		return outcome
	}
	outcome.Entries++
	entry.Id = entryID(outcome)
	entry.Time = timestamppb.Now()
	entry.Undoable = entry.GetUndoable() || w.hasEarlierCopy(ctx, entry)
	return outcome
}

// nextObjection returns the harm that a delete waits for the end of. An error does not show that the harm is gone, so
// the objection stays until the delete is done. The brake does not count the delete meanwhile.
func nextObjection(command *pb.Command, last *pb.Outcome, result Result) string {
	if result.objection == "" && result.step != stepDone && command.GetRemoval() != nil {
		return last.GetObjection()
	}
	return result.objection
}

// nextSweep returns the progress of an unfinished command, dated if it has changed, or nil if there is none to keep.
func nextSweep(attempt Attempt, last *pb.Outcome, result Result) *pb.Sweep {
	if proto.Size(attempt.Sweep) == 0 || result.step == stepDone {
		return nil
	}
	if !proto.Equal(attempt.Sweep, last.GetSweep()) {
		attempt.Sweep.Changed = timestamppb.Now()
	}
	return attempt.Sweep
}

// isSameState reports whether a new outcome would tell a reader of the ledger nothing that the last one has not.
func isSameState(outcome, last *pb.Outcome) bool {
	entry, lastEntry := outcome.GetEntry(), last.GetEntry()
	sameVerdict := entry.GetResult() == lastEntry.GetResult() && entry.GetReason() == lastEntry.GetReason()
	sameObstacle := outcome.GetSweep().GetHolder() == last.GetSweep().GetHolder() && outcome.GetObjection() == last.GetObjection()
	return sameVerdict && sameObstacle
}

// entryID returns the id of an outcome's new entry. Success always has the same id, however many attempts come to it.
func entryID(outcome *pb.Outcome) string {
	result := outcome.GetEntry().GetResult()
	if result == ledger.Done {
		return ledger.ID(outcome.GetId(), ledger.Done)
	}
	return ledger.ID(outcome.GetId(), strconv.Itoa(int(outcome.GetEntries())), result)
}

// storeOutcome stores an outcome that has changed, and before that its ledger entry if that is new. If the outcome is
// then lost, the next attempt arrives at the same entry id, which the ledger takes only once.
func (w *Worker) storeOutcome(ctx context.Context, d delivery, outcome *pb.Outcome) error {
	last := d.last
	hasNewEntry := outcome.GetEntries() > last.GetEntries()
	// The failures of a dead letter are no longer worth a write.
	hasNewFailure := outcome.GetFailures() != last.GetFailures() && !ledger.Dead(outcome)
	if !hasNewEntry && !hasNewFailure && proto.Equal(outcome.GetSweep(), last.GetSweep()) {
		return nil
	}
	// Most looks find what the last one did. The planner records it when one finds something else.
	isRoutineLook := ledger.OnlyLooks(d.command) && outcome.GetEntry().GetReason() != ledger.SearchFailed
	r := report{outcome: bus.Swap{Event: eventOf(ctx, outcome.GetId(), outcome), Revision: d.lastRevision}}
	if hasNewEntry && !isRoutineLook {
		r.entry = new(eventOf(ctx, outcome.GetId(), outcome.GetEntry()))
	}
	stored := w.storeTogether(ctx, d, r)
	switch {
	case r.entry == nil:
	case stored.hasEntries:
		telemetry.Explain(ctx, w.Log, outcome.GetEntry())
	default:
		if err := w.recordAfter(ctx, outcome.GetId(), outcome.GetEntry(), stored.mayHaveEntries); err != nil {
			return err
		}
	}
	if stored.hasOutcomes {
		return nil
	}
	return bus.UpdateFrom(ctx, w.Bus, outcome, last, d.lastRevision, func(stored *pb.Outcome) proto.Message {
		if ledger.Final(stored) { // Another replica has finished the command while this one was frozen.
			return nil
		}
		return outcome
	})
}

// record puts an entry into the ledger. An entry that tells of a write waits out an outage of the bus, since by the next
// attempt the command may have been withdrawn or its effect overtaken.
func (w *Worker) record(ctx context.Context, commandID string, entry *pb.Entry) error {
	return w.recordAfter(ctx, commandID, entry, false)
}

// recordAfter is record for an entry that may have been sent before, by a try that got no answer.
func (w *Worker) recordAfter(ctx context.Context, commandID string, entry *pb.Entry, wasSent bool) error {
	ctx = context.WithoutCancel(ctx)
	for failures := 1; ; failures++ {
		isNew, err := w.Bus.Record(ctx, eventOf(ctx, commandID, entry))
		// If the entry is there already after a try that failed, only the answer to that try was lost.
		if isNew || err == nil && (wasSent || failures > 1) {
			telemetry.Explain(ctx, w.Log, entry)
		}
		if err == nil || entry.GetResult() != ledger.Done {
			return err
		}
		if !backoff.Sleep(w.runCtx, backoff.Delay(failures, 100*time.Millisecond, recheckDelay)) {
			return err
		}
	}
}
