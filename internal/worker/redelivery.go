package worker

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A write can reach the cluster without its outcome reaching the store, as when its reply is lost or the worker crashes.
// This file tells when that may have happened, so that the ledger neither lacks the write nor claims someone else's.

var (
	// unansweredReasons are those after which a write may have gone through all the same. "" stands for no outcome.
	unansweredReasons = []string{"", ledger.ClusterUnavailable, ledger.ServerError}
	// targetUnseenReasons are those of waits that tell nothing about the target.
	targetUnseenReasons = []string{
		ledger.ClusterUnavailable, ledger.Throttled, ledger.Conflict, ledger.DiscoveryUnavailable, ledger.WrongCluster, ledger.CopyFailed,
	}
	// writesNextReasons are those of waits after which the next attempt is likely to write.
	writesNextReasons = []string{
		ledger.Throttled, ledger.Conflict, ledger.OwnerUnknown, ledger.CurrentUnknown, ledger.AwaitingDeletion, ledger.DiscoveryUnavailable,
		ledger.DisruptionBudget, ledger.AwaitingReady, ledger.AwaitingTurn, ledger.CopyFailed, ledger.Expiring,
	}
)

// sawTarget reports whether an attempt came far enough to see if an earlier one has taken effect.
func sawTarget(result Result) bool {
	return !result.Fails() && !slices.Contains(targetUnseenReasons, result.verdict.Reason)
}

// LeavesDoubt reports whether a write may have gone through untold, after a try with this result. before is the answer from
// before that try. It serves a command with several targets, whose outcome tells of only one of them.
func (r Result) LeavesDoubt(before bool) bool {
	return slices.Contains(unansweredReasons, r.verdict.Reason) || before && !sawTarget(r)
}

// MayPass reports whether the result is a trouble of the API server, after which a withdrawn command is checked again.
func (r Result) MayPass() bool {
	return slices.Contains([]string{ledger.ClusterUnavailable, ledger.Throttled, ledger.ServerError}, r.verdict.Reason)
}

// mayHaveActed reports whether a write may have gone out that the last outcome does not tell of.
func (w *Worker) mayHaveActed(message bus.QueueMessage, last *pb.Outcome) bool {
	// A look writes nothing. And if an earlier command has deleted the object or found it gone, this one cannot have.
	if command, _ := message.Data.(*pb.Command); ledger.OnlyLooks(command) || command.GetRepeatsDoneDelete() {
		return false
	}
	reason := last.GetEntry().GetReason()
	deliveryMissing := message.Deliveries != last.GetDelivery()+1
	if reason == ledger.Deleting { // Each such attempt is stored, so one that is missing was cut short.
		return deliveryMissing
	}
	// An unchanged wait is not stored, so a missing delivery may be nothing more. Only the worker that had it knows.
	if finished, known := w.finishedDeliveries.Get(last.GetId()); known && finished == message.Deliveries-1 {
		deliveryMissing = false
	}
	wasAboutToWrite := last.GetEntry().GetResult() == ledger.Waiting && slices.Contains(writesNextReasons, reason)
	cutShort := deliveryMissing && wasAboutToWrite
	return message.MaybeRepeated && (cutShort || last.GetDoubted() || slices.Contains(unansweredReasons, reason))
}

// checkWithdrawn finds out whether a command took effect before it was withdrawn, so that the ledger lacks no write. It
// runs the handler behind a gate that lets no write through.
func (w *Worker) checkWithdrawn(
	ctx context.Context, message bus.QueueMessage, command *pb.Command, last *pb.Outcome,
) (time.Duration, error) {
	repeated := w.mayHaveActed(message, last)
	if !repeated && len(last.GetSweep().GetDoubted()) == 0 {
		return 0, nil
	}
	// The outcome of so old a command may have been cleared away, so its absence is no sign of a lost write.
	if last == nil && time.Since(command.GetDecided().AsTime()) > policy.OutcomeRetention {
		return 0, nil
	}
	attempt := Attempt{Command: command, Repeated: repeated, Withdrawn: true, Sweep: sweepOf(last), worker: w}
	result := w.runHandler(ctx, w.readOnlyGate, attempt, gate.Request{Command: command})
	if result.MayPass() {
		return max(recheckDelay, result.retryAfter), nil
	}
	if result.verdict.Result != ledger.Done {
		return 0, nil
	}
	return 0, w.recordWithdrawn(ctx, command, result.verdict)
}

// recordWithdrawn puts into the ledger that a withdrawn command has taken effect, unless that is there already.
func (w *Worker) recordWithdrawn(ctx context.Context, withdrawn *pb.Command, verdict *ledger.Verdict) error {
	ctx = telemetry.Trace{Parent: withdrawn.GetTraceparent(), State: withdrawn.GetTracestate()}.Continue(ctx)
	entry := ledger.ForCommand(withdrawn, verdict)
	entry.Id = ledger.ID(withdrawn.GetId(), ledger.Done)
	entry.Time = timestamppb.Now()
	entry.Attempts = 1
	entry.TraceId = telemetry.TraceID(ctx)
	entry.Undoable = w.hasEarlierCopy(ctx, entry)
	return w.record(ctx, withdrawn.GetId(), entry)
}

// hasEarlierCopy reports whether an entry tells of a delete by an earlier attempt, which has kept a copy under the entry's id.
func (w *Worker) hasEarlierCopy(ctx context.Context, entry *pb.Entry) bool {
	isDelete := entry.GetAction() == ledger.Delete || entry.GetAction() == ledger.Evict
	if !isDelete || entry.GetResult() != ledger.Done || entry.GetReason() != ledger.AlreadyGone {
		return false
	}
	kept, err := w.Bus.ReadCopy(ctx, w.Cluster.Name, entry.GetId())
	return err == nil && len(kept.GetManifest()) > 0 // The entry matters more than this mark, so it does not wait for it.
}
