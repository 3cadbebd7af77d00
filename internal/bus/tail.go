package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// tailWindow is how much of a tail may be in memory.
const tailWindow = 8 << 20

var errTailTooLong = errors.New("the state changes faster than it is copied; write the backup to a faster place, or at a quieter time")

// tailRecord is one line of a tail.
type tailRecord struct {
	Subject string      `json:"subject"`
	Header  nats.Header `json:"header"`
	Data    []byte      `json:"data"`
}

// Tail writes, as JSON lines, what a stream has taken since its snapshot began. The two together are the stream as it was
// at one moment.
func (b *Bus) Tail(ctx context.Context, snapshot Snapshot, w io.Writer) error {
	// The tail must be complete before a removal can expire. Otherwise it would lack the removal, and the removed record
	// would come back in a restore.
	removalTTL, _ := time.ParseDuration(snapshot.Config.Metadata[removalKey]) // A stream from an earlier release may not say.
	ctx, cancel := context.WithDeadlineCause(ctx, snapshot.began.Add(max(removalTTL, shortestRemoval)), errTailTooLong)
	defer cancel()
	reader := tailReader{lines: json.NewEncoder(w), covered: snapshot.State.LastSeq, skipped: true}
	var err error
	if reader.stream, err = b.stream(ctx, snapshot.Config.Name); err == nil {
		err = reader.read(ctx)
	}
	if err != nil {
		return fmt.Errorf("copying the newest records: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// tailReader copies the records that came after a snapshot. A record that is replaced before it is read is skipped, so the
// reader goes on until it has reached the stream's end without skipping any.
//
// Each of its requests needs a timeout of its own. The client would otherwise wait for a lost answer until the tail's deadline.
type tailReader struct {
	stream   jetstream.Stream
	consumer jetstream.Consumer
	lines    *json.Encoder
	// covered is the last sequence that is accounted for, and delivered counts the tail's records.
	covered, delivered uint64
	// goal is what the stream's last sequence was when it was last asked. skipped is set if a record has been missed since.
	goal    uint64
	skipped bool
	// inBatch is set while the last record is part of an atomic batch whose end has not been read.
	inBatch bool
}

func (r *tailReader) createConsumer(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r.consumer, err = r.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.covered + 1,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: transferTimeout, Replicas: 1,
	})
	return err
}

func (r *tailReader) read(ctx context.Context) error {
	if err := RetryInterrupted(ctx, func() error { return r.createConsumer(ctx) }); err != nil {
		return err
	}
	name := r.consumer.CachedInfo().Name
	defer func() { _ = r.stream.DeleteConsumer(context.WithoutCancel(ctx), name) }() // Otherwise the server drops it.
	messages, err := r.consumer.Messages(jetstream.PullMaxBytes(tailWindow))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for ctx.Err() == nil {
		if done, err := r.isDone(ctx); done || err != nil {
			return err
		}
		msg, err := messages.Next(jetstream.NextMaxWait(stallCheck))
		if errors.Is(err, nats.ErrTimeout) {
			err = r.passPurged(ctx)
		} else if err == nil {
			err = r.copy(msg)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// isDone moves the goal to the stream's present end if a record was skipped, since its replacement is somewhere before that.
func (r *tailReader) isDone(ctx context.Context) (bool, error) {
	if r.covered >= r.goal && r.skipped {
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		info, err := r.stream.Info(asking)
		if err != nil {
			return false, err
		}
		r.goal = info.State.LastSeq
		r.skipped = false
	}
	return r.covered >= r.goal && !r.inBatch, nil
}

func (r *tailReader) copy(msg jetstream.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	r.delivered++
	if meta.Sequence.Consumer != r.delivered {
		return errors.New("one was lost on the way from NATS; try again")
	}
	r.skipped = r.skipped || meta.Sequence.Stream != r.covered+1
	r.covered = meta.Sequence.Stream
	r.inBatch = msg.Headers().Get(jetstreamext.BatchIDHeader) != "" && msg.Headers().Get(jetstreamext.BatchCommitHeader) == ""
	return r.lines.Encode(tailRecord{msg.Subject(), msg.Headers(), msg.Data()})
}

// passPurged gives up waiting for the last records if the server no longer has them.
func (r *tailReader) passPurged(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := r.consumer.Info(ctx)
	if err == nil && info.NumPending == 0 && info.Delivered.Consumer == r.delivered {
		r.covered = max(r.covered, r.goal)
		r.inBatch = false
	}
	return err
}
