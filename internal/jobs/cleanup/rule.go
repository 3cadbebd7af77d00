// +groupName=sexton.dev
// +versionName=v1alpha1

package cleanup

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gobwas/glob"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/expression"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
)

// CleanupRule deletes objects that have been in some state, unused or idle for long enough.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sexton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="For",type=string,JSONPath=`.spec.for`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.counts.matched`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.counts.waiting`
// +kubebuilder:printcolumn:name="On Hold",type=integer,JSONPath=`.status.counts.held`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CleanupRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status rules.Status `json:"status,omitzero"`
}

// Spec says which objects are cleaned up, and when.
// +kubebuilder:validation:XValidation:rule="has(self.when) || self.unused || self.idle",message="one of when, unused and idle is required"
// +kubebuilder:validation:XValidation:rule="!self.unused || self.kinds.all(k, k.apiVersion == 'v1' && k.kind in ['ConfigMap', 'Secret', 'PersistentVolumeClaim', 'ServiceAccount', 'Service', 'Namespace'])",message="unused is only for the kinds ConfigMap, Secret, PersistentVolumeClaim, ServiceAccount, Service and Namespace, of v1"
// +kubebuilder:validation:XValidation:rule="!self.idle || self.kinds.all(k, k.apiVersion == 'v1' && k.kind == 'Namespace')",message="idle is only for the kind Namespace, of v1"
// +kubebuilder:validation:XValidation:rule="self.mode != 'Enforce' || self.irreversible || !self.kinds.exists(k, !k.apiVersion.contains('/') && k.kind in ['Secret', 'PersistentVolumeClaim', 'PersistentVolume', 'Namespace'] || k.apiVersion.startsWith('apiextensions.k8s.io/') && k.kind == 'CustomResourceDefinition')",message="sexton undo cannot bring back what goes with a Secret, a claim, a volume, a Namespace or a CRD, so Enforce on those needs irreversible: true"
type Spec struct {
	rules.DeletingSpec       `json:",inline"`
	rules.RequiredNamespaces `json:",inline"`

	// The kinds whose objects are cleaned up.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Kinds []rules.KindRef `json:"kinds"`
	// Selects objects by their labels.
	// +optional
	Selector rules.Selector `json:"selector,omitzero"`
	// A CEL expression that is true of an object that is to go, such as object.status.phase == 'Failed'. One of when,
	// unused and idle is required, and all that are set must hold. Messages quote a // comment on its first line in its place.
	When Expression `json:"when,omitempty"`
	// Takes only objects that nothing refers to. It is for ConfigMaps, Secrets, PersistentVolumeClaims, ServiceAccounts,
	// Services and Namespaces.
	// +kubebuilder:default=false
	Unused bool `json:"unused,omitempty"`
	// With unused: globs on the API groups whose custom resources are searched for an object's name.
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Search []rules.Glob `json:"search"`
	// Takes only Namespaces in which no workload was created, deleted or given a new spec.
	// +kubebuilder:default=false
	Idle bool `json:"idle,omitempty"`
	// How long that must have been true, without a break.
	For rules.Duration `json:"for"`
	// A CEL expression for the time from which `for` counts, such as timestamp(object.spec.renewTime). By default it
	// counts from when Sexton first saw that the rule holds.
	Since Expression `json:"since,omitempty"`
	// Spares the newest of the objects that would go.
	Keep *Keep `json:"keep,omitempty"`
	// Enforce on Secrets, PersistentVolumeClaims, PersistentVolumes, Namespaces or CRDs needs true.
	// +kubebuilder:default=false
	Irreversible bool `json:"irreversible,omitempty"`
}

// Expression is written in CEL, and sees `object`.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=4096
type Expression string

// Keep says how many objects are spared.
type Keep struct {
	// How many, by the time of their creation, of each kind in each namespace.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Newest int32 `json:"newest"`
	// If set, that many are spared for each value of this label.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	ByLabel string `json:"byLabel,omitempty"`
}

// RuleKind is the name of the job's kind of rule.
const RuleKind = "CleanupRule"

var ruleKind = &rules.Kind{
	Name:      RuleKind,
	Traits:    rules.Traits{Deletes: true, GoesByLifetime: true},
	Narrowing: []string{"when", "unused", "idle", "keep", "keep.byLabel"},
	Tempering: []string{"since"},
	Compiler:  compile,
}

// RulesIn returns the job's rules in a set, sorted by name.
func RulesIn(set *rules.Set) []*Rule { return rules.Of[*Rule](set, RuleKind) }

// Rule is a compiled CleanupRule.
type Rule struct {
	rules.Deleting
	// When and Since are nil if the spec has none.
	When, Since  *expression.Expression
	Unused, Idle bool
	For          time.Duration
	// KeepNewest is 0 if nothing is spared. KeepByLabel is "" if each namespace is one group.
	KeepNewest  int
	KeepByLabel string

	// conditions holds the field with the result of When and Since, by the key of each of the Targets.
	conditions map[string]fieldpath.Field
	search     usage.Groups
}

// irreversibleKinds holds the keys of the kinds whose delete loses what no copy of the object has.
var irreversibleKinds = []string{kinds.Secret, kinds.Claim, kinds.Volume, kinds.Namespace, kinds.CRD}

