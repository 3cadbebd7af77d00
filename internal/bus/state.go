package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Get reads the latest record with the same key as the given one, from the stream's leader. It returns nil if there
// is none, and the revision of whatever is on the subject.
func Get[T proto.Message](ctx context.Context, b *Bus, key T) (record T, revision uint64, err error) {
	subject, err := subjectOf(key)
	if err != nil {
		return record, 0, err
	}
	stream, err := b.state(ctx)
	if err != nil {
		return record, 0, err
	}
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return record, 0, err
	}
	defer cancel()
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return record, 0, nil
	}
	if err != nil {
		return record, 0, fmt.Errorf("reading the state: %w", b.explain(opening, err))
	}
	// A removal is no record, and neither is a message that cannot be decoded. The planner reports the latter.
	if event, err := decode(msg.Subject, msg.Header, msg.Data); err == nil {
		record, _ = event.Data.(T)
	}
	return record, msg.Sequence, nil
}

// state returns the state stream, opening it at most once per connection to a server.
func (b *Bus) state(ctx context.Context) (jetstream.Stream, error) {
	reconnects := b.conn.Stats().Reconnects
	if opened := b.opened.Load(); opened != nil && opened.reconnects == reconnects {
		return opened.stream, nil
	}
	stream, err := b.stream(ctx, stateStream)
	if err == nil {
		b.opened.Store(&openedState{stream, reconnects})
	}
	return stream, err
}

type openedState struct {
	stream     jetstream.Stream
	reconnects uint64
}

// Update changes the record with the given key by compare-and-swap. change gets the present record, or nil, and
// returns the one to store, or nil to store nothing. It may be called several times.
func Update[T proto.Message](ctx context.Context, b *Bus, key T, change func(T) proto.Message) error {
	current, revision, err := Get(ctx, b, key)
	if err != nil {
		return err
	}
	return UpdateFrom(ctx, b, key, current, revision, change)
}

// UpdateFrom is Update for a caller that has the result of a Get.
func UpdateFrom[T proto.Message](ctx context.Context, b *Bus, key, current T, revision uint64, change func(T) proto.Message) error {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	for conflicts := 1; ; conflicts++ {
		next := change(current)
		if next == nil {
			return nil
		}
		event := Event{Data: next, Cause: causeOf(next), Trace: telemetry.TraceOf(ctx)}
		_, err = b.publish(ctx, event, jetstream.WithExpectLastSequencePerSubject(revision))
		if !isConflict(err) || !backoff.Sleep(ctx, backoff.Delay(conflicts, time.Millisecond, 100*time.Millisecond)) {
			return err
		}
		if current, revision, err = Get(ctx, b, key); err != nil {
			return err
		}
	}
}

// causeOf returns the id of an outcome's command, which is also the outcome's own. For any other record it returns "".
func causeOf(record proto.Message) string {
	outcome, _ := record.(*pb.Outcome)
	return outcome.GetId()
}

// Put stores an event unconditionally.
func (b *Bus) Put(ctx context.Context, event Event) error {
	_, err := b.publish(ctx, event)
	return err
}

// Record stores a ledger entry, and reports whether it is the first with its id.
func (b *Bus) Record(ctx context.Context, event Event) (first bool, err error) {
	ack, err := b.publish(ctx, event)
	return err == nil && !ack.Duplicate, err
}

func (b *Bus) publish(ctx context.Context, event Event, options ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	msg, err := b.encode(event)
	if err != nil {
		return nil, err
	}
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	ack, err := b.js.PublishMsg(ctx, msg, options...)
	if err = b.explainWrite(msg.Subject, err); err != nil {
		return nil, fmt.Errorf("storing an event: %w", err)
	}
	return ack, nil
}

// DeadLetter makes a dead letter of a message that could not be decoded. The letter says where the message was, and not
// what it held, which could be anything.
func (b *Bus) DeadLetter(ctx context.Context, cluster string, message Message) error {
	if message.Err == nil {
		message.Err = errors.New("an event of this type does not belong here")
	}
	id := ledger.ID(message.Stream, message.Subject, strconv.FormatUint(message.Sequence, 10))
	entry := &pb.Entry{
		Id:       id,
		Time:     timestamppb.Now(),
		Cluster:  cluster,
		Action:   ledger.Decode,
		Target:   &pb.Ref{},
		Result:   ledger.Failed,
		Reason:   ledger.Undecodable,
		Attempts: 1,
		Message:  fmt.Sprintf("message %d of %s on %.300q: %v", message.Sequence, message.Stream, message.Subject, message.Err),
	}
	if err := b.Put(ctx, Event{Data: entry}); err != nil {
		return err
	}
	if err := b.Put(ctx, Event{Data: &pb.Outcome{Id: id, Cluster: cluster, Entry: entry}}); err != nil {
		return err
	}
	telemetry.Explain(ctx, b.log, entry)
	if message.Stream != stateStream {
		return nil
	}
	// If the message stayed in the state, it would become a dead letter again at every start.
	stream, err := b.state(ctx)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(message.Subject), jetstream.WithPurgeSequence(message.Sequence+1))
}
