package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
)

// Pending is what Unready returns while it is too early to say.
var Pending = ledger.Say(ledger.Waiting, ledger.RuleNotReady, "the rule's kinds are being listed")

// Unready says why a rule can cause nothing, or returns nil.
func Unready(cluster *view.Cluster, rule *rules.Common) *ledger.Verdict {
	if !cluster.Follows(rule.Ref.GetKind()) {
		return Pending
	}
	if rule.Problem != "" {
		return ledger.Say(ledger.Held, ledger.InvalidSpec, "%s", rule.Problem)
	}
	var pending *ledger.Verdict
	for _, need := range rule.Needs {
		switch unmet := unmet(cluster, need); {
		case unmet == Pending:
			pending = Pending
		case unmet != nil:
			return unmet
		}
	}
	if pending != nil {
		return pending
	}
	if verdict := misscoped(cluster, rule); verdict != nil {
		return verdict
	}
	if check, ok := rule.Compiled().(ReadinessCheck); ok {
		return check.Unready(cluster)
	}
	return nil
}

// SlowList says which slow list a pending rule waits for, or returns nil. It leaves out the count, which would cost a
// write of each rule's status whenever it grows.
func SlowList(cluster *view.Cluster, rule *rules.Common) *ledger.Verdict {
	for _, need := range slices.Concat([]rules.Need{{Kind: kinds.Kind{APIVersion: rules.APIVersion, Name: rule.Ref.GetKind()}}}, rule.Needs) {
		there := cluster.View.Known(cmp.Or(need.Cluster, cluster.Name))
		if there == nil {
			continue
		}
		if since := there.KindState(need.Kind.Key()).GetListingSince(); since != nil {
			return ledger.Say(ledger.Waiting, ledger.SlowList, "it waits for %s in cluster %s, which is being listed slowly, since %s; %s",
				need.Kind.Name, there.Name, since.AsTime().Format(time.RFC3339), view.SlowCure)
		}
	}
	return nil
}

// elsewhere returns the other cluster that a need is about, or why its facts cannot be relied on.
func elsewhere(here *view.Cluster, name string) (*view.Cluster, *ledger.Verdict) {
	switch there := here.View.Known(name); {
	case there == nil:
		return nil, ledger.Say(ledger.Held, ledger.OwnerClusterUnavailable, "no watcher has reported a cluster called %q", name)
	case there.Presence == view.Silent:
		return nil, ledger.Say(ledger.Held, ledger.OwnerClusterUnavailable, "no watcher is following cluster %s", name)
	case there.Presence == view.Awaited:
		return nil, Pending
	default:
		return there, nil
	}
}

func unmet(cluster *view.Cluster, need rules.Need) *ledger.Verdict {
	if need.Cluster != "" {
		there, why := elsewhere(cluster, need.Cluster)
		if why == nil {
			why = unmet(there, rules.Need{Kind: need.Kind, Field: need.Field})
		}
		if there != nil && why != nil && why != Pending {
			return ledger.Say(why.Result, why.Reason, "in cluster %s: %s", need.Cluster, why.Message)
		}
		return why
	}
	state := cluster.KindState(need.Kind.Key())
	switch {
	case state.GetMistaken():
		return ledger.Say(ledger.Held, ledger.UnknownKind, "%s", state.GetProblem())
	case need.Spelling && (state.GetSynced() != nil || state.GetProblem() != "" || state.GetUnwatched()):
		return nil
	case state.GetNotInstalled():
		return ledger.Say(ledger.Held, ledger.UnknownKind, "%s; the rule takes effect once it does", state.GetProblem())
	case state.GetProblem() != "" && state.GetListingSince() != nil:
		return ledger.Say(ledger.Held, ledger.CannotWatch, "cannot finish listing %s: %s; %s", need.Kind, state.GetProblem(), view.SlowCure)
	case state.GetProblem() != "":
		return ledger.Say(ledger.Held, ledger.CannotWatch, "cannot watch %s: %s", need.Kind, state.GetProblem())
	case state.GetSynced() == nil || need.Hashed && !state.GetHashed():
		return Pending
	case need.Field == nil:
		return nil
	}
	if problem, carried := state.GetFields()[need.Field.Key]; !carried {
		return Pending
	} else if problem != "" {
		return ledger.Say(ledger.Held, ledger.InvalidPath, "%s: %s", need.Kind.Name, problem)
	}
	return nil
}

// InsideNamespaces reports whether each object of a kind is inside a namespace.
func InsideNamespaces(cluster *view.Cluster, kind kinds.Kind) bool {
	return !cluster.KindState(kind.Key()).GetClusterScoped() || kind.Key() == kinds.Namespace
}

// misscoped finds a rule that can match nothing, because of which of its kinds have namespaces.
func misscoped(cluster *view.Cluster, rule *rules.Common) *ledger.Verdict {
	if i := slices.IndexFunc(rule.Targets, func(kind kinds.Kind) bool { return !InsideNamespaces(cluster, kind) }); i >= 0 && !rule.Covers(nil) {
		return ledger.Say(ledger.Held, ledger.InvalidSpec, "%s is cluster-scoped, so spec.namespaces and spec.namespaceSelector leave none in scope", rule.Targets[i].Name)
	}
	return nil
}