func compile(c *rules.Compiler) rules.Rule {
	var spec Spec
	c.Decode(&spec)
	rule := &Rule{
		Deleting: c.Deleting(spec.DeletingSpec, spec.Namespaces, "0s"),
		When:     compileExpression(c, "spec.when", spec.When, expression.Boolean),
		Since:    compileExpression(c, "spec.since", spec.Since, expression.Time),
		Unused:   spec.Unused,
		Idle:     spec.Idle,
		For:      c.Duration("spec.for", spec.For, 0),
		search:   compileSearch(c, spec.Search),
	}
	// With since, the object says how long it has been so. But only time can tell that a Namespace is idle.
	if spec.Since == "" || spec.Idle {
		rule.Grace = rule.For
		rule.LongGrace = true
	}
	rule.Labels = c.Selector("spec.selector", spec.Selector)
	rule.Targets = c.Targets("spec.kinds", spec.Kinds)
	if spec.Keep != nil {
		rule.KeepNewest = int(spec.Keep.Newest)
		rule.KeepByLabel = spec.Keep.ByLabel
	}
	if rule.KeepByLabel != "" {
		c.CheckKey("spec.keep.byLabel", rule.KeepByLabel)
	}
	checkLimits(c, spec, rule.Targets)
	rule.needFields(c)
	return rule
}

func compileExpression(c *rules.Compiler, field string, text Expression, result expression.Result) *expression.Expression {
	if text == "" {
		return nil
	}
	compiled, err := expression.Compile(field, string(text), result)
	if err != nil {
		c.Fail(field, err)
	}
	return compiled
}

func compileSearch(c *rules.Compiler, groups []rules.Glob) (compiled usage.Groups) {
	if groups == nil { // Only an edited CRD leaves out the default. An empty list searches nothing.
		groups = []rules.Glob{"*"}
	}
	for _, text := range groups {
		pattern, err := glob.Compile(string(text))
		if err == nil && (strings.ContainsAny(string(text), "/! ") || strings.ToLower(string(text)) != string(text)) {
			err = errors.New("no API group has such a name; write one like cert-manager.io, without a version or a kind")
		}
		if err != nil {
			c.Fail("spec.search", fmt.Errorf("%q: %w", text, err))
			continue
		}
		compiled = append(compiled, pattern)
	}
	return compiled
}

// checkLimits repeats what the CRD refuses, since an edited CRD must not make a rule delete everything.
func checkLimits(c *rules.Compiler, spec Spec, targets []kinds.Kind) {
	if spec.When == "" && !spec.Unused && !spec.Idle {
		c.Fail("spec", errors.New("one of when, unused and idle is required"))
	}
	if len(spec.Namespaces) == 0 || spec.For == "" || spec.Mode == "" {
		c.Fail("spec", errors.New("mode, namespaces and for are required"))
	}
	for _, kind := range targets {
		if spec.Unused && usage.UsableOf(kind.Key()) == nil {
			c.Fail("spec.unused", fmt.Errorf("it is not known what uses a %s", kind.Name))
		}
		if spec.Idle && kind.Key() != kinds.Namespace {
			c.Fail("spec.idle", fmt.Errorf("it is for Namespaces, and not for a %s", kind.Name))
		}
		if spec.Mode == rules.Enforce && !spec.Irreversible && slices.Contains(irreversibleKinds, kind.Key()) {
			c.Fail("spec.irreversible", fmt.Errorf("it must be true for Enforce on a %s", kind.Name))
		}
	}
}

// needFields asks the watcher for what the rule reads, and for nothing else.
func (r *Rule) needFields(c *rules.Compiler) {
	r.conditions = map[string]fieldpath.Field{}
	for _, kind := range r.Targets {
		if r.When != nil || r.Since != nil {
			r.needCondition(c, kind)
		}
		if r.KeepNewest > 0 {
			c.NeedField(kind, fieldpath.NewGroup(r.KeepByLabel))
		}
		for _, need := range r.evidenceFor(kind) {
			c.Need(need)
		}
	}
}

func (r *Rule) needCondition(c *rules.Compiler, kind kinds.Kind) {
	condition := c.NeedField(kind, fieldpath.NewCondition(kind.APIVersion, r.When, r.Since))
	r.conditions[kind.Key()] = condition
	if kind.Key() != kinds.Secret {
		return
	}
	if err := fieldpath.CheckForSecrets(condition); err != nil {
		c.Fail(kind.Name, err)
	}
}

// evidenceFor returns the fields of other objects that tell whether one of a kind is unused or idle.
func (r *Rule) evidenceFor(target kinds.Kind) (needs []rules.Need) {
	if usable := usage.UsableOf(target.Key()); r.Unused && usable != nil {
		for _, referrer := range usable.Referrers {
			needs = append(needs, rules.Need{Kind: referrer, Field: new(fieldpath.NewReferences(referrer, target.Key()))})
		}
	}
	if r.Idle {
		for _, workload := range usage.Workloads {
			needs = append(needs, rules.Need{Kind: workload, Field: &revision})
		}
	}
	return needs
}

var revision = fieldpath.NewRevision()
