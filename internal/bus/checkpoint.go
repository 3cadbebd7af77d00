package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// checkpointConfig returns the settings of the checkpoint's stream. That is not among the layout's streams, since Sexton
// works without it and no backup has it.
func checkpointConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              checkpointStream,
		Description:       "How much the other streams held, to notice damage to them",
		Subjects:          []string{checkpointSubject},
		MaxMsgsPerSubject: 1,
		MaxBytes:          64 << 10,
		Metadata:          map[string]string{FormatKey: Format},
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
	// A message that cannot be decoded gives an event without data, and so no checkpoint.
	event, _ := decode(msg.Subject, msg.Header, msg.Data)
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
		usage := usageOf(info)
		extents = append(extents, &pb.Extent{
			Stream:     name,
			Messages:   info.State.Msgs,
			First:      info.State.FirstSeq,
			Last:       info.State.LastSeq,
			FirstTime:  timestamppb.New(info.State.FirstTime),
			LastTime:   timestamppb.New(info.State.LastTime),
			Retention:  durationpb.New(info.Config.MaxAge),
			NearLimit:  usage.limit > 0 && usage.held > usage.limit/2,
			Created:    timestamppb.New(info.Created),
			Time:       timestamppb.New(info.TimeStamp),
			Replicated: info.Config.Replicas > 1,
		})
	}
	return extents, nil
}
