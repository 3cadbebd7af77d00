package anchor

import (
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "anchor"

// Job is the anchor policy.
type Job struct{}

// Name implements policy.Job.
func (Job) Name() string { return jobName }

// Decide implements policy.Job.
func (Job) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	return remover(cluster).Decide(cluster, id, now)
}

// Unblocked implements policy.Job.
func (Job) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() policy.Decision] {
	return remover(cluster).Unblocked(cluster, now)
}

func remover(cluster *view.Cluster) policy.Remover[*rules.Anchor] {
	return policy.Remover[*rules.Anchor]{Job: jobName, Rules: cluster.Rules.Anchor, Find: find}
}

// find may take an owner that the view lacks for gone, since the rule is ready: the owner's cluster is being followed.
func find(cluster *view.Cluster, rule *rules.Anchor, configMap *pb.Object) *policy.Finding {
	named, finding := OwnerOf(rule, configMap)
	if named == nil {
		return finding
	}
	there := cluster.View.Known(rule.OwnerCluster)
	if there.KindState(rule.Owner.Key()).GetClusterScoped() {
		named.Namespace = ""
	}
	if finding = Judge(rule, cluster.Name, named, there.Find(named)); finding != nil {
		finding.Epoch += " " + configMap.GetFieldsVersion()
	}
	return finding
}

// Affected implements policy.Job.
func (Job) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	policy.Reach{
		Cluster: cluster, Job: jobName, RuleKind: rules.AnchorKind, Touch: touch,
		Object:     func(object *pb.Object) { touchAnchor(cluster, object, touch) },
		Dependents: func(owner *pb.Object) { touchAnchorsOf(cluster, owner, touch) },
	}.Of(record)
}

// AffectedFrom implements policy.Remote.
func (Job) AffectedFrom(cluster, source *view.Cluster, record proto.Message, touch func(string)) {
	switch record := record.(type) {
	case *pb.Cluster, *pb.Term, *pb.Identity:
		touch(policy.Everything)
	case *pb.Object:
		touchAnchorsOf(cluster, record, touch)
	case *pb.Removed:
		if touchAnchorsOf(cluster, source.Object(record.GetObject().GetUid()), touch); record.GetClusterState() {
			touch(policy.Everything)
		}
	}
}

// Candidates implements policy.Job.
func (Job) Candidates(cluster *view.Cluster, touch func(string)) {
	for object := range cluster.OfKind(kinds.ConfigMap.Key()) {
		touchAnchor(cluster, object, touch)
	}
}

func touchAnchor(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	for _, rule := range cluster.Rules.Anchor {
		id := policy.RemovalID(object.GetRef(), &rule.Common)
		if object.GetFields()[rule.UID.Key] != nil || cluster.Case(view.Key{Job: jobName, UID: id}) != nil {
			touch(id)
		}
	}
}

func touchAnchorsOf(cluster *view.Cluster, owner *pb.Object, touch func(string)) {
	for _, rule := range cluster.Rules.Anchor {
		if rule.OwnerCluster != owner.GetCluster() || rule.Owner.Key() != kinds.KeyOf(owner.GetRef()) {
			continue
		}
		namespaces := []string{owner.GetRef().GetNamespace()}
		if namespaces[0] == "" {
			namespaces = cluster.Homes(kinds.ConfigMap.Key())
		}
		for _, namespace := range namespaces {
			if anchor := cluster.Named(kinds.ConfigMap.Key(), namespace, owner.GetRef().GetName()+rule.NameSuffix); anchor != nil {
				touch(policy.RemovalID(anchor.GetRef(), &rule.Common))
			}
		}
	}
}
