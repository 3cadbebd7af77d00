package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// RefreshRule refreshes pods when their image is pushed, or their configuration changes.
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

	Spec RefreshSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// RefreshSpec says which pods to refresh, on what, and how.
type RefreshSpec struct {
	CommonSpec `json:",inline"`
	// Selects pods by their labels.
	// +optional
	Selector Selector `json:"selector,omitzero"`
	// Globs on the fully qualified image name, with or without its tag.
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Images []Glob `json:"images,omitempty"`
	// What causes a refresh: a push of an image, or a change of a ConfigMap or Secret that the pods read.
	// +kubebuilder:default={image}
	// +kubebuilder:validation:MinItems=1
	Triggers []Trigger `json:"triggers,omitempty"`
	// How to refresh. An annotation on the workload or its namespace overrides it.
	// +kubebuilder:default=Auto
	Strategy Strategy `json:"strategy,omitempty"`
	// How many workloads refresh at once. 0 is no limit.
	// +kubebuilder:default=20
	// +kubebuilder:validation:Minimum=0
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
	// How long a change, or a push without a digest, waits for a further one.
	// +kubebuilder:default="2s"
	Debounce Duration `json:"debounce,omitempty"`
	// The least time between two refreshes of a workload. By default none before a push's, and 30s before a change's.
	Cooldown Duration `json:"cooldown,omitempty"`
	// How long a refresh may go without a further ready replacement before it is Stalled.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero"
	Timeout Duration `json:"timeout,omitempty"`
	// Also remove pods that nothing would recreate.
	// +kubebuilder:default=false
	BarePods bool `json:"barePods,omitempty"`
	// Maps a mirror's prefix to the prefix that it mirrors, such as mirror.example.com/ghcr to ghcr.io.
	// +kubebuilder:validation:MaxProperties=64
	Aliases map[string]string `json:"aliases,omitempty"`
	// How often to ask the registry whether a tag has moved. By default it is not asked.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero; leave it out for no polling"
	Poll Duration `json:"poll,omitempty"`
}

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

// What applies to a workload that no rule matches.
const (
	DefaultDebounce       = 2 * time.Second
	DefaultTimeout        = 10 * time.Minute
	DefaultReloadCooldown = 30 * time.Second
)

// ShortestPoll is the least time between two polls of a tag.
const ShortestPoll = time.Second

// Refresh is a compiled RefreshRule.
type Refresh struct {
	Common
	Strategy                    Strategy
	MaxConcurrent               int
	Debounce, Cooldown, Timeout time.Duration
	// ReloadCooldown takes the place of Cooldown before a refresh for a change.
	ReloadCooldown time.Duration
	Triggers       []Trigger
	// Poll is 0 for none.
	Poll     time.Duration
	BarePods bool
	Aliases  []Alias

	selector labels.Selector
	images   ImageGlobs
}

// Selects reports whether pods with these labels are in the rule's scope.
func (r *Refresh) Selects(podLabels map[string]string) bool {
	return r.selector.Matches(labels.Set(podLabels))
}

// MatchesImage reports whether a fully qualified tag is in the rule's scope.
func (r *Refresh) MatchesImage(tag string) bool { return r.images.Match(tag) }

// CompileRefresh compiles the fact of a RefreshRule. The API server has filled in the defaults.
func CompileRefresh(fact *pb.Object) *Refresh {
	var (
		spec RefreshSpec
		c    compiler
	)
	c.decode(fact, &spec)
	c.understands(checkValues(spec))
	rule := &Refresh{
		Common:        c.common(fact, spec.CommonSpec),
		Strategy:      cmp.Or(spec.Strategy, Auto),
		MaxConcurrent: int(spec.MaxConcurrent),
		Debounce:      c.duration("spec.debounce", spec.Debounce, DefaultDebounce),
		Cooldown:      c.duration("spec.cooldown", spec.Cooldown, 0),
		Timeout:       c.duration("spec.timeout", spec.Timeout, DefaultTimeout),
		BarePods:      spec.BarePods,
		selector:      c.selector("spec.selector", spec.Selector),
		images:        ImageGlobs(c.globs("spec.images", spec.Images, checkImageGlob)),
	}
	if rule.ReloadCooldown = rule.Cooldown; spec.Cooldown == "" {
		rule.ReloadCooldown = DefaultReloadCooldown
	}
	if rule.Triggers = spec.Triggers; c.unread {
		rule.Triggers = []Trigger{OnImage, OnConfig}
	} else if len(spec.Triggers) == 0 {
		rule.Triggers = []Trigger{OnImage}
	}
	if slices.Contains(spec.Triggers, OnConfig) {
		c.needs = append(c.needs, Need{Kind: kinds.ConfigMap, Hashed: true})
	}
	if spec.Poll != "" {
		rule.Poll = max(c.duration("spec.poll", spec.Poll, 0), ShortestPoll)
	}
	for _, mirror := range slices.Sorted(maps.Keys(spec.Aliases)) {
		alias, err := newAlias(mirror, spec.Aliases[mirror])
		if err != nil {
			c.fail("spec.aliases", err)
			continue
		}
		rule.Aliases = append(rule.Aliases, alias)
	}
	c.finish(&rule.Common)
	return rule
}

func checkValues(spec RefreshSpec) error {
	if _, known := ParseStrategy(string(spec.Strategy)); !known && spec.Strategy != "" {
		return fmt.Errorf("unknown strategy %q", spec.Strategy)
	}
	if i := slices.IndexFunc(spec.Triggers, func(t Trigger) bool { return t != OnImage && t != OnConfig }); i >= 0 {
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
