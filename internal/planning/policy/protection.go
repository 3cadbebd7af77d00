package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// An object can ask to be left alone in three degrees. A protection keeps it from every job, a misspelt key from every
// delete, and a lifetime of forever from the rules that go by lifetimes. A pause keeps it as a protection does, but its verdict
// is a hold: the action stays in the queue, and follows once the mark is gone.

// Protection says why the namespace, or one of the objects in it, must be left alone under these rules, or returns nil.
func (s Surroundings) Protection(under []*rules.Common, objects ...*pb.Object) *ledger.Verdict {
	name := s.Namespace.GetRef().GetName()
	system := IsSystemNamespace(name) || name != "" && name == s.OwnNamespace
	if system && !slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.Names(name) }) {
		return ledger.Say(ledger.Skipped, ledger.ProtectedNamespace, "namespace %s is left alone unless a rule names it literally", name)
	}
	verdict := asksToStay(under, s.Namespace)
	for _, object := range objects {
		if verdict == nil {
			verdict = asksToStay(under, object)
		}
	}
	return cmp.Or(verdict, restored(under, objects))
}

// IsSystemNamespace reports whether a namespace is one of Kubernetes' own, which a rule leaves alone unless it names it.
func IsSystemNamespace(name string) bool {
	return slices.Contains([]string{KubeSystem, "kube-public", "kube-node-lease"}, name)
}

// DeleteProtection is Protection for a delete under a rule that has no brake. Protection lets such a rule act in spite of a
// misspelt key, since most of what it does is harmless.
func (s Surroundings) DeleteProtection(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	return cmp.Or(s.Protection(under, object), undeletable(object), Misspelt(under, s.Namespace), Misspelt(under, object))
}

// asksToStay says how one object asks to be spared what these rules do, or returns nil.
func asksToStay(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	verdict := ProtectedUnder(under, object)
	if verdict == nil && goByLifetime(under) {
		verdict = cmp.Or(forever(object), unreadableLifetime(under, object))
	}
	if verdict == nil && slices.ContainsFunc(under, (*rules.Common).HasBrake) {
		verdict = Misspelt(under, object)
	}
	return verdict
}

// Protected says why one of the objects itself must be left alone, or returns nil.
func Protected(objects ...*pb.Object) *ledger.Verdict { return ProtectedUnder(nil, objects...) }

// ProtectedUnder is Protected, except that a key which one of the rules names is not taken for a misspelt one.
func ProtectedUnder(under []*rules.Common, objects ...*pb.Object) *ledger.Verdict {
	for _, object := range objects {
		if verdict := ownProtection(under, object); verdict != nil {
			return verdict
		}
	}
	return nil
}

// ownProtection is ProtectedUnder for one object.
func ownProtection(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	if object.GetAnnotations()[annotation.Protect] == annotation.TooLarge {
		return ledger.Say(ledger.Skipped, ledger.Protected, "%s has more labels or containers than Sexton reads",
			ledger.Describe(object.GetRef()))
	}
	restrains := func(mark annotation.Mark) bool {
		return mark.Restrains() && (mark.Likely == "" || !isNamed(under, mark.Key))
	}
	for _, marked := range MarksOf(object) {
		if mark, found := marked.Find(annotation.Protect, restrains); found {
			return marked.keptBy(mark)
		}
	}
	if object.GetPod().GetMirror() {
		return ledger.Say(ledger.Skipped, ledger.Protected, "%s is a mirror pod", ledger.Describe(object.GetRef()))
	}
	// A paused object is kept wherever a protected one is. A paused Namespace is a pause, which Surroundings.Pause sees to.
	for _, marked := range MarksOf(object) {
		if mark, found := marked.Find(annotation.Paused, restrains); found && kinds.KeyOf(object.GetRef()) != kinds.Namespace {
			return marked.pausedBy(mark)
		}
	}
	return nil
}

// Misspelt names a key of an object's that is addressed to Sexton and unknown, or returns nil. It may be meant to keep
// the object. A key that one of the rules names, as in a selector, is known.
func Misspelt(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	for _, marked := range MarksOf(object) {
		unknown := marked.UnknownTo(under)
		if i := slices.IndexFunc(unknown, annotation.Mark.MayKeep); i >= 0 {
			return marked.keptBy(unknown[i])
		}
	}
	return nil
}

// restored says which of the objects `sexton undo` has put out of the reach of one of these rules, or returns nil.
func restored(under []*rules.Common, objects []*pb.Object) *ledger.Verdict {
	for _, object := range objects {
		for _, key := range strings.Fields(object.GetAnnotations()[annotation.Restored]) {
			if slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.Key == key }) {
				return ledger.Say(ledger.Skipped, ledger.Restored,
					"`sexton undo` brought %s back after %s had deleted it; to end that, remove its annotation %s",
					ledger.Describe(object.GetRef()), key, annotation.Restored)
			}
		}
	}
	return nil
}
