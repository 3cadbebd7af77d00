package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// testTimeout is how long the notifier gets for the test of a channel.
const testTimeout = 20 * time.Second

// notifierSubject is among the subjects that the gateway of every release may ask on.
var notifierSubject = join(serviceQueryPrefix, "", services.Notifier)

// ErrNoNotifier means that no notifier is in charge at the moment.
var ErrNoNotifier = errors.New("no notifier is active; start one with --channels-file")

// AskNotifier asks the active notifier about its channels. A problem in its answer is an error.
func (b *Bus) AskNotifier(ctx context.Context, query *pb.NotifierQuery) (*pb.NotifierAnswer, error) {
	timeout := requestTimeout
	if query.GetTest() != "" {
		timeout = testTimeout
	}
	answer := &pb.NotifierAnswer{}
	switch err := b.askWithin(ctx, timeout, notifierSubject, query, answer); {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, ErrNoNotifier
	case err != nil:
		return nil, fmt.Errorf("asking the notifier: %w", err)
	case answer.GetProblem() != "":
		return nil, Refusal(answer.GetProblem())
	default:
		return answer, nil
	}
}

// ServeNotifier answers AskNotifier, a few queries at a time, until ctx ends.
func (b *Bus) ServeNotifier(ctx context.Context, answer func(context.Context, *pb.NotifierQuery) *pb.NotifierAnswer) error {
	var working errgroup.Group
	working.SetLimit(16)
	return b.serve(ctx, notifierSubject, services.Notifier, func(msg *nats.Msg) {
		query := &pb.NotifierQuery{}
		if proto.Unmarshal(msg.Data, query) != nil {
			return
		}
		if !working.TryGo(func() error { respond(msg, answer(ctx, query)); return nil }) {
			respond(msg, &pb.NotifierAnswer{Problem: "the notifier has too many questions in hand; try again"})
		}
	})
}
