package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const checkpointStream, checkpointSubject = "SEXTON_CHECKPOINT", "sexton.checkpoint"

// checkpointConfig is not among the layout's streams, since Sexton works without it and no backup has it.
func checkpointConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: checkpointStream, Description: "How much the other streams held, to notice damage to them",
		Subjects: []string{checkpointSubject}, MaxMsgsPerSubject: 1, MaxBytes: 64 << 10, Metadata: map[string]string{formatKey: format},
	}
}

// PrepareCheckpoint creates or updates the checkpoint's stream. Only the planner calls it.
func (b *Bus) PrepareCheckpoint(ctx context.Context, layout Layout) error {
	config := checkpointConfig()
	config.Replicas = b.complete(layout).Replicas
	if _, err := b.js.CreateOrUpdateStream(ctx, config); err != nil {
		return fmt.Errorf("creating stream %s: %w", checkpointStream, err)
	}
	return nil
}

// Checkpoint reads the latest checkpoint. It returns nil if there is none that can be read, since that loses nothing.
func (b *Bus) Checkpoint(ctx context.Context) (*pb.Checkpoint, error) {
	stream, err := b.stream(ctx, checkpointStream)
	if IsMissing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	msg, err := stream.GetLastMsgForSubject(ctx, checkpointSubject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the checkpoint: %w", err)
	}
	event, _ := decode(msg.Subject, msg.Header, msg.Data) // It has no data after an error.
	checkpoint, _ := event.Data.(*pb.Checkpoint)
	return checkpoint, nil
}

// Extents reads how much history, the ledger and the copies hold.
func (b *Bus) Extents(ctx context.Context) (extents []*pb.Extent, err error) {
	for _, name := range []string{historyStream, ledgerStream, copiesStream} {
		stream, err := b.stream(ctx, name)
		if err != nil {
			return nil, err
		}
		info := stream.CachedInfo()
		extents = append(extents, &pb.Extent{
			Stream: name, Messages: info.State.Msgs, First: info.State.FirstSeq, Last: info.State.LastSeq,
			FirstTime: timestamppb.New(info.State.FirstTime), LastTime: timestamppb.New(info.State.LastTime),
			Retention: durationpb.New(info.Config.MaxAge), NearLimit: info.Config.MaxBytes > 0 && int64(info.State.Bytes) > info.Config.MaxBytes/2,
			Created: timestamppb.New(info.Created), Time: timestamppb.New(info.TimeStamp), Replicated: info.Config.Replicas > 1,
		})
	}
	return extents, nil
}

// Sort returns the token of a subject in the state that says what sort of record it holds.
func (m Message) Sort() string {
	sort, _, _ := strings.Cut(strings.TrimPrefix(m.Subject, statePrefix), ".")
	return sort
}

// Stored returns when NATS stored the message.
func (m Message) Stored() time.Time { return m.stored }
