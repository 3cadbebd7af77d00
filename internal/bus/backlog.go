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
	// Unfinished counts the commands in the queue and in its line. Lag is the age of the oldest one that no worker has taken yet.
	Unfinished int
	Lag        time.Duration
}

// Backlogs returns the backlog of each of a cluster's queues that exists.
func (b *Bus) Backlogs(ctx context.Context, cluster string) ([]Backlog, error) {
	stream, err := b.stream(ctx, commandsStream)
	if err != nil {
		return nil, err
	}
	var backlogs []Backlog
	for _, worker := range services.Workers() {
		consumer, err := stream.Consumer(ctx, consumerName(worker, cluster))
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		info := consumer.CachedInfo()
		lag, err := lagOf(ctx, stream, info)
		if err != nil {
			return nil, err
		}
		line := lineOf(info)
		if line.Length > 0 {
			lag = max(lag, time.Since(line.Since))
		}
		backlogs = append(backlogs, Backlog{Worker: worker, Unfinished: line.Length + int(info.NumPending) + info.NumAckPending, Lag: lag})
	}
	return backlogs, nil
}

// lagOf returns the age of the next message that a consumer will deliver, or 0 if there is none.
func lagOf(ctx context.Context, stream jetstream.Stream, consumer *jetstream.ConsumerInfo) (time.Duration, error) {
	if consumer.NumPending == 0 {
		return 0, nil
	}
	next, err := stream.GetMsg(ctx, consumer.Delivered.Stream+1, jetstream.WithGetMsgSubject(consumer.Config.FilterSubject))
	if errors.Is(err, jetstream.ErrMsgNotFound) { // A worker has just finished it.
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return max(0, time.Since(next.Time)), nil
}

// Untaken counts this worker's commands that no replica has taken yet. Those that wait to be tried again do not count,
// since more replicas would not speed them up.
func (b *Bus) Untaken(ctx context.Context, cluster string) (int, error) {
	consumer, err := b.js.Consumer(ctx, commandsStream, consumerName(b.service, cluster))
	if err != nil {
		return 0, err
	}
	return lineOf(consumer.CachedInfo()).Length + int(consumer.CachedInfo().NumPending), nil
}
