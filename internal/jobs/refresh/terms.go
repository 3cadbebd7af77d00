package refresh

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/rules"
)

const never = "never"

// terms is what annotations and rules together say about one image of a workload.
type terms struct {
	optedIn bool
	// byRule is set if no annotation has a say.
	byRule bool
	// since is the latest time at which the opt-in can have begun.
	since    time.Time
	strategy Strategy
	// typo is an annotation's value that names no strategy. Such a workload is reported and left alone.
	typo string
	// poll is 0 for none, and pollTypo a value of its annotation that is no length of time.
	poll     time.Duration
	pollTypo string
	// rules holds the rules that apply, the one that decides most first.
	rules []*Rule
}

// podTemplate returns the labels and annotations that the workload gives its pods, and when they last changed.
// Without a template, the oldest pod stands in for it.
func (w *Workload) podTemplate() (labels, annotations map[string]string, changed time.Time) {
	if spec := w.spec(); spec != nil {
		return spec.GetTemplateLabels(), spec.GetTemplateAnnotations(), w.Object.GetOptInChanged().AsTime()
	}
	if len(w.Pods) == 0 {
		return nil, nil, time.Time{}
	}
	return w.Pods[0].GetLabels(), w.Pods[0].GetAnnotations(), w.Pods[0].GetOptInChanged().AsTime()
}

// rulesInScope returns the rules that select the workload, whatever its images.
func (w *Workload) rulesInScope() []*Rule {
	labels, _, _ := w.podTemplate()
	return slices.DeleteFunc(slices.Clone(w.Rules), func(rule *Rule) bool {
		harmless := rule.Problem != "" && !rule.Restrains()
		return harmless || !rule.Covers(w.Namespace) || !rule.MatchesLabels(labels)
	})
}

// choice returns the nearest opt-in annotation's value, and when it can last have been set.
func (w *Workload) choice() (value string, since time.Time) {
	_, _, changed := w.podTemplate()
	if value = w.ownRefreshValue(); value != "" {
		return value, changed
	}
	if value = w.keelChoice(); value != "" {
		return value, later(changed, w.watched)
	}
	return refreshValue(w.Namespace.GetAnnotations()), later(changed, w.Namespace.GetOptInChanged().AsTime())
}

func (w *Workload) ownRefreshValue() string {
	_, template, _ := w.podTemplate()
	return cmp.Or(refreshValue(template), refreshValue(w.Object.GetAnnotations()))
}

func refreshValue(annotations map[string]string) string {
	return strings.TrimSpace(annotations[annotation.Refresh])
}

// mayBeOptedIn is false for most workloads, and needs no pods to say so if there is a template.
func (w *Workload) mayBeOptedIn() bool {
	forPushes, _ := w.choice()
	forChanges, _ := w.reloadChoice()
	return len(w.unsupported()) > 0 || slices.ContainsFunc([]string{forPushes, forChanges}, func(value string) bool {
		return !strings.EqualFold(value, never) && (value != "" || len(w.rulesInScope()) > 0)
	})
}

// rulesFor returns the rules that have a trigger, and match one of some images.
func rulesFor(scope []*Rule, trigger Trigger, images []string) []*Rule {
	under := slices.DeleteFunc(slices.Clone(scope), func(rule *Rule) bool {
		return !slices.Contains(rule.Triggers, trigger) || !slices.ContainsFunc(images, rule.MatchesImage)
	})
	slices.SortStableFunc(under, func(a, b *Rule) int { return cmp.Compare(rank(a), rank(b)) })
	return under
}

func (w *Workload) termsFor(scope []*Rule, names []string) terms {
	if names[0] == configTrack {
		return terms{} // it has no sources left
	}
	value, since := w.choice()
	t := newTerms(rulesFor(scope, OnImage, names), value, since)
	t.poll, t.pollTypo = w.pollInterval(t.rules)
	return t
}

// newTerms takes the value of the annotation that has a say, or "".
func newTerms(under []*Rule, value string, since time.Time) terms {
	t := terms{rules: under, since: since}
	if strings.EqualFold(value, never) {
		return t
	}
	if value != "" {
		var known bool
		if t.strategy, known = ParseStrategy(value); !known {
			t.typo = value
		}
		t.optedIn = true
		return t
	}
	var first time.Time
	for _, rule := range t.rules {
		if rule.Problem != "" {
			continue
		}
		if !t.optedIn || slices.Index(Strategies, rule.Strategy) < slices.Index(Strategies, t.strategy) {
			t.strategy = rule.Strategy
		}
		if !t.optedIn || rule.Changed.Before(first) {
			first = rule.Changed
		}
		t.optedIn, t.byRule = true, true
	}
	t.since = later(since, first)
	return t
}

// pollInterval goes by the nearest annotation, or else by the rule that polls most often.
func (w *Workload) pollInterval(under []*Rule) (interval time.Duration, typo string) {
	_, template, _ := w.podTemplate()
	for _, annotations := range []map[string]string{template, w.Object.GetAnnotations(), w.Namespace.GetAnnotations()} {
		value := strings.TrimSpace(annotations[annotation.Poll])
		switch parsed, err := rules.ParseDuration(value); {
		case value == "":
		case strings.EqualFold(value, never):
			return 0, ""
		case err != nil || parsed < ShortestPoll:
			return 0, value
		default:
			return parsed, ""
		}
	}
	interval = w.keel().Poll
	for _, rule := range under {
		if rule.Poll > 0 && rule.Problem == "" {
			interval = min(cmp.Or(interval, rule.Poll), rule.Poll)
		}
	}
	return interval, ""
}

// rank puts first the rule that holds everything back, or else the one whose strategy wins.
func rank(rule *Rule) int {
	switch {
	case rule.Suspend:
		return -3
	case rule.Mode == rules.DryRun:
		return -2
	case rule.Mode == rules.Approve:
		return -1
	default:
		return slices.Index(Strategies, rule.Strategy)
	}
}

func (t terms) common() []*rules.Common {
	var common []*rules.Common
	for _, rule := range t.rules {
		common = append(common, &rule.Common)
	}
	return common
}

func (t terms) ruleKeys() []string {
	var keys []string
	for _, rule := range t.rules {
		keys = append(keys, rule.Key)
	}
	return keys
}
