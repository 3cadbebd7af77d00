// +groupName=sexton.dev
// +versionName=v1alpha1

package refresh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// RefreshRule refreshes pods when their image is pushed, a new version of it comes, or their configuration changes.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sexton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.strategy`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.counts.matched`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.counts.waiting`
// +kubebuilder:printcolumn:name="On Hold",type=integer,JSONPath=`.status.counts.held`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type RefreshRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status rules.Status `json:"status,omitzero"`
}

// Spec says which pods to refresh, on what, and how.
type Spec struct {
	rules.CommonSpec `json:",inline"`
	// Selects pods by their labels.
	// +optional
	Selector rules.Selector `json:"selector,omitzero"`
	// Globs on the fully qualified image name, with or without its tag.
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Images []rules.Glob `json:"images,omitempty"`
	// What causes a refresh: a push of an image, or a change of a ConfigMap or Secret that the pods read.
	// +kubebuilder:default={image}
	// +kubebuilder:validation:MinItems=1
	Triggers []Trigger `json:"triggers,omitempty"`
	// Which keys of a ConfigMap or Secret count for a reload: All, which is the default, or only those Used by the pods.
	Keys Keys `json:"keys,omitempty"`
	// How to refresh. An annotation on the workload or its namespace overrides it.
	// +kubebuilder:default=Auto
	Strategy Strategy `json:"strategy,omitempty"`
	// How many workloads refresh at once. 0 is no limit.
	// +kubebuilder:default=20
	// +kubebuilder:validation:Minimum=0
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
	// How long a change, or a push without a digest, waits for a further one.
	// +kubebuilder:default="2s"
	Debounce rules.Duration `json:"debounce,omitempty"`
	// The least time between two refreshes of a workload. By default none before a push's, and 30s before a change's.
	Cooldown rules.Duration `json:"cooldown,omitempty"`
	// How long a refresh may go without a further ready replacement before it is Stalled.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero"
	Timeout rules.Duration `json:"timeout,omitempty"`
	// Also remove pods that nothing would recreate.
	// +kubebuilder:default=false
	BarePods bool `json:"barePods,omitempty"`
	// Maps a mirror's prefix to the prefix that it mirrors, such as mirror.example.com/ghcr to ghcr.io.
	// +kubebuilder:validation:MaxProperties=64
	Aliases map[string]string `json:"aliases,omitempty"`
	// How often to ask the registry whether a tag has moved. By default it is not asked.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero; leave it out for no polling"
	Poll rules.Duration `json:"poll,omitempty"`
	// The other tags of their repositories that containers move to: semver:RANGE, glob:PATTERN or regexp:EXPRESSION. By default none.
	// +kubebuilder:validation:MaxLength=256
	Follow string `json:"follow,omitempty"`
	// Holds each push until the workloads of another rule have been ready on it.
	After *After `json:"after,omitempty"`
	// What to do about a push that stalls: Hold, which is the default, or Rollback to the image that ran before.
	OnStall OnStall `json:"onStall,omitempty"`
}

// After names the stage that comes before a rule's workloads.
type After struct {
	// The name of a RefreshRule.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Rule string `json:"rule"`
	// The name of its cluster. By default it is this one.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Cluster string `json:"cluster,omitempty"`
	// How long its workloads must have stayed ready. By default no time.
	Soak rules.Duration `json:"soak,omitempty"`
}

// OnStall says what is done about a push that stalls. As with Keys, the CRD sets no default.
// +kubebuilder:validation:Enum=Hold;Rollback
type OnStall string

// The choices for a stall.
const (
	HoldOnStall     OnStall = "Hold"
	RollbackOnStall OnStall = "Rollback"
)

// Strategy is a way to refresh a workload.
// +kubebuilder:validation:Enum=Auto;Rollout;Pin;Evict;Delete
type Strategy string

// The strategies.
const (
	Auto    Strategy = "Auto"
	Rollout Strategy = "Rollout"
	Pin     Strategy = "Pin"
	Evict   Strategy = "Evict"
	Delete  Strategy = "Delete"
)

// Trigger is a kind of change that causes a refresh.
// +kubebuilder:validation:Enum=image;config
type Trigger string

// The triggers.
const (
	OnImage  Trigger = "image"
	OnConfig Trigger = "config"
)

// Keys says which keys of a source cause a reload. The CRD sets no default, since a release that lacks the field would
// then refuse every rule.
// +kubebuilder:validation:Enum=All;Used
type Keys string

// The choices of keys.
const (
	AllKeys  Keys = "All"
	UsedKeys Keys = "Used"
)

// What applies to a workload that no rule matches.
const (
	DefaultDebounce       = 2 * time.Second
	DefaultTimeout        = 10 * time.Minute
	DefaultReloadCooldown = 30 * time.Second
)

// ShortestPoll is the least time between two polls of a tag.
const ShortestPoll = time.Second

// RuleKind is the name of the job's kind of rule.
const RuleKind = "RefreshRule"

var ruleKind = &rules.Kind{
	Name:      RuleKind,
	Traits:    rules.Traits{Essential: true},
	Narrowing: []string{"images", "after"},
	Tempering: []string{"triggers", "keys", "strategy", "maxConcurrent", "debounce", "cooldown", "timeout", "after.cluster", "after.soak"},
	Compiler:  compile,
}

