package planner

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// queueDepth is how many commands a queue holds that no worker has taken, and askerDepth how many more it gets for each
	// replica that is asking. A new command of another rule waits for no more than those.
	queueDepth, askerDepth = 32, 64
	// A queue that has a line is looked at every quickestLook. The longer it has had no room, the less often, down to slowestLook.
	quickestLook, slowestLook = 25 * time.Millisecond, time.Second
	// In between, the wait for the next look is the time for which it has had no room, divided by lookDivisor.
	lookDivisor = 20
	// noteEvery is how often others are told of a line that changes.
	noteEvery = time.Second
)

// dispatcher queues commands. A queue hands them out in the order in which they came, so it gets only as many as its workers
// are about to take. The others wait in its line, where they take turns. The lines are not stored: a successor finds what
// was in them in the cases.
type dispatcher struct {
	bus *bus.Bus
	log *slog.Logger
	// waiting wakes run when a line has begun.
	waiting chan struct{}

	// mu is held during each exchange with the bus, so that commands are queued in their turns.
	mu     sync.Mutex
	term   *bus.Term
	queues map[bus.User]*queue
}

// queue is what the dispatcher knows of one worker's queue in one cluster.
type queue struct {
	worker bus.User
	line   *line
	// room is how many commands it can take before it has to be looked at again.
	room int
	// looked is when that was last done, and fed when it was last given a command.
	looked, fed time.Time
	// noted is what others have been told of the line, and noteDue is when they may next be told.
	noted   bus.Line
	noteDue time.Time
	// isServed is set from when a line begins until others have been told of its end. Meanwhile run looks after the queue.
	isServed bool
}

func newDispatcher(b *bus.Bus, log *slog.Logger) *dispatcher {
	return &dispatcher{bus: b, log: log, waiting: make(chan struct{}, 1), queues: map[bus.User]*queue{}}
}

// begin has to be called before any command is given to the dispatcher.
func (d *dispatcher) begin(term *bus.Term) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.term = term
}

func (d *dispatcher) queueOf(command *pb.Command) *queue {
	worker := bus.User{Service: services.WorkerFor(command.GetAction()), Cluster: command.GetCluster()}
	if d.queues[worker] == nil {
		d.queues[worker] = &queue{worker: worker, line: newLine()}
	}
	return d.queues[worker]
}

// issue queues at once the commands that there is room for. It forgets those that have ended while they waited.
func (d *dispatcher) issue(ctx context.Context, commands []bus.Event, ended []*pb.Command) error {
	if len(commands)+len(ended) == 0 {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.issueLocked(ctx, commands, ended)
}

func (d *dispatcher) issueLocked(ctx context.Context, commands []bus.Event, ended []*pb.Command) error {
	added := map[*queue]struct{}{}
	for _, event := range commands {
		command, _ := event.Data.(*pb.Command)
		q := d.queueOf(command)
		if q.worker.Service == "" { // A later release has stored it in a case. It must not keep the others from being queued.
			d.log.ErrorContext(ctx, "a command cannot be queued; run the release that decided on it",
				"cluster", command.GetCluster(), "command", command.GetId(), "action", command.GetAction())
			continue
		}
		q.line.add(event)
		added[q] = struct{}{}
	}
	for _, command := range ended {
		d.queueOf(command).line.remove(command.GetId())
	}
	for q := range added {
		if err := d.feed(ctx, q); err != nil {
			return err
		}
		if q.line.length() > 0 && !q.isServed {
			q.isServed, q.noteDue = true, time.Now().Add(noteEvery)
			d.wake()
		}
	}
	return nil
}

func (d *dispatcher) wake() {
	select {
	case d.waiting <- struct{}{}:
	default:
	}
}

// prepare creates a cluster's queues, and issues those of its unfinished commands that are neither in a queue nor in a line.
// They are not new, so they get no span and are not counted.
func (d *dispatcher) prepare(ctx context.Context, cluster string, unfinished []*pb.Command) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	unfinished = slices.DeleteFunc(unfinished, func(command *pb.Command) bool { return d.queueOf(command).line.has(command) })
	var lost []*pb.Command
	if err := d.term.Retry(ctx, func() (err error) {
		if err := d.prepareCluster(ctx, cluster); err != nil {
			return err
		}
		lost, err = d.bus.Unqueued(ctx, cluster, unfinished)
		return err
	}); err != nil {
		return err
	}
	var events []bus.Event
	for _, command := range lost {
		events = append(events, bus.Event{Data: command, Cause: command.GetCause(), Trace: traceOfCause(command)})
	}
	return d.issueLocked(ctx, events, nil)
}

