package deletion

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Rule is a compiled rule of a job that deletes. It embeds rules.Deleting, and says which objects are to go. It may also
// be a policy.ReadinessCheck, a policy.AncestorCheck or a policy.ContentsCheck.
type Rule interface {
	rules.Braked
	// Assess says what the rule makes of an object, by the view. It is called only if the rule is ready, and covers the
	// object's namespace. It returns nil for an object that is fine or that the rule does not select.
	Assess(cluster *view.Cluster, object *pb.Object) *Assessment
	// Reassess is Assess for the deleter, which has just read the target. Anything else that the cause rests on has to
	// be read now, after the target. An error that is a *ledger.Verdict says why the delete waits or is skipped.
	Reassess(ctx context.Context, check Recheck, target *pb.Object) (*Assessment, error)
	// WhyKept tells `sexton why` the reason that the rule has no case about an object. It returns nil if the rule is not
	// about such objects.
	WhyKept(cluster *view.Cluster, object *pb.Object) *ledger.Verdict
}

// Recheck is what the deleter offers to Reassess.
type Recheck struct {
	// Order is what the planner decided.
	Order        *pb.RemovalOrder
	Surroundings policy.Surroundings
	Reader       Reader
}

// Reader makes the deleter's live reads. An object that does not exist is nil.
type Reader interface {
	// Read reads an object of the deleter's cluster, with some of its fields.
	Read(ctx context.Context, ref *pb.Ref, fields ...fieldpath.Field) (*pb.Object, error)
	// LookUp has the watcher of a cluster, which may be another, read an object.
	LookUp(ctx context.Context, cluster string, query *pb.ObjectQuery) (*pb.Object, error)
	// Now returns the earlier of the deleter's time and the cluster's.
	Now() time.Time
}

// NewJob returns the whole definition of a job that deletes objects of its rules' Targets. The kind's compiler has to
// return a Rule. A job that needs more changes the parts that differ.
func NewJob(name string, kind *rules.Kind) *job.Definition {
	return &job.Definition{
		Name:        name,
		RuleKind:    kind,
		Policy:      Policy{Job: name, RuleKind: kind.Name},
		Explanation: job.Explanation{PassedOver: passedOver},
		Simulation:  job.Simulation{Intended: tracker.Intended, Effect: effect},
		Diagnosis: job.Diagnosis{Rights: func(needs *rights.Needs) {
			for _, rule := range rules.Of[Rule](needs.Cluster.Rules, kind.Name) {
				NeedRights(needs, rule.Base(), rule.Base().Targets...)
			}
		}},
		Work: job.Work{Actions: []string{ledger.Delete}},
	}
}

// ruleOf returns a compiled rule as a Rule. The error is for a rule of a job that does not use this engine.
func ruleOf(rule *rules.Common) (Rule, error) {
	deleting, ok := rule.Compiled().(Rule)
	if !ok {
		return nil, fmt.Errorf("%s is no rule that deletes after a grace", rule.Key)
	}
	return deleting, nil
}

// NeedRights adds what the deleter needs to delete objects of some kinds under a rule, and returns the rule's scope.
func NeedRights(needs *rights.Needs, rule *rules.Common, deleted ...kinds.Kind) rights.Scope {
	scope := needs.Worker(services.Deleter, rule)
	scope.ToDelete(rule, deleted...)
	if rule.DeletesOwners || rights.HasKind(deleted, kinds.Namespace) {
		scope.SearchEveryKind(rule.NamedNamespaces())
	}
	return scope
}

func passedOver(cluster *view.Cluster, common *rules.Common, object *pb.Object) (string, *ledger.Verdict) {
	rule, err := ruleOf(common)
	switch {
	case err != nil:
		return ledger.Delete, ledger.Say(ledger.Failed, ledger.Internal, "%v", err)
	case len(common.Targets) == 0: // The rule finds its objects in a way of its own.
		return ledger.Delete, rule.WhyKept(cluster, object)
	case !common.HasTarget(kinds.KeyOf(object.GetRef())) || object.GetDeleting():
		return "", nil
	case !common.Selects(object):
		return ledger.Delete, ledger.Say(ledger.Skipped, ledger.OutOfScope, "the rule's selector does not match it")
	default:
		return ledger.Delete, rule.WhyKept(cluster, object)
	}
}

func effect(_ *pb.Case, command *pb.Command) (job.Effect, error) {
	if command.GetAction() != ledger.Delete {
		return job.Effect{}, job.UnknownAction(command)
	}
	return job.Effect{Edit: func(*pb.Object) bool { return false }}, nil
}

// Policy is the policy of a job that deletes. A case is about one object under one rule.
type Policy struct {
	Job, RuleKind string
}

// CaseID returns what the case about an object under a rule goes by.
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
	return tracker.Reach{Cluster: cluster, Job: p.Job, RuleKind: p.RuleKind, Touch: touch, Object: func(object *pb.Object) {
		for _, rule := range all {
			if rule.Base().Selects(object) {
				touch(CaseID(object.GetRef(), rule.Base()))
			}
		}
	}}
}

// Candidates implements policy.Policy.
func (p Policy) Candidates(cluster *view.Cluster, touch func(string)) {
	for _, rule := range p.rules(cluster) {
		for object := range policy.Targets(cluster, rule.Base()) {
			touch(CaseID(object.GetRef(), rule.Base()))
		}
	}
}

// Decide implements policy.Policy.
func (p Policy) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	return p.removal(cluster, id, false).decide(now)
}

// Unblocked implements policy.Policy.
func (p Policy) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() policy.Decision] {
	inTurn := func(id string) func() policy.Decision {
		return func() policy.Decision { return p.removal(cluster, id, true).decide(now) }
	}
	return func(yield func(string, func() policy.Decision) bool) {
		for _, rule := range p.rules(cluster) {
			for _, id := range atTheBrake(cluster, rule.Brake()) {
				if !yield(id, inTurn(id)) {
					return
				}
			}
		}
		for _, id := range nextToEvict(cluster, p.Job) {
			if !yield(id, inTurn(id)) {
				return
			}
		}
	}
}

func (p Policy) removal(cluster *view.Cluster, id string, turn bool) removal {
	uid, name, _ := strings.Cut(id, "/")
	one := removal{Cluster: cluster, Key: view.Key{Job: p.Job, UID: id}, Object: cluster.Object(uid), Turn: turn}
	if rule := rules.Named(p.rules(cluster), name); rule != nil {
		one.Rule = rule.Brake()
		one.Find = func() *Assessment { return rule.Assess(cluster, one.Object) }
	}
	return one
}
