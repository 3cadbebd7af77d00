package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var errNoCluster = errors.New("no watcher has reported a cluster yet")

// checkCluster refuses a name that no watcher has reported, so that a typo does not look like an idle cluster.
func (a api) checkCluster(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	names, err := a.clusterNames(ctx)
	switch {
	case err != nil:
		return err
	case len(names) == 0: // It is too early to call the name a typo.
		return errNoCluster
	case !slices.Contains(names, name):
		return notFound("there is no cluster %q; known: %q", name, names)
	default:
		return nil
	}
}

// clustersMeant returns the named cluster, or all.
func (a api) clustersMeant(ctx context.Context, name string) ([]string, error) {
	if name != "" {
		return []string{name}, a.checkCluster(ctx, name)
	}
	names, err := a.clusterNames(ctx)
	if err == nil && len(names) == 0 {
		err = errNoCluster
	}
	return names, err
}

// oneCluster returns the named cluster or, without a name, the only one.
func (a api) oneCluster(ctx context.Context, name string) (string, error) {
	names, err := a.clustersMeant(ctx, name)
	if err != nil {
		return "", err
	}
	if len(names) > 1 {
		return "", invalid("there are several clusters; choose one of %s with --cluster", strings.Join(names, ", "))
	}
	return names[0], nil
}

// forgetTimeout is how long the planner gets to clear a cluster away.
const forgetTimeout = 20 * time.Second

// ForgetCluster ends the term of the cluster's watcher, and has the planner do the rest.
func (a api) ForgetCluster(ctx context.Context, request *pb.ForgetClusterRequest) (*pb.ForgetClusterResponse, error) {
	name := request.GetName()
	if name == "" {
		return nil, invalid("give a cluster's name")
	}
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	if err := a.checkCluster(ctx, name); err != nil {
		return nil, err
	}
	// The identity is marked before the watcher's term is ended, so that no new term can begin in between and go on writing.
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
	deadline := time.Now().Add(forgetTimeout)
	for time.Now().Before(deadline) && backoff.Sleep(ctx, 50*time.Millisecond) {
		if stored, _, err := bus.Get(ctx, a.Bus, identity); err == nil && !stored.GetForgetting() {
			return &pb.ForgetClusterResponse{Name: name}, nil
		}
	}
	return nil, errors.New("the request is stored, and takes effect once a planner is active")
}
