package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	stateStream                    = "SEXTON_STATE"
	historyStream                  = "SEXTON_HISTORY"
	commandsStream                 = "SEXTON_COMMANDS"
	ledgerStream                   = "SEXTON_LEDGER"
	copiesStream                   = "SEXTON_COPIES"
	presenceBucket                 = "SEXTON_PRESENCE"
	presenceStream, presencePrefix = "KV_" + presenceBucket, "$KV." + presenceBucket + "."

	// format is the version of everything stored. It is kept in each stream's metadata.
	format    = "1"
	formatKey = "sexton.dev/format"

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

func (l Layout) streams() []jetstream.StreamConfig {
	return []jetstream.StreamConfig{{
		Name: stateStream, Description: "The latest state of each object, tag, control, decision and command",
		Subjects: []string{string(Everything)}, MaxMsgsPerSubject: 1, AllowMsgTTL: true, AllowAtomicPublish: true,
	}, {
		Name: historyStream, Description: "Past facts",
		MaxAge: l.Retention, Sources: []*jetstream.StreamSource{historySource()},
	}, {
		// One message per subject makes queueing a command again harmless.
		Name: commandsStream, Description: "Commands that workers have not finished",
		Subjects: []string{commandPrefix + ">"}, Retention: jetstream.WorkQueuePolicy,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
	}, {
		Name: ledgerStream, Description: "What was done, skipped and failed, and why",
		Subjects: []string{ledgerPrefix + ">"}, MaxAge: l.Retention, Duplicates: min(l.Retention, time.Hour),
	}, {
		Name: copiesStream, Description: "Objects as they were before their delete",
		Subjects: []string{copyPrefix + ">"}, MaxAge: l.Retention, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew,
	}, {
		// A bucket in memory, since a lease means nothing after a restart of NATS and a heartbeat is not worth an fsync.
		// It is kept in files where the server has no memory store.
		// The usual bucket allows rollups and direct reads, with which any writer could empty it, or have the server
		// publish its value on a subject of the writer's choice.
		Name: presenceStream, Description: "Leases and heartbeats",
		Subjects: []string{presencePrefix + ">"}, MaxMsgsPerSubject: 1, MaxAge: LeaseTTL, Storage: jetstream.MemoryStorage, DenyDelete: true,
		MaxBytes: 1 << 20,
	}}
}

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

// PrepareCluster creates a cluster's durable consumers. Only the planner calls it.
func (b *Bus) PrepareCluster(ctx context.Context, cluster string) error {
	for _, worker := range services.Workers() {
		// Parked commands count as unacknowledged, so any limit on those would let them starve fresh work.
		if err := b.prepareConsumer(ctx, commandsStream, jetstream.ConsumerConfig{
			Durable: consumerName(worker, cluster), FilterSubject: join(commandPrefix, cluster, worker) + ".>",
			AckWait: AckWait, MaxAckPending: -1, MaxDeliver: -1,
		}); err != nil {
			return fmt.Errorf("creating the %s's consumer: %w", worker, err)
		}
	}
	if err := b.prepareConsumer(ctx, ledgerStream, jetstream.ConsumerConfig{
		Durable: consumerName(eventsReader, cluster), FilterSubject: join(ledgerPrefix, cluster) + ".>", AckWait: time.Minute,
	}); err != nil {
		return fmt.Errorf("creating the ledger's consumer: %w", err)
	}
	return nil
}

// prepareConsumer replaces a consumer that is ahead of its stream, since that would skip the next messages.
func (b *Bus) prepareConsumer(ctx context.Context, streamName string, config jetstream.ConsumerConfig) error {
	consumer, err := b.js.CreateOrUpdateConsumer(ctx, streamName, config)
	if err != nil {
		return b.explain(opening, err)
	}
	stream, err := b.stream(ctx, streamName)
	if err != nil || consumer.CachedInfo().Delivered.Stream <= stream.CachedInfo().State.LastSeq {
		return err
	}
	b.log.WarnContext(ctx, "a consumer is ahead of its stream, and is made anew", "stream", streamName, "consumer", config.Durable)
	if err := stream.DeleteConsumer(ctx, config.Durable); err != nil {
		return err
	}
	_, err = stream.CreateConsumer(ctx, config)
	return err
}

// DropCluster deletes a cluster's durable consumers and queued commands. Only the planner calls it.
func (b *Bus) DropCluster(ctx context.Context, cluster string) error {
	commands, err := b.stream(ctx, commandsStream)
	if err != nil {
		return err
	}
	failures := []error{commands.Purge(ctx, jetstream.WithPurgeSubject(join(commandPrefix, cluster)+".>")), b.js.DeleteConsumer(ctx, ledgerStream, consumerName(eventsReader, cluster))}
	for _, worker := range services.Workers() {
		failures = append(failures, commands.DeleteConsumer(ctx, consumerName(worker, cluster)))
	}
	return errors.Join(slices.DeleteFunc(failures, IsMissing)...)
}

func consumerName(reader, cluster string) string {
	return reader + "-" + token(cluster)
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
	if name == stateStream && (IsMissing(err) || err == nil && b.checkFormat(stream.CachedInfo().Config) != nil) {
		b.opened.Store(nil) // A restore may be under way, and would overwrite what is stored meanwhile.
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("no planner has created the streams yet: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", name, b.explain(opening, err))
	}
	if err := b.checkFormat(stream.CachedInfo().Config); err != nil {
		return nil, b.explain(opening, err)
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
	for deadline := time.Now().Add(10 * time.Second); ; {
		opened, err := open()
		if !IsMissing(err) || time.Now().After(deadline) || !backoff.Sleep(ctx, 50*time.Millisecond) {
			return opened, err
		}
	}
}
