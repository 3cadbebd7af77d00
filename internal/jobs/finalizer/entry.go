package finalizer

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Entry is one entry of an owner's inventory. Whoever writes an inventory may have no right to delete what it names,
// so the object itself has to bear out that it is the owner's.
type Entry struct {
	Ref   *pb.Ref
	Owner *pb.Object
	// OwnerPlural is the name of the owner's resource.
	OwnerPlural string
	// OwnerBlocks holds the UIDs of the owner's own owners whose foreground deletion waits for it.
	OwnerBlocks []string
	Rule        *Rule
}

// CheckKind says why the entry's kind is not to be deleted, or returns nil.
func (e Entry) CheckKind() *ledger.Verdict {
	if !e.Rule.Allows(kinds.Of(e.Ref)) {
		return ledger.Say(ledger.Skipped, ledger.KindNotAllowed, "%s is not among the rule's inventory.kinds", kinds.Of(e.Ref))
	}
	return nil
}

// Presumed returns what the entry means if its kind is namespaced.
func (e Entry) Presumed() *pb.Ref {
	ref := proto.CloneOf(e.Ref)
	ref.Namespace = cmp.Or(ref.GetNamespace(), kinds.Home(e.Owner.GetRef()))
	return ref
}

// Locate returns the object that the entry means, given the scope of its kind. The verdict says why there is no need
// to read it: skipped, or waiting if the entry is ambiguous.
func (e Entry) Locate(namespaced bool) (*pb.Ref, *ledger.Verdict) {
	ref := e.Presumed()
	if !namespaced {
		ref.Namespace = "" // A cluster-scoped object is not inside the owner's namespace, whatever the entry says.
	}
	switch {
	case namespaced && ref.GetNamespace() == "":
		return ref, ledger.Say(ledger.Waiting, ledger.InvalidInventory, "the entry has no namespace, and neither has the owner")
	case !e.isLocal(ref) && e.Rule.OwnerLabel == "":
		return ref, ledger.Say(ledger.Skipped, ledger.NotOwned,
			"it is outside the owner's namespace, and the rule has no inventory.ownerLabel to prove that it is the owner's")
	}
	return ref, nil
}

// isLocal reports whether an object is inside the owner's namespace.
func (e Entry) isLocal(ref *pb.Ref) bool {
	return ref.GetNamespace() != "" && ref.GetNamespace() == kinds.Home(e.Owner.GetRef())
}

// Judge says why the object that has the entry's name is not to be deleted, or returns nil.
func (e Entry) Judge(object *pb.Object) *ledger.Verdict {
	ref := object.GetRef()
	ownerUID := e.Owner.GetRef().GetUid()
	label := object.GetLabels()[e.Rule.OwnerLabel]
	switch {
	case ref.GetUid() == ownerUID:
		return ledger.Say(ledger.Skipped, ledger.AlreadyDone, "it is the owner itself")
	case e.Ref.GetUid() != "" && e.Ref.GetUid() != ref.GetUid():
		return ledger.Say(ledger.Skipped, ledger.OtherObject, "another object, with UID %s, has this name now", ref.GetUid())
	case e.Ref.GetUid() == "" && object.GetCreated().GetSeconds() > e.Owner.GetDeleted().GetSeconds():
		return ledger.Say(ledger.Skipped, ledger.OtherObject,
			"the entry has no uid, and this object was created after the owner's deletion")
	case !e.isLocal(ref) && label != ownerUID:
		return ledger.Say(ledger.Skipped, ledger.NotOwned,
			"it is outside the owner's namespace, and lacks the label %s=%s", e.Rule.OwnerLabel, ownerUID)
	case label != "" && label != ownerUID:
		return ledger.Say(ledger.Skipped, ledger.NotOwned, "its label %s=%s names another owner", e.Rule.OwnerLabel, label)
	}
	return nil
}

// IsLabelled reports whether an object's owner label names this owner.
func (e Entry) IsLabelled(object *pb.Object) bool {
	return object.GetLabels()[e.Rule.OwnerLabel] == e.Owner.GetRef().GetUid()
}

// Means reports whether the entry names an object. A kind without namespaces ignores the one that is presumed.
func (e Entry) Means(ref *pb.Ref) bool {
	if e.Ref.GetUid() != "" {
		return e.Ref.GetUid() == ref.GetUid()
	}
	if e.Ref.GetName() != ref.GetName() || kinds.KeyOf(e.Ref) != kinds.KeyOf(ref) {
		return false
	}
	return ref.GetNamespace() == "" || ref.GetNamespace() == e.Presumed().GetNamespace()
}

// Overrules reports whether the entry counts although the object has another owner. That is so for a pod whose
// workload only replaces it.
func (e Entry) Overrules(object *pb.Object, owner *pb.Ref) bool {
	return object.GetPod() != nil && kinds.ReplacesPods(owner) && kinds.KeyOf(owner) != kinds.KeyOf(e.Owner.GetRef())
}

// OwnedByAnother is the verdict on an object that has a reference to an owner which stays.
func OwnedByAnother(owner *pb.Ref) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.NotOwned, "an owner reference gives it to %s", ledger.Describe(owner))
}

// WantsInventory reports whether an owner wants its inventory to stay.
func WantsInventory(owner *pb.Object) bool {
	return !owner.GetDeleting() || owner.GetOrphaning() || policy.Protected(owner) != nil
}

// StillLists keeps an object that this entry of another owner's names. The last owner to go deletes it.
func (e Entry) StillLists(object *pb.Object) *ledger.Verdict {
	if !e.Means(object.GetRef()) {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.NotOwned, "it is in the inventory of %s too", ledger.Describe(e.Owner.GetRef()))
}

// HoldsOwner reports whether the owner still has to wait for an entry whose deletion was accepted. It takes the object that
// has the entry's name now, or nil.
func (e Entry) HoldsOwner(object *pb.Object) bool {
	if object == nil || e.waitsForOwner(object.GetRef()) {
		return false
	}
	if e.Ref.GetUid() == "" {
		return object.GetDeleting() // An object that is not being deleted is a successor with the same name.
	}
	return e.Ref.GetUid() == object.GetRef().GetUid()
}

// waitsForOwner reports whether an object goes only after the owner does, so that waiting for it would never end. That is
// so for the owner's Namespace, its CRD, and its parents that are deleted in the foreground.
func (e Entry) waitsForOwner(ref *pb.Ref) bool {
	owner := e.Owner.GetRef()
	switch kinds.KeyOf(ref) {
	case kinds.Namespace:
		return ref.GetName() == owner.GetNamespace()
	case kinds.CRD:
		plural, group, _ := strings.Cut(ref.GetName(), ".")
		return group == kinds.Of(owner).Group() && plural == e.OwnerPlural
	default:
		return slices.Contains(e.OwnerBlocks, ref.GetUid())
	}
}
