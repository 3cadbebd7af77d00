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
	// Kept, if set, says why the object has no end that can be relied on, as when an annotation cannot be read.
	Kept *ledger.Verdict
}

// LifetimeOf returns an object's lifetime. That comes from Sexton's annotations, else from kube-janitor's if those are
// obeyed, else from the rule. Labels with Sexton's keys can put the end off, and never bring it forward.
func LifetimeOf(rule *Rule, object *pb.Object, obeyed []string) Lifetime {
	life := annotatedLifetime(rule, object, obeyed)
	if life.End.IsZero() {
		return life
	}
	return putOffByLabels(rule, object, life)
}

// ownEnd returns the end that an object's own keys give it, or the zero time. A controller makes its children again and
// again with the same ttl, and so for them only a date counts.
func ownEnd(object *pb.Object) time.Time {
	_, annotated := object.GetAnnotations()[annotation.Expires]
	_, labelled := object.GetLabels()[annotation.Expires]
	if object.GetController() != nil && !annotated && !labelled {
		return time.Time{}
	}
	noRule := &Rule{}
	return putOffByLabels(noRule, object, annotatedLifetime(noRule, object, nil)).End
}

func annotatedLifetime(rule *Rule, object *pb.Object, obeyed []string) Lifetime {
	return lifetimeBy(rule, object.GetCreated().AsTime(), object.GetAnnotations(), obeyed)
}

// putOffByLabels returns the lifetime that an object's labels give it, if that ends later than the one it has.
func putOffByLabels(rule *Rule, object *pb.Object, life Lifetime) Lifetime {
	labels := pickTimes(object.GetLabels())
	if len(labels) == 0 || life.Kept != nil {
		return life
	}
	merged := maps.Clone(labels)
	for key, value := range pickTimes(object.GetAnnotations()) {
		_, labelled := labels[key]
		// The annotations fill in what the labels lack. An annotated date is left out, since it would override every label.
		if !labelled && key != annotation.Expires {
			merged[key] = value
		}
	}
	switch labelled := lifetimeBy(rule, object.GetCreated().AsTime(), merged, nil); {
	case labelled.Kept != nil:
		return Lifetime{Kept: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s (it is labelled so)", labelled.Kept.Message)}
	case labelled.End.After(life.End):
		return Lifetime{End: labelled.End, By: labelled.By + ", as it is labelled"}
	default: // That includes a label of forever, which package policy obeys as a protection.
		return life
	}
}

// pickTimes returns those of some labels or annotations that are among timeKeys.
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

// lifetimeBy returns the lifetime that some annotations give an object that was created at start.
func lifetimeBy(rule *Rule, start time.Time, annotations map[string]string, obeyed []string) Lifetime {
	ttl, hasTTL := annotations[annotation.TTL]
	ttl = strings.TrimSpace(ttl)
	if hasTTL && !isValidTTL(ttl) {
		return unreadable(annotation.TTL, ttl, "a time such as 90m, 24h or 7d, or forever")
	}
	dates := map[string]time.Time{}
	for _, key := range []string{annotation.Expires, annotation.RenewedAt} {
		text, set := annotations[key]
		if !set {
			continue
		}
		date, readable := compat.ParseTime(text, time.RFC3339, time.DateOnly)
		if !readable {
			return unreadable(key, text, "a time such as 2027-01-31T12:00:00Z, or a date such as 2027-01-31")
		}
		dates[key] = date
	}
	if renewed := dates[annotation.RenewedAt]; renewed.After(start) {
		start = renewed
	}
	if end, set := dates[annotation.Expires]; set {
		return Lifetime{End: end, By: annotation.Expires}
	}
	if hasTTL {
		return lasting(start, ttl, annotation.TTL)
	}
	return fallbackLifetime(rule, start, annotations, obeyed)
}

func isValidTTL(ttl string) bool {
	length, err := rules.ParseDuration(ttl)
	return annotation.IsForever(ttl) || (err == nil && length > 0)
}

// fallbackLifetime returns the lifetime of an object that has no ttl or date of Sexton's: kube-janitor's, or else the rule's.
func fallbackLifetime(rule *Rule, start time.Time, annotations map[string]string, obeyed []string) Lifetime {
	janitor := compat.ReadJanitor(start, annotations)
	obeysJanitor := slices.Contains(obeyed, compat.Janitor)
	switch {
	case !janitor.Marked, !obeysJanitor && rule.TTL == "":
		return lasting(start, string(rule.TTL), "the rule's ttl")
	case !obeysJanitor: // The annotation may say forever, and a flag that is forgotten must not delete anything.
		key := compat.Keys(compat.Janitor, annotations)[0]
		return Lifetime{Kept: ledger.Say(ledger.Skipped, ledger.Unsupported,
			"it is kept, since it has %s, which counts only with --compat %s", key, compat.Janitor)}
	case janitor.Refused:
		return Lifetime{Kept: janitor.Unsupported[0]}
	default:
		return Lifetime{End: janitor.End, By: janitor.By}
	}
}

// lasting returns a lifetime of some length. The ttl has been checked, so one that does not parse is "forever" or empty.
func lasting(start time.Time, ttl, by string) Lifetime {
	length, err := rules.ParseDuration(ttl)
	if err != nil {
		return Lifetime{}
	}
	return Lifetime{End: start.Add(length), By: by + " of " + ttl}
}

func unreadable(key, value, want string) Lifetime {
	return Lifetime{Kept: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "it is kept, since %s is %.40q; use %s", key, value, want)}
}
