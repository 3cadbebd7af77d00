package finalizer

import (
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func passedOver(_ *view.Cluster, rule *rules.Common, owner *pb.Object) (string, *ledger.Verdict) {
	if !rule.Selects(owner) || owner.GetDeleting() {
		return "", nil
	}
	return ledger.AddFinalizer, ledger.Say(ledger.Skipped, ledger.OutOfScope, "it lacks the rule's finalizer, and the rule adds none")
}

// inventoryNotes names the FinalizerRules that may delete an object. Facts have only the end of an inventory, and only
// while its owner is being deleted.
func inventoryNotes(cluster *view.Cluster, ref *pb.Ref) (notes []string) {
	for _, rule := range RulesIn(cluster.Rules) {
		if !rule.Allows(kinds.Of(ref)) {
			continue
		}
		var owners, listing []*pb.Ref
		labelled := cluster.Find(ref).GetLabels()[rule.OwnerLabel]
		for owner := range cluster.OfKind(rule.Owner.Key()) {
			home := kinds.Home(owner.GetRef())
			isLocal := home != "" && home == ref.GetNamespace()
			// Of an object that has no fact, the label is unknown.
			isProven := rule.OwnerLabel != "" && labelled == owner.GetRef().GetUid()
			mayProve := isProven || rule.OwnerLabel != "" && cluster.Find(ref) == nil
			if owner.GetRef().GetUid() == ref.GetUid() || !slices.Contains(owner.GetFinalizers(), rule.Finalizer) || !isLocal && !mayProve {
				continue
			}
			if isLocal || isProven {
				owners = append(owners, owner.GetRef())
			}
			if slices.ContainsFunc(owner.GetFields()[rule.Inventory.Key].GetSample(), func(entry *pb.Ref) bool {
				return ledger.MayName(ref, entry) && (isLocal || entry.GetNamespace() == ref.GetNamespace())
			}) {
				listing = append(listing, owner.GetRef())
			}
		}
		if len(listing) > 0 {
			notes = append(notes, fmt.Sprintf("It is in the inventory of %s, which is being deleted under %s.", ledger.DescribeSome(listing), rule.Key))
		} else if len(owners) > 0 {
			notes = append(notes, fmt.Sprintf("%s deletes it along with an owner whose inventory lists it, and reads that only then. "+
				"It could be listed by %s.", rule.Key, ledger.DescribeSome(owners)))
		}
	}
	return notes
}

// removes reports whether it falls to Sexton to take a finalizer off an object.
func removes(cluster *view.Cluster, object *pb.Object, finalizer string) bool {
	namespace := cluster.Namespace(kinds.Home(object.GetRef()))
	return rules.IsOwnFinalizer(finalizer) || slices.ContainsFunc(RulesIn(cluster.Rules), func(rule *Rule) bool {
		return rule.Finalizer == finalizer && rule.AppliesTo(object, namespace)
	})
}
