package doctor

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeStatus finds the services, clusters and rules that are not ready.
func JudgeStatus(status *pb.StatusResponse) []*pb.Finding {
	r := &report{check: "services"}
	judgeServices(r, status)
	for _, pause := range status.GetPauses() {
		if pauses.IsHold(pause) {
			r.add(Problem, "", "%s", pauses.ExplainHold(pause))
		} else {
			r.add(Warning, "", "paused: %s", strings.TrimSuffix(policy.DescribePauseInFull(pause), "."))
		}
	}
	for _, cluster := range status.GetClusters() {
		if !cluster.GetReady() {
			r.addIn(cluster.GetName(), Problem, services.Watcher, "%s", cluster.GetProblem())
		}
		if cluster.GetPausedByAnnotation() {
			r.addIn(cluster.GetName(), Warning, "", "paused by the annotation or label on kube-system")
		}
	}
	if n := status.GetDeadLetters(); n > 0 {
		r.add(Warning, "", "dead letters: %d; see `sexton dead list`", n)
	}
	return slices.Concat(r.orOK("", "a planner is active, and every cluster is watched"), judgeRules(status.GetRules()))
}

// judgeServices finds the services that are missing, or that run in a way that an operator should know of.
func judgeServices(r *report, status *pb.StatusResponse) {
	isActivePlanner := func(instance *pb.Instance) bool {
		return instance.GetService() == services.Planner && instance.GetState() == bus.Ready
	}
	if !slices.ContainsFunc(status.GetServices(), isActivePlanner) {
		r.add(Problem, services.Planner, "none is active")
	}
	if len(status.GetClusters()) == 0 {
		r.add(Problem, services.Watcher, "none has reported a cluster")
	}
	var versions []string
	for _, instance := range status.GetServices() {
		versions = append(versions, instance.GetVersion())
		if instance.GetDryRun() && instance.GetService() == services.Planner {
			r.add(Warning, services.Planner, "it runs with --dry-run, so nothing is written")
		}
	}
	if versions = slices.Compact(slices.Sorted(slices.Values(versions))); len(versions) > 1 {
		r.add(Warning, "", "they run different versions: %s", strings.Join(versions, ", "))
	}
}

// judgeRules finds the rules that are not ready, are held, or have an expression that fails.
func judgeRules(rules []*pb.RuleReport) []*pb.Finding {
	r := report{check: "rules"}
	for _, rule := range rules {
		if rule.GetProblem() != "" {
			r.addIn(rule.GetCluster(), Problem, ledger.RuleKey(rule.GetRule()), "%s", rule.GetProblem())
			continue
		}
		if rule.GetHeldReason() != "" {
			r.addIn(rule.GetCluster(), Warning, ledger.RuleKey(rule.GetRule()), "%s", rule.GetHeldMessage())
		}
		if rule.GetNote() != "" {
			r.addIn(rule.GetCluster(), Warning, ledger.RuleKey(rule.GetRule()), "%s", rule.GetNote())
		}
	}
	return r.orOK("", "%d of %[1]d are ready", len(rules))
}

// JudgeLists finds the kinds that a cluster's watcher lists slowly, or cannot list. Call it only for a cluster whose
// watcher is active, since what another has reported may be stale.
func JudgeLists(cluster *pb.Cluster) []*pb.Finding {
	r := report{check: "lists", cluster: cluster.GetName()}
	ready := view.BasicProblem(jobs.RuleKinds, cluster, true) == ""
	for _, kind := range cluster.GetKinds() {
		trouble := view.Trouble(jobs.RuleKinds, kind)
		if trouble == "" {
			continue
		}
		switch {
		case kind.GetProblem() == "":
			r.add(Warning, kind.GetKind(), "%s", trouble)
		case ready || kind.GetListingSince() != nil: // An API server that is down is one finding, and not one for each kind.
			r.add(Problem, kind.GetKind(), "%s", trouble)
		}
	}
	return r.findings
}

// JudgeWarnings passes on what services warn of in their heartbeats, such as a second Sexton in a cluster.
func JudgeWarnings(instances []*pb.Instance) []*pb.Finding {
	r := report{check: "services"}
	for _, instance := range instances {
		for _, warning := range instance.GetWarnings() {
			r.addIn(instance.GetCluster(), Warning, instance.GetService(), "%s", warning)
		}
	}
	return r.findings
}

// JudgeInstances returns the problems that services tell of, unless a known finding has them.
func JudgeInstances(instances []*pb.Instance, known []*pb.Finding) []*pb.Finding {
	r := report{check: "services"}
	for _, instance := range instances {
		told := func(finding *pb.Finding) bool { return strings.Contains(finding.GetMessage(), instance.GetProblem()) }
		toldOfItsCluster := func(finding *pb.Finding) bool { return finding.GetCluster() == instance.GetCluster() && told(finding) }
		if instance.GetProblem() != "" && !slices.ContainsFunc(known, told) && !slices.ContainsFunc(r.findings, toldOfItsCluster) {
			r.addIn(instance.GetCluster(), Problem, instance.GetService(), "%s: %s", instance.GetService(), instance.GetProblem())
		}
	}
	return r.findings
}
