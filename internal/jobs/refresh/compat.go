package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/ledger"
)

func (w *Workload) obeys(tool string) bool { return w.hasRollouts() && slices.Contains(w.Compat, tool) }

// keel returns what the workload asks of Keel. Sexton's own annotation on it comes first.
func (w *Workload) keel() *compat.KeelTerms {
	if w.keelTerms == nil {
		if w.keelTerms = (&compat.KeelTerms{}); w.obeys(compat.Keel) && w.ownRefreshValue() == "" {
			*w.keelTerms = compat.ReadKeel(w.Object.GetLabels(), w.Object.GetAnnotations())
		}
	}
	return w.keelTerms
}

// keelChoice returns the value of sexton.dev/refresh that this comes to, or "". Keel never removes a pod itself.
func (w *Workload) keelChoice() string {
	switch keel := w.keel(); {
	case keel.Never || keel.Refused:
		return never
	case keel.Refresh && w.spec().GetOnDelete():
		return string(Rollout)
	case keel.Refresh:
		return string(Auto)
	default:
		return ""
	}
}

// reloader returns what the workload asks of Reloader.
func (w *Workload) reloader() *compat.ReloaderTerms {
	if w.reloaderTerms == nil {
		if w.reloaderTerms = (&compat.ReloaderTerms{}); w.obeys(compat.Reloader) {
			*w.reloaderTerms = compat.ReadReloader(w.Object.GetAnnotations(), w.spec().GetTemplateAnnotations())
		} else if slices.Contains(w.Compat, compat.Reloader) { // what a source says of itself holds for any owner
			*w.reloaderTerms = compat.ReadReloader(nil, nil)
		}
	}
	return w.reloaderTerms
}

// unsupported returns the verdicts on other tools' annotations that Sexton does not honour.
func (w *Workload) unsupported() []*ledger.Verdict {
	all := w.keel().Unsupported
	if w.ownReloadValue() != "" {
		return all
	}
	_, template, _ := w.podTemplate()
	if keys := compat.Keys(compat.Reloader, template); len(keys) > 0 && !w.hasRollouts() && slices.Contains(w.Compat, compat.Reloader) {
		return []*ledger.Verdict{ledger.Say(ledger.Skipped, ledger.Unsupported, "%s counts only for a Deployment, StatefulSet or DaemonSet; %s would evict these pods", keys[0], annotation.Reload)}
	}
	return slices.Concat(all, w.reloader().Unsupported)
}

// whyNotOptedIn names another tool's annotation, if that is why.
func (w *Workload) whyNotOptedIn() *ledger.Verdict {
	if w.keel().Refused {
		return w.keel().Unsupported[0]
	}
	return notOptedIn
}
