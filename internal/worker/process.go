package worker

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// delivery is a message from the queue, with what the store says about its command.
type delivery struct {
	bus.QueueMessage
	// endAttempt says that the attempt will add no further report to a commit.
	endAttempt func()
	// command is the one in the stored case.
	command *pb.Command
	// last is the command's stored outcome, or nil, and lastRevision is its revision.
	last         *pb.Outcome
	lastRevision uint64
}

// handleMessage returns how soon the message is to be delivered again, or 0 to acknowledge it.
func (w *Worker) handleMessage(ctx context.Context, message bus.QueueMessage) time.Duration {
	again, err := w.process(ctx, message)
	if err != nil {
		w.Log.DebugContext(ctx, "the bus failed in the middle of a command, which will be delivered again", "error", err)
		return recheckDelay
	}
	return again
}

// process looks a queued command up in the store, and carries it out if it still stands. Its errors are those of the bus.
func (w *Worker) process(ctx context.Context, message bus.QueueMessage) (again time.Duration, err error) {
	queued, ok := message.Data.(*pb.Command)
	if !ok {
		return 0, w.Bus.DeadLetter(ctx, w.Cluster.Name, message.Message)
	}
	endAttempt := w.committer.expect()
	defer endAttempt()
	// The stored case is the authority. The queue only says that a command is due.
	decided, _, err := bus.Get(ctx, w.Bus, &pb.Case{Cluster: w.Cluster.Name, Key: queued.GetCaseKey()})
	if err != nil {
		return 0, err
	}
	command := commandIn(decided, queued.GetId())
	withdrawn := command == nil
	if withdrawn && !message.MaybeRepeated { // No attempt has been made, so there is nothing to record.
		return 0, nil
	}
	if !withdrawn && decided.GetParked() {
		return recheckDelay, nil
	}
	last, revision, err := bus.Get(ctx, w.Bus, &pb.Outcome{Cluster: w.Cluster.Name, Id: queued.GetId()})
	if err != nil || ledger.Final(last) {
		return 0, err
	}
	if withdrawn {
		message.AwaitBatch() // The others must not wait for what it reads from the cluster.
		return w.checkWithdrawn(message.Trace.Continue(ctx), message, queued, last)
	}
	return w.carryOut(ctx, delivery{QueueMessage: message, endAttempt: endAttempt, command: command, last: last, lastRevision: revision})
}

// commandIn returns a case's command with this id, or nil.
func commandIn(decided *pb.Case, id string) *pb.Command {
	for _, command := range decided.GetCommands() {
		if command.GetId() == id {
			return command
		}
	}
	return nil
}

// carryOut makes one attempt at a command, and stores what came of it.
func (w *Worker) carryOut(ctx context.Context, d delivery) (again time.Duration, err error) {
	controls, storeWait, err := w.readControls(ctx, d.Received)
	if err != nil {
		return 0, err
	}
	ctx, span := w.startSpan(ctx, d)
	defer span.End()
	began := time.Now()
	attempt := w.newAttempt(d)
	request := w.newRequest(ctx, d, controls)
	d.AwaitBatch() // Attempts that begin together share their reads, and no write of one slows the reads of the others down.
	var result Result
	if storeWait != nil {
		result = *storeWait
	} else {
		result = w.runHandler(ctx, w.gate, attempt, request)
	}
	if ledger.OnlyLooks(d.command) {
		result = result.endingLook()
	}

	outcome := w.nextOutcome(ctx, attempt, d.last, result)
	outcome.Delivery = d.Deliveries
	entry := outcome.GetEntry()
	seconds := time.Since(began).Seconds()
	attemptSeconds.WithLabelValues(w.Cluster.Name, entry.GetAction(), entry.GetResult(), entry.GetReason()).Observe(seconds)
	telemetry.Annotate(ctx, entry)
	if result.Fails() {
		span.SetStatus(codes.Error, entry.GetMessage())
	}

	if err := w.storeOutcome(ctx, d, outcome); err != nil || ledger.Final(outcome) {
		return 0, err
	}
	w.finishedDeliveries.Set(d.command.GetId(), d.Deliveries, longestRetry)
	return w.scheduleNext(result, outcome), nil
}

func (w *Worker) startSpan(ctx context.Context, d delivery) (context.Context, trace.Span) {
	return telemetry.Tracer().Start(d.Trace.Continue(ctx), "process "+d.command.GetAction(),
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(
			attribute.String("sexton.service", w.Name),
			attribute.String("messaging.system", "nats"),
			attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.message.id", d.command.GetId()),
			attribute.Int("sexton.delivery", int(d.Deliveries)),
		))
}

func (w *Worker) newAttempt(d delivery) Attempt {
	return Attempt{
		Command:  d.command,
		Repeated: w.mayHaveActed(d.QueueMessage, d.last),
		Objected: d.last.GetObjection() != "",
		Sweep:    sweepOf(d.last),
		worker:   w,
	}
}

// sweepOf returns the progress that an outcome has stored. It is a copy, so that a handler's change to it can be seen.
func sweepOf(last *pb.Outcome) *pb.Sweep {
	sweep := &pb.Sweep{}
	proto.Merge(sweep, last.GetSweep())
	return sweep
}

// newRequest gathers what the gate needs to let an attempt in.
func (w *Worker) newRequest(ctx context.Context, d delivery, controls *pb.Controls) gate.Request {
	request := gate.Request{Command: d.command, Controls: controls, Began: d.Received}
	if w.Copies {
		// A copy has the id of the ledger entry that will tell of its delete.
		request.Keeper = func(ctx context.Context, entryKey string, kept *pb.Copy) error {
			kept.Id = ledger.ID(d.command.GetId(), cmp.Or(entryKey, ledger.Done))
			return w.Bus.KeepCopy(ctx, kept)
		}
	}
	request.IsFirst = d.last == nil && !d.MaybeRepeated
	if request.MayPresume() {
		request.Presumed = w.lastSeen(ctx, d.command.GetTarget())
	}
	return request
}

// lastSeenTimeout is how long a watcher gets to save a worker a read.
const lastSeenTimeout = 250 * time.Millisecond

// lastSeen returns an object as its watcher last saw it, or nil if the bus or the watcher cannot tell.
func (w *Worker) lastSeen(ctx context.Context, ref *pb.Ref) *pb.Object {
	ctx, cancel := context.WithTimeout(ctx, lastSeenTimeout)
	defer cancel()
	fact, _, err := bus.Get(ctx, w.Bus, &pb.Object{Cluster: w.Cluster.Name, Ref: ref})
	if err != nil || fact == nil {
		return nil
	}
	// The object has a later version than its fact if something has changed that no fact holds, such as a status.
	version, err := w.Bus.AskVersion(ctx, fact)
	if err != nil || version == "" {
		return nil
	}
	fact.ResourceVersion = version
	return fact
}
