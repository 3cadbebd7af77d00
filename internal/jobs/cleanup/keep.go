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

// holdsOf reports whether the rule selects an object and holds of it, however long that has been so.
func (r *Rule) holdsOf(others index, object *pb.Object) bool {
	return r.Selects(object) && !object.GetDeleting() && r.judge(others, object).CallsForDelete()
}

// wouldGo is holdsOf with what the view knows besides. An object that stays in any case takes no place among the newest.
func (r *Rule) wouldGo(cluster *view.Cluster, object *pb.Object) bool {
	if !r.holdsOf(cluster, object) {
		return false
	}
	place := policy.SurroundingsIn(cluster, kinds.Home(object.GetRef()))
	return r.Covers(place.Namespace) && policy.Kept(cluster, place, []*rules.Common{&r.Common}, object) == nil
}
