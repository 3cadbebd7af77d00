package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Condition is what a client can see of NATS.
type Condition struct {
	Version string
	// InProcess is set for an embedded bus, and Clustered for one of several servers.
	InProcess, Clustered, Authenticated, TLS bool
	// Stored and Limit are the account's bytes on disk. The limit is negative if there is none.
	Stored, Limit int64
	Streams       []StreamCondition
	// Unwritable says why writes fail. Inspect knows that only of an embedded bus; see TryWrite.
	Unwritable error
}

// StreamCondition is what a client can see of one stream.
type StreamCondition struct {
	Name string
	// Err says why it cannot be used.
	Err      error
	Replicas int
	// Offline names the replicas that are offline.
	Offline []string
	// Stored and Limit are its bytes. The limit is 0 if there is none.
	Stored, Limit int64
	// Unbudgeted is set if it should have a limit, and has none.
	Unbudgeted bool
	// Full, if the stream is at its limit, says what follows from that and what ends it.
	Full string
	// Refuses is set if a full stream refuses new messages, instead of dropping old ones.
	Refuses bool
}

// Inspect asks NATS about itself.
func (b *Bus) Inspect(ctx context.Context) (Condition, error) {
	limited, cancel, err := b.bounded(ctx)
	if err != nil {
		return Condition{}, err
	}
	defer cancel()
	if err := b.checkVersion(); err != nil {
		return Condition{}, err
	}
	account, err := b.js.AccountInfo(limited)
	if err != nil {
		return Condition{}, fmt.Errorf("asking JetStream: %w", b.explain(opening, err))
	}
	_, notTLS := b.conn.TLSConnectionState()
	c := Condition{
		Version:       b.conn.ConnectedServerVersion(),
		InProcess:     b.conn.Opts.InProcessServer != nil,
		Clustered:     b.isClustered(),
		Authenticated: b.conn.AuthRequired(),
		TLS:           notTLS == nil,
		Stored:        int64(account.Store),
		Limit:         account.Limits.MaxStore,
	}
	if b.embedded != nil {
		stored, limit := b.embedded.Storage()
		c.Stored, c.Limit = int64(stored), int64(limit)
		c.Unwritable = b.embedded.Trouble()
	}
	for _, config := range (Layout{}).streams() {
		c.Streams = append(c.Streams, b.inspectStream(ctx, config.Name))
	}
	return c, nil
}

func (b *Bus) inspectStream(ctx context.Context, name string) StreamCondition {
	stream, err := b.stream(ctx, name)
	if err != nil {
		return StreamCondition{Name: name, Err: err}
	}
	info := stream.CachedInfo()
	now := usageOf(info)
	c := StreamCondition{Name: name, Replicas: info.Config.Replicas, Stored: now.held, Limit: now.limit}
	if share, budgeted := shares[name]; budgeted {
		c.Unbudgeted = share.lacksLimit(now)
		if now.isFull() {
			c.Full = share.whenFull
			c.Refuses = info.Config.Discard == jetstream.DiscardNew
		}
	}
	if info.Cluster != nil {
		for _, peer := range info.Cluster.Replicas {
			if peer.Offline {
				c.Offline = append(c.Offline, peer.Name)
			}
		}
	}
	return c
}

// Totals counts all that has ever been stored.
type Totals struct {
	Facts, Commands, Entries uint64
	// HistoryBegins is the time from which no history has expired.
	HistoryBegins time.Time
}

// Totals reads the totals from the streams.
func (b *Bus) Totals(ctx context.Context) (Totals, error) {
	infos := streamInfos{}
	for _, name := range []string{historyStream, commandsStream, ledgerStream} {
		stream, err := b.stream(ctx, name)
		if err != nil {
			return Totals{}, err
		}
		infos[name] = stream.CachedInfo()
	}
	return Totals{
		Facts:         infos[historyStream].State.LastSeq,
		Commands:      infos[commandsStream].State.LastSeq,
		Entries:       infos[ledgerStream].State.LastSeq,
		HistoryBegins: completeSince(infos[historyStream]),
	}, nil
}

// completeSince returns the time from which on neither the retention nor the budget has taken a message of a stream.
func completeSince(info *jetstream.StreamInfo) time.Time {
	since := time.Now().Add(-info.Config.MaxAge)
	if info.Created.After(since) {
		since = info.Created
	}
	if usageOf(info).isFull() && info.State.FirstTime.After(since) {
		since = info.State.FirstTime
	}
	return since
}
