package doctor

import (
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeLists finds the kinds that a cluster's watcher lists slowly, or cannot list. It takes the word of a live watcher.
func JudgeLists(cluster *pb.Cluster) []*pb.Finding {
	r, ready := report{check: "lists", cluster: cluster.GetName()}, view.BasicProblem(jobs.RuleKinds, cluster, true) == ""
	for _, kind := range cluster.GetKinds() {
		switch trouble := view.Trouble(jobs.RuleKinds, kind); {
		case trouble == "":
		case kind.GetProblem() == "":
			r.add(Warning, kind.GetKind(), "%s", trouble)
		case ready || kind.GetListingSince() != nil: // An API server that is down is one finding, and not one for each kind.
			r.add(Problem, kind.GetKind(), "%s", trouble)
		}
	}
	return r.findings
}
