package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

const (
	// maxBatch is half of what the server allows in an atomic batch.
	maxBatch = 500
	// A single server stages each atomic batch in a store of its own, which costs as much as this many fsyncs.
	minBatch = 16
)

// PutAtomically stores all of some records in the state, or none.
func (b *Bus) PutAtomically(ctx context.Context, events []Event) error {
	if len(events) == 0 {
		return nil
	}
	if len(events) > maxBatch {
		return fmt.Errorf("at most %d records can be stored as one, not %d", maxBatch, len(events))
	}
	return b.putBatch(ctx, events, nil)
}

// putBatch speaks JetStream's atomic batch protocol, for which nats.go has no call. The batch is stored only if the
// headers in condition hold.
func (b *Bus) putBatch(ctx context.Context, batch []Event, condition nats.Header) error {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	id := nuid.Next()
	var msg *nats.Msg
	for i, event := range batch {
		if msg, err = b.encode(event); err != nil {
			return err
		}
		if i == 0 {
			for name, values := range condition {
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
			return err
		}
	}
	reply, err := b.conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return err
	}
	var ack struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return err
	}
	if ack.Error != nil {
		return ack.Error
	}
	return nil
}
