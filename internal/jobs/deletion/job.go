package deletion

import (
	"fmt"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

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

// passedOver says why a rule has no case about an object.
func passedOver(cluster *view.Cluster, common *rules.Common, object *pb.Object) (string, *ledger.Verdict) {
	rule, err := ruleOf(common)
	switch {
	case err != nil:
		return ledger.Delete, ledger.Say(ledger.Failed, ledger.Internal, "%v", err)
	case common.FindsOwnObjects:
		return ledger.Delete, rule.WhyKept(cluster, object)
	case !common.HasTarget(kinds.KeyOf(object.GetRef())) || object.GetDeleting():
		return "", nil
	case !common.Selects(object):
		return ledger.Delete, ledger.Say(ledger.Skipped, ledger.OutOfScope, "the rule's selector does not match it")
	default:
		return ledger.Delete, rule.WhyKept(cluster, object)
	}
}

// effect simulates a delete, after which the target no longer exists.
func effect(_ *pb.Case, command *pb.Command) (job.Effect, error) {
	if command.GetAction() != ledger.Delete {
		return job.Effect{}, job.UnknownAction(command)
	}
	return job.Effect{Edit: func(*pb.Object) bool { return false }}, nil
}
