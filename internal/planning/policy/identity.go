package policy

import (
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// WholeRuleHold says why all of a rule's deletes wait for one approval, or returns nil. The ticket stands for the rule as
// a whole, and changes with the cause. There are two causes:
//
//   - A cluster that the rule depends on was forgotten, and a cluster has joined under its name since the rule was made.
//     If that is a new cluster, every object there has a new UID, and so the former ones look deleted.
//   - The rule's cluster has joined under a second name. Lists of clusters still have the first, so this one looks
//     unlisted, and its rules would have a second budget.
func WholeRuleHold(cluster *view.Cluster, rule *rules.Deleting) (ticket string, hold *ledger.Verdict) {
	causes := []string{rule.Ref.GetUid()}
	for _, name := range rule.Clusters {
		known := cluster.View.Known(name)
		if known == nil || !isReplacedSince(known.Identity, rule.Created) {
			continue
		}
		causes = append(causes, known.Identity.GetForgotten().AsTime().Format(time.RFC3339Nano))
		hold = ledger.Say(ledger.Held, ledger.ClusterReplaced,
			"cluster %s was forgotten and has come back, so the rule waits for `sexton approve --rule %s`", name, rule.Ref.GetName())
	}
	for _, other := range cluster.View.Clusters() {
		if !isEarlierName(other.Identity, cluster.Identity) {
			continue
		}
		causes = append(causes, other.Name)
		hold = ledger.Say(ledger.Held, ledger.ClusterRenamed,
			"this cluster is already known as %s; if %s is its new name, run `sexton clusters forget %[1]s`", other.Name, cluster.Name)
	}
	ticket = ledger.ID(causes...)
	if cluster.Ruling(ticket) != nil {
		return ticket, nil
	}
	return ticket, hold
}

// isReplacedSince reports whether a cluster was forgotten, and had not joined again before some time.
func isReplacedSince(identity *pb.Identity, since time.Time) bool {
	if identity.GetForgotten() == nil {
		return false
	}
	rejoined := identity.GetRejoined()
	return rejoined == nil || !since.After(rejoined.AsTime())
}

// isEarlierName reports whether two identities are of the same cluster, and the first joined before the second.
func isEarlierName(first, second *pb.Identity) bool {
	isSame := second.GetUid() != "" && first.GetUid() == second.GetUid()
	return isSame && first.GetRejoined().AsTime().Before(second.GetRejoined().AsTime())
}
