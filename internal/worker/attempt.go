package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	attemptTimeout = 20 * time.Second
	// maxConflicts is how often one attempt reads and decides again before it makes way for other work.
	maxConflicts = 5
	// watcherPatience is how long a watcher gets to save a worker a read.
	watcherPatience = 250 * time.Millisecond
)

// Attempt is what a handler gets.
type Attempt struct {
	*gate.Pass
	Command *pb.Command
	// Repeated is set if an earlier attempt may have taken effect without saying so.
	Repeated bool
	// Objected is set if the last attempt found a harm in the command.
	Objected bool
	// Sweep is the progress of a command that takes several attempts. What the handler changes in it is stored.
	Sweep *pb.Sweep

	worker *Worker
}

// Note puts a part of the command's work into the ledger. The same key gives the same entry, which is taken once.
func (a Attempt) Note(ctx context.Context, key, action string, target *pb.Ref, verdict *ledger.Verdict) error {
	entry := ledger.ForCommand(a.Command, verdict)
	entry.Id, entry.Time, entry.TraceId = ledger.ID(a.Command.GetId(), key), timestamppb.Now(), telemetry.TraceID(ctx)
	entry.Action, entry.Target, entry.Owner, entry.Attempts = action, target, a.Command.GetTarget(), 1
	entry.Undoable = a.Undoable() && verdict.Reason == ledger.OwnerDeleted
	return a.worker.record(ctx, a.Command.GetId(), entry)
}

// Interrupted reports whether an operator may have paused or rejected the command since the attempt began. An attempt
// that makes many writes asks before each further one, and then leaves the rest to the next attempt.
func (a Attempt) Interrupted(ctx context.Context) bool {
	controls, _, err := bus.Get(ctx, a.worker.Bus, &pb.Controls{})
	if err != nil || len(policy.Pauses(controls, a.worker.Cluster.Name, ledger.RuleKeys(a.Command.GetRules()))) > 0 {
		return true
	}
	outcome, _, err := bus.Get(ctx, a.worker.Bus, &pb.Outcome{Cluster: a.worker.Cluster.Name, Id: a.Command.GetId()})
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

// attempt runs the handler. After a conflict it reads everything again and asks again.
func (w *Worker) attempt(ctx context.Context, through *gate.Gate, attempt Attempt, request gate.Request) (result Result) {
	defer func() {
		if cause := recover(); cause != nil { // one poisonous command must not take the others down with it
			w.Log.ErrorContext(ctx, "a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			result = GiveUp(ledger.Internal, fmt.Errorf("panic: %v", cause))
		}
	}()
	var refusals kube.Listener
	limited, cancel := context.WithTimeout(refusals.Listen(ctx), attemptTimeout)
	defer cancel()
	for range maxConflicts {
		var err error
		if attempt.Pass, err = through.Enter(limited, request); err != nil {
			result = Classify(err)
		} else {
			result = w.Handler(limited, attempt)
		}
		if result.undoable = attempt.Undoable(); result.verdict.Reason != ledger.Conflict && !attempt.Unproven() {
			break
		}
		request.Began, request.Presumed = time.Now(), nil
	}
	if result.step == retry && w.Cluster.Down(ctx) {
		result = Classify(errors.New("the API server is not ready: " + result.verdict.Message))
	}
	result.notBefore = max(result.notBefore, refusals.Remaining()) // A handler may have put an error into words of its own.
	return result
}

// lastSeen returns an object as its watcher last saw it, or nil if the bus or the watcher cannot tell.
func (w *Worker) lastSeen(ctx context.Context, ref *pb.Ref) *pb.Object {
	ctx, cancel := context.WithTimeout(ctx, watcherPatience)
	defer cancel()
	fact, _, err := bus.Get(ctx, w.Bus, &pb.Object{Cluster: w.Cluster.Name, Ref: ref})
	if err != nil || fact == nil {
		return nil
	}
	// The object has a later version than its fact if something has changed that no fact holds, such as a status.
	if fact.ResourceVersion, err = w.Bus.AskVersion(ctx, fact); err != nil || fact.GetResourceVersion() == "" {
		return nil
	}
	return fact
}
