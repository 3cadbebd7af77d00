package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// An object can ask to be left alone in three degrees. Protected keeps it from every job, Misspelt from every delete,
// and Forever from expiry.

// Protection says why the namespace, or one of the objects in it, must be left alone under these rules, or returns nil.
func (s Surroundings) Protection(under []*rules.Common, objects ...*pb.Object) *ledger.Verdict {
	name := s.Namespace.GetRef().GetName()
	system := name != "" && slices.Contains([]string{KubeSystem, "kube-public", "kube-node-lease", s.OwnNamespace}, name)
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

// DeleteProtection is Protection for a delete under a rule that does other things too.
func (s Surroundings) DeleteProtection(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	return cmp.Or(s.Protection(under, object), Misspelt(under, s.Namespace), Misspelt(under, object))
}

// asksToStay says how one object asks to be spared what these rules do, or returns nil.
func asksToStay(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	verdict := ProtectedUnder(under, object)
	if verdict == nil && goByLifetime(under) {
		verdict = cmp.Or(Forever(object), unreadableLifetime(under, object))
	}
	if verdict == nil && slices.ContainsFunc(under, (*rules.Common).HasBrake) {
		verdict = Misspelt(under, object)
	}
	return verdict
}

// goByLifetime reports whether one of the rules deletes objects because their time is up.
func goByLifetime(under []*rules.Common) bool {
	return slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.GoesByLifetime })
}

// Marked is an object's own marks, or those of its pod template.
type Marked struct {
	annotation.Marks
	ref      *pb.Ref
	template bool
}

// MarksOf returns an object's marks, and then those of its pod template if it has one.
func MarksOf(object *pb.Object) []Marked {
	all := []Marked{{Marks: annotation.Marks{Annotations: object.GetAnnotations(), Labels: object.GetLabels()}, ref: object.GetRef()}}
	if spec := object.GetWorkload(); spec != nil {
		marks := annotation.Marks{Annotations: spec.GetTemplateAnnotations(), Labels: spec.GetTemplateLabels()}
		all = append(all, Marked{Marks: marks, ref: object.GetRef(), template: true})
	}
	return all
}

// Describe names what has the marks.
func (m Marked) Describe() string {
	if m.template {
		return "the pod template of " + ledger.Describe(m.ref)
	}
	return ledger.Describe(m.ref)
}

// because is the verdict on what a mark keeps. A misspelt one gets the reason that needs a person's attention.
func (m Marked) because(mark annotation.Mark) *ledger.Verdict {
	if _, unknown := annotation.Unknown(mark.Key); unknown {
		return ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s is %s", m.Describe(), mark.Mistake())
	}
	return ledger.Say(ledger.Skipped, ledger.Protected, "%s is %s %s", m.Describe(), mark.How(), mark.Key)
}

// Protected says why one of the objects itself must be left alone, or returns nil.
func Protected(objects ...*pb.Object) *ledger.Verdict { return ProtectedUnder(nil, objects...) }

// ProtectedUnder is Protected, except that a key which one of the rules names is not taken for a misspelt one.
func ProtectedUnder(under []*rules.Common, objects ...*pb.Object) *ledger.Verdict {
	restrains := func(mark annotation.Mark) bool {
		return mark.Restrains() && (mark.Likely == "" || !isNamed(under, mark.Key))
	}
	for _, object := range objects {
		if object.GetAnnotations()[annotation.Protect] == annotation.TooLarge {
			return ledger.Say(ledger.Skipped, ledger.Protected, "%s has more labels or containers than Sexton reads",
				ledger.Describe(object.GetRef()))
		}
		for _, marked := range MarksOf(object) {
			mark, found := marked.Find(annotation.Protect, restrains)
			if !found && kinds.KeyOf(object.GetRef()) != kinds.Namespace { // There it is a pause.
				mark, found = marked.Find(annotation.Paused, restrains)
			}
			if found {
				return marked.because(mark)
			}
		}
		if object.GetPod().GetMirror() {
			return ledger.Say(ledger.Skipped, ledger.Protected, "%s is a mirror pod", ledger.Describe(object.GetRef()))
		}
	}
	return nil
}

