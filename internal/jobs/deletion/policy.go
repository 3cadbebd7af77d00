package deletion

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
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

// Affected implements policy.Policy for a job whose cause lies in the object itself, or in its ancestors.
func (p Policy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	p.Reach(cluster, record, touch, func(rule *rules.Common, object *pb.Object) {
		if rule.Selects(object) {
			touch(CaseID(object.GetRef(), rule))
		}
	}).Of(record)
}

// Reach returns what Affected goes by, for a job that has something to add to it. For an object, it touches the cases that
// are stored, and calls consider with each of the job's rules that covers the object's namespace, before or after the record.
func (p Policy) Reach(
	cluster *view.Cluster, record proto.Message, touch func(string), consider func(*rules.Common, *pb.Object),
) tracker.Reach {
	var coveringNext []*rules.Common
	changed, _ := record.(*pb.Object)
	if kinds.KeyOf(changed.GetRef()) == kinds.Namespace && cluster.Rules.Has(p.RuleKind) {
		coveringNext = cluster.RulesFor(changed)
	}
	touchObject := func(object *pb.Object) {
		p.touchStored(cluster, object, touch)
		for _, covering := range [][]*rules.Common{cluster.Covering(kinds.Home(object.GetRef())), coveringNext} {
			for _, rule := range covering {
				if rule.Ref.GetKind() == p.RuleKind {
					consider(rule, object)
				}
			}
		}
	}
	return tracker.Reach{Cluster: cluster, Job: p.Job, RuleKind: p.RuleKind, Touch: touch, Object: touchObject, PerRule: true}
}

// touchStored touches the job's stored cases about an object.
func (p Policy) touchStored(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	for _, key := range cluster.PartsOf(object.GetRef().GetUid()) {
		if key.Job == p.Job {
			touch(key.UID)
		}
	}
}

// Candidates implements policy.Policy. It leaves the work to CandidatesOf, which is all that a job has to replace.
func (p Policy) Candidates(cluster *view.Cluster, touch func(string)) {
	for _, rule := range cluster.Rules.OfKind(p.RuleKind) {
		touch(policy.UnderRule(rule.Ref.GetName()))
	}
}

// CandidatesOf implements policy.PerRule.
func (p Policy) CandidatesOf(cluster *view.Cluster, rule *rules.Common, touch func(string)) {
	for object := range policy.InScope(cluster, rule) {
		touch(CaseID(object.GetRef(), rule))
	}
}

// Decide implements policy.Policy. It is the first pass, in which other cases may not be up to date yet. So it lets no
// delete through the brake, and gives no pod its turn.
func (p Policy) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	return p.load(cluster, id, now).decide()
}

// Unblocked implements policy.Policy. It is the second pass, over the cases that wait for the brake or for their turn.
func (p Policy) Unblocked(cluster *view.Cluster, now time.Time) policy.Turns {
	return func(yield func(string, func() policy.Decision) bool) {
		for _, name := range p.budgeted(cluster) {
			for id, decide := range p.UnblockedUnder(cluster, name, now) {
				if !yield(id, decide) {
					return
				}
			}
		}
		p.secondPass(cluster, nextToEvict(cluster, p.Job), now)(yield)
	}
}

// UnblockedUnder implements policy.PerRule. It is the second pass over the cases that wait for one rule's brake.
func (p Policy) UnblockedUnder(cluster *view.Cluster, ruleName string, now time.Time) policy.Turns {
	return func(yield func(string, func() policy.Decision) bool) {
		if rule := rules.As[Rule](cluster.Rules.Named(p.RuleKind, ruleName)); rule != nil {
			p.secondPass(cluster, atTheBrake(cluster, rule.Brake()), now)(yield)
		}
	}
}

func (p Policy) secondPass(cluster *view.Cluster, ids []string, now time.Time) policy.Turns {
	return func(yield func(string, func() policy.Decision) bool) {
		for _, id := range ids {
			decide := func() policy.Decision {
				pending := p.load(cluster, id, now)
				pending.secondPass = true
				return pending.decide()
			}
			if !yield(id, decide) {
				return
			}
		}
	}
}

// budgeted returns the sorted names of those of the job's rules that have a case which counts against their brake.
func (p Policy) budgeted(cluster *view.Cluster) (names []string) {
	for key := range cluster.Budgeted() {
		if kind, name, _ := strings.Cut(key, "/"); kind == p.RuleKind {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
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
	if rule := rules.As[Rule](cluster.Rules.Named(p.RuleKind, ruleName)); rule != nil {
		d.rule = rule.Brake()
		d.assessor = rule
	}
	return d
}
