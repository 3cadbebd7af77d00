// Package anchor decides which anchors have lost their owner.
//
// An anchor is a ConfigMap that owns what was installed in its cluster, and names an owner that may be in another.
// An anchor is deleted only if its owner is known to be gone, replaced, or no longer to list the cluster. One that is
// damaged, or whose owner cannot be looked up, is kept. Package deletion decides when the delete is made.
package anchor

import (
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/job"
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

// roles tells `sexton why` that an object is an owner. It names no other cluster, nor a rule of one, since the caller's
// token may be for this cluster alone.
func roles(cluster *view.Cluster, object *pb.Object) (notes []string) {
	ref := object.GetRef()
	isOwner := func(rule *Rule) bool {
		return rule.OwnerCluster == cluster.Name && rule.Owner.Key() == kinds.KeyOf(ref)
	}
	for _, rule := range RulesIn(cluster.Rules) {
		if isOwner(rule) {
			anchor := ref.GetName() + rule.NameSuffix
			notes = append(notes, fmt.Sprintf("Once it is gone, %s deletes an anchor %s that names it.", rule.Key, anchor))
		}
	}
	for other := range cluster.Dependents() {
		if slices.ContainsFunc(RulesIn(other.Rules), isOwner) {
			return append(notes,
				"An AnchorRule of another cluster deletes an anchor there that names it, once it is gone or no longer wants it.")
		}
	}
	return notes
}
