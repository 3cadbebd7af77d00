package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gobwas/glob"
	"github.com/xhit/go-str2duration/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	strictjson "sigs.k8s.io/json"

	"github.com/sexton-dev/sexton/internal/imagename"
	"github.com/sexton-dev/sexton/internal/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// What applies to a workload that no rule matches.
const (
	DefaultDebounce = 2 * time.Second
	DefaultTimeout  = 10 * time.Minute
)

// Common is the compiled form of CommonSpec.
//
// A rule with a Problem causes nothing. It still restrains, as if each broken field matched everything: a typo in a
// suspended or dry-run rule must not set loose what that rule was meant to hold back.
type Common struct {
	Ref *pb.RuleRef
	// Key is KIND/NAME.
	Key     string
	Changed time.Time
	Problem string
	Mode    Mode
	Suspend bool

	namespaces        globs
	namespaceSelector labels.Selector
}

// Covers reports whether the namespace is in the rule's scope.
func (c *Common) Covers(namespace *pb.Object) bool {
	return c.namespaces.match(namespace.GetRef().GetName()) && c.namespaceSelector.Matches(labels.Set(namespace.GetLabels()))
}

// Names reports whether the rule lists the namespace literally.
func (c *Common) Names(namespace string) bool {
	return c.Problem == "" && slices.ContainsFunc(c.namespaces, func(g *glob.Pattern) bool { return g.String() == namespace })
}

// Refresh is a compiled RefreshRule.
type Refresh struct {
	Common
	Strategy                    Strategy
	MaxConcurrent               int
	Debounce, Cooldown, Timeout time.Duration
	BarePods                    bool
	Aliases                     []Alias

	selector labels.Selector
	images   globs
}

// Selects reports whether pods with these labels are in the rule's scope.
func (r *Refresh) Selects(podLabels map[string]string) bool {
	return r.selector.Matches(labels.Set(podLabels))
}

// MatchesImage reports whether a fully qualified tag is in the rule's scope.
func (r *Refresh) MatchesImage(tag string) bool {
	return r.images.match(tag) || r.images.match(imagename.Repository(tag))
}

// CompileRefresh compiles the fact of a RefreshRule. The API server has filled in the defaults.
func CompileRefresh(fact *pb.Object) *Refresh {
	var (
		spec RefreshSpec
		c    compiler
	)
	unknown, err := strictjson.UnmarshalStrict([]byte(fact.GetRule().GetSpecJson()), &spec)
	if fact.GetRule().GetSpecJson() == "" {
		c.fail("spec", errors.New("is larger than 256 KiB"))
		spec.Suspend = true
	} else if err = errors.Join(append(unknown, err, checkValues(spec))...); err != nil {
		// The CRD is newer than this program, and what it does not understand may be a restraint.
		c.fail("spec", fmt.Errorf("%w; upgrade Sexton", err))
		spec.Suspend = true
	}
	rule := &Refresh{
		Common:        c.common(fact, spec.CommonSpec),
		Strategy:      cmp.Or(spec.Strategy, Auto),
		MaxConcurrent: int(spec.MaxConcurrent),
		Debounce:      c.duration("spec.debounce", spec.Debounce, DefaultDebounce),
		Cooldown:      c.duration("spec.cooldown", spec.Cooldown, 0),
		Timeout:       c.duration("spec.timeout", spec.Timeout, DefaultTimeout),
		BarePods:      spec.BarePods,
		selector:      c.selector("spec.selector", spec.Selector),
		images:        c.globs("spec.images", spec.Images, checkImageGlob),
	}
	for _, mirror := range slices.Sorted(maps.Keys(spec.Aliases)) {
		alias, err := newAlias(mirror, spec.Aliases[mirror])
		if err != nil {
			c.fail("spec.aliases", err)
			continue
		}
		rule.Aliases = append(rule.Aliases, alias)
	}
	rule.Problem = strings.Join(c.problems, "; ")
	return rule
}

func checkValues(spec RefreshSpec) error {
	if !slices.Contains([]Mode{"", Enforce, DryRun}, spec.Mode) {
		return fmt.Errorf("unknown mode %q", spec.Mode)
	}
	if _, known := ParseStrategy(string(spec.Strategy)); !known && spec.Strategy != "" {
		return fmt.Errorf("unknown strategy %q", spec.Strategy)
	}
	if i := slices.IndexFunc(spec.Triggers, func(t Trigger) bool { return t != "image" }); i >= 0 {
		return fmt.Errorf("unknown trigger %q", spec.Triggers[i])
	}
	return nil
}

// Strategies lists the strategies in the order in which they win when rules disagree: the least intrusive first.
var Strategies = []Strategy{Evict, Rollout, Pin, Auto, Delete}

// ParseStrategy reads a strategy in any letter case.
func ParseStrategy(text string) (Strategy, bool) {
	for _, strategy := range Strategies {
		if strings.EqualFold(text, string(strategy)) {
			return strategy, true
		}
	}
	return "", false
}

// ParseDuration reads a Go duration, which may also use d and w.
func ParseDuration(text string) (time.Duration, error) {
	return str2duration.ParseDuration(text)
}

// compiler collects every problem of a spec, so that a user can fix them in one go.
type compiler struct {
	problems []string
}

func (c *compiler) fail(field string, err error) {
	c.problems = append(c.problems, field+": "+err.Error())
}

func (c *compiler) common(fact *pb.Object, spec CommonSpec) Common {
	ref := &pb.RuleRef{
		Kind: fact.GetRef().GetKind(), Name: fact.GetRef().GetName(), Uid: fact.GetRef().GetUid(), Generation: fact.GetGeneration(),
	}
	return Common{
		Ref:               ref,
		Key:               ledger.RuleKey(ref),
		Changed:           fact.GetOptInChanged().AsTime(),
		Mode:              cmp.Or(spec.Mode, Enforce),
		Suspend:           spec.Suspend,
		namespaces:        c.globs("spec.namespaces", spec.Namespaces, checkNamespaceGlob),
		namespaceSelector: c.selector("spec.namespaceSelector", spec.NamespaceSelector),
	}
}

func (c *compiler) duration(field string, text Duration, unset time.Duration) time.Duration {
	if text == "" {
		return unset
	}
	duration, err := ParseDuration(string(text))
	if err != nil {
		c.fail(field, err)
		return unset
	}
	return duration
}

func (c *compiler) selector(field string, spec Selector) labels.Selector {
	converted := metav1.LabelSelector{MatchLabels: spec.MatchLabels}
	for _, requirement := range spec.MatchExpressions {
		converted.MatchExpressions = append(converted.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: requirement.Key, Operator: metav1.LabelSelectorOperator(requirement.Operator), Values: requirement.Values,
		})
	}
	selector, err := metav1.LabelSelectorAsSelector(&converted)
	if err != nil {
		c.fail(field, err)
		return labels.Everything()
	}
	return selector
}
