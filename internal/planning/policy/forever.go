package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// goByLifetime reports whether one of the rules deletes objects keptBy their time is up.
func goByLifetime(under []*rules.Common) bool {
	return slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.GoesByLifetime })
}

// forever says how an object asks never to expire, or returns nil.
func forever(object *pb.Object) *ledger.Verdict {
	for _, marked := range MarksOf(object) {
		if mark, found := marked.Forever(); found {
			return ledger.Say(ledger.Skipped, ledger.Protected, "%s is %s %s=%s", marked.Describe(), mark.How(), mark.Key,
				strings.TrimSpace(mark.Value))
		}
	}
	return nil
}

// foreverForAnyTool is forever that also counts kube-janitor's annotation, and a lifetime that cannot be read. It is for a
// target's ancestors and contents. The target's own lifetime is read by the rule that goes by it.
func foreverForAnyTool(object *pb.Object) *ledger.Verdict {
	return cmp.Or(ForeverForJanitor(object), forever(object), unreadableLifetime(nil, object))
}

// ForeverForJanitor says that an object asks kube-janitor never to delete it, or returns nil.
func ForeverForJanitor(object *pb.Object) *ledger.Verdict {
	janitor := compat.ReadJanitor(object.GetCreated().AsTime(), object.GetAnnotations())
	_, hasTTL := object.GetAnnotations()[annotation.TTL]
	_, hasEnd := object.GetAnnotations()[annotation.Expires]
	janitorSaysForever := janitor.Marked && !janitor.Refused && janitor.End.IsZero()
	if janitorSaysForever && !hasTTL && !hasEnd { // Sexton's own annotations override kube-janitor's.
		return ledger.Say(ledger.Skipped, ledger.Protected, "%s is annotated never to expire, for kube-janitor",
			ledger.Describe(object.GetRef()))
	}
	return nil
}

// unreadableLifetime names a lifetime that cannot be read, or returns nil. It may be meant as forever, and so keeps an
// object wherever that would.
func unreadableLifetime(under []*rules.Common, object *pb.Object) *ledger.Verdict {
	for _, marked := range MarksOf(object) {
		for _, key := range []string{annotation.TTL, annotation.Expires, annotation.RenewedAt} {
			if mark, found := marked.unreadable(under, key); found {
				return ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s is %s %s=%.40q, which Sexton cannot read",
					marked.Describe(), mark.How(), key, mark.Value)
			}
		}
	}
	return nil
}

// unreadable returns the annotation or label with a lifetime's key, if its value cannot be read. A label that one of the
// rules selects by is no lifetime.
func (m Marked) unreadable(under []*rules.Common, key string) (mark annotation.Mark, found bool) {
	if value, set := m.Annotations[key]; set && !isReadable(key, value) {
		return annotation.Mark{Key: key, Value: value}, true
	}
	if value, set := m.Labels[key]; set && !isReadable(key, value) && !isNamed(under, key) {
		return annotation.Mark{Key: key, Value: value, Label: true}, true
	}
	return annotation.Mark{}, false
}

func isReadable(key, value string) bool {
	if key != annotation.TTL {
		_, readable := compat.ParseTime(value, time.RFC3339, time.DateOnly)
		return readable
	}
	length, err := rules.ParseDuration(strings.TrimSpace(value))
	return annotation.IsForever(value) || (err == nil && length > 0)
}
