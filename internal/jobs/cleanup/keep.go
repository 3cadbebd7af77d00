package cleanup

import (
	"cmp"
	"fmt"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// spared says why an object that would go is among the newest of its group, or returns nil. wouldGo says which others count.
// It stops at the first few that are newer, so all the decisions about a group together take little more than one pass.
func (r *Rule) spared(others index, object *pb.Object, wouldGo func(*pb.Object) bool) *deletion.Spared {
	if r.KeepNewest == 0 {
		return nil
	}
	group := usage.GroupKey(object, r.KeepByLabel)
	newer := 0
	for other := range others.Referrers(group) {
		if isNewer(other, object) && wouldGo(other) {
			newer++
		}
		if newer == r.KeepNewest {
			return nil
		}
	}
	return &deletion.Spared{
		Why:   ledger.Say(ledger.Skipped, ledger.AmongNewest, "the rule keeps the newest %d%s", r.KeepNewest, r.describeGroup(object)),
		Group: r.Key + " " + group,
		// A new object is often unused only until its pod comes. It must not cost another its place at once.
		GraceRuns: !r.Unused && r.Since == nil,
	}
}

// isNewer goes by the names within one second, since that is all that a creation time has.
func isNewer(a, b *pb.Object) bool {
	byTime := a.GetCreated().AsTime().Compare(b.GetCreated().AsTime())
	return cmp.Or(byTime, cmp.Compare(a.GetRef().GetName(), b.GetRef().GetName())) > 0
}

func (r *Rule) describeGroup(object *pb.Object) string {
	value := object.GetLabels()[r.KeepByLabel]
	switch {
	case r.KeepByLabel == "":
		return ""
	case value == "":
		return " without the label " + r.KeepByLabel
	default:
		return fmt.Sprintf(" with %s=%s", r.KeepByLabel, value)
	}
}

// wouldGo reports whether the rule would delete an object once its `for` is over, so that the object takes a place among
// the newest. place is that of the object. The caller sees to mentions, which no fact shows.
func (r *Rule) wouldGo(others index, place policy.Surroundings, object *pb.Object) bool {
	if !r.Selects(object) || object.GetDeleting() || !r.Covers(place.Namespace) {
		return false
	}
	return r.judge(others, object).CallsForDelete() && place.DeleteProtection([]*rules.Common{&r.Common}, object) == nil
}

// sparedIn is spared for the planner's view, which also knows the objects' ancestors. isMentioned may be nil.
func (r *Rule) sparedIn(cluster *view.Cluster, object *pb.Object, isMentioned func(*pb.Ref) bool) *deletion.Spared {
	return r.spared(cluster, object, func(other *pb.Object) bool {
		if isMentioned != nil && isMentioned(other.GetRef()) {
			return false
		}
		return r.wouldGo(cluster, policy.SurroundingsIn(cluster, kinds.Home(other.GetRef())), other) &&
			policy.KeptByParents([]*rules.Common{&r.Common}, other, policy.Ancestors(cluster, other)) == nil
	})
}

// AmongNewest implements policy.PlaceCheck.
func (r *Rule) AmongNewest(cluster *view.Cluster, object *pb.Object, isMentioned func(*pb.Ref) bool) *ledger.Verdict {
	if spared := r.sparedIn(cluster, object, isMentioned); spared != nil {
		return spared.Why
	}
	return nil
}
