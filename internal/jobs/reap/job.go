// Package reap decides which objects an old instance has left behind.
//
// An object is reaped only if it has a stamp, and a current id is known that differs from it, or if an operator asks for
// it. Package deletion decides when the delete is made.
//
// A rule with spareNewer has one case besides those about its objects. That holds its lineage: the order in which its ids
// appeared.
package reap

import (
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "reap"

// Job returns the reap job's row of the table of jobs.
func Job() *job.Definition {
	definition := deletion.NewJob(jobName, ruleKind)
	definition.Policy = reapPolicy{deletion.Policy{Job: jobName, RuleKind: RuleKind}}
	definition.Explanation.Roles = roles
	definition.Diagnosis.Rights = needRights
	definition.Work.Presumable = []string{ledger.Delete}
	return definition
}

// CaseKey returns the key of the case about an object under a rule.
func CaseKey(rule *Rule, object *pb.Ref) view.Key {
	return view.Key{Job: jobName, UID: deletion.CaseID(object, &rule.Common)}
}

// roles tells `sexton why` that an object holds a current id.
func roles(cluster *view.Cluster, object *pb.Object) (notes []string) {
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.IsSource(object.GetRef()) {
			notes = append(notes, "It holds the current id of "+rule.Key+", which reaps what is stamped with another.")
		}
	}
	return notes
}

func needRights(needs *rights.Needs) {
	for _, rule := range RulesIn(needs.Cluster.Rules) {
		scope := deletion.NeedRights(needs, &rule.Common, rule.Targets...)
		if source := rule.Source; source != nil {
			scope.In([]string{source.GetNamespace()}).Named(source.GetName()).Need("get", kinds.Of(source))
		}
		scope.Of(services.Watcher).OnlyIf("`sexton reap` is used").Need("get", rule.Targets...)
	}
}
