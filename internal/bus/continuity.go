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
	// guardEvery is how often Guard asks NATS.
	guardEvery = time.Second
)

var (
	// ErrDiscontinued means that the state may not be the one that was read and written so far.
	ErrDiscontinued = errors.New("the bus may not hold what it held")

	errLeaderless = errors.New("the state stream has no leader")
	errInFlight   = errors.New("an earlier write is still in flight")
)

// interruptions lists the errors that pass once NATS is in reach again, and has its leaders.
var interruptions = []error{
	ErrDisconnected, errLeaderless, errInFlight,
	nats.ErrDisconnected, nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting, nats.ErrTimeout, nats.ErrNoResponders,
	jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout,
}

// IsInterruption reports whether err tells of NATS being out of reach or choosing a leader, which may pass in a moment.
func IsInterruption(err error) bool {
	_, isOfNetwork := errors.AsType[net.Error](err) // context.DeadlineExceeded is a net.Error too.
	// A cluster refuses a message for as long as an earlier try at it is still being stored.
	passing := []jetstream.ErrorCode{codeUnavailable, codeBatchIncomplete, codeDuplicateInFlight}
	return isOfNetwork || slices.Contains(passing, errorCode(err)) || isAnyOf(err, interruptions...)
}

// RetryInterrupted repeats an exchange while it is interrupted, for as long as a lease lasts.
func RetryInterrupted(ctx context.Context, exchange func() error) error {
	err := exchange()
	began := time.Now()
	for IsInterruption(err) && time.Since(began) < LeaseTTL && backoff.Sleep(ctx, retryEvery) {
		err = exchange()
	}
	return err
}

// Continuity tells whether the state has only moved on since some moment. It is safe for concurrent use.
//
// The continuity is broken if the stream was made anew, has gone backwards, or has another message in the place of one that
// was seen. It is also broken if the stream's only server has restarted, since its files may have been changed meanwhile.
type Continuity struct {
	bus *Bus

	mu   sync.Mutex
	seen observation
	// highest is the highest sequence that is known to have been stored.
	highest uint64
	// broken says why the continuity is broken. Once it is set, it stays.
	broken error
}

// observation is what the state stream was like at one moment.
type observation struct {
	created time.Time
	// last and lastTime are the sequence and the time of the stream's last message.
	last     uint64
	lastTime time.Time
	// server is the id of the server that answered, or "" if the stream has replicas. A server has a new id at each start.
	server string
	// connections is what Bus.Connections returned.
	connections uint64
}

// Continuity begins to follow the state from now.
func (b *Bus) Continuity(ctx context.Context) (*Continuity, error) {
	_, seen, err := b.observe(ctx)
	return &Continuity{bus: b, seen: seen, highest: seen.last}, err
}

func (b *Bus) observe(ctx context.Context) (jetstream.Stream, observation, error) {
	connections := b.Connections()
	server := b.conn.ConnectedServerId()
	stream, err := b.stream(ctx, stateStream)
	if err != nil {
		return nil, observation{}, err
	}
	// After a reconnection it is not known which server has answered.
	if server == "" || b.Connections() != connections {
		return nil, observation{}, ErrDisconnected
	}
	info := stream.CachedInfo()
	if info.Config.Replicas > 1 {
		// Without a leader any replica answers, however far behind it is.
		if info.Cluster == nil || info.Cluster.Leader == "" {
			return nil, observation{}, errLeaderless
		}
		server = ""
	}
	return stream, observation{
		created:     info.Created,
		last:        info.State.LastSeq,
		lastTime:    info.State.LastTime,
		server:      server,
		connections: connections,
	}, nil
}

// Saw notes that a message has been stored with this sequence.
func (c *Continuity) Saw(sequence uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.highest = max(c.highest, sequence)
}

func (c *Continuity) known() (seen observation, highest uint64, broken error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen, c.highest, c.broken
}

func (c *Continuity) markBroken(why string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = fmt.Errorf("%w: %s", ErrDiscontinued, why)
	return c.broken
}

// Check asks NATS whether the continuity holds, and returns ErrDiscontinued if it is broken. Any other error means that
// this cannot be told at present.
func (c *Continuity) Check(ctx context.Context) error {
	before, highest, broken := c.known()
	if broken != nil {
		return broken
	}
	stream, now, err := c.bus.observe(ctx)
	switch {
	case IsMissing(err) || err == nil && !now.created.Equal(before.created):
		return c.markBroken("it has lost its data")
	case err != nil:
		return err
	case now.last < highest:
		return c.markBroken(fmt.Sprintf("its state has gone back from message %d to %d", highest, now.last))
	case now.server != before.server:
		return c.markBroken("its server has restarted")
	}
	if before.last > 0 && !now.lastTime.Equal(before.lastTime) {
		message, err := stream.GetMsg(ctx, before.last)
		if err == nil && message.Time.After(before.lastTime) {
			return c.markBroken(fmt.Sprintf("its state has gone back and has another message %d", before.last))
		}
		// The message may be gone without harm, since a later record on its subject takes its place.
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = now
	c.highest = max(c.highest, now.last)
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
	// Round(0) drops the monotonic reading of the clock, so that the time for which a machine was asleep counts.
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
