package gateway

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// forgetPatience is how long the planner gets to clear a cluster away.
const forgetPatience = 20 * time.Second

// ForgetCluster ends the term of the cluster's watcher, and has the planner do the rest.
func (a api) ForgetCluster(ctx context.Context, request *pb.ForgetClusterRequest) (*pb.ForgetClusterResponse, error) {
	name := request.GetName()
	if name == "" {
		return nil, invalid("give a cluster's name")
	}
	by, err := sign(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	if err := a.checkCluster(ctx, name); err != nil {
		return nil, err
	}
	// In this order, so that no term can begin between the two and go on writing.
	identity := &pb.Identity{Cluster: name, Forgotten: timestamppb.Now(), Forgetting: true}
	if err := a.Bus.Put(ctx, bus.Event{Data: identity}); err != nil {
		return nil, err
	}
	if err := a.Bus.Depose(ctx, name); err != nil {
		return nil, err
	}
	entry := by.entry(ledger.Forget, ledger.Forgotten, "had cluster "+name+" forgotten")
	entry.Cluster = name
	if err := a.record(ctx, entry); err != nil {
		return nil, unrecorded(err)
	}
	for until := time.Now().Add(forgetPatience); time.Now().Before(until) && backoff.Sleep(ctx, 50*time.Millisecond); {
		if now, _, err := bus.Get(ctx, a.Bus, identity); err == nil && !now.GetForgetting() {
			return &pb.ForgetClusterResponse{Name: name}, nil
		}
	}
	return nil, errors.New("the request is stored, and takes effect once a planner is active")
}
