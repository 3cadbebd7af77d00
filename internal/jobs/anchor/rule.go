// +groupName=sexton.dev
// +versionName=v1alpha1

package anchor

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// AnchorRule deletes the anchors in this cluster whose owner, which may be in another cluster, is gone.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sexton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.spec.owner.kind`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.counts.matched`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.counts.waiting`
// +kubebuilder:printcolumn:name="On Hold",type=integer,JSONPath=`.status.counts.held`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AnchorRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status rules.Status `json:"status,omitzero"`
}

// Spec says which ConfigMaps are anchors, and where their owners are.
type Spec struct {
	rules.DeletingSpec       `json:",inline"`
	rules.OptionalNamespaces `json:",inline"`
	Owner                    OwnerSpec `json:"owner"`
	Anchor                   Format    `json:"anchor"`
	// How long the cause must last before the delete.
	// +kubebuilder:default="1m"
	Grace rules.Duration `json:"grace,omitempty"`
}

// OwnerSpec says how to find an anchor's owner.
type OwnerSpec struct {
	rules.KindRef `json:",inline"`
	// The name of the owner's cluster, as its watcher has it. By default this cluster.
	// +kubebuilder:validation:MaxLength=512
	Cluster string `json:"cluster,omitempty"`
	// The anchor's label that names its owner, which is in the same namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	NameLabel string `json:"nameLabel"`
	// Where the owner lists its clusters. If set, an anchor in a cluster that is not listed is an orphan too.
	ClustersPath rules.Path `json:"clustersPath,omitempty"`
}

// Format says what an anchor looks like.
type Format struct {
	// An anchor's name is its owner's with this at the end.
	// +kubebuilder:default="-anchor"
	// +kubebuilder:validation:Pattern=`^[-a-z0-9.]{0,252}$`
	// +optional
	NameSuffix string `json:"nameSuffix"`
	// The key in the anchor's data that holds its owner's UID.
	UIDKey rules.DataKey `json:"uidKey"`
}

// RuleKind is the name of the job's kind of rule.
const RuleKind = "AnchorRule"

var ruleKind = &rules.Kind{
	Name:      RuleKind,
	Traits:    rules.Traits{Deletes: true, DeletesOwners: true, FindsOwnObjects: true, ReadsOtherClusters: true},
	Narrowing: []string{"owner.cluster"},
	Compiler:  compile,
}

// Compile compiles the fact of one of the job's rules.
func Compile(fact *pb.Object) *Rule { return ruleKind.Compile(fact).(*Rule) }

// RulesIn returns the job's rules in a set, sorted by name.
func RulesIn(set *rules.Set) []*Rule { return rules.Of[*Rule](set, RuleKind) }

// Rule is a compiled AnchorRule.
type Rule struct {
	rules.Deleting
	// Owner is the kind of the owners, and OwnerCluster is where they are, which may be the rule's own cluster.
	Owner        kinds.Kind
	OwnerCluster string
	// An anchor has its owner's name in the label NameLabel, and its own name is that followed by NameSuffix.
	NameLabel, NameSuffix string
	// UID is read from anchors, and ClusterList, if set, from owners.
	UID         fieldpath.Field
	ClusterList *fieldpath.Field
}

func compile(c *rules.Compiler) rules.Rule {
	var spec Spec
	c.Decode(&spec)
	rule := &Rule{
		Deleting:     c.Deleting(spec.DeletingSpec, spec.Namespaces, spec.Grace),
		Owner:        c.Watch("spec.owner", spec.Owner.KindRef),
		OwnerCluster: cmp.Or(rules.Trim(spec.Owner.Cluster), c.Cluster()),
		NameLabel:    spec.Owner.NameLabel,
		NameSuffix:   spec.Anchor.NameSuffix,
	}
	if spec.Owner.ClustersPath != "" {
		rule.ClusterList = new(c.NeedPath("spec.owner.clustersPath", rule.Owner, fieldpath.Strings, spec.Owner.ClustersPath))
	}
	if rule.OwnerCluster != c.Cluster() {
		rule.Clusters = append(rule.Clusters, rule.OwnerCluster)
		c.NeedIn(rule.OwnerCluster)
	}
	c.CheckKey("spec.owner.nameLabel", rule.NameLabel)
	uidPath := fieldpath.Of("data", string(spec.Anchor.UIDKey))
	rule.UID = c.NeedField(kinds.ConfigMap, fieldpath.NewField(fieldpath.Text, "v1", uidPath, fieldpath.Only{Label: rule.NameLabel}))
	rule.LookedUp = []rules.Need{{Cluster: rule.OwnerCluster, Kind: rule.Owner}}
	return rule
}
