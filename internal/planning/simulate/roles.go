package simulate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file says what an object is to the rules that have no case about it.

// maxAncestors bounds a chain of controllers, which may be a loop.
const maxAncestors = 5

// rolesOf names what rests on an object.
func rolesOf(cluster *view.Cluster, object *pb.Object) (notes []string) {
	ref := object.GetRef()
	if readers := refresh.Reloaded(cluster, object); len(readers) > 0 {
		notes = append(notes, fmt.Sprintf("A change of it reloads %.1000s.", strings.Join(readers, ", ")))
	}
	for _, rule := range cluster.Rules.Reap {
		if rule.IsSource(ref) {
			notes = append(notes, "It holds the current id of "+rule.Key+", which reaps what is stamped with another.")
		}
	}
	if pause := (policy.Surroundings{Namespace: object}).NamespacePause(); pause != nil && kinds.KeyOf(ref) == kinds.Namespace {
		scope := "what is in it"
		if ref.GetName() == policy.KubeSystem {
			scope = "the cluster"
		}
		notes = append(notes, "It pauses "+scope+": "+pause.Message+".")
	}
	return slices.Concat(notes, adoptionNotes(cluster, object), anchorNotes(cluster, ref))
}

func adoptionNotes(cluster *view.Cluster, owner *pb.Object) (notes []string) {
	ref := owner.GetRef()
	for _, rule := range cluster.Rules.Adoption {
		selector := owner.GetFields()[rule.Selector.Key].GetSelector()
		inScope := ref.GetNamespace() == "" || rule.Covers(cluster.Namespace(ref.GetNamespace()))
		if rule.Owner.Key() != kinds.KeyOf(ref) || !inScope || selector == "" || owner.GetDeleting() {
			continue
		}
		children := slices.DeleteFunc(slices.Collect(cluster.ControlledBy(ref.GetUid())), func(child *pb.Object) bool {
			return !rule.HasChildKind(kinds.KeyOf(child.GetRef()))
		})
		has := "nothing"
		if len(children) > 0 {
			has = describeSome(refsOf(children))
		}
		notes = append(notes, fmt.Sprintf("It is an owner under %s, which adopts for it what matches %.500q and releases the rest. "+
			"It controls %s.", rule.Key, selector, has))
	}
	return notes
}

// anchorNotes names no other cluster, nor a rule of one, since the caller's token may be for this cluster alone.
func anchorNotes(cluster *view.Cluster, ref *pb.Ref) (notes []string) {
	isOwner := func(rule *rules.Anchor) bool {
		return rule.OwnerCluster == cluster.Name && rule.Owner.Key() == kinds.KeyOf(ref)
	}
	for _, rule := range cluster.Rules.Anchor {
		if isOwner(rule) {
			notes = append(notes, fmt.Sprintf("Once it is gone, %s deletes an anchor %s that names it.", rule.Key, ref.GetName()+rule.NameSuffix))
		}
	}
	for other := range cluster.Dependents() {
		if slices.ContainsFunc(other.Rules.Anchor, isOwner) {
			return append(notes, "An AnchorRule of another cluster deletes an anchor there that names it, once it is gone or no longer wants it.")
		}
	}
	return notes
}

// inventoryNotes names the FinalizerRules that may delete an object. Facts have only the end of an inventory, and only
// while its owner is being deleted.
func inventoryNotes(cluster *view.Cluster, ref *pb.Ref) (notes []string) {
	for _, rule := range cluster.Rules.Finalizer {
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
				return isNamed(ref, entry) && (isLocal || entry.GetNamespace() == ref.GetNamespace())
			}) {
				listing = append(listing, owner.GetRef())
			}
		}
		if len(listing) > 0 {
			notes = append(notes, fmt.Sprintf("It is in the inventory of %s, which is being deleted under %s.", describeSome(listing), rule.Key))
		} else if len(owners) > 0 {
			notes = append(notes, fmt.Sprintf("%s deletes it along with an owner whose inventory lists it, and reads that only then. "+
				"It could be listed by %s.", rule.Key, describeSome(owners)))
		}
	}
	return notes
}

// goesWith names the deletes to come of an object's controllers and of its Namespace, which would take it along.
func goesWith(cluster *view.Cluster, object *pb.Object) (notes []string) {
	var holders []*pb.Object
	for above := object; len(holders) < maxAncestors; {
		above = cluster.Object(above.GetController().GetUid())
		if above == nil {
			break
		}
		holders = append(holders, above)
	}
	if namespace := cluster.Namespace(object.GetRef().GetNamespace()); namespace != nil {
		holders = append(holders, namespace)
	}
	for _, holder := range holders {
		what := ledger.Describe(holder.GetRef())
		if holder.GetDeleting() && !holder.GetOrphaning() {
			notes = append(notes, "It goes with "+what+", which is being deleted.")
			continue
		}
		for _, entry := range standingsOf(cluster, holder) {
			isPending := entry.GetResult() == ledger.Waiting || entry.GetResult() == ledger.Held
			if entry.GetAction() == ledger.Delete && isPending && entry.GetReason() != ledger.RuleNotReady {
				notes = append(notes, fmt.Sprintf("It goes with %s, if %s deletes that: %s.",
					what, strings.Join(entry.GetRules(), " or "), entry.GetMessage()))
			}
		}
	}
	return notes
}
