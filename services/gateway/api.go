package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// api implements the gateway's services. Apart from Progress it reads the streams itself, so it works while no planner does.
type api struct {
	*Gateway
}

// busErrors marks every error that a method has not classified as Unavailable, since it comes from the bus.
type busErrors struct{}

func unavailable(err error) error {
	if _, classified := errors.AsType[*connect.Error](err); err == nil || classified {
		return err
	}
	return connect.NewError(connect.CodeUnavailable, err)
}

func (busErrors) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		return response, unavailable(err)
	}
}

func (busErrors) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return unavailable(next(ctx, conn))
	}
}

func (busErrors) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func invalid(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}

func refused(format string, args ...any) error {
	return connect.NewError(connect.CodeFailedPrecondition, fmt.Errorf(format, args...))
}

func notFound(format string, args ...any) error {
	return connect.NewError(connect.CodeNotFound, fmt.Errorf(format, args...))
}

// checkCluster refuses a name that no watcher has reported, so that a typo does not look like an idle cluster.
func (a api) checkCluster(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	names, err := a.clusterNames(ctx)
	if err == nil && !slices.Contains(names, name) {
		if len(names) == 0 { // too early to call it a typo
			return errors.New("no watcher has reported a cluster yet")
		}
		return notFound("there is no cluster %q; known: %q", name, names)
	}
	return err
}

func (a api) Progress(ctx context.Context, request *pb.ProgressRequest) (*pb.ProgressResponse, error) {
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return nil, err
	}
	tag, revision, err := bus.Get(ctx, a.Bus, &pb.Tag{Image: request.GetImage()})
	if err != nil {
		return nil, err
	}
	push := pushes.Find(tag, request.GetPushId(), request.GetCluster())
	if allowed := callerOf(ctx).token.Clusters; push != nil && len(allowed) > 0 {
		if push.Clusters = slices.DeleteFunc(slices.Clone(allowed), func(name string) bool { return !pushes.Covers(push, name) }); len(push.Clusters) == 0 {
			push = nil
		}
	}
	if push == nil {
		return nil, notFound("push %s is not among the recent pushes of %s", request.GetPushId(), request.GetImage())
	}
	progress := &pb.ProgressResponse{}
	return progress, a.Bus.AskPlanner(ctx, &pb.PlannerQuery{Push: push, Cluster: request.GetCluster(), Sequence: revision}, progress)
}

// status has all but the troubles of the bus. An empty name means all clusters.
func (a api) status(ctx context.Context, only string) (*pb.StatusResponse, error) {
	status := &pb.StatusResponse{}
	if err := a.checkCluster(ctx, only); err != nil {
		return nil, err
	}
	instances, err := a.Bus.Instances(ctx)
	if err != nil {
		return nil, err
	}
	status.Services = slices.DeleteFunc(instances, func(i *pb.Instance) bool { return only != "" && i.GetCluster() != "" && i.GetCluster() != only })
	controls, _, err := bus.Get(ctx, a.Bus, &pb.Controls{})
	if err != nil {
		return nil, err
	}
	status.Pauses, err = a.visiblePauses(ctx, controls.GetPauses())
	if err != nil {
		return nil, err
	}
	status.Pauses = slices.DeleteFunc(status.Pauses, func(pause *pb.Pause) bool { return only != "" && !pauses.Reaches(pause, only) })
	status.Troubles = append(status.Troubles, doctor.JudgeWarnings(status.GetServices())...)
	var clusters []*pb.Cluster
	if err := errors.Join(
		bus.Scan(ctx, a.Bus, bus.Clusters(only), func(cluster *pb.Cluster) { clusters = append(clusters, cluster) }),
		bus.Scan(ctx, a.Bus, bus.Reports(only), func(report *pb.RuleReport) { status.Rules = append(status.Rules, report) }),
		a.eachDead(ctx, only, func(*pb.Outcome) { status.DeadLetters++ }),
	); err != nil {
		return nil, err
	}
	for _, cluster := range clusters {
		described, err := a.clusterStatus(ctx, cluster, status.GetServices())
		if err != nil {
			return nil, err
		}
		status.Clusters = append(status.Clusters, described)
		if isWatched(cluster, status.GetServices()) {
			status.Troubles = append(status.Troubles, doctor.JudgeLists(cluster)...)
		}
	}
	slices.SortFunc(status.Services, func(a, b *pb.Instance) int {
		return cmp.Or(cmp.Compare(a.GetCluster(), b.GetCluster()), cmp.Compare(a.GetService(), b.GetService()), cmp.Compare(a.GetId(), b.GetId()))
	})
	slices.SortFunc(status.Clusters, func(a, b *pb.ClusterStatus) int { return cmp.Compare(a.GetName(), b.GetName()) })
	slices.SortFunc(status.Rules, func(a, b *pb.RuleReport) int {
		return cmp.Or(cmp.Compare(a.GetCluster(), b.GetCluster()), cmp.Compare(ledger.RuleKey(a.GetRule()), ledger.RuleKey(b.GetRule())))
	})
	return status, nil
}

func isWatched(cluster *pb.Cluster, instances []*pb.Instance) bool {
	return slices.ContainsFunc(instances, func(i *pb.Instance) bool { return i.GetId() == cluster.GetWatcher() && bus.IsActive(i.GetState()) })
}

func (a api) clusterStatus(ctx context.Context, cluster *pb.Cluster, instances []*pb.Instance) (*pb.ClusterStatus, error) {
	watched := isWatched(cluster, instances)
	status := &pb.ClusterStatus{Name: cluster.GetName(), Problem: view.Problem(jobs.RuleKinds, cluster, watched)}
	if !watched && slices.ContainsFunc(instances, func(i *pb.Instance) bool { return i.GetCluster() == cluster.GetName() && i.GetState() == bus.Refused }) {
		status.Problem = fmt.Sprintf("refused: another cluster has come under this name; if that is meant, run `sexton clusters forget %s`", cluster.GetName())
	}
	for _, kind := range cluster.GetKinds() {
		if kind.GetOnDemand() && rules.IsKind(kind.GetKind()) {
			status.UnreadRules = append(status.UnreadRules, kind.GetKind())
		}
	}
	status.Ready = status.GetProblem() == ""
	backlogs, err := a.Bus.Backlogs(ctx, cluster.GetName())
	if err != nil {
		return nil, err
	}
	for _, backlog := range backlogs {
		status.Queued, status.LagSeconds = status.GetQueued()+int32(backlog.Unfinished), max(status.GetLagSeconds(), backlog.Lag.Seconds())
	}
	return status, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(cluster.GetName(), kinds.Namespace), func(namespace *pb.Object) {
		if namespace.GetRef().GetName() == policy.KubeSystem {
			status.PausedByAnnotation = policy.Surroundings{KubeSystem: namespace}.Pause(nil) != nil
		}
	})
}
