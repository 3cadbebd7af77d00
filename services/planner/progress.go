package planner

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// These keep an answer within one NATS message.
const (
	maxListedWorkloads = 1000
	maxMessageRunes    = 300
)

// progress says how far each workload has got with a push or an awaited image, and of which clusters that is not known.
func (l *loop) progress(query *pb.PlannerQuery) *pb.ProgressResponse {
	response := &pb.ProgressResponse{OnlyNamespaces: query.GetOnlyNamespaces(), Awaited: query.GetAwaited().GetImage()}
	push := cmp.Or(query.GetAwaited(), query.GetPush())
	neverReported := slices.Clone(push.GetClusters())
	clusters := l.agenda.View.Clusters()
	for _, cluster := range clusters {
		neverReported = slices.DeleteFunc(neverReported, func(name string) bool { return name == cluster.Name })
		isAskedAbout := query.GetCluster() == "" || query.GetCluster() == cluster.Name
		if isAskedAbout && pushes.Covers(push, cluster.Name) {
			l.addProgress(response, cluster, query)
		}
	}
	for _, name := range neverReported {
		response.Unknown = append(response.Unknown, "cluster "+name+": no watcher has ever reported it")
	}
	if len(clusters) == 0 && len(neverReported) == 0 {
		response.Unknown = append(response.Unknown, "no watcher has reported a cluster yet")
	}
	countStates(response)
	noteUnmatched(response)
	fitIntoMessage(response)
	return response
}

// addProgress adds the workloads of one cluster, and any reason why they may not be all.
func (l *loop) addProgress(response *pb.ProgressResponse, cluster *view.Cluster, query *pb.PlannerQuery) {
	// A watcher that has only begun its term has no state to name it by, but is there.
	hasWatcher := cluster.State == nil || l.isWatched(cluster)
	if problem := view.BasicProblem(jobs.RuleKinds, cluster.State, hasWatcher); problem != "" {
		response.Unknown = append(response.Unknown, "cluster "+cluster.Name+": "+problem)
	}
	if !l.isWatched(cluster) {
		return
	}
	// A kind whose list fails or is slow shows in `status`, and does not keep every pipeline waiting.
	for _, kind := range cluster.AwaitedWorkloads() {
		if kind.GetProblem() == "" && kind.GetListingSince() == nil && len(response.Unknown) == 0 {
			response.Unknown = append(response.Unknown, "cluster "+cluster.Name+": "+kind.GetKind()+": being listed")
		}
	}
	for _, definition := range jobs.All {
		response.Workloads = append(response.Workloads, askJob(definition.Explanation, cluster, query)...)
	}
}

// askJob returns what one job says of the workloads in the namespaces that a query is about.
func askJob(explanation job.Explanation, cluster *view.Cluster, query *pb.PlannerQuery) []*pb.WorkloadProgress {
	isWanted := namespaces.Set(query.GetOnlyNamespaces()).Has
	switch awaited := query.GetAwaited(); {
	case awaited != nil && explanation.Readiness != nil:
		return explanation.Readiness(cluster, imagename.Name{Tag: awaited.GetImage(), Digest: awaited.GetDigest()}, isWanted)
	case awaited == nil && explanation.Progress != nil:
		return slices.DeleteFunc(explanation.Progress(cluster, query.GetPush()), func(workload *pb.WorkloadProgress) bool {
			return !isWanted(workload.GetWorkload().GetNamespace())
		})
	default:
		return nil
	}
}

// noteUnmatched lists the names and globs that were asked about in vain, since each may be a typo.
func noteUnmatched(response *pb.ProgressResponse) {
	response.UnmatchedNamespaces = slices.DeleteFunc(slices.Clone(response.GetOnlyNamespaces()), func(item string) bool {
		return slices.ContainsFunc(response.GetWorkloads(), func(workload *pb.WorkloadProgress) bool {
			return namespaces.Set{item}.HasObject(workload.GetWorkload()) && workload.GetState() != pushes.Ignored
		})
	})
}

func countStates(response *pb.ProgressResponse) {
	for _, workload := range response.Workloads {
		switch workload.GetState() {
		case pushes.Ready:
			response.Ready++
		case pushes.Pending:
			response.Pending++
		case pushes.Failed:
			response.Failed++
		}
	}
}

// fitIntoMessage keeps the workloads that most need attention, and cuts their messages short.
func fitIntoMessage(response *pb.ProgressResponse) {
	stateOrder := []string{pushes.Failed, pushes.Pending, pushes.Ready, pushes.Ignored}
	slices.SortFunc(response.Workloads, func(a, b *pb.WorkloadProgress) int {
		return cmp.Or(
			cmp.Compare(slices.Index(stateOrder, a.GetState()), slices.Index(stateOrder, b.GetState())),
			cmp.Compare(rankAsCause(a), rankAsCause(b)),
			cmp.Compare(a.GetCluster(), b.GetCluster()),
			cmp.Compare(a.GetWorkload().GetNamespace(), b.GetWorkload().GetNamespace()),
			cmp.Compare(a.GetWorkload().GetName(), b.GetWorkload().GetName()),
		)
	})
	response.Workloads = response.Workloads[:min(len(response.Workloads), maxListedWorkloads)]
	for _, workload := range response.Workloads {
		if runes := []rune(workload.GetMessage()); len(runes) > maxMessageRunes {
			workload.Message = string(runes[:maxMessageRunes]) + "…"
		}
	}
}

// rankAsCause puts a workload in which a push has failed before those that are only held because of that.
func rankAsCause(workload *pb.WorkloadProgress) int {
	if workload.GetResult() == ledger.Failed {
		return 0
	}
	return 1
}
