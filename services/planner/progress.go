package planner

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	maxQueries = 256
	// These keep an answer within one NATS message.
	maxListed  = 1000
	maxMessage = 300
)

// answerQueries answers those about pushes that the planner has read, and so decided.
func (l *loop) answerQueries() {
	l.asked = slices.DeleteFunc(l.asked, func(query bus.ProgressQuery) bool {
		if query.GetSequence() > l.position {
			return false
		}
		if query.GetWhy() == nil {
			query.Answer(l.progress(query.PlannerQuery))
		} else {
			query.Answer(l.why(query.PlannerQuery))
		}
		return true
	})
}

func (l *loop) why(query *pb.PlannerQuery) *pb.WhyResponse {
	cluster := l.agenda.View.Known(query.GetCluster())
	if cluster == nil {
		return &pb.WhyResponse{}
	}
	answer := simulate.Explain(jobs.All, cluster, query.GetWhy())
	if problem := view.BasicProblem(jobs.RuleKinds, cluster.State, l.watched(cluster)); problem != "" {
		answer.Notes = append(answer.Notes, "This may be out of date, and nothing is decided for the cluster: "+problem+".")
	}
	for _, kind := range cluster.State.GetKinds() {
		if trouble := view.Trouble(jobs.RuleKinds, kind); trouble != "" && l.watched(cluster) {
			answer.Notes = append(answer.Notes, trouble+".")
		}
	}
	return answer
}

func (l *loop) progress(query *pb.PlannerQuery) *pb.ProgressResponse {
	progress, push := &pb.ProgressResponse{}, query.GetPush()
	missing := slices.Clone(push.GetClusters())
	clusters := l.agenda.View.Clusters()
	for _, cluster := range clusters {
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == cluster.Name })
		if !pushes.Covers(push, cluster.Name) || query.GetCluster() != "" && query.GetCluster() != cluster.Name {
			continue
		}
		// A watcher that has only begun its term has no state to name it by, but is there.
		if problem := view.BasicProblem(jobs.RuleKinds, cluster.State, cluster.State == nil || l.watched(cluster)); problem != "" {
			progress.Unknown = append(progress.Unknown, "cluster "+cluster.Name+": "+problem)
		}
		if l.watched(cluster) {
			progress.Workloads = append(progress.Workloads, refresh.Progress(cluster, push)...)
		}
	}
	for _, name := range missing {
		progress.Unknown = append(progress.Unknown, "cluster "+name+": no watcher has ever reported it")
	}
	if len(clusters) == 0 && len(missing) == 0 {
		progress.Unknown = append(progress.Unknown, "no watcher has reported a cluster yet")
	}

	for _, workload := range progress.Workloads {
		switch workload.GetState() {
		case refresh.Ready:
			progress.Ready++
		case refresh.Pending:
			progress.Pending++
		case refresh.Failed:
			progress.Failed++
		}
		if runes := []rune(workload.GetMessage()); len(runes) > maxMessage {
			workload.Message = string(runes[:maxMessage]) + "…"
		}
	}
	order := []string{refresh.Failed, refresh.Pending, refresh.Ready, refresh.Ignored}
	slices.SortFunc(progress.Workloads, func(a, b *pb.WorkloadProgress) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.GetState()), slices.Index(order, b.GetState())), cmp.Compare(a.GetCluster(), b.GetCluster()),
			cmp.Compare(a.GetWorkload().GetNamespace(), b.GetWorkload().GetNamespace()), cmp.Compare(a.GetWorkload().GetName(), b.GetWorkload().GetName()))
	})
	progress.Workloads = progress.Workloads[:min(len(progress.Workloads), maxListed)]
	return progress
}