// Compile compiles the fact of one of the job's rules.
func Compile(fact *pb.Object) *Rule { return ruleKind.Compile(fact).(*Rule) }

// RulesIn returns the job's rules in a set, sorted by name.
func RulesIn(set *rules.Set) []*Rule { return rules.Of[*Rule](set, RuleKind) }

// Rule is a compiled RefreshRule. It has no Targets, since its selector is for the pods of a workload of any kind.
type Rule struct {
	rules.Common
	Strategy                    Strategy
	MaxConcurrent               int
	Debounce, Cooldown, Timeout time.Duration
	// ReloadCooldown takes the place of Cooldown before a refresh for a change.
	ReloadCooldown time.Duration
	Triggers       []Trigger
	Keys           Keys
	// Poll is 0 if the registry is not asked.
	Poll     time.Duration
	BarePods bool
	Aliases  []Alias
	// Follow is nil if the rule moves no container, and Stage is nil if it waits for none.
	Follow versions.Policy
	Stage  *Stage
	// OnStall is empty if the rule leaves that to others.
	OnStall OnStall

	images imagename.Globs
}

// MatchesImage reports whether a fully qualified tag is in the rule's scope.
func (r *Rule) MatchesImage(tag string) bool { return r.images.Match(tag) }

func compile(c *rules.Compiler) rules.Rule {
	var spec Spec
	c.Decode(&spec)
	if err := checkValues(spec); err != nil {
		c.FailAsTooNew(err)
	}
	rule := &Rule{
		Common:         c.Common(spec.CommonSpec),
		Strategy:       cmp.Or(spec.Strategy, Auto),
		MaxConcurrent:  int(spec.MaxConcurrent),
		Debounce:       c.Duration("spec.debounce", spec.Debounce, DefaultDebounce),
		Cooldown:       c.Duration("spec.cooldown", spec.Cooldown, 0),
		Timeout:        c.Duration("spec.timeout", spec.Timeout, DefaultTimeout),
		ReloadCooldown: DefaultReloadCooldown,
		Triggers:       compileTriggers(c, spec.Triggers),
		Keys:           cmp.Or(spec.Keys, AllKeys),
		BarePods:       spec.BarePods,
		Follow:         compileFollow(c, spec.Follow),
		OnStall:        spec.OnStall,
	}
	rule.Labels = c.Selector("spec.selector", spec.Selector)
	images, err := imagename.CompileGlobs(spec.Images)
	if err != nil {
		c.Fail("spec.images", err)
	}
	rule.images = images
	if spec.Cooldown != "" {
		rule.ReloadCooldown = rule.Cooldown
	}
	if spec.Poll != "" {
		rule.Poll = max(c.Duration("spec.poll", spec.Poll, 0), ShortestPoll)
	}
	rule.Aliases = compileAliases(c, spec.Aliases)
	if after := spec.After; after != nil {
		soak := c.Duration("spec.after.soak", after.Soak, 0)
		rule.Stage = &Stage{Cluster: cmp.Or(after.Cluster, c.Cluster()), Rule: after.Rule, Soak: soak}
		rule.Consults = []string{rule.Stage.Cluster}
	}
	return rule
}

func compileFollow(c *rules.Compiler, written string) versions.Policy {
	if written = strings.TrimSpace(written); written == "" {
		return nil
	}
	follow, err := versions.Parse(written)
	if err != nil {
		c.Fail("spec.follow", fmt.Errorf("%.60q %.300w", written, err))
	}
	return follow
}

func compileTriggers(c *rules.Compiler, written []Trigger) []Trigger {
	if slices.Contains(written, OnConfig) {
		c.Need(rules.Need{Kind: kinds.ConfigMap, Hashed: true})
	}
	switch {
	case c.HasUnreadParts():
		return []Trigger{OnImage, OnConfig}
	case len(written) == 0:
		return []Trigger{OnImage}
	default:
		return written
	}
}

func compileAliases(c *rules.Compiler, written map[string]string) (aliases []Alias) {
	for _, mirror := range slices.Sorted(maps.Keys(written)) {
		alias, err := newAlias(mirror, written[mirror])
		if err != nil {
			c.Fail("spec.aliases", err)
			continue
		}
		aliases = append(aliases, alias)
	}
	return aliases
}

func checkValues(spec Spec) error {
	if _, known := ParseStrategy(string(spec.Strategy)); !known && spec.Strategy != "" {
		return fmt.Errorf("unknown strategy %q", spec.Strategy)
	}
	if i := slices.IndexFunc(spec.Triggers, func(t Trigger) bool { return t != OnImage && t != OnConfig }); i >= 0 {
		return fmt.Errorf("unknown trigger %q", spec.Triggers[i])
	}
	if !slices.Contains([]Keys{"", AllKeys, UsedKeys}, spec.Keys) {
		return fmt.Errorf("unknown keys %q", spec.Keys)
	}
	if !slices.Contains([]OnStall{"", HoldOnStall, RollbackOnStall}, spec.OnStall) {
		return fmt.Errorf("unknown onStall %q", spec.OnStall)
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
