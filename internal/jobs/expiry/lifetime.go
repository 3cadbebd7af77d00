package expiry

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// timeKeys lists the keys that say when an object's time is up.
var timeKeys = []string{annotation.TTL, annotation.Expires, annotation.RenewedAt}

// Lifetime is when an object's time is up.
type Lifetime struct {
	// End is the zero time for never, and By says what sets it.
	End time.Time
	By  string
	// Unreadable, if set, says why the object is kept whatever the rest may say.
	Unreadable *ledger.Verdict
}

// LifetimeOf goes by Sexton's annotations, else by kube-janitor's if those are obeyed, else by the rule. The same keys as
// labels can put that end off, and never bring it forward.
func LifetimeOf(rule *Rule, object *pb.Object, obeyed []string) Lifetime {
	life := lifetimeBy(rule, object.GetCreated().AsTime(), object.GetAnnotations(), obeyed)
	if life.End.IsZero() {
		return life
	}
	return putOffByLabels(rule, object, life)
}

// OwnEnd returns the end that an object's own keys give it, or the zero time. A controller makes its children again and
// again with the same ttl, and so for them only a date counts.
func OwnEnd(object *pb.Object) time.Time {
	_, annotated := object.GetAnnotations()[annotation.Expires]
	_, labelled := object.GetLabels()[annotation.Expires]
	if object.GetController() != nil && !annotated && !labelled {
		return time.Time{}
	}
	none := &Rule{}
	return putOffByLabels(none, object, lifetimeBy(none, object.GetCreated().AsTime(), object.GetAnnotations(), nil)).End
}

func putOffByLabels(rule *Rule, object *pb.Object, life Lifetime) Lifetime {
	labels := pickTimes(object.GetLabels())
	if len(labels) == 0 || life.Unreadable != nil {
		return life
	}
	merged := maps.Clone(labels)
	for key, value := range pickTimes(object.GetAnnotations()) {
		_, labelled := labels[key]
		if !labelled && key != annotation.Expires { // That would win over every label.
			merged[key] = value
		}
	}
	switch labelled := lifetimeBy(rule, object.GetCreated().AsTime(), merged, nil); {
	case labelled.Unreadable != nil:
		return Lifetime{Unreadable: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s (it is labelled so)", labelled.Unreadable.Message)}
	case labelled.End.After(life.End):
		return Lifetime{End: labelled.End, By: labelled.By + ", as it is labelled"}
	default: // A label of forever is a protection.
		return life
	}
}

func pickTimes(all map[string]string) (picked map[string]string) {
	for _, key := range timeKeys {
		if value, set := all[key]; set {
			if picked == nil {
				picked = map[string]string{}
			}
			picked[key] = value
		}
	}
	return picked
}

// statesLifetime reports whether an object says anything of its own about when its time is up.
func statesLifetime(object *pb.Object) bool {
	annotations := object.GetAnnotations()
	return len(pickTimes(annotations))+len(pickTimes(object.GetLabels()))+len(compat.Keys(compat.Janitor, annotations)) > 0
}

func lifetimeBy(rule *Rule, start time.Time, annotations map[string]string, obeyed []string) Lifetime {
	ttl, hasTTL := annotations[annotation.TTL]
	ttl = strings.TrimSpace(ttl)
	if length, err := rules.ParseDuration(ttl); hasTTL && !annotation.IsForever(ttl) && (err != nil || length <= 0) {
		return unreadable(annotation.TTL, ttl, "a time such as 90m, 24h or 7d, or forever")
	}
	times := map[string]time.Time{}
	for _, key := range []string{annotation.Expires, annotation.RenewedAt} {
		if text, set := annotations[key]; set {
			if times[key], set = compat.ParseTime(text, time.RFC3339, time.DateOnly); !set {
				return unreadable(key, text, "a time such as 2027-01-31T12:00:00Z, or a date such as 2027-01-31")
			}
		}
	}
	if renewed := times[annotation.RenewedAt]; renewed.After(start) {
		start = renewed
	}
	if end, set := times[annotation.Expires]; set {
		return Lifetime{End: end, By: annotation.Expires}
	} else if hasTTL {
		return lasting(start, ttl, annotation.TTL)
	}
	switch janitor, obeys := compat.ReadJanitor(start, annotations), slices.Contains(obeyed, compat.Janitor); {
	case !janitor.Marked || !obeys && rule.TTL == "":
		return lasting(start, string(rule.TTL), "the rule's ttl")
	case !obeys: // it may say forever, and a flag that is forgotten must not delete anything
		return Lifetime{Unreadable: ledger.Say(ledger.Skipped, ledger.Unsupported, "it is kept, since it has %s, which counts only with --compat %s",
			compat.Keys(compat.Janitor, annotations)[0], compat.Janitor)}
	case janitor.Refused:
		return Lifetime{Unreadable: janitor.Unsupported[0]}
	default:
		return Lifetime{End: janitor.End, By: janitor.By}
	}
}

// lasting takes a ttl that has been checked, so one that does not parse is forever or none.
func lasting(start time.Time, ttl, by string) Lifetime {
	length, err := rules.ParseDuration(ttl)
	if err != nil {
		return Lifetime{}
	}
	return Lifetime{End: start.Add(length), By: by + " of " + ttl}
}

func unreadable(key, value, want string) Lifetime {
	return Lifetime{Unreadable: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "it is kept, since %s is %.40q; use %s", key, value, want)}
}
