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
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// NewPace returns the pace of a writer of records that may come in a flood. The first few are written at once, and
// then they gather, since it is the write and not the record that costs.
func NewPace() *rate.Limiter { return rate.NewLimiter(10, 30) }

// ErrDeposed means that a successor has begun its term, or that the bus has lost its data.
var ErrDeposed = errors.New("another instance has taken over")

// Term is the right to write the planner's or one watcher's records.
//
// A lease alone cannot stop a process that was frozen from writing when it wakes. So every write is a
// compare-and-swap on the message that began the term, and fails once a successor has replaced that message.
// Whoever has read the state up to Sequence has therefore seen all that its predecessors ever wrote.
//
// A write that got no answer may still be on its way, and could land on top of a later one. So the holder fences that
// off too before it tries again: it replaces the message with one just like it, by compare-and-swap.
type Term struct {
	Sequence uint64

	bus    *Bus
	record *pb.Term
	since  *Continuity
	// fence is the sequence of the term's latest message.
	fence atomic.Uint64

	// A replicated stream refuses a second comparison with a subject while one is in flight.
	writing sync.Mutex
	// doubt, unless it is empty, is the cause in the message that is to replace the fence.
	doubt string
	// account is what a watcher last stored of its cluster. Readers forget that at each message of a term.
	account *pb.Cluster
}

// BeginTerm fences off the predecessors. The caller holds the lease.
func (b *Bus) BeginTerm(ctx context.Context, cluster string, dryRun bool) (*Term, error) {
	since, err := b.Continuity(ctx)
	if err != nil {
		return nil, err
	}
	return since.BeginTerm(ctx, cluster, dryRun)
}

// BeginTerm is that of Bus, for a caller who goes on with what it has read since the continuity began.
func (c *Continuity) BeginTerm(ctx context.Context, cluster string, dryRun bool) (*Term, error) {
	if err := c.Check(ctx); err != nil {
		return nil, err
	}
	t := &Term{bus: c.bus, since: c, record: &pb.Term{Service: c.bus.service, Cluster: cluster, Holder: c.bus.instance, DryRun: dryRun}}
	ack, err := c.bus.publish(ctx, Event{Data: t.record})
	if err != nil {
		return nil, err
	}
	t.Sequence = ack.Sequence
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

// Put stores records in order, and outlasts a short interruption. After an error the caller cannot know what was
// stored, and must begin a new term.
func (t *Term) Put(ctx context.Context, events ...Event) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	size := maxBatch
	if len(events) < minBatch && t.bus.conn.ConnectedClusterName() == "" {
		size = 1
	}
	for batch := range batches(events, size) {
		if err := t.persist(ctx, func() error { return t.write(ctx, batch) }); err != nil {
			return err
		}
		for _, event := range batch {
			if account, isAccount := event.Data.(*pb.Cluster); isAccount {
				t.account = proto.CloneOf(account)
			}
		}
	}
	return nil
}

// Renew stores the term's message again. Whoever has read the state up to Fence has then caught up with this moment.
func (t *Term) Renew(ctx context.Context) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.doubt = nuid.Next()
	return t.persist(ctx, func() error { return nil })
}

// Persist outlasts a short interruption for an exchange with the bus that needs no fence, and that may be repeated.
func (t *Term) Persist(ctx context.Context, exchange func() error) error {
	verify := t.since.confirm
	return Outlast(ctx, func() error {
		err := verify(ctx)
		if verify = t.since.Check; err != nil {
			return err
		}
		return exchange()
	})
}

// persist is Persist for a fenced write. The caller holds writing.
func (t *Term) persist(ctx context.Context, write func() error) error {
	err := t.Persist(ctx, func() error {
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

func (t *Term) write(ctx context.Context, batch []Event) error {
	err := t.putFenced(ctx, batch)
	if errorCode(err) == codeWriteInFlight { // It may be this term's own.
		err = errInFlight
	}
	switch {
	case isConflict(err):
		return ErrDeposed
	case err != nil && !errors.Is(err, ErrDisconnected): // Without a connection, nothing was sent.
		t.doubt = nuid.Next()
	}
	return err
}

// putFenced also takes conditions for the messages after the first.
func (t *Term) putFenced(ctx context.Context, batch []Event, conditions ...nats.Header) error {
	_, highest, _ := t.since.known()
	sequence, err := t.bus.putBatch(ctx, batch, slices.Insert(conditions, 0, expecting(subjectOf(t.record), t.Fence()))...)
	if err != nil {
		return err
	}
	if sequence <= highest { // An old copy of the state has the term's message too.
		return t.since.breakOff(fmt.Sprintf("its state has gone back from message %d to %d", highest, sequence))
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

// replaceFence does so if a write is in doubt. Its own reply can be lost too, so it goes by what the state then has.
func (t *Term) replaceFence(ctx context.Context) error {
	if t.doubt == "" {
		return nil
	}
	batch := []Event{{Data: t.record, Cause: t.doubt}}
	if t.account != nil {
		batch = append(batch, Event{Data: t.account})
	}
	if err := t.putFenced(ctx, batch); err != nil && !isConflict(err) {
		return err
	}
	stream, err := t.bus.state(ctx)
	if err != nil {
		return err
	}
	last, err := stream.GetLastMsgForSubject(ctx, subjectOf(t.record))
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return ErrDeposed
	case err != nil:
		return err
	case last.Sequence == t.Fence():
		return errInFlight
	}
	if event, err := decode(last.Subject, last.Header, last.Data); err != nil || event.Cause != t.doubt {
		return ErrDeposed
	}
	t.doubt = ""
	t.fence.Store(last.Sequence)
	return nil
}
