package policy

import (
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// PlaceCheck is a rule that spares the newest of the objects that would go. The view does not show which of them are
// mentioned, and so would not go.
type PlaceCheck interface {
	// AmongNewest says why an object is spared if those that are mentioned take no place, or returns nil.
	AmongNewest(cluster *view.Cluster, object *pb.Object, isMentioned func(*pb.Ref) bool) *ledger.Verdict
}

// Mentioned holds the UIDs of the objects that a search has found a mention of, under one rule.
type Mentioned map[string]bool

// Spare says why an object that would go has the place of a mentioned one among the newest, or returns nil.
func (m Mentioned) Spare(cluster *view.Cluster, rule rules.Rule, object *pb.Object) *ledger.Verdict {
	check, hasPlaces := rule.(PlaceCheck)
	if !hasPlaces || len(m) == 0 {
		return nil
	}
	return check.AmongNewest(cluster, object, func(ref *pb.Ref) bool { return m[ref.GetUid()] })
}
