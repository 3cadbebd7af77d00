package anchor

import (
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// anchorPolicy finds anchors by their fields, and follows their owners in any cluster.
type anchorPolicy struct{ deletion.Policy }

// Affected implements policy.Policy.
func (p anchorPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	reach := p.Reach(cluster, record, touch, func(rule *rules.Common, object *pb.Object) { touchIfAnchor(rule, object, touch) })
	reach.Dependents = func(owner *pb.Object) { touchAnchorsOf(cluster, owner, touch) }
	reach.Of(record)
}

// AffectedFrom implements policy.Remote.
func (anchorPolicy) AffectedFrom(cluster, source *view.Cluster, record proto.Message, touch func(string)) {
	switch record := record.(type) {
	case *pb.Cluster, *pb.Term, *pb.Identity:
		touch(policy.Everything)
	case *pb.Object:
		touchAnchorsOf(cluster, record, touch)
	case *pb.Removed:
		touchAnchorsOf(cluster, source.Object(record.GetObject().GetUid()), touch)
		if record.GetClusterState() {
			touch(policy.Everything)
		}
	}
}

// CandidatesOf implements policy.PerRule.
func (anchorPolicy) CandidatesOf(cluster *view.Cluster, rule *rules.Common, touch func(string)) {
	for home := range cluster.CoveredBy(rule) {
		for object := range cluster.OfKindIn(kinds.ConfigMap.Key(), home) {
			touchIfAnchor(rule, object, touch)
		}
	}
}

// touchIfAnchor touches the case about an object that may be an anchor of a rule.
func touchIfAnchor(rule *rules.Common, object *pb.Object, touch func(string)) {
	if object.GetFields()[rules.As[*Rule](rule).UID.Key] != nil {
		touch(deletion.CaseID(object.GetRef(), rule))
	}
}

// touchAnchorsOf touches the cases about the anchors that are named after an owner.
func touchAnchorsOf(cluster *view.Cluster, owner *pb.Object, touch func(string)) {
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.OwnerCluster != owner.GetCluster() || rule.Owner.Key() != kinds.KeyOf(owner.GetRef()) {
			continue
		}
		namespaces := []string{owner.GetRef().GetNamespace()}
		if namespaces[0] == "" { // A cluster-scoped owner may have an anchor in any namespace.
			namespaces = cluster.Homes(kinds.ConfigMap.Key())
		}
		name := owner.GetRef().GetName() + rule.NameSuffix
		for _, namespace := range namespaces {
			if anchor := cluster.Named(kinds.ConfigMap.Key(), namespace, name); anchor != nil {
				touch(deletion.CaseID(anchor.GetRef(), &rule.Common))
			}
		}
	}
}
