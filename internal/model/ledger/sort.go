package ledger

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// SortOldestFirst sorts entries by their time, and then by their target. Those that have the same keep their order.
func SortOldestFirst(entries []*pb.Entry) {
	type keyed struct {
		at     time.Time
		target string
		place  int
		entry  *pb.Entry
	}
	// A flood has many entries of one time, and describing a target for each comparison would take longer than all else.
	all := make([]keyed, len(entries))
	for i, entry := range entries {
		all[i] = keyed{at: entry.GetTime().AsTime(), target: Describe(entry.GetTarget()), place: i, entry: entry}
	}
	slices.SortFunc(all, func(a, b keyed) int {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.target, b.target), cmp.Compare(a.place, b.place))
	})
	for i := range all {
		entries[i] = all[i].entry
	}
}
