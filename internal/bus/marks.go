package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const witnessQueryPrefix = "sexton.query.witness."

// ReadStateAfter reads the records that were stored after a sequence, and then each new one.
func (b *Bus) ReadStateAfter(ctx context.Context, sequence uint64, filters ...Filter) (*Reader, error) {
	config := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sequence + 1}
	for _, filter := range filters {
		config.FilterSubjects = append(config.FilterSubjects, string(filter))
	}
	return b.newReader(ctx, stateStream, config)
}

// LedgerCreated returns when the ledger's stream was created, waiting a while for a planner to do that.
func (b *Bus) LedgerCreated(ctx context.Context) (time.Time, error) {
	stream, err := await(ctx, func() (jetstream.Stream, error) { return b.stream(ctx, ledgerStream) })
	if err != nil {
		return time.Time{}, err
	}
	return stream.CachedInfo().Created, nil
}

// Connections counts the connections that this service has made. Each may have reached another store.
func (b *Bus) Connections() uint64 { return b.conn.Stats().Reconnects + 1 }

// AskWitness has a cluster's active watcher bring its witness up to date. Without such a watcher it does nothing.
func (b *Bus) AskWitness(ctx context.Context, cluster string) error {
	answer := &pb.WitnessAnswer{}
	err := b.ask(ctx, join(witnessQueryPrefix, cluster), &pb.WitnessQuery{}, answer)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil
	}
	if err == nil && answer.GetProblem() != "" {
		return Refusal(answer.GetProblem())
	}
	return err
}

// ServeWitness hands on such requests until ctx ends. Each is answered by calling its function.
func (b *Bus) ServeWitness(ctx context.Context, cluster string, asked func(answer func(problem string))) error {
	return b.serve(ctx, join(witnessQueryPrefix, cluster), "", func(msg *nats.Msg) {
		asked(func(problem string) { respond(msg, &pb.WitnessAnswer{Problem: problem}) })
	})
}

// SetWarnings replaces what the service's heartbeat warns of.
func (s *State) SetWarnings(warnings []string) { s.warnings.Store(&warnings) }

// Warnings returns them.
func (s *State) Warnings() []string {
	if warnings := s.warnings.Load(); warnings != nil {
		return *warnings
	}
	return nil
}