// Forever says how an object asks never to expire, or returns nil.
func Forever(object *pb.Object) *ledger.Verdict {
	for _, marked := range MarksOf(object) {
		if mark, found := marked.Forever(); found {
			return ledger.Say(ledger.Skipped, ledger.Protected, "%s is %s %s=%s", marked.Describe(), mark.How(), mark.Key,
				strings.TrimSpace(mark.Value))
		}
	}
	return nil
}

// unreadableLifetime names a lifetime that cannot be read, or returns nil. It may be meant as forever, and so keeps
// wherever that does. A label that one of the rules selects by is no lifetime.
func unreadableLifetime(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	for _, marked := range MarksOf(object) {
		for _, key := range []string{annotation.TTL, annotation.Expires, annotation.RenewedAt} {
			mark := annotation.Mark{Key: key}
			if value, set := marked.Annotations[key]; set && !isReadable(key, value) {
				mark.Value = value
			} else if value, set := marked.Labels[key]; set && !isReadable(key, value) && !isNamed(under, key) {
				mark.Value, mark.Label = value, true
			} else {
				continue
			}
			return ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s is %s %s=%.40q, which Sexton cannot read",
				marked.Describe(), mark.How(), key, mark.Value)
		}
	}
	return nil
}

func isReadable(key, value string) bool {
	if key != annotation.TTL {
		_, readable := compat.ParseTime(value, time.RFC3339, time.DateOnly)
		return readable
	}
	length, err := rules.ParseDuration(strings.TrimSpace(value))
	return annotation.IsForever(value) || err == nil && length > 0
}

func isNamed(under []*rules.Common, key string) bool {
	return slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.NamesKey(key) })
}

// foreverForAnyTool also hears kube-janitor's annotation, and a lifetime that cannot be read. On an object itself, the
// expiry policy does that.
func foreverForAnyTool(object *pb.Object) *ledger.Verdict {
	janitor := compat.ReadJanitor(object.GetCreated().AsTime(), object.GetAnnotations())
	_, hasTTL := object.GetAnnotations()[annotation.TTL]
	_, hasEnd := object.GetAnnotations()[annotation.Expires]
	if janitor.Marked && !janitor.Refused && janitor.End.IsZero() && !hasTTL && !hasEnd {
		return ledger.Say(ledger.Skipped, ledger.Protected, "%s is annotated never to expire, for kube-janitor",
			ledger.Describe(object.GetRef()))
	}
	return cmp.Or(Forever(object), unreadableLifetime(nil, object))
}

// Misspelt names a key of an object's that is addressed to Sexton and unknown, or returns nil. It may be a wish to keep
// the object. A key that one of the rules names, as in a selector, is known.
func Misspelt(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	for _, marked := range MarksOf(object) {
		unknown := marked.UnknownTo(under)
		if i := slices.IndexFunc(unknown, annotation.Mark.MayKeep); i >= 0 {
			return marked.because(unknown[i])
		}
	}
	return nil
}

// UnknownTo returns the marks that neither Sexton nor one of the rules knows.
func (m Marked) UnknownTo(under []*rules.Common) []annotation.Mark {
	return slices.DeleteFunc(m.Unknown(), func(mark annotation.Mark) bool { return isNamed(under, mark.Key) })
}

// WithoutCopies returns a fact without the annotations that Kubernetes copied from its parent. The parent speaks for
// itself, and may have lost them since.
func WithoutCopies(object *pb.Object) *pb.Object {
	copied := object.GetCopiedAnnotations()
	if len(copied) == 0 {
		return object
	}
	own := proto.CloneOf(object)
	maps.DeleteFunc(own.Annotations, func(key, _ string) bool { return slices.Contains(copied, key) })
	return own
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
