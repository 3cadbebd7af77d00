package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ErrNoPlanner means that no planner is in charge at the moment.
var ErrNoPlanner = errors.New("no planner is active")

// AskPlanner asks the active planner about a push or an object.
func (b *Bus) AskPlanner(ctx context.Context, query *pb.PlannerQuery, answer proto.Message) error {
	err := b.ask(ctx, progressSubject, query, answer)
	if errors.Is(err, nats.ErrNoResponders) {
		return ErrNoPlanner
	}
	if err != nil {
		return fmt.Errorf("asking the planner: %w", err)
	}
	return nil
}

func (b *Bus) ask(ctx context.Context, subject string, query, answer proto.Message) error {
	return b.askWithin(ctx, requestTimeout, subject, query, answer)
}

func (b *Bus) askWithin(ctx context.Context, timeout time.Duration, subject string, query, answer proto.Message) error {
	request, err := proto.Marshal(query)
	if err != nil {
		return err
	}
	ctx, cancel, err := b.boundedBy(ctx, timeout)
	if err != nil {
		return err
	}
	defer cancel()
	reply, err := b.conn.RequestWithContext(ctx, subject, request)
	if err != nil {
		return err
	}
	return proto.Unmarshal(reply.Data, answer)
}

// AskObject has a cluster's watcher read an object live.
func (b *Bus) AskObject(ctx context.Context, cluster string, query *pb.ObjectQuery) (*pb.ObjectAnswer, error) {
	answer := &pb.ObjectAnswer{}
	err := b.ask(ctx, join(objectQueryPrefix, cluster), query, answer)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, fmt.Errorf("no watcher is running for cluster %s", cluster)
	}
	if err != nil {
		return nil, fmt.Errorf("asking the watcher of cluster %s: %w", cluster, err)
	}
	return answer, nil
}

// maxObjectQueries is how many look-ups a watcher makes at once.
const maxObjectQueries = 256

// ServeObjects answers AskObject until ctx ends. Each answer has a little less time than its asker waits.
func (b *Bus) ServeObjects(ctx context.Context, cluster string, answer func(context.Context, *pb.ObjectQuery) *pb.ObjectAnswer) error {
	busy := make(chan struct{}, maxObjectQueries)
	return b.serve(ctx, join(objectQueryPrefix, cluster), "", func(msg *nats.Msg) {
		query := &pb.ObjectQuery{}
		if proto.Unmarshal(msg.Data, query) != nil {
			return
		}
		select {
		case busy <- struct{}{}:
			go func() {
				ctx, cancel := context.WithTimeout(ctx, requestTimeout-time.Second)
				defer func() { <-busy }()
				defer cancel()
				respond(msg, answer(ctx, query))
			}()
		default:
			respond(msg, &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Problem{Problem: "the watcher has too many look-ups in hand"}})
		}
	})
}

// AskVersion asks a fact's watcher for the latest resourceVersion of its object. The answer is "" unless the object
// had just this fact at that version.
func (b *Bus) AskVersion(ctx context.Context, fact *pb.Object) (string, error) {
	answer := &pb.Object{}
	err := b.ask(ctx, join(versionQueryPrefix, fact.GetCluster()), fact, answer)
	return answer.GetResourceVersion(), err
}

// ServeVersions answers AskVersion, one query at a time, until ctx ends.
func (b *Bus) ServeVersions(ctx context.Context, cluster string, version func(fact *pb.Object) string) error {
	return b.serve(ctx, join(versionQueryPrefix, cluster), "", func(msg *nats.Msg) {
		fact := &pb.Object{}
		if proto.Unmarshal(msg.Data, fact) == nil {
			respond(msg, &pb.Object{ResourceVersion: version(fact)})
		}
	})
}

// ErrNotRunning means that no instance of a service is there to answer.
var ErrNotRunning = errors.New("it is not running")

// AskService asks one instance of a watcher or a worker. A problem in its answer is an error.
func (b *Bus) AskService(ctx context.Context, of User, query *pb.ServiceQuery) (*pb.ServiceAnswer, error) {
	answer := &pb.ServiceAnswer{}
	err := b.ask(ctx, join(serviceQueryPrefix, of.Cluster, of.Service), query, answer)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, fmt.Errorf("the %s of cluster %s: %w", of.Service, of.Cluster, ErrNotRunning)
	}
	if err == nil && answer.GetProblem() != "" {
		return nil, Refusal(answer.GetProblem())
	}
	return answer, err
}

// Refusal is the reason that a service gives for having no answer.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// ServeQueries answers AskService, a few queries at a time, until ctx ends.
func (b *Bus) ServeQueries(ctx context.Context, cluster string, handle QueryHandler) error {
	var working errgroup.Group
	working.SetLimit(4)
	return b.serve(ctx, join(serviceQueryPrefix, cluster, b.service), b.service, func(msg *nats.Msg) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout-time.Second)
		working.Go(func() error {
			defer cancel()
			answer, err := b.answerQuery(ctx, msg.Data, handle)
			if err != nil {
				answer = &pb.ServiceAnswer{Problem: strings.ToValidUTF8(fmt.Sprintf("%.1000v", err), "?")}
			}
			respond(msg, answer)
			return nil
		})
	})
}

// QueryHandler answers a query to a watcher or a worker. The asker gets its error as a Refusal.
type QueryHandler func(context.Context, *pb.ServiceQuery) (*pb.ServiceAnswer, error)

func (b *Bus) answerQuery(ctx context.Context, request []byte, handle QueryHandler) (*pb.ServiceAnswer, error) {
	query := &pb.ServiceQuery{}
	if err := proto.Unmarshal(request, query); err != nil {
		return nil, err
	}
	answer, err := handle(ctx, query)
	if err != nil {
		return nil, err
	}
	if int64(proto.Size(answer)) > b.conn.MaxPayload() {
		return nil, errors.New("the answer is too large for the bus")
	}
	return answer, nil
}

// serve handles the messages on a subject until ctx ends. If there is a group, only one of its members gets each message.
func (b *Bus) serve(ctx context.Context, subject, group string, handle nats.MsgHandler) error {
	subscription, err := b.conn.QueueSubscribe(subject, group, handle)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return errors.Join(ctx.Err(), subscription.Unsubscribe())
}

func respond(msg *nats.Msg, answer proto.Message) {
	if reply, err := proto.Marshal(answer); err == nil {
		_ = msg.Respond(reply) // If the reply is lost, the asker asks again.
	}
}

// ProgressQuery is a question that awaits its answer.
type ProgressQuery struct {
	*pb.PlannerQuery
	msg *nats.Msg
}

// Answer sends the answer to the asker.
func (q ProgressQuery) Answer(answer proto.Message) { respond(q.msg, answer) }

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

// ServeWitness calls asked for each AskWitness, until ctx ends. The request is answered when its answer function is called.
func (b *Bus) ServeWitness(ctx context.Context, cluster string, asked func(answer func(problem string))) error {
	return b.serve(ctx, join(witnessQueryPrefix, cluster), "", func(msg *nats.Msg) {
		asked(func(problem string) { respond(msg, &pb.WitnessAnswer{Problem: problem}) })
	})
}
