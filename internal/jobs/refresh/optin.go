package refresh

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// optIn says which of a workload's images and sources are followed, and on which terms. It reads only the workload, its
// namespace and the rules, so that a worker comes to the same answer as the planner.
type optIn struct{ *Workload }

func (w *Workload) optIn() optIn { return optIn{w} }

// uses returns all that the workload could follow, whether it is opted in or not, in the order of their tracks.
func (o optIn) uses() []*use {
	scope := o.rulesInScope()
	uses := o.imageUses(scope)
	uses = append(uses, o.versionUses(scope, uses)...)
	if sources := o.sourcesUse(scope); sources != nil {
		uses = append(uses, sources)
	}
	slices.SortFunc(uses, compareUses)
	return uses
}

// isPossible is a quick check that rules out most workloads. It needs no pods if there is a template.
func (o optIn) isPossible() bool {
	mayOptIn := func(c choice) bool { return !c.isNever() && (c.value != "" || len(o.rulesInScope()) > 0) }
	return len(o.unsupported()) > 0 || mayOptIn(o.imageChoice()) || mayOptIn(o.reloadChoice()) || mayOptIn(o.followChoice().choice)
}

// rulesInScope returns the rules that select the workload, whatever its images. A rule with a problem counts only if it
// would hold something back.
func (o optIn) rulesInScope() []*Rule {
	labels := o.podTemplate().labels
	return filter(o.Rules, func(rule *Rule) bool {
		counts := rule.Problem == "" || rule.Restrains() || rule.Stage != nil
		return counts && rule.Covers(o.Namespace) && rule.MatchesLabels(labels)
	})
}

// use is a workload's use of one image tag, of the versions that may come after that, or of all its ConfigMaps and Secrets.
type use struct {
	*useKind
	terms
	// names holds the tag's name at its origin, and then its aliases. Sources have none.
	names []string
	// template holds the template's containers that name the tag.
	template []*pb.Container
	pods     []podUse
	// atAdmission is set if its pins are made at admission, and not in the template.
	atAdmission bool
	// follow is set in a use of versions.
	follow follow
}

// podUse is a pod with those of its containers that name the tag. For sources there are none, so every check of what a
// container runs passes.
type podUse struct {
	*pb.Object
	containers []*pb.Container
}

// useKind is what sets the kinds of use apart. Its rows are ofImage, ofVersions and ofSources.
type useKind struct {
	trigger trigger
	// annotation is the key that opts in, and values lists what it takes, for messages.
	annotation, values string
	// canPin is set if the cause can be written into the template as a digest.
	canPin bool
	// limitsUnder returns the limits that some rules set.
	limitsUnder func(under []*Rule) limits
	// podChoice returns the annotation by which a single pod can opt out, and its value.
	podChoice func(annotations map[string]string) (key, value string)
}

func (u *use) image() string { return u.names[0] }

func (u *use) limits() limits { return u.limitsUnder(u.rules) }

// isBetweenPods reports whether only pods could show the use, and there are none at the moment.
func (u *use) isBetweenPods() bool { return len(u.template)+len(u.pods) == 0 }

// useNamed returns the use of an image that has this among its names, or nil.
func useNamed(uses []*use, name string) *use {
	return firstOf(uses, func(u *use) bool { return u.useKind == ofImage && hasName(u.names, name) })
}

// never is the value of an annotation that opts out.
const never = "never"

// choice is what the nearest opt-in annotation says.
type choice struct {
	// value is "" if no annotation has a say.
	value string
	// since is the latest time at which the value can have been set.
	since time.Time
}

func (c choice) isNever() bool { return isNever(c.value) }

func isNever(value string) bool { return strings.EqualFold(value, never) }

// terms is what annotations and rules together say about one use.
type terms struct {
	optedIn bool
	// byRule is set if no annotation has a say.
	byRule bool
	// since is the latest time at which the opt-in can have begun.
	since    time.Time
	strategy Strategy
	// typo is an annotation's value that names no strategy. Such a workload is reported and left alone.
	typo string
	// poll is how often the registry is asked about the tag, or 0 for never.
	poll time.Duration
	// pollTypo is a value of the poll annotation that is no length of time.
	pollTypo string
	// rules holds the rules that apply, the one that decides most first.
	rules []*Rule
}

// newTerms lets an annotation decide whether and how to refresh, and the rules only if there is none. The rules' holds
// and limits apply either way.
func newTerms(under []*Rule, chosen choice) terms {
	t := terms{rules: under, since: chosen.since}
	switch {
	case chosen.isNever():
		return t
	case chosen.value == "":
		return termsByRules(under, chosen.since)
	}
	strategy, known := ParseStrategy(chosen.value)
	t.optedIn = true
	t.strategy = strategy
	if !known {
		t.typo = chosen.value
	}
	return t
}

// termsByRules opts in from the time of the oldest sound rule, with the least intrusive strategy among those.
func termsByRules(under []*Rule, since time.Time) terms {
	t := terms{rules: under}
	var oldest time.Time
	for _, rule := range under {
		if rule.Problem != "" {
			continue
		}
		isFirst := !t.optedIn
		if isFirst || slices.Index(Strategies, rule.Strategy) < slices.Index(Strategies, t.strategy) {
			t.strategy = rule.Strategy
		}
		if isFirst || rule.Changed.Before(oldest) {
			oldest = rule.Changed
		}
		t.optedIn = true
		t.byRule = true
	}
	t.since = later(since, oldest)
	return t
}

// rulesFor returns the rules that have a trigger and match one of some images, the one that decides most first.
func rulesFor(scope []*Rule, on Trigger, images []string) []*Rule {
	return rulesMatching(filter(scope, func(rule *Rule) bool { return slices.Contains(rule.Triggers, on) }), images)
}

func rulesMatching(scope []*Rule, images []string) []*Rule {
	under := filter(scope, func(rule *Rule) bool { return slices.ContainsFunc(images, rule.MatchesImage) })
	slices.SortStableFunc(under, func(a, b *Rule) int { return cmp.Compare(rank(a), rank(b)) })
	return under
}

// rank is lowest for a rule that holds everything back, and otherwise for the one whose strategy wins.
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

// commonRules returns the rules in the form that the checks of all jobs take.
func (t terms) commonRules() []*rules.Common { return rules.Commons(t.rules) }

func (t terms) ruleKeys() []string { return keysOf(t.rules) }

func keysOf(under []*Rule) []string {
	var keys []string
	for _, rule := range under {
		keys = append(keys, rule.Key)
	}
	return keys
}

// limits holds the strictest limits among some rules.
type limits struct {
	debounce, cooldown, timeout time.Duration
	barePods                    bool
}

func limitsOf(under []*Rule) limits {
	if len(under) == 0 {
		return limits{debounce: DefaultDebounce, timeout: DefaultTimeout}
	}
	strictest := limits{timeout: under[0].Timeout, barePods: true}
	for _, rule := range under {
		strictest.debounce = max(strictest.debounce, rule.Debounce)
		strictest.cooldown = max(strictest.cooldown, rule.Cooldown)
		strictest.timeout = min(strictest.timeout, rule.Timeout)
		strictest.barePods = strictest.barePods && rule.BarePods
	}
	return strictest
}
