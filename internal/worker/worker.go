// Package worker is the loop that every worker service runs. A handler makes one attempt at one command; the loop
// checks that the command still stands, and turns the handler's result into ledger, telemetry and acknowledgement.
//
// The outcome is stored before the command is acknowledged, so a crash at any point leads to another attempt.
// Handlers must therefore recognise their own earlier work.
package worker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	firstWait    = 250 * time.Millisecond
	longestWait  = 10 * time.Second
	longestRetry = 5 * time.Minute
	// longestObjection is longer than other waits, since looking again may list all that a Namespace holds.
	longestObjection = time.Minute
	// persistence is the longest wait of a command that persists, in multiples of the first retry's.
	persistence = 60
	// recheck is the wait of a parked command, and of one whose state could not be read or stored.
	recheck = time.Second

	backlogEvery = 5 * time.Second
)

var attemptSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
	Name: "sexton_attempt_duration_seconds", Help: "Attempts at commands, by what came of them.",
}, []string{"cluster", "action", "result", "reason"})

var untaken = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "sexton_worker_backlog", Help: "Commands in this worker's queue that no replica has taken yet.",
}, []string{"cluster", "worker"})

// Handler makes one attempt.
type Handler func(context.Context, Attempt) Result

// Config is what an operator chooses about workers.
type Config struct {
	Concurrency, MaxAttempts int
	// RetryDelay is the wait after a first failure. It doubles with each further one.
	RetryDelay time.Duration
	DryRun     bool
	// Copies has an object copied before its delete.
	Copies bool
}

// Worker is one worker service in one cluster.
type Worker struct {
	Config
	Name    string
	Handler Handler
	Bus     *bus.Bus
	Cluster *kube.Cluster
	Log     *slog.Logger

	gate, onlooker *gate.Gate
	silence        silence
	calendar       calendar
	trust          trust
	// finished holds, by command, the last delivery whose attempt this worker has seen to its end.
	finished *cache.Expiring
	// running ends when the worker is told to stop.
	running context.Context
}

// Run works until ctx ends, and then finishes the commands in hand.
func (w *Worker) Run(ctx context.Context, state *bus.State) {
	w.gate, w.onlooker, w.running = gate.New(w.Cluster, w.DryRun), gate.New(w.Cluster, true), ctx
	w.finished = cache.NewExpiring()
	go w.measure(ctx)
	backoff.Supervise(ctx, w.Log, "working", func(ctx context.Context) error {
		queue, err := w.Bus.Commands(ctx, w.Name, w.Cluster.Name)
		if err != nil {
			return err
		}
		w.trust.forget() // The queue may have gone because the streams were replaced.
		state.Set(bus.Ready)
		defer state.Set(bus.Starting)
		return queue.Work(ctx, w.Concurrency, w.deliver)
	})
}

// measure keeps up the figure that an autoscaler reads.
func (w *Worker) measure(ctx context.Context) {
	for gauge := untaken.WithLabelValues(w.Cluster.Name, w.Name); backoff.Sleep(ctx, backlogEvery); {
		if count, err := w.Bus.Untaken(ctx, w.Cluster.Name); err == nil {
			gauge.Set(float64(count))
		}
	}
}

func (w *Worker) deliver(ctx context.Context, message bus.Message) time.Duration {
	again, err := w.process(ctx, message)
	if err != nil {
		w.Log.DebugContext(ctx, "the bus failed in the middle of a command, which will be delivered again", "error", err)
		return recheck
	}
	return again
}

