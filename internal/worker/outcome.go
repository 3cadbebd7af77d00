package worker

import (
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// blind lists the reasons of waits that tell nothing about the target.
var blind = []string{ledger.ClusterUnavailable, ledger.Throttled, ledger.Conflict, ledger.DiscoveryUnavailable, ledger.WrongCluster, ledger.CopyFailed}

// outcome folds a result into a command's last outcome.
func (w *Worker) outcome(ctx context.Context, attempt Attempt, last *pb.Outcome, result Result) *pb.Outcome {
	command := attempt.Command
	outcome := &pb.Outcome{
		Id: command.GetId(), Cluster: w.Cluster.Name, CaseKey: command.GetCaseKey(), Persists: command.GetPersists() && result.step != giveUp,
		Entry: ledger.ForCommand(command, result.verdict), Failures: last.GetFailures(), Entries: last.GetEntries(), Generation: result.Generation,
		Objection: result.objection,
	}
	// A passing error does not show that the harm is gone, and until it is, the brake does not count the delete.
	if outcome.Objection == "" && result.step != done && command.GetRemoval() != nil {
		outcome.Objection = last.GetObjection()
	}
	outcome.Doubted = attempt.Repeated && (result.Fails() || slices.Contains(blind, result.verdict.Reason))
	if proto.Size(attempt.Sweep) > 0 && result.step != done {
		if outcome.Sweep = attempt.Sweep; !proto.Equal(outcome.Sweep, last.GetSweep()) {
			outcome.Sweep.Changed = timestamppb.Now()
		}
	}
	entry := outcome.Entry
	entry.Attempts, entry.TraceId = last.GetFailures()+1, telemetry.TraceID(ctx)
	entry.Undoable = result.undoable && entry.GetResult() == ledger.Done && entry.GetAction() != ledger.Finalize
	if result.step == retry {
		if outcome.Failures++; int(outcome.GetFailures()) >= w.MaxAttempts {
			entry.Result = ledger.Failed
		}
	}
	if entry.GetResult() == last.GetEntry().GetResult() && entry.GetReason() == last.GetEntry().GetReason() &&
		outcome.GetSweep().GetHolder() == last.GetSweep().GetHolder() && outcome.GetObjection() == last.GetObjection() {
		entry.Id, entry.Time = last.GetEntry().GetId(), last.GetEntry().GetTime() // an unchanged state is recorded once
		return outcome
	}
	outcome.Entries++
	entry.Id, entry.Time = ledger.ID(command.GetId(), strconv.Itoa(int(outcome.GetEntries())), entry.GetResult()), timestamppb.Now()
	if entry.GetResult() == ledger.Done { // however many attempts come to that
		entry.Id = ledger.ID(command.GetId(), ledger.Done)
	}
	return outcome
}

// store writes the ledger first. If the outcome is then lost, the next attempt arrives at the same entry id, which
// the ledger takes only once.
func (w *Worker) store(ctx context.Context, last *pb.Outcome, revision uint64, outcome *pb.Outcome) error {
	entry := outcome.GetEntry()
	if outcome.GetEntries() > last.GetEntries() {
		if err := w.record(ctx, outcome.GetId(), entry); err != nil {
			return err
		}
	} else if (outcome.GetFailures() == last.GetFailures() || ledger.Dead(outcome)) && proto.Equal(outcome.GetSweep(), last.GetSweep()) {
		return nil
	}
	return bus.UpdateFrom(ctx, w.Bus, outcome, last, revision, func(stored *pb.Outcome) proto.Message {
		if ledger.Final(stored) { // another replica got the command while this one was frozen
			return nil
		}
		return outcome
	})
}

// record puts an entry into the ledger. One that tells of a write waits out an outage of the bus: by the next
// attempt, the command may have been withdrawn or its effect overtaken.
func (w *Worker) record(ctx context.Context, commandID string, entry *pb.Entry) error {
	ctx = context.WithoutCancel(ctx)
	for failures := 1; ; failures++ {
		first, err := w.Bus.Record(ctx, bus.Event{Data: entry, Cause: commandID, Trace: telemetry.TraceOf(ctx)})
		if first || err == nil && failures > 1 { // then it was the answer that got lost
			telemetry.Explain(ctx, w.Log, entry)
		}
		if err == nil || entry.GetResult() != ledger.Done || !backoff.Sleep(w.running, backoff.Delay(failures, 100*time.Millisecond, recheck)) {
			return err
		}
	}
}

// writesNext lists the reasons of waits after which the next attempt is likely to write.
var writesNext = []string{
	ledger.Throttled, ledger.Conflict, ledger.OwnerUnknown, ledger.CurrentUnknown, ledger.AwaitingDeletion, ledger.DiscoveryUnavailable,
	ledger.DisruptionBudget, ledger.AwaitingReady, ledger.AwaitingTurn, ledger.CopyFailed, ledger.Expiring,
}

// mayHaveActed reports whether a write may have gone out that the last outcome does not tell of.
func (w *Worker) mayHaveActed(message bus.Message, last *pb.Outcome) bool {
	reason, gap := last.GetEntry().GetReason(), message.Deliveries != last.GetDelivery()+1
	if reason == ledger.Deleting { // Each such attempt is stored, so a gap is one that was cut short.
		return gap
	}
	// An unchanged wait is not stored, so a gap may be nothing more. Only the worker that made the last attempt knows.
	if finished, known := w.finished.Get(last.GetId()); known && finished == message.Deliveries-1 {
		gap = false
	}
	cutShort := gap && last.GetEntry().GetResult() == ledger.Waiting && slices.Contains(writesNext, reason)
	unanswered := slices.Contains([]string{"", ledger.ClusterUnavailable, ledger.ServerError}, reason)
	return message.MaybeRepeated && (cutShort || last.GetDoubted() || unanswered)
}

// inquire finds out whether a command took effect before it was withdrawn, so that the ledger lacks no write. Its
// gate lets nothing through.
func (w *Worker) inquire(ctx context.Context, message bus.Message, command *pb.Command, last *pb.Outcome) (again time.Duration, err error) {
	if !w.mayHaveActed(message, last) || last == nil && time.Since(command.GetDecided().AsTime()) > policy.OutcomeRetention {
		return 0, nil
	}
	result := w.attempt(ctx, w.onlooker, Attempt{Command: command, Repeated: true, Sweep: &pb.Sweep{}, worker: w}, gate.Request{Command: command})
	if reason := result.verdict.Reason; reason == ledger.ClusterUnavailable || reason == ledger.Throttled || reason == ledger.ServerError {
		return max(recheck, result.notBefore), nil
	}
	if result.verdict.Result != ledger.Done {
		return 0, nil
	}
	return 0, Attempt{worker: w}.Credit(ctx, command, result.verdict)
}

// Credit puts into the ledger that a withdrawn command has taken effect, unless that is there already.
func (a Attempt) Credit(ctx context.Context, withdrawn *pb.Command, verdict *ledger.Verdict) error {
	ctx = telemetry.Trace{Parent: withdrawn.GetTraceparent(), State: withdrawn.GetTracestate()}.Continue(ctx)
	entry := ledger.ForCommand(withdrawn, verdict)
	entry.Id, entry.Time, entry.Attempts, entry.TraceId = ledger.ID(withdrawn.GetId(), ledger.Done), timestamppb.Now(), 1, telemetry.TraceID(ctx)
	return a.worker.record(ctx, withdrawn.GetId(), entry)
}
