package rules

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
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

	Spec AnchorSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AnchorSpec says which ConfigMaps are anchors, and where their owners are.
type AnchorSpec struct {
	DeletingSpec `json:",inline"`
	// Globs on the anchor's namespace. System namespaces must be named literally.
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Namespaces []Glob          `json:"namespaces,omitempty"`
	Owner      AnchorOwnerSpec `json:"owner"`
	Anchor     AnchorFormat    `json:"anchor"`
	// How long the cause must last before the delete.
	// +kubebuilder:default="1m"
	Grace Duration `json:"grace,omitempty"`
}

// AnchorOwnerSpec says how to find an anchor's owner.
type AnchorOwnerSpec struct {
	KindRef `json:",inline"`
	// The name of the owner's cluster, as its watcher has it. By default this cluster.
	// +kubebuilder:validation:MaxLength=512
	Cluster string `json:"cluster,omitempty"`
	// The anchor's label that names its owner, which is in the same namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	NameLabel string `json:"nameLabel"`
	// Where the owner lists its clusters. If set, an anchor in a cluster that is not listed is an orphan too.
	ClustersPath Path `json:"clustersPath,omitempty"`
}

// AnchorFormat says what an anchor looks like.
type AnchorFormat struct {
	// An anchor's name is its owner's with this at the end.
	// +kubebuilder:default="-anchor"
	// +kubebuilder:validation:Pattern=`^[-a-z0-9.]{0,252}$`
	// +optional
	NameSuffix string `json:"nameSuffix"`
	// The key in the anchor's data that holds its owner's UID.
	UIDKey DataKey `json:"uidKey"`
}

// DataKey is a key in a ConfigMap's data.
// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]{1,253}$`
type DataKey string

// Anchor is a compiled AnchorRule.
type Anchor struct {
	Deleting
	Owner                 kinds.Kind
	OwnerCluster          string
	NameLabel, NameSuffix string
	// UID is read from anchors, and ClusterList, if set, from owners.
	UID         fieldpath.Field
	ClusterList *fieldpath.Field
}

// CompileAnchor compiles the fact of an AnchorRule.
func CompileAnchor(fact *pb.Object) *Anchor {
	var (
		spec AnchorSpec
		c    compiler
	)
	c.decode(fact, &spec)
	rule := &Anchor{
		Deleting: c.deleting(fact, spec.DeletingSpec, spec.Namespaces, spec.Grace), Owner: c.watch("spec.owner", spec.Owner.KindRef),
		OwnerCluster: cmp.Or(Trim(spec.Owner.Cluster), fact.GetCluster()), NameLabel: spec.Owner.NameLabel, NameSuffix: spec.Anchor.NameSuffix,
	}
	if spec.Owner.ClustersPath != "" {
		rule.ClusterList = new(c.read("spec.owner.clustersPath", rule.Owner, fieldpath.Strings, spec.Owner.ClustersPath))
	}
	if rule.OwnerCluster != fact.GetCluster() {
		rule.Clusters = append(rule.Clusters, rule.OwnerCluster)
		for i := range c.needs {
			c.needs[i].Cluster = rule.OwnerCluster
		}
	}
	c.qualifiedName("spec.owner.nameLabel", rule.NameLabel)
	rule.UID = c.need(kinds.ConfigMap, fieldpath.NewField(fieldpath.Text, "v1", fieldpath.Of("data", string(spec.Anchor.UIDKey)), fieldpath.Only{Label: rule.NameLabel}))
	c.finish(&rule.Common)
	return rule
}
