package reap

import (
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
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
	if decided, _ := record.(*pb.Case); decided.GetLineage() != nil {
		if rule := cluster.Rules.WithUID(view.KeyOf(decided.GetKey()).ObjectUID()); rule != nil {
			touch(policy.UnderRule(rule.Ref.GetName()))
		}
	}
	reach := p.Reach(cluster, record, touch, func(rule *rules.Common, object *pb.Object) {
		touchObject(cluster, rules.As[*Rule](rule), object, touch)
	})
	reach.Dependents = func(object *pb.Object) { touchDependents(cluster, object, touch) }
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

// touchDependents touches the lineage of a rule that may have gone, and the cases of the rules whose current id an object holds.
func touchDependents(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	if kinds.KeyOf(object.GetRef()) == RuleKind {
		touch(object.GetRef().GetUid() + lineageSuffix)
	}
	for _, rule := range cluster.Rules.OfKind(RuleKind) {
		if rules.As[*Rule](rule).IsSource(object.GetRef()) {
			touch(policy.UnderRule(rule.Ref.GetName()))
		}
	}
}

// CandidatesOf implements policy.PerRule.
func (p reapPolicy) CandidatesOf(cluster *view.Cluster, rule *rules.Common, touch func(string)) {
	touch(lineageKey(rules.As[*Rule](rule)).UID)
	p.Policy.CandidatesOf(cluster, rule, touch)
}
