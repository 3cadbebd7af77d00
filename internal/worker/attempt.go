package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	attemptTimeout = 20 * time.Second
	// maxConflicts is how often one attempt reads and decides again before it makes way for other work.
	maxConflicts = 5
)

// Attempt is what a handler gets.
type Attempt struct {
	*gate.Pass
	Command *pb.Command
	// Repeated is set if an earlier attempt may have taken effect without saying so.
	Repeated bool
	// Withdrawn is set if the command no longer stands, and the attempt only looks for effects that the ledger lacks.
	Withdrawn bool
	// Objected is set if the last attempt found a harm in the command.
	Objected bool
	// Sweep is the progress of a command that takes several attempts. What the handler changes in it is stored.
	Sweep *pb.Sweep

	worker *Worker
}

// Note puts a part of the command's work into the ledger. The same key gives the same entry, which the ledger takes once.
func (a Attempt) Note(ctx context.Context, key, action string, target *pb.Ref, verdict *ledger.Verdict) error {
	entry := ledger.ForCommand(a.Command, verdict)
	entry.Id = ledger.ID(a.Command.GetId(), key)
	entry.Time = timestamppb.Now()
	entry.TraceId = telemetry.TraceID(ctx)
	entry.Action = action
	entry.Target = target
	entry.Owner = a.Command.GetTarget()
	entry.Attempts = 1
	entry.Undoable = a.Undoable() && verdict.Reason == ledger.OwnerDeleted || a.worker.hasEarlierCopy(ctx, entry)
	return a.worker.record(ctx, a.Command.GetId(), entry)
}

// RecordWithdrawn puts into the ledger that a withdrawn command has taken effect, unless that is there already.
func (a Attempt) RecordWithdrawn(ctx context.Context, withdrawn *pb.Command, verdict *ledger.Verdict) error {
	return a.worker.recordWithdrawn(ctx, withdrawn, verdict)
}

// Interrupted reports whether an operator may have paused or rejected the command since the attempt began. An attempt
// that makes many writes asks before each further one, and then leaves the rest to the next attempt.
func (a Attempt) Interrupted(ctx context.Context) bool {
	cluster := a.worker.Cluster.Name
	controls, _, err := bus.Get(ctx, a.worker.Bus, &pb.Controls{})
	// The gate goes by the pauses from before the attempt, so those of other namespaces do not slow it down.
	isNew := func(pause *pb.Pause) bool {
		return !pauses.IsForNamespaces(pause) || pauses.Find(a.Surroundings.Controls.GetPauses(), pause) == nil
	}
	if err != nil || slices.ContainsFunc(policy.Pauses(controls, cluster, ledger.RuleKeys(a.Command.GetRules())), isNew) {
		return true
	}
	outcome, _, err := bus.Get(ctx, a.worker.Bus, &pb.Outcome{Cluster: cluster, Id: a.Command.GetId()})
	return err != nil || ledger.Final(outcome)
}

// HeldImages returns the pushes that operators have not let into a workload, by the stored cases about it.
func (a Attempt) HeldImages(ctx context.Context, workload *pb.Ref) ([]policy.HeldImage, error) {
	var held []policy.HeldImage
	for _, definition := range jobs.All.AboutWorkloads() {
		key := &pb.CaseKey{Job: definition.Name, Uid: workload.GetUid()}
		decided, _, err := bus.Get(ctx, a.worker.Bus, &pb.Case{Cluster: a.worker.Cluster.Name, Key: key})
		if err != nil {
			return nil, err
		}
		held = append(held, policy.HeldImages(decided)...)
	}
	return held, nil
}

// runHandler enters the gate and runs the handler. After a conflict it reads everything again and runs it again. It also
// does so if the handler went by the watcher's fact of the target, and no write has proved that fact to be current.
func (w *Worker) runHandler(ctx context.Context, through *gate.Gate, attempt Attempt, request gate.Request) (result Result) {
	defer func() {
		if cause := recover(); cause != nil { // One command that panics must not take the others down with it.
			w.Log.ErrorContext(ctx, "a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			result = GiveUp(ledger.Internal, fmt.Errorf("panic: %v", cause))
		}
	}()
	// A handler may put an error into words of its own, so Retry-After is also taken from the calls themselves.
	var retryAfter kube.Listener
	attemptCtx, cancel := context.WithTimeout(retryAfter.Listen(ctx), attemptTimeout)
	defer cancel()
	for range maxConflicts {
		var err error
		if attempt.Pass, err = through.Enter(attemptCtx, request); err != nil {
			result = Classify(err)
		} else {
			result = w.Handler(attemptCtx, attempt)
		}
		result.undoable = attempt.Undoable()
		if result.verdict.Reason != ledger.Conflict && !attempt.Unproven() {
			break
		}
		request.Began = time.Now()
		request.IsFirst, request.Presumed = false, nil
	}
	// An API server that is starting or stopping refuses calls too, and that must not use up attempts.
	if result.Fails() && w.Cluster.Down(ctx) {
		result = Classify(errors.New("the API server is not ready: " + result.verdict.Message))
	}
	result.retryAfter = max(result.retryAfter, retryAfter.Remaining())
	return result
}