// prepareCluster creates a cluster's queues, and puts back the notes that this takes off them.
func (d *dispatcher) prepareCluster(ctx context.Context, cluster string) error {
	if err := d.bus.PrepareCluster(ctx, cluster); err != nil {
		return err
	}
	for _, q := range d.queues {
		if q.worker.Cluster == cluster && q.noted.Length > 0 {
			q.noted = bus.Line{}
			d.note(ctx, q)
		}
	}
	return nil
}

// drop deletes a cluster's queues and lines.
func (d *dispatcher) drop(ctx context.Context, cluster string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.queues, func(worker bus.User, _ *queue) bool { return worker.Cluster == cluster })
	return d.term.Retry(ctx, func() error { return d.bus.DropCluster(ctx, cluster) })
}

// run feeds the queues that have a line, until ctx ends or the bus fails. It runs beside the loop, so that no worker is idle
// while the planner decides.
func (d *dispatcher) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-d.waiting:
		}
		for busy := true; busy && backoff.Sleep(ctx, quickestLook); {
			var err error
			if busy, err = d.serveLines(ctx); err != nil {
				return err
			}
		}
	}
}

// serveLines feeds each queue that has a line, and reports whether any still has one, or a note of one.
func (d *dispatcher) serveLines(ctx context.Context) (busy bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.queues {
		if !q.isServed {
			continue
		}
		if err := d.feed(ctx, q); err != nil {
			return false, err
		}
		if q.line.length() == 0 || time.Now().After(q.noteDue) {
			d.note(ctx, q)
		}
		busy = busy || q.isServed
	}
	return busy, nil
}

// feed gives a queue as many commands from its line as it has room for.
func (d *dispatcher) feed(ctx context.Context, q *queue) error {
	isLookDue := time.Since(q.looked) >= min(time.Since(q.fed)/lookDivisor, slowestLook)
	if q.line.length() > q.room && isLookDue {
		if err := d.term.Retry(ctx, func() error { return d.look(ctx, q) }); err != nil {
			return err
		}
	}
	commands := q.line.take(q.room)
	if len(commands) == 0 {
		return nil
	}
	q.room -= len(commands)
	q.fed = time.Now()
	return d.term.Retry(ctx, func() error { return d.bus.PutAll(ctx, commands) })
}

// look finds out how much room a queue has. It makes one anew that has gone.
func (d *dispatcher) look(ctx context.Context, q *queue) error {
	demand, err := d.bus.Demand(ctx, q.worker)
	if bus.IsMissing(err) {
		return d.prepareCluster(ctx, q.worker.Cluster)
	}
	q.room, q.looked = queueDepth+askerDepth*demand.Asking-demand.Untaken, time.Now()
	return err
}

// note tells others of a queue's line, if that has changed. It is only for their figures, so a failure is just tried again.
func (d *dispatcher) note(ctx context.Context, q *queue) {
	q.noteDue = time.Now().Add(noteEvery)
	summary := q.line.summary()
	if summary != q.noted {
		if err := d.bus.NoteLine(ctx, q.worker, summary); err != nil {
			d.log.DebugContext(ctx, "the commands that wait for room in a queue could not be noted", "error", err)
			return
		}
		q.noted = summary
	}
	q.isServed = summary.Length > 0
}
