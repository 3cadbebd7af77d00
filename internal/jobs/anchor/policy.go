package anchor

import (
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// anchorPolicy finds anchors by their fields, and follows their owners in any cluster.
type anchorPolicy struct{ deletion.Policy }

// Affected implements policy.Policy.
func (anchorPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	tracker.Reach{
		Cluster:    cluster,
		Job:        jobName,
		RuleKind:   RuleKind,
		Touch:      touch,
		Object:     func(object *pb.Object) { touchAnchor(cluster, object, touch) },
		Dependents: func(owner *pb.Object) { touchAnchorsOf(cluster, owner, touch) },
	}.Of(record)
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

// Candidates implements policy.Policy.
func (anchorPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for object := range cluster.OfKind(kinds.ConfigMap.Key()) {
		touchAnchor(cluster, object, touch)
	}
}

// touchAnchor touches the cases about an object that may be an anchor, or that was one.
func touchAnchor(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	for _, rule := range RulesIn(cluster.Rules) {
		id := deletion.CaseID(object.GetRef(), &rule.Common)
		if object.GetFields()[rule.UID.Key] != nil || cluster.Case(view.Key{Job: jobName, UID: id}) != nil {
			touch(id)
		}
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
