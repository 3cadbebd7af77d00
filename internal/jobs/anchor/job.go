// Package anchor decides which anchors have lost their owner.
//
// An anchor is a ConfigMap that owns what was installed in its cluster, and names an owner that may be in another.
// A case is about one anchor under one rule.
package anchor

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "anchor"

// Job returns the anchor job's row of the table of jobs.
func Job() *job.Definition {
	definition := deletion.NewJob(jobName, ruleKind)
	definition.Policy = anchorPolicy{deletion.Policy{Job: jobName, RuleKind: RuleKind}}
	definition.Explanation.Roles = roles
	definition.Diagnosis.Rights = func(needs *rights.Needs) {
		for _, rule := range RulesIn(needs.Cluster.Rules) {
			deletion.NeedRights(needs, &rule.Common, kinds.ConfigMap)
		}
	}
	return definition
}

// anchorPolicy finds anchors by their fields, and follows their owners in any cluster.
type anchorPolicy struct{ deletion.Policy }

// Affected implements policy.Policy.
func (anchorPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	tracker.Reach{
		Cluster: cluster, Job: jobName, RuleKind: RuleKind, Touch: touch,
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
		if touchAnchorsOf(cluster, source.Object(record.GetObject().GetUid()), touch); record.GetClusterState() {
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

func touchAnchor(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	for _, rule := range RulesIn(cluster.Rules) {
		id := deletion.CaseID(object.GetRef(), &rule.Common)
		if object.GetFields()[rule.UID.Key] != nil || cluster.Case(view.Key{Job: jobName, UID: id}) != nil {
			touch(id)
		}
	}
}

func touchAnchorsOf(cluster *view.Cluster, owner *pb.Object, touch func(string)) {
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.OwnerCluster != owner.GetCluster() || rule.Owner.Key() != kinds.KeyOf(owner.GetRef()) {
			continue
		}
		namespaces := []string{owner.GetRef().GetNamespace()}
		if namespaces[0] == "" {
			namespaces = cluster.Homes(kinds.ConfigMap.Key())
		}
		for _, namespace := range namespaces {
			if anchor := cluster.Named(kinds.ConfigMap.Key(), namespace, owner.GetRef().GetName()+rule.NameSuffix); anchor != nil {
				touch(deletion.CaseID(anchor.GetRef(), &rule.Common))
			}
		}
	}
}

// roles names no other cluster, nor a rule of one, since the caller's token may be for this cluster alone.
func roles(cluster *view.Cluster, object *pb.Object) (notes []string) {
	ref := object.GetRef()
	isOwner := func(rule *Rule) bool {
		return rule.OwnerCluster == cluster.Name && rule.Owner.Key() == kinds.KeyOf(ref)
	}
	for _, rule := range RulesIn(cluster.Rules) {
		if isOwner(rule) {
			notes = append(notes, fmt.Sprintf("Once it is gone, %s deletes an anchor %s that names it.", rule.Key, ref.GetName()+rule.NameSuffix))
		}
	}
	for other := range cluster.Dependents() {
		if slices.ContainsFunc(RulesIn(other.Rules), isOwner) {
			return append(notes, "An AnchorRule of another cluster deletes an anchor there that names it, once it is gone or no longer wants it.")
		}
	}
	return notes
}
