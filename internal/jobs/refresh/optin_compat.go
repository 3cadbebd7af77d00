package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// This file reads the annotations of Keel and Reloader, for the watchers that run with --compat.

// obeys reports whether another tool's annotations count on this workload.
func (o optIn) obeys(tool string) bool {
	return o.hasWritableTemplate() && slices.Contains(o.Compat, tool)
}

// keel returns what the workload asks of Keel. That is nothing if it has Sexton's own annotation.
func (o optIn) keel() *compat.KeelTerms {
	if o.keelTerms != nil {
		return o.keelTerms
	}
	o.keelTerms = &compat.KeelTerms{}
	if o.obeys(compat.Keel) && o.ownRefreshValue() == "" && o.ownFollowValue() == "" {
		*o.keelTerms = compat.ReadKeel(o.Object.GetLabels(), o.Object.GetAnnotations())
	}
	return o.keelTerms
}

// keelValue returns the value of sexton.dev/refresh that Keel's annotations amount to, or "".
func (o optIn) keelValue() string {
	switch keel := o.keel(); {
	case keel.Never || keel.Refused:
		return never
	case keel.Refresh && o.spec().GetOnDelete():
		// Auto would evict the pods here, and Keel never removes a pod itself.
		return string(Rollout)
	case keel.Refresh:
		return string(Auto)
	default:
		return ""
	}
}

// reloader returns what the workload asks of Reloader.
func (o optIn) reloader() *compat.ReloaderTerms {
	if o.reloaderTerms != nil {
		return o.reloaderTerms
	}
	o.reloaderTerms = &compat.ReloaderTerms{}
	if o.obeys(compat.Reloader) {
		*o.reloaderTerms = compat.ReadReloader(o.Object.GetAnnotations(), o.spec().GetTemplateAnnotations())
	} else if slices.Contains(o.Compat, compat.Reloader) {
		// The workload's own annotations do not count, but those on a source hold for any owner.
		*o.reloaderTerms = compat.ReadReloader(nil, nil)
	}
	return o.reloaderTerms
}

// unsupported returns the verdicts on what other tools have been asked for, or have begun, and Sexton does not do.
func (o optIn) unsupported() []*ledger.Verdict {
	if pause := o.reloadersPause(); pause != nil {
		return append([]*ledger.Verdict{pause}, o.unhonoured()...)
	}
	return o.unhonoured()
}

// unhonoured returns the verdicts on other tools' annotations that Sexton does not honour.
func (o optIn) unhonoured() []*ledger.Verdict {
	ofKeel := o.keel().Unsupported
	if o.ownReloadValue() != "" {
		return ofKeel
	}
	if !o.hasWritableTemplate() && slices.Contains(o.Compat, compat.Reloader) {
		if keys := compat.Keys(compat.Reloader, o.podTemplate().annotations); len(keys) > 0 {
			return []*ledger.Verdict{ledger.Say(ledger.Skipped, ledger.Unsupported, "%s counts only for a %s; %s would evict these pods",
				keys[0], kinds.Workloads.Rollable().Names(), annotation.Reload)}
		}
	}
	return slices.Concat(ofKeel, o.reloader().Unsupported)
}

var notOptedIn = ledger.Say(ledger.Skipped, ledger.NotOptedIn, "no annotation or rule opts it in")

// whyNot says why an image is not opted in. It names Keel's annotation if that is the cause.
func (o optIn) whyNot() *ledger.Verdict {
	if o.keel().Refused {
		return o.keel().Unsupported[0]
	}
	return notOptedIn
}
