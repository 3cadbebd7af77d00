// Package reap decides which objects an old instance has left behind.
//
// A case is about one object under one rule. A rule with spareNewer has one more, which holds the order of its ids.
package reap

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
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

// reapPolicy adds the cases that hold the order of the ids, and follows the objects that hold the current ones.
type reapPolicy struct{ deletion.Policy }

// Decide implements policy.Policy.
func (p reapPolicy) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	if strings.HasSuffix(id, lineageSuffix) {
		return policy.Decision{Case: decideLineage(cluster, view.Key{Job: jobName, UID: id})}
	}
	return p.Policy.Decide(cluster, id, now)
}

// Affected implements policy.Policy.
func (p reapPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	if decided, ok := record.(*pb.Case); ok && decided.GetLineage() != nil {
		touch(policy.Everything)
	}
	all, reach := RulesIn(cluster.Rules), p.Reach(cluster, touch)
	reach.Object = func(object *pb.Object) {
		for _, rule := range all {
			touchObject(cluster, rule, object, touch)
		}
	}
	reach.Dependents = func(object *pb.Object) {
		if slices.ContainsFunc(all, func(rule *Rule) bool { return rule.IsSource(object.GetRef()) }) {
			touch(policy.Everything)
		}
	}
	reach.Of(record)
}

// touchObject is called with an object as it was and as it is, so one that leaves the selector is touched too.
func touchObject(cluster *view.Cluster, rule *Rule, object *pb.Object, touch func(string)) {
	if !rule.Selects(object) {
		return
	}
	touch(CaseKey(rule, object.GetRef()).UID)
	stamp := rule.StampOf(object)
	if rule.SpareNewer && stamp != "" && !sighting(lineageOf(cluster, rule), stamp).GetCarried() {
		touch(lineageKey(rule).UID)
	}
}

// Candidates implements policy.Policy.
func (p reapPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for _, rule := range RulesIn(cluster.Rules) {
		touch(lineageKey(rule).UID)
	}
	p.Policy.Candidates(cluster, touch)
}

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
