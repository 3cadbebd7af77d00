package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Pending is what Unready returns while it is too early to say. Callers compare with it by identity.
var Pending = ledger.Say(ledger.Waiting, ledger.RuleNotReady, "the rule's kinds are being listed")

// Unready says why a rule can cause nothing, or returns nil.
func Unready(cluster *view.Cluster, rule *rules.Common) *ledger.Verdict {
	if !cluster.Follows(rule.Ref.GetKind()) {
		return Pending
	}
	if rule.Problem != "" {
		return ledger.Say(ledger.Held, ledger.InvalidSpec, "%s", rule.Problem)
	}
	// A need that has a problem is reported even while another is still pending.
	isPending := false
	for _, need := range rule.Needs {
		switch why := unmet(cluster, need); {
		case why == Pending:
			isPending = true
		case why != nil:
			return why
		}
	}
	if isPending {
		return Pending
	}
	if verdict := misscoped(cluster, rule); verdict != nil {
		return verdict
	}
	if check, ok := rule.Compiled().(ReadinessCheck); ok {
		return check.Unready(cluster)
	}
	return nil
}

// slowList says which slow list a pending rule waits for, or returns nil. It leaves out how many objects have been
// listed, which would cost a write of each rule's status whenever it grows.
func slowList(cluster *view.Cluster, rule *rules.Common) *ledger.Verdict {
	ownKind := rules.Need{Kind: kinds.Kind{APIVersion: rules.APIVersion, Name: rule.Ref.GetKind()}}
	for _, need := range slices.Concat([]rules.Need{ownKind}, rule.Needs) {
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

// unmet says why the view does not have what a rule needs, or returns nil.
func unmet(cluster *view.Cluster, need rules.Need) *ledger.Verdict {
	if need.Cluster != "" {
		return unmetElsewhere(cluster.View, need)
	}
	state := cluster.KindState(need.Kind.Key())
	if state.GetMistaken() {
		return ledger.Say(ledger.Held, ledger.UnknownKind, "%s", state.GetProblem())
	}
	// If only the kind's spelling has to be checked, any other answer from the watcher will do.
	watcherHasLooked := state.GetSynced() != nil || state.GetProblem() != "" || state.GetUnwatched()
	if need.Spelling && watcherHasLooked {
		return nil
	}
	if verdict := unfollowed(state, need); verdict != nil {
		return verdict
	}
	return missingField(state, need)
}

// unmetElsewhere is unmet for a need in another cluster, whose facts count only while its watcher is heard.
func unmetElsewhere(all *view.View, need rules.Need) *ledger.Verdict {
	other := all.Known(need.Cluster)
	switch {
	case other == nil:
		return ledger.Say(ledger.Held, ledger.OwnerClusterUnavailable, "no watcher has reported a cluster called %q", need.Cluster)
	case other.Presence == view.Silent:
		return ledger.Say(ledger.Held, ledger.OwnerClusterUnavailable, "no watcher is following cluster %s", need.Cluster)
	case other.Presence == view.Awaited:
		return Pending
	}
	why := unmet(other, rules.Need{Kind: need.Kind, Field: need.Field})
	if why == nil || why == Pending {
		return why
	}
	return ledger.Say(why.Result, why.Reason, "in cluster %s: %s", need.Cluster, why.Message)
}

// unfollowed says why the watcher is not following a kind as it is needed, or returns nil.
func unfollowed(state *pb.KindState, need rules.Need) *ledger.Verdict {
	switch problem := state.GetProblem(); {
	case state.GetNotInstalled():
		return ledger.Say(ledger.Held, ledger.UnknownKind, "%s; the rule takes effect once it does", problem)
	case problem != "" && state.GetListingSince() != nil:
		return ledger.Say(ledger.Held, ledger.CannotWatch, "cannot finish listing %s: %s; %s", need.Kind, problem, view.SlowCure)
	case problem != "":
		return ledger.Say(ledger.Held, ledger.CannotWatch, "cannot watch %s: %s", need.Kind, problem)
	case state.GetSynced() == nil, need.Hashed && !state.GetHashed():
		return Pending
	default:
		return nil
	}
}

// missingField says why the facts of a kind lack the field that is needed, or returns nil.
func missingField(state *pb.KindState, need rules.Need) *ledger.Verdict {
	if need.Field == nil {
		return nil
	}
	switch problem, carried := state.GetFields()[need.Field.Key]; {
	case !carried:
		return Pending
	case problem != "" && need.Field.Shape == fieldpath.Condition:
		return ledger.Say(ledger.Held, ledger.InvalidExpression, "%s: %s", need.Kind.Name, problem)
	case problem != "":
		return ledger.Say(ledger.Held, ledger.InvalidPath, "%s: %s", need.Kind.Name, problem)
	default:
		return nil
	}
}

// isInsideNamespaces reports whether each object of a kind is inside a namespace.
func isInsideNamespaces(cluster *view.Cluster, kind kinds.Kind) bool {
	return !cluster.KindState(kind.Key()).GetClusterScoped() || kind.Key() == kinds.Namespace
}

// misscoped says that a rule limits itself to some namespaces although one of its kinds is in none, or returns nil.
func misscoped(cluster *view.Cluster, rule *rules.Common) *ledger.Verdict {
	for _, kind := range rule.Targets {
		if !isInsideNamespaces(cluster, kind) && !rule.Covers(nil) {
			return ledger.Say(ledger.Held, ledger.InvalidSpec,
				"%s is cluster-scoped, so spec.namespaces and spec.namespaceSelector leave none in scope", kind.Name)
		}
	}
	return nil
}
