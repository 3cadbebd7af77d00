package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/model/services"
)

// PrepareCluster creates a cluster's durable consumers: one for each worker in the table of services, and one from which
// the watcher writes Kubernetes Events. Only the planner calls it.
func (b *Bus) PrepareCluster(ctx context.Context, cluster string) error {
	for _, worker := range services.Workers() {
		if err := b.prepareConsumer(ctx, commandsStream, queueConfig(User{Service: worker, Cluster: cluster})); err != nil {
			return fmt.Errorf("creating the %s's consumer: %w", worker, err)
		}
	}
	entries := jetstream.ConsumerConfig{
		Durable:       consumerName(eventsReader, cluster),
		FilterSubject: join(ledgerPrefix, cluster) + ".>",
		AckWait:       time.Minute,
	}
	if err := b.prepareConsumer(ctx, ledgerStream, entries); err != nil {
		return fmt.Errorf("creating the ledger's consumer: %w", err)
	}
	return nil
}

// queueConfig returns the settings of the consumer that is a worker's queue.
func queueConfig(worker User) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		Durable:       consumerName(worker.Service, worker.Cluster),
		FilterSubject: join(commandPrefix, worker.Cluster, worker.Service) + ".>",
		AckWait:       AckWait,
		MaxDeliver:    -1,
		// Commands that wait to be tried again count as unacknowledged, so any limit would let them hold up fresh work.
		MaxAckPending: -1,
	}
}

// prepareConsumer creates or updates a consumer. It replaces one that is ahead of its stream, since that would skip the
// next messages.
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
	failures := []error{
		commands.Purge(ctx, jetstream.WithPurgeSubject(join(commandPrefix, cluster)+".>")),
		b.js.DeleteConsumer(ctx, ledgerStream, consumerName(eventsReader, cluster)),
	}
	for _, worker := range services.Workers() {
		failures = append(failures, commands.DeleteConsumer(ctx, consumerName(worker, cluster)))
	}
	return errors.Join(slices.DeleteFunc(failures, IsMissing)...)
}

func consumerName(reader, cluster string) string {
	return reader + "-" + token(cluster)
}
