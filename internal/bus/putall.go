package bus

import (
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
)

// PutAll stores events without waiting for each in turn. One that is there already counts as stored.
func (b *Bus) PutAll(ctx context.Context, events []Event) error {
	for batch := range batches(events, maxBatch) {
		if err := b.putTogetherOrSingly(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// putTogetherOrSingly stores events with one commit where that pays. A stream refuses the whole of such a batch if it has one
// of the events already, or if an earlier release has set it up.
func (b *Bus) putTogetherOrSingly(ctx context.Context, events []Event) error {
	if len(events) >= MinBatch && areOfOneType(events) {
		_, err := b.putBatch(ctx, events)
		if err == nil {
			return nil
		}
		if !IsRefusal(err) {
			return fmt.Errorf("storing events: %w", err)
		}
	}
	futures, err := b.sendAll(events)
	if err != nil {
		return err
	}
	return b.awaitStored(ctx, futures)
}

// areOfOneType reports whether events are all of the same type, and so belong in the same stream.
func areOfOneType(events []Event) bool {
	first := proto.MessageName(events[0].Data)
	return !slices.ContainsFunc(events, func(event Event) bool { return proto.MessageName(event.Data) != first })
}

func (b *Bus) sendAll(events []Event) ([]jetstream.PubAckFuture, error) {
	futures := make([]jetstream.PubAckFuture, 0, len(events))
	for _, event := range events {
		msg, err := b.encode(event)
		if err != nil {
			return nil, err
		}
		future, err := b.js.PublishMsgAsync(msg)
		if err != nil {
			return nil, fmt.Errorf("storing an event: %w", err)
		}
		futures = append(futures, future)
	}
	return futures, nil
}

func (b *Bus) awaitStored(ctx context.Context, futures []jetstream.PubAckFuture) error {
	for _, future := range futures {
		select {
		case <-future.Ok():
			_ = b.explainWrite(future.Msg().Subject, nil) // This ends an earlier problem, and returns nil.
		case err := <-future.Err():
			if err = b.explainWrite(future.Msg().Subject, err); !isAlreadyQueued(err) {
				return fmt.Errorf("storing an event: %w", err)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
