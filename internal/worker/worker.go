// Package worker is the loop that every worker service runs. A handler makes one attempt at one command; the loop
// checks that the command still stands, and turns the handler's result into ledger, telemetry and acknowledgement.
//
// The outcome is stored before the command is acknowledged, so a crash at any point leads to another attempt.
// Handlers must therefore recognise their own earlier work.
//
// One delivery of a command takes these steps, which process.go puts in order:
//
//  1. Read the command's case and its last outcome. A command that the case no longer lists is only checked for a write
//     that the ledger lacks (redelivery.go).
//  2. Make sure that the store is not an old copy (storecheck.go).
//  3. Enter the gate and run the handler (attempt.go), which returns a Result (result.go).
//  4. Store the ledger entry and the outcome (outcome.go).
//  5. Acknowledge the command, or put it back with a delay (delay.go, calendar.go). A command that waits holds no worker.
//
// The queue hands commands over in batches. Those of one batch share their reads of the controls and of the cluster, and in
// a flood many results share one commit (commit.go). No command waits for the attempt of another, and one that is alone waits
// for nothing.
//
// So a delivery waits for others at two points. Before step 3 it waits until the rest of its batch has read the bus (AwaitBatch).
// In step 4 it joins a commit, gives up its place to a further command (MakeRoom), and waits until the commit is stored. Neither
// wait can last: a delivery that returns early counts as arrived, and a commit is stored after commitWait at the latest.
package worker

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/support/coalesce"
)

// backlogEvery is how often the backlog is measured.
const backlogEvery = 5 * time.Second

var (
	attemptSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "sexton_attempt_duration_seconds", Help: "Attempts at commands, by what came of them.",
	}, []string{"cluster", "action", "result", "reason"})
	backlogGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_worker_backlog", Help: "Commands in this worker's queue that no replica has taken yet.",
	}, []string{"cluster", "worker"})
)

// Handler makes one attempt.
type Handler func(context.Context, Attempt) Result

// Config is what an operator chooses about workers.
type Config struct {
	// Concurrency is how many commands are attempted at a time.
	Concurrency int
	// MaxAttempts is how many failures make a command a dead letter.
	MaxAttempts int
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

	gate *gate.Gate
	// readOnlyGate lets no write through. It is for commands that have been withdrawn.
	readOnlyGate  *gate.Gate
	lookUpBreaker lookUpBreaker
	calendar      calendar
	storeCheck    storeCheck
	controlsReads coalesce.Reads[controlsRead]
	committer     committer
	// finishedDeliveries holds, by command, the last delivery whose attempt this worker has seen to its end.
	finishedDeliveries *cache.Expiring
	// runCtx ends when the worker is told to stop. The context of a command in hand lasts beyond that.
	runCtx context.Context
}

// Run works until ctx ends, and then finishes the commands in hand.
func (w *Worker) Run(ctx context.Context, state *bus.State) {
	w.gate = gate.New(w.Cluster, w.DryRun)
	w.readOnlyGate = gate.New(w.Cluster, true)
	w.runCtx = ctx
	w.finishedDeliveries = cache.NewExpiring()
	go w.measureBacklog(ctx)
	backoff.Supervise(ctx, w.Log, "working", func(ctx context.Context) error {
		queue, err := w.Bus.Commands(ctx, w.Name, w.Cluster.Name)
		if err != nil {
			return err
		}
		w.storeCheck.reset() // The last queue may have gone because the streams were replaced.
		state.Set(bus.Ready)
		defer state.Set(bus.Starting)
		return queue.Work(ctx, w.Concurrency, w.handleMessage)
	})
}

// measureBacklog keeps up the figure that an autoscaler reads.
func (w *Worker) measureBacklog(ctx context.Context) {
	gauge := backlogGauge.WithLabelValues(w.Cluster.Name, w.Name)
	for backoff.Sleep(ctx, backlogEvery) {
		if count, err := w.Bus.Untaken(ctx, w.Cluster.Name); err == nil {
			gauge.Set(float64(count))
		}
	}
}
