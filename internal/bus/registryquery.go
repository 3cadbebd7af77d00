package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// registryQueryTimeout leaves a watcher the time to read the pull secrets and to try several logins. A list of tags has a
// minute besides, for its pages.
func registryQueryTimeout(query *pb.RegistryQuery) time.Duration {
	if len(query.GetSelections()) > 0 {
		return 75 * time.Second
	}
	return 15 * time.Second
}

// AskRegistry has a cluster's watcher ask a registry with the pull secrets that the query names.
func (b *Bus) AskRegistry(ctx context.Context, query *pb.RegistryQuery) (*pb.RegistryAnswer, error) {
	request, err := proto.Marshal(query)
	if err != nil {
		return nil, err
	}
	if !b.Connected() {
		return nil, ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, registryQueryTimeout(query))
	defer cancel()
	reply, err := b.conn.RequestWithContext(ctx, join(registryQueryPrefix, query.GetCluster()), request)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, fmt.Errorf("no watcher of cluster %s takes look-ups with pull secrets; see `sexton status`, and if you run "+
			"your own NATS, give it the users that `sexton nats-users` prints now", query.GetCluster())
	case err != nil:
		return nil, fmt.Errorf("the watcher of cluster %s did not answer a look-up with pull secrets; see its log, and if you run "+
			"your own NATS, give it the users that `sexton nats-users` prints now", query.GetCluster())
	}
	answer := &pb.RegistryAnswer{}
	return answer, proto.Unmarshal(reply.Data, answer)
}

// ServeRegistries answers AskRegistry until ctx ends. Each answer has a little less time than its asker waits.
func (b *Bus) ServeRegistries(
	ctx context.Context, cluster string, answer func(context.Context, *pb.RegistryQuery) *pb.RegistryAnswer,
) error {
	busy := make(chan struct{}, maxObjectQueries)
	return b.serve(ctx, join(registryQueryPrefix, cluster), "", func(msg *nats.Msg) {
		query := &pb.RegistryQuery{}
		if proto.Unmarshal(msg.Data, query) != nil {
			return
		}
		select {
		case busy <- struct{}{}:
			go func() {
				ctx, cancel := context.WithTimeout(ctx, registryQueryTimeout(query)-time.Second)
				defer func() { <-busy }()
				defer cancel()
				respond(msg, answer(ctx, query))
			}()
		default:
			respond(msg, &pb.RegistryAnswer{
				Problem: "the watcher has too many look-ups in hand; poll less often", Selections: query.GetSelections(),
			})
		}
	})
}
