package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ErrDeposed means that a successor has begun its term, or that the bus has lost its data.
var ErrDeposed = errors.New("another instance has taken over")

// Term is the right to write the planner's or one watcher's records.
//
// A lease alone cannot stop a process that was frozen from writing when it wakes. So every write is a
// compare-and-swap on the message that began the term, and fails once a successor has replaced that message.
// Whoever has read the state up to Sequence has therefore seen all that its predecessors ever wrote.
//
// A write that got no answer may still be on its way, and could be stored on top of a later one. So the holder fences that
// off too before it tries again: it replaces the term's message with one just like it, by compare-and-swap.
type Term struct {
	Sequence uint64

	bus    *Bus
	record *pb.Term
	// subject is the one that record is stored on.
	subject string
	since   *Continuity
	// fence is the sequence of the term's latest message.
	fence atomic.Uint64

	// writing allows one write at a time, since a replicated stream refuses a second comparison with a subject while one is
	// in flight. It also guards the fields below.
	writing sync.Mutex
	// nextFence is set while the term's message must be replaced. It is a unique id that the replacement carries as its cause.
	nextFence string
	// clusterState is what a watcher last stored of its cluster. Readers forget that at each message of a term, so it is
	// stored again with each replacement.
	clusterState *pb.Cluster
}

// BeginTerm fences off the predecessors. The caller holds the lease.
func (b *Bus) BeginTerm(ctx context.Context, cluster string, dryRun bool) (*Term, error) {
	since, err := b.Continuity(ctx)
	if err != nil {
		return nil, err
	}
	return since.BeginTerm(ctx, cluster, dryRun)
}

// BeginTerm is like Bus.BeginTerm, for a caller that goes on with what it has read since the continuity began.
func (c *Continuity) BeginTerm(ctx context.Context, cluster string, dryRun bool) (*Term, error) {
	if err := c.Check(ctx); err != nil {
		return nil, err
	}
	record := &pb.Term{Service: c.bus.service, Cluster: cluster, Holder: c.bus.instance, DryRun: dryRun}
	subject, err := subjectOf(record)
	if err != nil {
		return nil, err
	}
	ack, err := c.bus.publish(ctx, Event{Data: record})
	if err != nil {
		return nil, err
	}
	t := &Term{Sequence: ack.Sequence, bus: c.bus, record: record, subject: subject, since: c}
	t.fence.Store(ack.Sequence)
	c.Saw(ack.Sequence)
	return t, nil
}

// Depose ends the term of a cluster's watcher. Its next write fails, and it begins a new one.
func (b *Bus) Depose(ctx context.Context, cluster string) error {
	return b.Put(ctx, Event{Data: &pb.Term{Service: services.Watcher, Cluster: cluster, Holder: b.instance}})
}

// Fence returns the sequence of the term's latest message.
func (t *Term) Fence() uint64 { return t.fence.Load() }

// Guard fails when the state may no longer be the one in which the term began, even if nothing is being written.
func (t *Term) Guard(ctx context.Context) error { return t.since.Guard(ctx) }

// Put stores records in order, and tries again during a short interruption. After an error the caller cannot know what was
// stored, and must begin a new term.
func (t *Term) Put(ctx context.Context, events ...Event) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	size := maxBatch
	if len(events) < MinBatch && !t.bus.isClustered() {
		size = 1
	}
	for batch := range batches(events, size) {
		if err := t.persist(ctx, func() error { return t.write(ctx, batch) }); err != nil {
			return err
		}
		for _, event := range batch {
			if state, ok := event.Data.(*pb.Cluster); ok {
				t.clusterState = proto.CloneOf(state)
			}
		}
	}
	return nil
}

// Renew stores the term's message again. Whoever has read the state up to Fence has then caught up with this moment.
func (t *Term) Renew(ctx context.Context) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.nextFence = nuid.Next()
	return t.persist(ctx, func() error { return nil })
}

// Retry repeats an exchange with the bus during a short interruption. It is for one that needs no fence, and that does
// no harm if it is repeated.
func (t *Term) Retry(ctx context.Context, exchange func() error) error {
	// Before the first try, the continuity is checked only after a reconnection. Before each further one it always is.
	verify := t.since.confirm
	return RetryInterrupted(ctx, func() error {
		err := verify(ctx)
		verify = t.since.Check
		if err != nil {
			return err
		}
		return exchange()
	})
}

// persist is Retry for a fenced write. The caller holds writing.
func (t *Term) persist(ctx context.Context, write func() error) error {
	err := t.Retry(ctx, func() error {
		if err := t.replaceFence(ctx); err != nil {
			return err
		}
		return write()
	})
	if err != nil && !errors.Is(err, ErrDeposed) {
		return fmt.Errorf("storing state: %w", err)
	}
	return err
}

// write makes one try at a fenced write. If its result is unknown, the fence must be replaced before the next.
func (t *Term) write(ctx context.Context, batch []Event) error {
	err := t.putFenced(ctx, batch)
	// The write in flight may be this term's own, so it does not prove that there is a successor.
	if errorCode(err) == codeWriteInFlight {
		err = errInFlight
	}
	switch {
	case isConflict(err):
		return ErrDeposed
	case err != nil && !errors.Is(err, ErrDisconnected): // Without a connection, nothing was sent.
		t.nextFence = nuid.Next()
	}
	return err
}

// putFenced stores a batch if the term's message is still the last on its subject. The conditions go with the messages
// after the first.
func (t *Term) putFenced(ctx context.Context, batch []Event, conditions ...nats.Header) error {
	_, highest, _ := t.since.known()
	conditions = slices.Insert(conditions, 0, expecting(t.subject, t.Fence()))
	sequence, err := t.bus.putBatch(ctx, batch, conditions...)
	if err != nil {
		return err
	}
	// An old copy of the state has the term's message too, so only the sequence gives it away.
	if sequence <= highest {
		return t.since.markBroken(fmt.Sprintf("its state has gone back from message %d to %d", highest, sequence))
	}
	t.since.Saw(sequence)
	return t.since.confirm(ctx)
}

// expecting returns the condition that a subject's last message has this sequence.
func expecting(subject string, sequence uint64) nats.Header {
	return nats.Header{
		jetstream.ExpectedLastSubjSeqHeader:     {strconv.FormatUint(sequence, 10)},
		jetstream.ExpectedLastSubjSeqSubjHeader: {subject},
	}
}

// replaceFence stores the term's message again, if nextFence asks for that. The reply to that write can be lost too, so it
// goes by what the state has afterwards.
func (t *Term) replaceFence(ctx context.Context) error {
	if t.nextFence == "" {
		return nil
	}
	batch := []Event{{Data: t.record, Cause: t.nextFence}}
	if t.clusterState != nil {
		batch = append(batch, Event{Data: t.clusterState})
	}
	if err := t.putFenced(ctx, batch); err != nil && !isConflict(err) {
		return err
	}
	stream, err := t.bus.state(ctx)
	if err != nil {
		return err
	}
	last, err := stream.GetLastMsgForSubject(ctx, t.subject)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return ErrDeposed
	case err != nil:
		return err
	case last.Sequence == t.Fence():
		return errInFlight
	}
	if event, err := decode(last.Subject, last.Header, last.Data); err != nil || event.Cause != t.nextFence {
		return ErrDeposed
	}
	t.nextFence = ""
	t.fence.Store(last.Sequence)
	return nil
}
