package gateway

import (
	"context"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// findRule returns the rule that a user's NAME or KIND/NAME means, in each cluster that has it.
func (a api) findRule(ctx context.Context, cluster, typed string, kinds ...string) (found []*pb.Object, err error) {
	var keys []string
	isMeant := func(fact *pb.Object) bool { return ledger.NamesRule(typed, keyOf(fact)) && teamOf(ctx).Has(fact) }
	for _, kind := range kinds {
		facts, err := bus.List(ctx, a.Bus, bus.ObjectsOfKind(cluster, kind), isMeant)
		if err != nil {
			return nil, err
		}
		for _, fact := range facts {
			found = append(found, fact)
			keys = append(keys, keyOf(fact))
		}
	}
	keys = slices.Compact(keys)
	switch {
	case len(keys) == 0 && len(kinds) == 1:
		return nil, notFound("there is no %s %.300q", kinds[0], typed)
	case len(keys) == 0:
		return nil, notFound("there is no rule %.300q", typed)
	case len(keys) > 1:
		return nil, invalid("%q is ambiguous; write %s", typed, strings.Join(keys, " or "))
	default:
		return found, nil
	}
}

// keyOf returns a rule's KIND/NAME.
func keyOf(rule *pb.Object) string { return ruleKeyOf(rule.GetRef()) }

func ruleKeyOf(rule *pb.Ref) string { return rule.GetKind() + "/" + rule.GetName() }

// eachRule compiles the rules of a cluster, or with "" of all.
func (a api) eachRule(ctx context.Context, cluster string, visit func(cluster string, rule *rules.Common)) error {
	var stored []bus.Filter
	for _, kind := range jobs.RuleKinds.Names() {
		stored = append(stored, bus.ObjectsOfKind(cluster, kind))
	}
	return a.Bus.EachInState(ctx, stored, func(event bus.Event) {
		fact, _ := event.Data.(*pb.Object)
		if definition, err := jobs.All.ForRule(fact.GetRef().GetKind()); err == nil {
			visit(fact.GetCluster(), definition.RuleKind.Compile(fact).Base())
		}
	})
}
