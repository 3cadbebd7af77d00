package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/model/services"
)

// Backlog is the state of one worker's queue.
type Backlog struct {
	Worker string
	// Unfinished counts its commands, and Lag is how long the oldest has waited that no worker has taken yet.
	Unfinished int
	Lag        time.Duration
}

// Backlogs returns those of a cluster's queues that exist.
func (b *Bus) Backlogs(ctx context.Context, cluster string) (all []Backlog, err error) {
	stream, err := b.stream(ctx, commandsStream)
	if err != nil {
		return nil, err
	}
	for _, worker := range services.Workers() {
		consumer, err := stream.Consumer(ctx, consumerName(worker, cluster))
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		info := consumer.CachedInfo()
		if all = append(all, Backlog{Worker: worker, Unfinished: int(info.NumPending) + info.NumAckPending}); info.NumPending == 0 {
			continue
		}
		next, err := stream.GetMsg(ctx, info.Delivered.Stream+1, jetstream.WithGetMsgSubject(info.Config.FilterSubject))
		if err == nil {
			all[len(all)-1].Lag = max(0, time.Since(next.Time))
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) { // it has just been done
			return nil, err
		}
	}
	return all, nil
}

// Untaken counts the commands in this worker's queue that no replica has taken yet. Those that wait to be tried again
// do not count, since more replicas would not speed them up.
func (b *Bus) Untaken(ctx context.Context, cluster string) (uint64, error) {
	consumer, err := b.js.Consumer(ctx, commandsStream, consumerName(b.service, cluster))
	if err != nil {
		return 0, err
	}
	return consumer.CachedInfo().NumPending, nil
}
