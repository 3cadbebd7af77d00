package bus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	// retryEvery is how soon what an interruption has cut short is tried again.
	retryEvery = 200 * time.Millisecond
	guardEvery = time.Second

	codeUnavailable     jetstream.ErrorCode = 10008
	codeBatchIncomplete jetstream.ErrorCode = 10176
)

var (
	// ErrDiscontinued means that the state may not be the one that was read and written so far.
	ErrDiscontinued = errors.New("the bus may not hold what it held")

	errLeaderless = errors.New("the state stream has no leader")
	errInFlight   = errors.New("an earlier write is still in flight")
)

// IsInterruption reports whether err tells of NATS being out of reach or choosing a leader, which may pass in a moment.
func IsInterruption(err error) bool {
	_, ofNetwork := errors.AsType[net.Error](err) // That includes the end of a context's time.
	return ofNetwork || errorCode(err) == codeUnavailable || errorCode(err) == codeBatchIncomplete || slices.ContainsFunc([]error{
		ErrDisconnected, errLeaderless, errInFlight, nats.ErrDisconnected, nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting,
		nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout,
	}, func(passing error) bool { return errors.Is(err, passing) })
}

// Outlast repeats an attempt while it is interrupted, for as long as a lease lasts.
func Outlast(ctx context.Context, attempt func() error) error {
	err := attempt()
	for began := time.Now(); IsInterruption(err) && time.Since(began) < LeaseTTL && backoff.Sleep(ctx, retryEvery); {
		err = attempt()
	}
	return err
}

// Continuity tells whether the state has only moved on since some moment. It is safe for concurrent use.
//
// It has not if the stream was made anew, has gone backwards, or has another message in the place of one that was seen.
// Nor is that taken on trust of a stream whose only server has restarted, since its files may have been changed meanwhile.
type Continuity struct {
	bus *Bus

	mu   sync.Mutex
	seen sighting
	// highest is the highest sequence that is known to have been stored.
	highest uint64
	// broken stays set.
	broken error
}

// sighting is what the state stream was like at one moment.
type sighting struct {
	created, lastTime time.Time
	last              uint64
	// server is the one that answered, if the stream has no replicas. A server has a new id at each start.
	server      string
	connections uint64
}

// Continuity begins to follow the state from now.
func (b *Bus) Continuity(ctx context.Context) (*Continuity, error) {
	_, seen, err := b.sight(ctx)
	return &Continuity{bus: b, seen: seen, highest: seen.last}, err
}

func (b *Bus) sight(ctx context.Context) (jetstream.Stream, sighting, error) {
	connections, server := b.Connections(), b.conn.ConnectedServerId()
	stream, err := b.stream(ctx, stateStream)
	if err != nil {
		return nil, sighting{}, err
	}
	info := stream.CachedInfo()
	switch {
	case server == "" || b.Connections() != connections:
		return nil, sighting{}, ErrDisconnected
	case info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == ""): // Any replica answers then, however far behind.
		return nil, sighting{}, errLeaderless
	case info.Config.Replicas > 1:
		server = ""
	}
	return stream, sighting{info.Created, info.State.LastTime, info.State.LastSeq, server, connections}, nil
}

// Saw notes that a message has been stored with this sequence.
func (c *Continuity) Saw(sequence uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.highest = max(c.highest, sequence)
}

func (c *Continuity) known() (seen sighting, highest uint64, broken error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen, c.highest, c.broken
}

func (c *Continuity) breakOff(why string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = fmt.Errorf("%w: %s", ErrDiscontinued, why)
	return c.broken
}

// Check asks NATS. An error that is not ErrDiscontinued means that it cannot be told at present.
func (c *Continuity) Check(ctx context.Context) error {
	before, highest, broken := c.known()
	if broken != nil {
		return broken
	}
	stream, now, err := c.bus.sight(ctx)
	switch {
	case IsMissing(err) || err == nil && !now.created.Equal(before.created):
		return c.breakOff("it has lost its data")
	case err != nil:
		return err
	case now.last < highest:
		return c.breakOff(fmt.Sprintf("its state has gone back from message %d to %d", highest, now.last))
	case now.server != before.server:
		return c.breakOff("its server has restarted")
	}
	if before.last > 0 && !now.lastTime.Equal(before.lastTime) {
		message, err := stream.GetMsg(ctx, before.last)
		if err == nil && message.Time.After(before.lastTime) {
			return c.breakOff(fmt.Sprintf("its state has gone back and has another message %d", before.last))
		}
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) { // A later record may have taken its place.
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen, c.highest = now, max(c.highest, now.last)
	return nil
}

// confirm is Check, but asks NATS only if the connection has been made again since it last did.
func (c *Continuity) confirm(ctx context.Context) error {
	seen, _, broken := c.known()
	if broken == nil && c.bus.Connected() && seen.connections == c.bus.Connections() {
		return nil
	}
	return c.Check(ctx)
}

// Guard fails when a reader of the state can no longer be brought up to date by reading on.
func (c *Continuity) Guard(ctx context.Context) error {
	// Without the monotonic reading, so that the time a machine spent asleep counts.
	for reached := time.Now().Round(0); backoff.Sleep(ctx, guardEvery); {
		switch err := c.Check(ctx); {
		case errors.Is(err, ErrDiscontinued):
			return err
		case time.Since(reached) > MaxLag:
			return errors.New("the bus was out of reach for too long to trust what was read from it")
		case err == nil:
			reached = time.Now().Round(0)
		}
	}
	return ctx.Err()
}
