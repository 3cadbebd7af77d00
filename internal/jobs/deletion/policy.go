package deletion

import (
	"iter"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Policy is the policy of a job that deletes. A case is about one object under one rule.
type Policy struct {
	Job, RuleKind string
}

// CaseID returns the id of the case about an object under a rule. It has the rule's name and not its UID, so that the
// case outlasts the rule being applied anew.
func CaseID(object *pb.Ref, rule *rules.Common) string {
	return object.GetUid() + "/" + rule.Ref.GetName()
}

func (p Policy) rules(cluster *view.Cluster) []Rule { return rules.Of[Rule](cluster.Rules, p.RuleKind) }

// Affected implements policy.Policy for a job whose cause lies in the object itself, or in its ancestors.
func (p Policy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	p.Reach(cluster, touch).Of(record)
}

// Reach returns what Affected goes by, for a job that has something to add to it.
func (p Policy) Reach(cluster *view.Cluster, touch func(string)) tracker.Reach {
	all := p.rules(cluster)
	touchObject := func(object *pb.Object) {
		for _, rule := range all {
			if rule.Base().Selects(object) {
				touch(CaseID(object.GetRef(), rule.Base()))
			}
		}
	}
	return tracker.Reach{Cluster: cluster, Job: p.Job, RuleKind: p.RuleKind, Touch: touch, Object: touchObject}
}

// Candidates implements policy.Policy.
func (p Policy) Candidates(cluster *view.Cluster, touch func(string)) {
	for _, rule := range p.rules(cluster) {
		for object := range policy.Targets(cluster, rule.Base()) {
			touch(CaseID(object.GetRef(), rule.Base()))
		}
	}
}

// Decide implements policy.Policy. It is the first pass, in which other cases may not be up to date yet. So it lets no
// delete through the brake, and gives no pod its turn.
func (p Policy) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	return p.load(cluster, id, now).decide()
}

// Unblocked implements policy.Policy. It is the second pass, over the cases that wait for the brake or for their turn.
func (p Policy) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() policy.Decision] {
	decider := func(id string) func() policy.Decision {
		return func() policy.Decision {
			pending := p.load(cluster, id, now)
			pending.secondPass = true
			return pending.decide()
		}
	}
	return func(yield func(string, func() policy.Decision) bool) {
		for _, rule := range p.rules(cluster) {
			for _, id := range atTheBrake(cluster, rule.Brake()) {
				if !yield(id, decider(id)) {
					return
				}
			}
		}
		for _, id := range nextToEvict(cluster, p.Job) {
			if !yield(id, decider(id)) {
				return
			}
		}
	}
}

// load gathers what the view has of the case with an id from CaseID.
func (p Policy) load(cluster *view.Cluster, id string, now time.Time) *pendingDelete {
	uid, ruleName, _ := strings.Cut(id, "/")
	key := view.Key{Job: p.Job, UID: id}
	d := &pendingDelete{
		cluster: cluster,
		key:     key,
		now:     now,
		object:  cluster.Object(uid),
		stored:  cluster.Case(key),
		state:   &deleteState{},
	}
	proto.Merge(d.state, stateOf(d.stored))
	if rule := rules.Named(p.rules(cluster), ruleName); rule != nil {
		d.rule = rule.Brake()
		d.assessor = rule
	}
	return d
}
