package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Status fails if the state cannot be read, since a part of it would look like a Sexton without pauses or rules.
func (a api) Status(ctx context.Context, request *pb.StatusRequest) (*pb.StatusResponse, error) {
	status, err := a.status(ctx, request.GetCluster())
	if err != nil {
		return nil, a.withProblem(err)
	}
	// Testing the bus takes a write, and the console asks often. So it is tested only if there is a sign of trouble.
	hasProblem := func(instance *pb.Instance) bool { return instance.GetProblem() != "" }
	isPlanner := func(instance *pb.Instance) bool { return instance.GetService() == services.Planner }
	tryWrite := a.Bus.Problem() != "" ||
		slices.ContainsFunc(status.GetServices(), hasProblem) ||
		!slices.ContainsFunc(status.GetServices(), isPlanner)
	status.Troubles = append(doctor.JudgeStorage(a.inspect(ctx, tryWrite)), status.GetTroubles()...)
	status.Troubles = append(status.Troubles, doctor.JudgeInstances(status.GetServices(), status.GetTroubles())...)
	status.Troubles = append(status.Troubles, a.tokenTroubles(ctx)...)
	return status, nil
}

// withProblem adds what is known to be wrong with the bus to a failed read.
func (a api) withProblem(err error) error {
	if problem := a.Bus.Problem(); problem != "" && !isClassified(err) && !strings.Contains(err.Error(), problem) {
		return fmt.Errorf("%s: %w", problem, err)
	}
	return err
}

// inspect returns the condition of the bus. With tryWrite, it also finds out whether a bus that can be read takes writes.
func (a api) inspect(ctx context.Context, tryWrite bool) (bus.Condition, error) {
	condition, err := a.Bus.Inspect(ctx)
	if err == nil && tryWrite && isReadable(condition) {
		condition.Unwritable = a.Bus.TryWrite(ctx)
	}
	return condition, err
}

func isReadable(condition bus.Condition) bool {
	return !slices.ContainsFunc(condition.Streams, func(stream bus.StreamCondition) bool { return stream.Err != nil })
}

// status gathers the answer of Status, apart from what is wrong with the bus. An empty name means all clusters.
func (a api) status(ctx context.Context, only string) (*pb.StatusResponse, error) {
	status := &pb.StatusResponse{}
	if err := a.checkCluster(ctx, only); err != nil {
		return nil, err
	}
	instances, err := a.Bus.RecentInstances(ctx)
	if err != nil {
		return nil, err
	}
	status.Services = slices.DeleteFunc(instances, func(instance *pb.Instance) bool {
		return only != "" && instance.GetCluster() != "" && instance.GetCluster() != only
	})
	controls, _, err := bus.Get(ctx, a.Bus, &pb.Controls{})
	if err != nil {
		return nil, err
	}
	status.Pauses, err = a.visiblePauses(ctx, controls.GetPauses())
	if err != nil {
		return nil, err
	}
	status.Pauses = slices.DeleteFunc(status.Pauses, func(pause *pb.Pause) bool { return only != "" && !pauses.Reaches(pause, only) })
	status.Troubles = slices.Concat(doctor.JudgeWarnings(status.GetServices()), takeTroubles(status.GetServices(), only))
	clusters, clustersErr := bus.List[*pb.Cluster](ctx, a.Bus, bus.Clusters(only), nil)
	reports, reportsErr := bus.List[*pb.RuleReport](ctx, a.Bus, bus.Reports(only), nil)
	letters, lettersErr := a.deadLetters(ctx, only)
	if err := errors.Join(clustersErr, reportsErr, lettersErr); err != nil {
		return nil, err
	}
	status.Rules = reports
	status.DeadLetters = int32(len(letters))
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
	sortStatus(status)
	return status, nil
}

// takeTroubles takes the findings out of some heartbeats, where no token's limits would apply to them, and returns those
// about a cluster. An empty name means all.
func takeTroubles(instances []*pb.Instance, only string) (troubles []*pb.Finding) {
	for _, instance := range instances {
		troubles = append(troubles, instance.GetTroubles()...)
		instance.Troubles = nil
	}
	return slices.DeleteFunc(troubles, func(finding *pb.Finding) bool { return only != "" && finding.GetCluster() != only })
}

func sortStatus(status *pb.StatusResponse) {
	slices.SortFunc(status.Services, func(a, b *pb.Instance) int {
		return cmp.Or(
			cmp.Compare(a.GetCluster(), b.GetCluster()),
			cmp.Compare(a.GetService(), b.GetService()),
			cmp.Compare(a.GetId(), b.GetId()),
		)
	})
	slices.SortFunc(status.Clusters, func(a, b *pb.ClusterStatus) int { return cmp.Compare(a.GetName(), b.GetName()) })
	slices.SortFunc(status.Rules, func(a, b *pb.RuleReport) int {
		return cmp.Or(cmp.Compare(a.GetCluster(), b.GetCluster()), cmp.Compare(ledger.RuleKey(a.GetRule()), ledger.RuleKey(b.GetRule())))
	})
}

// isWatched reports whether the watcher that last reported a cluster is still active.
func isWatched(cluster *pb.Cluster, instances []*pb.Instance) bool {
	return slices.ContainsFunc(instances, func(instance *pb.Instance) bool {
		return instance.GetId() == cluster.GetWatcher() && bus.IsActive(instance.GetState())
	})
}

func (a api) clusterStatus(ctx context.Context, cluster *pb.Cluster, instances []*pb.Instance) (*pb.ClusterStatus, error) {
	watched := isWatched(cluster, instances)
	status := &pb.ClusterStatus{Name: cluster.GetName(), Problem: view.Problem(jobs.RuleKinds, cluster, watched)}
	isRefused := func(instance *pb.Instance) bool {
		return instance.GetCluster() == cluster.GetName() && instance.GetState() == bus.Refused
	}
	if !watched && slices.ContainsFunc(instances, isRefused) {
		status.Problem = fmt.Sprintf(
			"refused: another cluster has come under this name; if that is meant, run `sexton clusters forget %s`", cluster.GetName())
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
		status.Queued += int32(backlog.Unfinished)
		status.LagSeconds = max(status.GetLagSeconds(), backlog.Lag.Seconds())
	}
	kubeSystem, err := a.kubeSystem(ctx, cluster.GetName())
	status.PausedByAnnotation = policy.Surroundings{KubeSystem: kubeSystem}.Pause(nil) != nil
	return status, err
}

// kubeSystem returns the fact of that namespace, whose UID is its cluster's identity, or nil if there is none yet.
func (a api) kubeSystem(ctx context.Context, cluster string) (*pb.Object, error) {
	identity, _, err := bus.Get(ctx, a.Bus, &pb.Identity{Cluster: cluster})
	if err != nil {
		return nil, err
	}
	ref := &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Uid: identity.GetUid()}
	fact, _, err := bus.Get(ctx, a.Bus, &pb.Object{Cluster: cluster, Ref: ref})
	return fact, err
}
