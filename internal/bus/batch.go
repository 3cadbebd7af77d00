package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
	"google.golang.org/protobuf/proto"
)

const (
	// maxBatch is half of what the server allows in an atomic batch.
	maxBatch = 500
	// A single server stages each atomic batch in a store of its own, which costs as much as this many fsyncs.
	minBatch = 16
	// maxBatchBytes keeps a batch of large records from taking longer than an exchange may, each time that it is tried.
	maxBatchBytes = 8 << 20
)

// PutAtomically stores all of some records in the state, or none.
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

// batches splits events into runs of at most so many, and of not much more than maxBatchBytes.
func batches(events []Event, count int) iter.Seq[[]Event] {
	return func(yield func([]Event) bool) {
		first, size := 0, 0
		for i, event := range events {
			size += proto.Size(event.Data)
			if i+1-first < count && size < maxBatchBytes && i+1 < len(events) {
				continue
			}
			if !yield(events[first : i+1]) {
				return
			}
			first, size = i+1, 0
		}
	}
}

// putBatch speaks JetStream's atomic batch protocol, for which nats.go has no call. The batch is stored only if the
// conditions hold, which go with its first messages. It returns the sequence of the last message.
func (b *Bus) putBatch(ctx context.Context, batch []Event, conditions ...nats.Header) (uint64, error) {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return 0, err
	}
	defer cancel()
	id := nuid.Next()
	var msg *nats.Msg
	for i, event := range batch {
		if msg, err = b.encode(event); err != nil {
			return 0, err
		}
		if i < len(conditions) {
			for name, values := range conditions[i] {
				msg.Header[name] = values
			}
		}
		if len(batch) == 1 {
			break // one message is atomic as it is, and cheaper
		}
		msg.Header.Set(server.JSBatchId, id)
		msg.Header.Set(server.JSBatchSeq, strconv.Itoa(i+1))
		if i == len(batch)-1 {
			msg.Header.Set(server.JSBatchCommit, "1")
		} else if err := b.conn.PublishMsg(msg); err != nil {
			return 0, err
		}
	}
	reply, err := b.conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return 0, b.stored(msg.Subject, err)
	}
	var ack struct {
		Error    *jetstream.APIError `json:"error"`
		Sequence uint64              `json:"seq"`
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return 0, err
	}
	if ack.Error != nil {
		return 0, b.stored(msg.Subject, ack.Error)
	}
	return ack.Sequence, b.stored(msg.Subject, nil)
}
