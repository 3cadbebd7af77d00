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

// passedOver says why a rule has no case about an owner.
func passedOver(_ *view.Cluster, rule *rules.Common, owner *pb.Object) (string, *ledger.Verdict) {
	if !rule.Selects(owner) || owner.GetDeleting() {
		return "", nil
	}
	return ledger.AddFinalizer, ledger.Say(ledger.Skipped, ledger.OutOfScope, "it lacks the rule's finalizer, and the rule adds none")
}

// inventoryNotes tells `sexton why` which rules may delete an object as part of an inventory. It cannot be sure, since a
// fact has only the end of an inventory, and only while its owner is being deleted.
func inventoryNotes(cluster *view.Cluster, ref *pb.Ref) (notes []string) {
	for _, rule := range RulesIn(cluster.Rules) {
		if !rule.Allows(kinds.Of(ref)) {
			continue
		}
		possible, listing := ownersOf(cluster, rule, ref)
		switch {
		case len(listing) > 0:
			notes = append(notes, fmt.Sprintf("It is in the inventory of %s, which is being deleted under %s.",
				ledger.DescribeSome(listing), rule.Key))
		case len(possible) > 0:
			notes = append(notes, fmt.Sprintf("%s deletes it along with an owner whose inventory lists it, and reads that only then. "+
				"It could be listed by %s.", rule.Key, ledger.DescribeSome(possible)))
		}
	}
	return notes
}

// ownersOf returns the owners under a rule that would delete an object if they listed it, and those that are seen to list it.
func ownersOf(cluster *view.Cluster, rule *Rule, ref *pb.Ref) (possible, listing []*pb.Ref) {
	fact := cluster.Find(ref)
	// An object that has no fact may have any label.
	labelIsUnknown := rule.OwnerLabel != "" && fact == nil
	for owner := range cluster.OfKind(rule.Owner.Key()) {
		entry := Entry{Owner: owner, Rule: rule}
		if owner.GetRef().GetUid() == ref.GetUid() || !slices.Contains(owner.GetFinalizers(), rule.Finalizer) {
			continue
		}
		isLocal := entry.isLocal(ref)
		mayDelete := isLocal || (rule.OwnerLabel != "" && entry.IsLabelled(fact))
		if mayDelete {
			possible = append(possible, owner.GetRef())
		}
		if (mayDelete || labelIsUnknown) && sampleNames(owner.GetFields()[rule.Inventory.Key], ref, isLocal) {
			listing = append(listing, owner.GetRef())
		}
	}
	return possible, listing
}

// sampleNames reports whether the part of an inventory that a fact has names an object. Only an entry for an object in the
// owner's own namespace may leave the namespace out.
func sampleNames(inventory *pb.Field, ref *pb.Ref, isLocal bool) bool {
	return slices.ContainsFunc(inventory.GetSample(), func(entry *pb.Ref) bool {
		return ledger.MayName(ref, entry) && (isLocal || entry.GetNamespace() == ref.GetNamespace())
	})
}

// removes reports whether it falls to Sexton to take a finalizer off an object.
func removes(cluster *view.Cluster, object *pb.Object, finalizer string) bool {
	namespace := cluster.Namespace(kinds.Home(object.GetRef()))
	return rules.IsOwnFinalizer(finalizer) || slices.ContainsFunc(RulesIn(cluster.Rules), func(rule *Rule) bool {
		return rule.Finalizer == finalizer && rule.AppliesTo(object, namespace)
	})
}
