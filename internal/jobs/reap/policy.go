package reap

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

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
	all := RulesIn(cluster.Rules)
	reach := p.Reach(cluster, touch)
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

// touchObject touches the case about an object, and the rule's lineage if the object's stamp is news to that. It is called
// with the object as it was and as it is, so one that leaves the selector is touched too.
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
