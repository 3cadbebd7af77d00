package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	stateStream      = "SEXTON_STATE"
	historyStream    = "SEXTON_HISTORY"
	commandsStream   = "SEXTON_COMMANDS"
	ledgerStream     = "SEXTON_LEDGER"
	copiesStream     = "SEXTON_COPIES"
	checkpointStream = "SEXTON_CHECKPOINT"
	presenceBucket   = "SEXTON_PRESENCE"
	presenceStream   = "KV_" + presenceBucket
	presencePrefix   = "$KV." + presenceBucket + "."

	// Format is the version of everything stored.
	Format = "1"
	// FormatKey is the key under which each stream's metadata has its format.
	FormatKey = "sexton.dev/format"

	// A removal stays in the state stream for the retention, within these bounds. The stream's metadata says how long.
	shortestRemoval, longestRemoval = time.Minute, time.Hour
	removalKey                      = "sexton.dev/removal-ttl"
	// MaxLag is how long a reader of the state may go unserved before it must start over, lest it miss a removal.
	MaxLag = shortestRemoval / 2

	// AckWait is how long a command stays with a worker that has stopped answering.
	AckWait = 5 * time.Second
)

// ErrFormat means that the bus holds data in a format that this release cannot read.
var ErrFormat = errors.New("the bus holds data in another format")

// Layout is what an operator chooses about the streams.
type Layout struct {
	// Retention applies to history, the ledger and the copies.
	Retention time.Duration
	// Replicas of 0 means 3 on a NATS cluster and otherwise 1.
	Replicas int
	// Storage is the budget in bytes, on each server. With 0 it follows from the room that there is.
	Storage int64
}

// streams returns the settings of the streams that Sexton cannot work without. Prepare adds their limits.
func (l Layout) streams() []jetstream.StreamConfig {
	return []jetstream.StreamConfig{{
		Name:               stateStream,
		Description:        "The latest state of each object, tag, control, decision and command",
		Subjects:           []string{string(Everything)},
		MaxMsgsPerSubject:  1,
		AllowMsgTTL:        true,
		AllowAtomicPublish: true,
	}, {
		Name:        historyStream,
		Description: "Past facts",
		MaxAge:      l.Retention,
		Sources:     []*jetstream.StreamSource{historySource()},
	}, {
		Name:        commandsStream,
		Description: "Commands that workers have not finished",
		Subjects:    []string{commandPrefix + ">"},
		Retention:   jetstream.WorkQueuePolicy,
		// A second message on a subject is refused, which makes queueing a command again harmless.
		MaxMsgsPerSubject:    1,
		Discard:              jetstream.DiscardNew,
		DiscardNewPerSubject: true,
		AllowAtomicPublish:   true,
	}, {
		Name:               ledgerStream,
		Description:        "What was done, skipped and failed, and why",
		Subjects:           []string{ledgerPrefix + ">"},
		MaxAge:             l.Retention,
		Duplicates:         min(l.Retention, time.Hour),
		AllowAtomicPublish: true,
	}, {
		Name:               copiesStream,
		Description:        "Objects as they were before their delete",
		Subjects:           []string{copyPrefix + ">"},
		MaxAge:             l.Retention,
		MaxMsgsPerSubject:  1,
		Discard:            jetstream.DiscardNew,
		AllowAtomicPublish: true,
	}, {
		// This key-value bucket is in memory, since a lease means nothing after a restart of NATS and a heartbeat is not worth
		// an fsync. It is kept in files where the server has no memory store.
		//
		// It is set up as a plain stream, since the usual bucket allows rollups and direct reads. With those any writer could
		// empty it, or have the server publish its value on a subject of the writer's choice.
		Name:              presenceStream,
		Description:       "Leases and heartbeats",
		Subjects:          []string{presencePrefix + ">"},
		MaxMsgsPerSubject: 1,
		MaxAge:            LeaseTTL,
		MaxBytes:          1 << 20,
		Storage:           jetstream.MemoryStorage,
		DenyDelete:        true,
	}}
}

// streamsNeeded is how many streams an account must allow: all that Sexton keeps, and probeStream.
func streamsNeeded() int { return len(StreamConfigs()) + 1 }

