package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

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
type Term struct {
	Sequence uint64

	bus     *Bus
	subject string
	// A replicated stream refuses a second comparison with a subject while one is in flight.
	writing sync.Mutex
}

// BeginTerm fences off the predecessors. The caller holds the lease.
func (b *Bus) BeginTerm(ctx context.Context, cluster string, dryRun bool) (*Term, error) {
	if _, err := b.Epoch(ctx); err != nil {
		return nil, err
	}
	term := &pb.Term{Service: b.service, Cluster: cluster, Holder: b.instance, DryRun: dryRun}
	ack, err := b.publish(ctx, Event{Data: term})
	if err != nil {
		return nil, err
	}
	return &Term{Sequence: ack.Sequence, bus: b, subject: subjectOf(term)}, nil
}

// Depose ends the term of a cluster's watcher. Its next write fails, and it begins a new one.
func (b *Bus) Depose(ctx context.Context, cluster string) error {
	return b.Put(ctx, Event{Data: &pb.Term{Service: Watcher, Cluster: cluster, Holder: b.instance}})
}

// Put stores records in order. After an error the caller cannot know what was stored,
// and must begin a new term.
func (t *Term) Put(ctx context.Context, events ...Event) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	size := maxBatch
	if len(events) < minBatch && t.bus.conn.ConnectedClusterName() == "" {
		size = 1
	}
	unchallenged := nats.Header{
		jetstream.ExpectedLastSubjSeqHeader:     {strconv.FormatUint(t.Sequence, 10)},
		jetstream.ExpectedLastSubjSeqSubjHeader: {t.subject},
	}
	for batch := range slices.Chunk(events, size) {
		err := t.bus.putBatch(ctx, batch, unchallenged)
		if isConflict(err) {
			return ErrDeposed
		}
		if err != nil {
			return fmt.Errorf("storing state: %w", err)
		}
	}
	return nil
}
