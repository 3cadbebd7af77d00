package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// eventsReader is the durable reader of the ledger from which a cluster's watcher writes Kubernetes Events.
const eventsReader = "events"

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