// historySource says which records history copies from the state.
func historySource() *jetstream.StreamSource {
	return &jetstream.StreamSource{Name: stateStream, SubjectTransforms: []jetstream.SubjectTransformConfig{
		{Source: statePrefix + "object.>", Destination: "sexton.history.object.>"},
		{Source: statePrefix + "cluster.>", Destination: "sexton.history.cluster.>"},
		{Source: statePrefix + "tag.>", Destination: "sexton.history.tag.>"},
		{Source: statePrefix + "ruling.>", Destination: "sexton.history.ruling.>"},
		{Source: statePrefix + "report.>", Destination: "sexton.history.report.>"},
		{Source: controlsSubject, Destination: "sexton.history.controls"},
	}}
}

// Epoch returns when the state stream was created. It changes if the bus has lost its data.
func (b *Bus) Epoch(ctx context.Context) (time.Time, error) {
	stream, err := b.stream(ctx, stateStream)
	if err != nil {
		return time.Time{}, err
	}
	return stream.CachedInfo().Created, nil
}

// AwaitStreams returns nil if the bus takes writes, waiting a while for the planner to create the streams.
func (b *Bus) AwaitStreams(ctx context.Context) error {
	_, err := await(ctx, func() (time.Time, error) { return b.Epoch(ctx) })
	return err
}

// stream opens a stream, and refuses one of another format.
func (b *Bus) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	if err := b.checkVersion(); err != nil {
		return nil, b.explain(opening, err)
	}
	stream, err := b.js.Stream(ctx, name)
	if err == nil && isUnfinished(stream.CachedInfo().Config) {
		err = jetstream.ErrStreamNotFound
	}
	var wrongFormat error
	if err == nil {
		wrongFormat = b.checkFormat(stream.CachedInfo().Config)
	}
	// A restore may be under way, and would overwrite what is stored meanwhile. So Get must open the state stream again.
	if name == stateStream && (IsMissing(err) || wrongFormat != nil) {
		b.opened.Store(nil)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("no planner has created the streams yet: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", name, b.explain(opening, err))
	}
	if wrongFormat != nil {
		return nil, b.explain(opening, wrongFormat)
	}
	if ttl := stream.CachedInfo().Config.Metadata[removalKey]; ttl != "" {
		b.removalTTL.Store(&ttl)
	}
	return stream, b.explain(opening, nil)
}

// IsMissing reports whether err means that a stream, a consumer or the bucket does not exist.
func IsMissing(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) ||
		errors.Is(err, jetstream.ErrBucketNotFound)
}

// await retries open while what it opens does not exist yet. The planner needs a moment to create it at start-up,
// which is not worth a warning.
func await[T any](ctx context.Context, open func() (T, error)) (T, error) {
	deadline := time.Now().Add(10 * time.Second)
	for {
		opened, err := open()
		if !IsMissing(err) || time.Now().After(deadline) || !backoff.Sleep(ctx, 50*time.Millisecond) {
			return opened, err
		}
	}
}

// LedgerCreated returns when the ledger's stream was created, waiting a while for a planner to do that.
func (b *Bus) LedgerCreated(ctx context.Context) (time.Time, error) {
	stream, err := await(ctx, func() (jetstream.Stream, error) { return b.stream(ctx, ledgerStream) })
	if err != nil {
		return time.Time{}, err
	}
	return stream.CachedInfo().Created, nil
}

// checkFormat refuses a stream that this connection must not use.
func (b *Bus) checkFormat(config jetstream.StreamConfig) error {
	switch found := config.Metadata[FormatKey]; {
	case found == Format || found == RestoringFormat+b.instance:
		return nil
	case isBeingRestored(config):
		return errUnfinishedRestore
	default:
		return fmt.Errorf("%w: stream %s has format %q, and this release reads format %s; "+
			"run the release that wrote it, or use another account or data folder", ErrFormat, config.Name, found, Format)
	}
}

func isBeingRestored(config jetstream.StreamConfig) bool {
	return strings.HasPrefix(config.Metadata[FormatKey], RestoringFormat)
}
