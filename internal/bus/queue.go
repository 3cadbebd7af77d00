package bus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// eventsReader is the durable reader of the ledger from which a cluster's watcher writes Kubernetes Events.
const eventsReader = "events"

// roomWait is the longest that a worker with room for one command waits for room for more.
const roomWait = 200 * time.Millisecond

// Queue is a durable consumer that any number of processes share.
type Queue struct {
	consumer jetstream.Consumer
	// countedSince is the time from which on the count of deliveries can be trusted. A crash of NATS can lose the count,
	// and so does a consumer that is made anew.
	countedSince time.Time
}

// Commands opens a worker's queue in a cluster, waiting a while for the planner to create it.
func (b *Bus) Commands(ctx context.Context, worker, cluster string) (*Queue, error) {
	return b.queue(ctx, commandsStream, consumerName(worker, cluster))
}

// Entries opens the queue of a cluster's ledger entries that have no Kubernetes Event yet.
func (b *Bus) Entries(ctx context.Context, cluster string) (*Queue, error) {
	return b.queue(ctx, ledgerStream, consumerName(eventsReader, cluster))
}

func (b *Bus) queue(ctx context.Context, streamName, name string) (*Queue, error) {
	consumer, err := await(ctx, func() (jetstream.Consumer, error) {
		stream, err := b.stream(ctx, streamName)
		if err != nil {
			return nil, err
		}
		return stream.Consumer(ctx, name)
	})
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil, fmt.Errorf("queue %s does not exist until a planner and this cluster's watcher have started", name)
	}
	if err != nil {
		return nil, err
	}
	queue := &Queue{consumer: consumer, countedSince: b.runningSince(ctx)}
	if created := consumer.CachedInfo().Created; created.After(queue.countedSince) {
		queue.countedSince = created
	}
	return queue, nil
}

// runningSince returns a time since which NATS has not restarted. A presence bucket in memory tells one, since a planner
// makes it anew after each start. Without such a bucket the answer is now, since a worker should not wait for it.
func (b *Bus) runningSince(ctx context.Context) time.Time {
	now := time.Now()
	presence, err := b.js.Stream(ctx, presenceStream)
	if err != nil || presence.CachedInfo().Config.Storage != jetstream.MemoryStorage {
		return now
	}
	return presence.CachedInfo().Created
}

// Handler deals with one message. It returns 0 to acknowledge it, or how long to wait before it is delivered again.
// Its context outlives a shutdown, so that work in hand is finished.
type Handler func(context.Context, Message) (again time.Duration)

// Work runs handle on up to concurrency messages at a time, until ctx ends or the queue breaks. It returns once the
// work in hand is finished.
func (q *Queue) Work(ctx context.Context, concurrency int, handle Handler) error {
	var working sync.WaitGroup
	defer working.Wait()
	idle := concurrency
	finished := make(chan struct{}, concurrency)
	for {
		// Ask only for what can start at once: a prefetched message would be withheld from other replicas.
		idle = awaitRoom(ctx, idle, finished)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		fetching, cancel := context.WithTimeout(ctx, requestTimeout)
		batch, err := q.consumer.Fetch(idle, jetstream.FetchContext(fetching), jetstream.FetchHeartbeat(time.Second))
		if err != nil {
			cancel()
			return fmt.Errorf("fetching work: %w", err)
		}
		for msg := range batch.Messages() {
			idle--
			received := time.Now()
			working.Go(func() {
				defer func() { finished <- struct{}{} }()
				q.settle(context.WithoutCancel(ctx), msg, received, handle)
			})
		}
		cancel()
		if err := batch.Error(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("fetching work: %w", err)
		}
	}
}

// awaitRoom returns how many more messages can be handled, once there is room for one. A worker that is more than half busy
// waits a moment for more room, since commands that start together share their reads.
func awaitRoom(ctx context.Context, idle int, finished <-chan struct{}) int {
	var enough <-chan time.Time
	for 2*idle < cap(finished) || len(finished) > 0 {
		if idle > 0 && enough == nil {
			enough = time.After(roomWait)
		}
		select {
		case <-finished:
			idle++
		case <-enough:
			return idle
		case <-ctx.Done():
			return idle
		}
	}
	return idle
}

// settle runs the handler, keeps the message from being delivered to another meanwhile, and tells the server the result. It
// ignores errors in that, since a lost answer only leads to a redelivery, which is harmless.
func (q *Queue) settle(ctx context.Context, msg jetstream.Msg, received time.Time, handle Handler) {
	message := read(msg)
	message.Received = received
	message.MaybeRepeated = message.Deliveries > 1 || message.stored.Before(q.countedSince)
	handled := make(chan time.Duration, 1)
	go func() { handled <- handle(ctx, message) }()
	for {
		select {
		case <-time.After(AckWait / 4):
			_ = msg.InProgress()
		case again := <-handled:
			if again > 0 {
				_ = msg.NakWithDelay(again)
			} else {
				_ = msg.Ack()
			}
			return
		}
	}
}
