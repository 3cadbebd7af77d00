package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ErrNoPlanner means that no planner is in charge at the moment.
var ErrNoPlanner = errors.New("no planner is active")

// AskProgress asks the active planner how each workload stands with a push.
func (b *Bus) AskProgress(ctx context.Context, query *pb.PlannerQuery) (*pb.ProgressResponse, error) {
	request, err := proto.Marshal(query)
	if err != nil {
		return nil, err
	}
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	reply, err := b.conn.RequestWithContext(ctx, progressSubject, request)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, ErrNoPlanner
	}
	if err != nil {
		return nil, fmt.Errorf("asking the planner: %w", err)
	}
	progress := &pb.ProgressResponse{}
	return progress, proto.Unmarshal(reply.Data, progress)
}

// ProgressQuery is a question that awaits its answer.
type ProgressQuery struct {
	*pb.PlannerQuery
	msg *nats.Msg
}

// Answer replies. If the reply is lost, the asker asks again.
func (q ProgressQuery) Answer(progress *pb.ProgressResponse) {
	if reply, err := proto.Marshal(progress); err == nil {
		_ = q.msg.Respond(reply)
	}
}

// ServeProgress delivers questions to queries until stop is called. It drops those for which there is no room.
func (b *Bus) ServeProgress(queries chan<- ProgressQuery) (stop func(), err error) {
	subscription, err := b.conn.Subscribe(progressSubject, func(msg *nats.Msg) {
		query := ProgressQuery{&pb.PlannerQuery{}, msg}
		if proto.Unmarshal(msg.Data, query.PlannerQuery) != nil {
			return
		}
		select {
		case queries <- query:
		default:
		}
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, nil
}
