// +groupName=sexton.dev
// +versionName=v1alpha1

package rules

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// Mode says whether a rule acts, only records, or asks first.
// +kubebuilder:validation:Enum=Enforce;DryRun;Approve
type Mode string

// The modes.
const (
	Enforce Mode = "Enforce"
	DryRun  Mode = "DryRun"
	Approve Mode = "Approve"
)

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

// KindRef names a kind of object.
type KindRef struct {
	// Such as v1 or example.com/v1.
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// Such as Pod.
	// +kubebuilder:validation:Pattern=`^[A-Za-z][-A-Za-z0-9]*$`
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
}

// Compile returns the kind.
func (k KindRef) Compile() kinds.Kind { return kinds.Kind{APIVersion: k.APIVersion, Name: k.Kind} }

// Path is a JSONPath, such as .status.objects[*].ref.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=512
type Path string

// Restraints holds the fields that are the same in every rule.
type Restraints struct {
	// Holds every action of the rule.
	// +kubebuilder:default=false
	Suspend bool `json:"suspend,omitempty"`
	// Selects namespaces by their labels.
	// +optional
	NamespaceSelector Selector `json:"namespaceSelector,omitzero"`
	// If set, actions wait until it is open.
	Window *WindowSpec `json:"window,omitempty"`
}

// OptionalNamespaces is the namespaces field of a rule that covers all of them by default.
type OptionalNamespaces struct {
	// Globs on the namespace's name. System namespaces must be named literally.
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Namespaces []Glob `json:"namespaces,omitempty"`
}

// RequiredNamespaces is the namespaces field of a rule that is too dangerous for a default.
type RequiredNamespaces struct {
	// Globs on the namespace's name. System namespaces must be named literally.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Namespaces []Glob `json:"namespaces"`
}

// CommonSpec holds the shared fields of a rule that has no brake. DeletingSpec is for one that has.
type CommonSpec struct {
	Restraints         `json:",inline"`
	OptionalNamespaces `json:",inline"`
	// Enforce acts. DryRun only records what would be done. With Approve, each action waits for `sexton approve`.
	// +kubebuilder:default=Enforce
	Mode Mode `json:"mode,omitempty"`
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
	// The first 50 of the namespaces in which a brake by namespace holds something.
	HeldNamespaces []string `json:"heldNamespaces,omitempty"`
	// The pauses that cover this rule. Sexton restores them from here if its bus loses its data.
	Pauses []Pause `json:"pauses,omitempty"`
	// The same for the pauses that cover it only in some namespaces.
	NamespacePauses []NamespacePause `json:"namespacePauses,omitempty"`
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

// NamespacePause is the scope of one `sexton pause -n`. A release or a CRD that does not know it drops it whole, and so cannot
// take it for a pause of all namespaces.
type NamespacePause struct {
	Pause `json:",inline"`
	// Names and globs.
	Namespaces []string `json:"namespaces"`
}

// DataKey is a key in a ConfigMap's data.
// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]{1,253}$`
type DataKey string
