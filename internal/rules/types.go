// Package rules defines Sexton's rule resources, and compiles their specs into the form that policies use.
//
// +groupName=sexton.dev
// +versionName=v1alpha1
package rules

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The API group of all rules, and the names of each kind.
const (
	Group           = "sexton.dev"
	Version         = "v1alpha1"
	RefreshKind     = "RefreshRule"
	RefreshResource = "refreshrules"
)

// Mode says whether a rule acts or only records.
// +kubebuilder:validation:Enum=Enforce;DryRun
type Mode string

// The modes.
const (
	Enforce Mode = "Enforce"
	DryRun  Mode = "DryRun"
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
// +kubebuilder:validation:Enum=image
type Trigger string

// Duration is a length of time such as 90s, 1h30m, 2d or 1w.
// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h|d|w))+)$`
// +kubebuilder:validation:MaxLength=32
type Duration string

// Glob is a pattern in which * stands for any text, slashes included.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=512
type Glob string

// Selector is a Kubernetes label selector. An empty one selects everything.
type Selector struct {
	// +kubebuilder:validation:MaxProperties=64
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
	// +kubebuilder:validation:MaxItems=64
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement is one expression of a selector.
// +kubebuilder:validation:XValidation:rule="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",message="In and NotIn need values; Exists and DoesNotExist take none"
type Requirement struct {
	// +kubebuilder:validation:MinLength=1
	Key string `json:"key"`
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

// CommonSpec holds the fields of every rule.
type CommonSpec struct {
	// Enforce acts. DryRun only records what would be done.
	// +kubebuilder:default=Enforce
	Mode Mode `json:"mode,omitempty"`
	// Holds every action of the rule.
	// +kubebuilder:default=false
	Suspend bool `json:"suspend,omitempty"`
	// Globs on the namespace's name. System namespaces must be named literally.
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Namespaces []Glob `json:"namespaces,omitempty"`
	// Selects namespaces by their labels.
	// +optional
	NamespaceSelector Selector `json:"namespaceSelector,omitzero"`
}

// RefreshSpec says which pods to refresh when their image is pushed, and how.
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
	// What causes a refresh.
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
	// How long a push without a digest waits for a further one.
	// +kubebuilder:default="2s"
	Debounce Duration `json:"debounce,omitempty"`
	// The least time between two refreshes of a workload. None by default.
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
}

// Status is the status of every rule.
type Status struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Ready and Held.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	Counts Counts `json:"counts"`
	// The pauses that cover this rule. Sexton restores them from here if its bus loses its data.
	Pauses []Pause `json:"pauses,omitempty"`
}

// Counts says how many objects are in the rule's scope, and where they stand with their latest cause.
type Counts struct {
	Matched int32 `json:"matched"`
	Done    int32 `json:"done"`
	Waiting int32 `json:"waiting"`
	Held    int32 `json:"held"`
	Failed  int32 `json:"failed"`
	Skipped int32 `json:"skipped"`
	DryRun  int32 `json:"dryRun"`
}

// Pause is the scope of one `sexton pause`. An empty field means all.
type Pause struct {
	Cluster string `json:"cluster,omitempty"`
	Rule    string `json:"rule,omitempty"`
}

// RefreshRule refreshes pods when their image is pushed.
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
