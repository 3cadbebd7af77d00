package refresh

import (
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// limits are the strictest among some rules.
type limits struct {
	debounce, cooldown, timeout time.Duration
	barePods                    bool
}

func limitsOf(under []*Rule) limits {
	if len(under) == 0 {
		return limits{debounce: DefaultDebounce, timeout: DefaultTimeout}
	}
	l := limits{timeout: under[0].Timeout, barePods: true}
	for _, rule := range under {
		l.debounce, l.cooldown = max(l.debounce, rule.Debounce), max(l.cooldown, rule.Cooldown)
		l.timeout, l.barePods = min(l.timeout, rule.Timeout), l.barePods && rule.BarePods
	}
	return l
}

func (u *use) limits() limits {
	l := limitsOf(u.rules)
	if u.isConfig() && len(u.rules) == 0 {
		l.cooldown = DefaultReloadCooldown
	}
	for _, rule := range u.rules {
		if u.isConfig() {
			l.cooldown = max(l.cooldown, rule.ReloadCooldown)
		}
	}
	return l
}

// leftAlone says why the workload as a whole must not be touched, or returns nil.
func (w *Workload) leftAlone(u *use) *ledger.Verdict {
	if verdict := w.Protection(u.common(), w.Object); verdict != nil {
		return verdict
	}
	switch {
	case u.typo != "" && u.isConfig():
		return ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, `%s is %.40q; use "true", "false", rollout, evict or delete`, annotation.Reload, u.typo)
	case u.typo != "":
		return ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s is %.40q; use auto, rollout, pin, evict, delete or never", annotation.Refresh, u.typo)
	case w.bare() && !limitsOf(u.rules).barePods:
		return ledger.Say(ledger.Skipped, ledger.BarePod, "nothing would recreate this pod, and no rule sets barePods")
	case w.spec().GetPaused():
		return ledger.Say(ledger.Skipped, ledger.DeploymentPaused, "the Deployment is paused")
	case w.Object.GetDeleting():
		return ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is being deleted", ledger.Describe(w.Ref))
	}
	return nil
}

// podLeftAlone says why one pod must not be removed, or returns nil.
func (w *Workload) podLeftAlone(u *use, pod *pb.Object) *ledger.Verdict {
	if verdict := policy.Protected(pod); verdict != nil {
		return verdict
	}
	if w.spec() != nil {
		return nil // the template speaks for its pods
	}
	key, value := annotation.Refresh, refreshValue(pod.GetAnnotations())
	if reload := reloadValue(pod.GetAnnotations()); u.isConfig() && reload != "" {
		key, value = annotation.Reload, reload
	}
	if strings.EqualFold(value, never) {
		return ledger.Say(ledger.Skipped, ledger.NotOptedIn, "%s is annotated %s: %s", ledger.Describe(pod.GetRef()), key, pod.GetAnnotations()[key])
	}
	selected := slices.ContainsFunc(u.rules, func(rule *Rule) bool { return rule.MatchesLabels(pod.GetLabels()) })
	if u.byRule && !selected {
		return ledger.Say(ledger.Skipped, ledger.NotOptedIn, "no rule selects %s", ledger.Describe(pod.GetRef()))
	}
	return nil
}
