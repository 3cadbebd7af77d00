package main

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/doctor"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// instance is one service in this process, for one cluster or for all.
type instance struct {
	bus.User
	// cluster is nil for a service that all clusters share.
	cluster *kube.Cluster
	bus     *bus.Bus
	log     *slog.Logger
	state   bus.State
	dryRun  bool

	// The wiring sets these. run is the service itself. background, if it is set, runs beside it.
	run        func(context.Context, *bus.State)
	background func(context.Context)
	queries    queryHandlers
}

// queryHandlers has a function for each query of the gateway's that a watcher or a worker answers. The others are nil.
type queryHandlers struct {
	resolveKind      func(context.Context, *kube.Cluster, string) (*pb.ResolvedKind, error)
	survey           func(context.Context, *kube.Cluster, *pb.SurveyQuery) (*pb.SurveyAnswer, error)
	previewInventory func(context.Context, *kube.Cluster, *pb.InventoryQuery) (*pb.InventoryAnswer, error)
	previewRemoval   func(context.Context, *pb.RemovalQuery) (*pb.RemovalAnswer, error)
	restore          func(context.Context, *pb.RestoreQuery) (*pb.Restoration, error)
}

// start runs the service, its heartbeat and its answers to queries, until ctx ends.
func (i *instance) start(ctx context.Context, running *sync.WaitGroup) {
	if i.cluster != nil {
		i.state.ClockSkew, i.state.UnansweredFor = i.cluster.Skew, i.cluster.UnansweredFor
	}
	if i.background != nil {
		running.Go(func() { i.background(ctx) })
	}
	running.Go(func() { i.run(ctx, &i.state) })
	running.Go(func() { i.bus.Heartbeat(ctx, i.Cluster, i.dryRun, &i.state) })
	if i.cluster != nil {
		running.Go(func() { _ = i.bus.ServeQueries(ctx, i.Cluster, i.answer) }) // It fails only once the connection is closed.
	}
}

func (i *instance) health() health {
	state := i.state.Get()
	connected := i.bus.Connected()
	h := health{ready: connected && state != bus.Starting && state != bus.Refused, problem: i.bus.Problem()}
	if h.problem == "" && !connected {
		h.problem = bus.ErrDisconnected.Error() + "; the log has the cause"
	}
	return h
}

// answer hands a query of the gateway's to the function that the service has for it.
func (i *instance) answer(ctx context.Context, query *pb.ServiceQuery) (*pb.ServiceAnswer, error) {
	answer := &pb.ServiceAnswer{}
	var err error
	switch handlers := i.queries; {
	case query.GetAccess() != nil:
		answer.Access, err = i.examine(ctx, query.GetAccess())
	case query.GetKind() != "" && handlers.resolveKind != nil:
		answer.Kind, err = handlers.resolveKind(ctx, i.cluster, query.GetKind())
	case query.GetSurvey() != nil && handlers.survey != nil:
		answer.Survey, err = handlers.survey(ctx, i.cluster, query.GetSurvey())
	case query.GetInventory() != nil && handlers.previewInventory != nil:
		answer.Inventory, err = handlers.previewInventory(ctx, i.cluster, query.GetInventory())
	case query.GetRemoval() != nil && handlers.previewRemoval != nil:
		answer.Removal, err = handlers.previewRemoval(ctx, query.GetRemoval())
	case query.GetRestore() != nil && handlers.restore != nil:
		answer.Restore, err = handlers.restore(ctx, query.GetRestore())
	case query.GetCopied() != "" && handlers.restore != nil:
		var kept *pb.Copy
		kept, err = i.bus.ReadCopy(ctx, i.Cluster, query.GetCopied())
		answer.Copied = kept.GetRef()
	default:
		err = fmt.Errorf("this %s does not know the question; upgrade it", i.Service)
	}
	return answer, err
}

func (i *instance) examine(ctx context.Context, access *pb.AccessQuery) (*pb.AccessAnswer, error) {
	if !i.dryRun && len(access.GetRights()) > 0 { // Only the service knows which Lease it was given.
		access.Rights = append(access.Rights, doctor.LeaseRight(i.Service, i.cluster.Lease))
	}
	return doctor.Examine(ctx, i.cluster, access)
}
