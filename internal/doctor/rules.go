package doctor

import (
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeScopes finds the rules that delete in every namespace.
func JudgeScopes(cluster *rights.Cluster) []*pb.Finding {
	r := report{check: "rules", cluster: cluster.Name}
	for _, rule := range cluster.Rules.All() {
		if rule.Deletes && rule.CoversAll() && rule.Problem == "" {
			r.add(Warning, rule.Key, "it deletes, and covers every namespace but the system's; spec.namespaces narrows it")
		}
	}
	return r.findings
}

// JobWarnings returns the jobs' own warnings about one service.
func JobWarnings(cluster *rights.Cluster, service string) []*pb.Finding {
	r := report{cluster: cluster.Name}
	for _, definition := range jobs.All {
		if definition.Diagnosis.Warnings == nil {
			continue
		}
		for _, warning := range definition.Diagnosis.Warnings(cluster) {
			if warning.Service == service {
				r.check = warning.Check
				r.add(Warning, warning.Subject, "%s", warning.Message)
			}
		}
	}
	if service == services.Watcher {
		r.warnOfMarks(cluster)
	}
	return r.findings
}