func (w *Worker) process(ctx context.Context, message bus.Message) (again time.Duration, err error) {
	queued, ok := message.Data.(*pb.Command)
	if !ok {
		return 0, w.Bus.Bury(ctx, w.Cluster.Name, message)
	}
	// The stored decision is the authority. The queue only says that it is due.
	decided, _, err := bus.Get(ctx, w.Bus, &pb.Case{Cluster: w.Cluster.Name, Key: queued.GetCaseKey()})
	i := slices.IndexFunc(decided.GetCommands(), func(command *pb.Command) bool { return command.GetId() == queued.GetId() })
	if err != nil || i < 0 && !message.MaybeRepeated {
		return 0, err
	}
	if i >= 0 && decided.GetParked() {
		return recheck, nil
	}
	last, revision, err := bus.Get(ctx, w.Bus, &pb.Outcome{Cluster: w.Cluster.Name, Id: queued.GetId()})
	if err != nil || ledger.Final(last) {
		return 0, err
	}
	if i < 0 {
		return w.inquire(message.Trace.Continue(ctx), message, queued, last)
	}
	command := decided.GetCommands()[i]
	controls, doubt, err := w.trustedControls(ctx)
	if err != nil {
		return 0, err
	}

	ctx, span := telemetry.Tracer().Start(message.Trace.Continue(ctx), "process "+command.GetAction(), trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(
			attribute.String("sexton.service", w.Name), attribute.String("messaging.system", "nats"),
			attribute.String("messaging.operation.type", "process"), attribute.String("messaging.message.id", command.GetId()),
			attribute.Int("sexton.delivery", int(message.Deliveries))))
	defer span.End()
	began := time.Now()
	attempt := Attempt{
		Command:  command,
		Repeated: w.mayHaveActed(message, last), Objected: last.GetObjection() != "", Sweep: &pb.Sweep{}, worker: w,
	}
	proto.Merge(attempt.Sweep, last.GetSweep())
	request := gate.Request{Command: command, Controls: controls, Began: message.Received}
	if w.Copies {
		request.Keeper = func(ctx context.Context, entry string, kept *pb.Copy) error {
			kept.Id = ledger.ID(command.GetId(), cmp.Or(entry, ledger.Done))
			return w.Bus.KeepCopy(ctx, kept)
		}
	}
	if last == nil && !message.MaybeRepeated && gate.MayPresume(command) {
		request.Presumed = w.lastSeen(ctx, command.GetTarget())
	}
	var result Result
	if doubt != nil {
		result = *doubt
	} else {
		result = w.attempt(ctx, w.gate, attempt, request)
	}
	outcome := w.outcome(ctx, attempt, last, result)
	outcome.Delivery = message.Deliveries
	entry := outcome.GetEntry()
	attemptSeconds.WithLabelValues(w.Cluster.Name, entry.GetAction(), entry.GetResult(), entry.GetReason()).Observe(time.Since(began).Seconds())
	telemetry.Annotate(ctx, entry)
	if result.step == retry {
		span.SetStatus(codes.Error, entry.GetMessage())
	}

	if err := w.store(ctx, last, revision, outcome); err != nil || ledger.Final(outcome) {
		return 0, err
	}
	w.finished.Set(command.GetId(), message.Deliveries, longestRetry)
	if again = max(w.delay(result, outcome), result.notBefore); result.step != proceed {
		again = w.calendar.book(entry, time.Now(), again)
	}
	return again, nil
}

// delay returns how long an unfinished command waits for its next attempt.
func (w *Worker) delay(result Result, outcome *pb.Outcome) time.Duration {
	longest := longestRetry
	if outcome.GetPersists() {
		longest = min(longest, persistence*w.RetryDelay)
	}
	switch {
	case ledger.Dead(outcome):
		return backoff.Delay(1, longest, longest)
	case result.step == retry:
		return backoff.Delay(int(outcome.GetFailures()), w.RetryDelay, longest)
	case result.step == proceed:
		return time.Millisecond
	case outcome.GetObjection() != "":
		return backoff.Delay(int(outcome.GetDelivery()), firstWait, longestObjection)
	case outcome.GetSweep() != nil: // the longer nothing has moved, the less likely it is about to
		return min(max(time.Since(outcome.GetSweep().GetChanged().AsTime())/2, firstWait), longestWait)
	default:
		return backoff.Delay(int(outcome.GetDelivery()), firstWait, longestWait)
	}
}
