package team

import (
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Each answer here is made anew from the fields that a team may see, so a field that is added later stays hidden.

// Status returns the team's part of a status. own is a view of just the records that it Has, from which all is counted again.
func (f Filter) Status(all *pb.StatusResponse, own *view.View, now time.Time) *pb.StatusResponse {
	status := &pb.StatusResponse{Pauses: f.Pauses(all.GetPauses()), Rules: f.Reports(all.GetRules()), DeadLetters: all.GetDeadLetters()}
	for _, instance := range all.GetServices() {
		status.Services = append(status.Services, &pb.Instance{
			Service: instance.GetService(), Cluster: instance.GetCluster(), Id: instance.GetId(), State: instance.GetState(),
			Version: instance.GetVersion(), DryRun: instance.GetDryRun(), Time: instance.GetTime(), Problem: unsaid(instance.GetProblem()),
		})
	}
	for _, cluster := range all.GetClusters() {
		described := &pb.ClusterStatus{
			Name: cluster.GetName(), Ready: cluster.GetReady(), Problem: unsaid(cluster.GetProblem()),
			PausedByAnnotation: cluster.GetPausedByAnnotation(),
		}
		there := own.Cluster(cluster.GetName())
		for _, queue := range Queues(there, now) {
			described.Queued += queue.GetUnfinished()
			described.LagSeconds = max(described.GetLagSeconds(), queue.GetLagSeconds())
		}
		status.Clusters = append(status.Clusters, described)
	}
	for _, cluster := range own.Clusters() {
		reports := map[string]*pb.RuleReport{}
		for _, report := range status.GetRules() {
			if report.GetCluster() == cluster.Name {
				reports[ledger.RuleKey(report.GetRule())] = report
			}
		}
		policy.CountCases(cluster, reports)
	}
	return status
}

// unsaid says that there is a problem, if there is, but not which.
func unsaid(problem string) string {
	if problem == "" {
		return ""
	}
	return "it is not ready; " + askThePlatform
}

// Reports returns the reports of the team's rules, without their counts.
func (f Filter) Reports(all []*pb.RuleReport) []*pb.RuleReport { return those(all, f.Report) }

// Report is Reports for one. It returns nil if the rule is not the team's.
func (f Filter) Report(report *pb.RuleReport) *pb.RuleReport {
	if !f.IsTeam() {
		return report
	}
	if !f.Has(report) {
		return nil
	}
	seen := &pb.RuleReport{
		Cluster: report.GetCluster(), Rule: report.GetRule(), Mode: report.GetMode(), Pauses: f.Pauses(report.GetPauses()),
		ProblemReason: report.GetProblemReason(), Problem: unsaid(report.GetProblem()),
		NamespacePauses: f.Pauses(report.GetNamespacePauses()),
	}
	// A hold for any other reason comes from some team's objects, and shows in the counts if they are this one's.
	if reason := report.GetHeldReason(); reason == ledger.RuleSuspended || ledger.IsPause(reason) {
		seen.HeldReason = reason
		seen.HeldMessage = f.Message(reason, report.GetHeldMessage())
	}
	return seen
}

// Queues counts the commands that a cluster's cases have out, for each worker.
func Queues(cluster *view.Cluster, now time.Time) (queues []*pb.FlowResponse_Queue) {
	byWorker := map[string]*pb.FlowResponse_Queue{}
	for _, worker := range services.Workers() {
		byWorker[worker] = &pb.FlowResponse_Queue{Cluster: cluster.Name, Worker: worker}
		queues = append(queues, byWorker[worker])
	}
	for decided := range cluster.Cases() {
		for _, command := range decided.GetCommands() {
			queue, outcome := byWorker[services.WorkerFor(command.GetAction())], cluster.Outcome(command.GetId())
			if queue == nil || ledger.Final(outcome) {
				continue
			}
			queue.Unfinished++
			if outcome == nil {
				queue.LagSeconds = max(queue.GetLagSeconds(), now.Sub(command.GetDecided().AsTime()).Seconds())
			}
		}
	}
	return queues
}

// Pushes returns a test of whether a push is the team's: it is for its namespaces, and either for those alone or of an image
// that one of its workloads follows. own is as for Status.
func (f Filter) Pushes(own *view.View) func(*pb.Push) bool {
	followed := map[string]bool{}
	for _, cluster := range own.Clusters() {
		for decided := range cluster.Cases() {
			for _, track := range view.Tracks(decided) {
				followed[track.GetPush().GetImage()] = true
				for _, name := range track.GetNames() {
					followed[name] = true
				}
			}
		}
	}
	return func(push *pb.Push) bool {
		return f.IsJustFor(push) || f.Reaches(push) && followed[push.GetImage()]
	}
}

// IsJustFor reports whether a push is for no namespaces but the team's.
func (f Filter) IsJustFor(push *pb.Push) bool { return f.Namespaces.Includes(push.GetOnlyNamespaces()) }

// Reaches reports whether a push can refresh anything of the team's.
func (f Filter) Reaches(push *pb.Push) bool {
	return f.Namespaces.Overlaps(push.GetOnlyNamespaces()) && (push.GetNamespace() == "" || f.Namespaces.Has(push.GetNamespace()))
}
