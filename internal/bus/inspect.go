package bus

import (
	"context"
	"fmt"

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

// StreamCondition is the part about one stream.
type StreamCondition struct {
	Name string
	// Err says why it cannot be used.
	Err      error
	Replicas int
	// Offline names the replicas that are.
	Offline []string
	// Stored and Limit are its bytes. The limit is 0 if there is none.
	Stored, Limit int64
	// Unbudgeted is set if it should have a limit, and has none.
	Unbudgeted bool
	// Full, if the stream is at its limit, says what follows from that and what ends it. Refuses is set unless it drops old messages.
	Full    string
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
		Version: b.conn.ConnectedServerVersion(), InProcess: b.conn.Opts.InProcessServer != nil, Clustered: b.conn.ConnectedClusterName() != "",
		Authenticated: b.conn.AuthRequired(), TLS: notTLS == nil, Stored: int64(account.Store), Limit: account.Limits.MaxStore,
	}
	if b.embedded != nil {
		stored, limit := b.embedded.Storage()
		c.Stored, c.Limit, c.Unwritable = int64(stored), int64(limit), b.embedded.Trouble()
	}
	for _, config := range (Layout{}).streams() {
		stream, err := b.stream(ctx, config.Name)
		found := StreamCondition{Name: config.Name, Err: err}
		if err == nil {
			info := stream.CachedInfo()
			now := usageOf(info)
			found.Stored, found.Limit, found.Unbudgeted = now.held, now.limit, shares[config.Name].givesWay && now.limit == 0
			if _, budgeted := shares[config.Name]; budgeted && now.isFull() {
				found.Full, found.Refuses = consequence(config.Name), info.Config.Discard == jetstream.DiscardNew
			}
			if found.Replicas = info.Config.Replicas; info.Cluster != nil {
				for _, peer := range info.Cluster.Replicas {
					if peer.Offline {
						found.Offline = append(found.Offline, peer.Name)
					}
				}
			}
		}
		c.Streams = append(c.Streams, found)
	}
	return c, nil
}
