package bus

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
	"google.golang.org/protobuf/proto"
)

const (
	// maxBatch is how many records go into one atomic batch. It is half of what a server allows by default.
	maxBatch = 500
	// MinBatch is the fewest records for which a batch pays on a single server. That stages each batch in a store of its
	// own, which costs as much as this many fsyncs.
	MinBatch = 16
	// maxBatchBytes bounds a batch of large records. A larger one could take longer than requestTimeout, and so would fail
	// each time that it is tried.
	maxBatchBytes = 8 << 20
)

// PutAtomically stores all of some events that belong in one stream, or none. It fails if the ledger has one of them already.
func (b *Bus) PutAtomically(ctx context.Context, events []Event) error {
	if len(events) == 0 {
		return nil
	}
	if len(events) > maxBatch {
		return fmt.Errorf("at most %d records can be stored as one, not %d", maxBatch, len(events))
	}
	_, err := b.putBatch(ctx, events)
	return err
}

// Swap is a record of the state, and the revision that it is to replace.
type Swap struct {
	Event
	Revision uint64
}

// SwapAtomically stores all of some records if each has its revision still, and otherwise none.
func (b *Bus) SwapAtomically(ctx context.Context, swaps []Swap) error {
	var events []Event
	var conditions []nats.Header
	for _, swap := range swaps {
		events = append(events, swap.Event)
		conditions = append(conditions, nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(swap.Revision, 10)}})
	}
	if len(events) == 0 {
		return nil
	}
	_, err := b.putBatch(ctx, events, conditions...)
	return err
}

// IsRefusal reports whether an error shows that nothing of a batch was stored.
func IsRefusal(err error) bool { return errorCode(err) != 0 }

// batches splits events into runs of at most maxCount, and of not much more than maxBatchBytes.
func batches(events []Event, maxCount int) iter.Seq[[]Event] {
	return func(yield func([]Event) bool) {
		first, size := 0, 0
		for i, event := range events {
			size += proto.Size(event.Data)
			end := i + 1
			isFull := end-first >= maxCount || size >= maxBatchBytes
			if !isFull && end < len(events) {
				continue
			}
			if !yield(events[first:end]) {
				return
			}
			first, size = end, 0
		}
	}
}

// putBatch stores all of some events or none, and returns the sequence of the last. The conditions go with the first
// messages, one each, and nothing is stored unless they all hold.
func (b *Bus) putBatch(ctx context.Context, batch []Event, conditions ...nats.Header) (uint64, error) {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return 0, err
	}
	defer cancel()
	messages := make([]*nats.Msg, len(batch))
	for i, event := range batch {
		if messages[i], err = b.encode(event); err != nil {
			return 0, err
		}
		if i < len(conditions) {
			maps.Copy(messages[i].Header, conditions[i])
		}
	}
	sequence, err := b.publishAtomically(ctx, messages)
	return sequence, b.explainWrite(messages[len(messages)-1].Subject, err)
}

// publishAtomically takes one round trip, and does not try again: only its caller knows whether that is safe.
func (b *Bus) publishAtomically(ctx context.Context, messages []*nats.Msg) (uint64, error) {
	// One message is atomic as it is. The library would make a batch of it, which costs a server more: see MinBatch.
	if len(messages) == 1 {
		ack, err := b.js.PublishMsg(ctx, messages[0], jetstream.WithRetryAttempts(0))
		if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
	// By default the library waits for an acknowledgement of the first message. That is a second round trip, and it ignores ctx.
	ack, err := jetstreamext.PublishMsgBatch(ctx, b.js, messages, jetstreamext.BatchFlowControl{AckFirst: false})
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
