package bus

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The planner keeps a queue short, and has the other commands wait in a line of its own, in which they take turns. This file
// has what it needs for that. It notes the line in the queue's metadata, which is all that a worker may read of it.
const (
	lineLengthKey = "sexton.dev/line-length"
	lineSinceKey  = "sexton.dev/line-since"
)

// Line sums up the commands that wait for room in a queue. The zero value stands for none.
type Line struct {
	Length int
	// Since is when the oldest was decided on.
	Since time.Time
}

// NoteLine tells the readers of a worker's backlog of its line. PrepareCluster takes the note off.
func (b *Bus) NoteLine(ctx context.Context, worker User, line Line) error {
	config := queueConfig(worker)
	if line.Length > 0 {
		config.Metadata = map[string]string{lineLengthKey: strconv.Itoa(line.Length), lineSinceKey: line.Since.Format(time.RFC3339Nano)}
	}
	_, err := b.js.UpdateConsumer(ctx, commandsStream, config)
	return err
}

func lineOf(queue *jetstream.ConsumerInfo) Line {
	length, noLength := strconv.Atoi(queue.Config.Metadata[lineLengthKey])
	since, noTime := time.Parse(time.RFC3339Nano, queue.Config.Metadata[lineSinceKey])
	if noLength != nil || noTime != nil {
		return Line{}
	}
	return Line{Length: length, Since: since}
}

// Demand says how far a worker's replicas have come with their queue.
type Demand struct {
	// Untaken counts the commands in the queue that no replica has taken, and Asking the replicas that wait for one.
	Untaken, Asking int
}

// Demand reads that of one queue.
func (b *Bus) Demand(ctx context.Context, worker User) (Demand, error) {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return Demand{}, err
	}
	defer cancel()
	consumer, err := b.js.Consumer(ctx, commandsStream, consumerName(worker.Service, worker.Cluster))
	if err != nil {
		return Demand{}, b.explain(opening, err)
	}
	return Demand{Untaken: int(consumer.CachedInfo().NumPending), Asking: consumer.CachedInfo().NumWaiting}, nil
}

// Unqueued returns those of a cluster's commands that are in no queue.
func (b *Bus) Unqueued(ctx context.Context, cluster string, commands []*pb.Command) ([]*pb.Command, error) {
	if len(commands) == 0 {
		return nil, nil
	}
	stream, err := b.stream(ctx, commandsStream)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(join(commandPrefix, cluster)+".>"))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(commands), func(command *pb.Command) bool {
		subject, err := commandSubject(command)
		return err == nil && info.State.Subjects[subject] > 0
	}), nil
}
