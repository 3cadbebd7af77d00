package pushes

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The record of a repository's list of tags has no pushes, and not the tags either. It has the selections that cases have asked
// for, in the order of CompareSelections, each with the highest tag that the last list had for it.

// MaxSelections bounds those of one record, so that the record, a query and its answer each fit a message.
const MaxSelections = 500

// CompareSelections orders selections by what they ask.
func CompareSelections(a, b *pb.Selection) int {
	return cmp.Or(cmp.Compare(a.GetFollow(), b.GetFollow()), cmp.Compare(a.GetPresent(), b.GetPresent()))
}

// Selected returns the record's answer to a selection, or nil.
func Selected(list *pb.Tag, asked *pb.Selection) *pb.Selection {
	if i, found := slices.BinarySearchFunc(list.GetSelections(), asked, CompareSelections); found {
		return list.GetSelections()[i]
	}
	return nil
}

// ToSelect returns the distinct selections among those that are wanted, sorted, and how many of them there is no room for.
// Those that the record has keep their places.
func ToSelect(list *pb.Tag, wanted []*pb.Selection) (selections []*pb.Selection, leftOut int) {
	wanted = slices.SortedFunc(slices.Values(wanted), CompareSelections)
	wanted = slices.CompactFunc(wanted, func(a, b *pb.Selection) bool { return CompareSelections(a, b) == 0 })
	if len(wanted) <= MaxSelections {
		return wanted, 0
	}
	var known, others []*pb.Selection
	for _, selection := range wanted {
		if Selected(list, selection) != nil {
			known = append(known, selection)
		} else {
			others = append(others, selection)
		}
	}
	selections = slices.Concat(known, others)[:MaxSelections]
	slices.SortFunc(selections, CompareSelections)
	return selections, len(wanted) - MaxSelections
}

// Listed is what came of listing a repository's tags.
type Listed struct {
	// LookUp has a time, and a problem if the list failed.
	LookUp *pb.LookUp
	// Selections are of no account if it failed.
	Selections []*pb.Selection
	// IsPartial is set if some selections were left out.
	IsPartial bool
}

// WithList folds a list into its record, which may be nil, and returns the record to store, or nil. With renew, a list that has
// nothing new is stored too. One that failed keeps the former selections, and their time.
func WithList(stored *pb.Tag, listed Listed, renew bool) *pb.Tag {
	previous := stored.GetLookUp()
	list := &pb.Tag{Image: stored.GetImage(), LookUp: proto.CloneOf(listed.LookUp), Selections: listed.Selections}
	hasFailed := listed.LookUp.GetProblem() != ""
	if hasFailed {
		list.Selections = stored.GetSelections()
	} else if listed.IsPartial {
		list.LookUp.Problem = fmt.Sprintf("its workloads have more than %d different pairs of a policy and a tag, and only that many "+
			"are polled for; have more of them share a policy, or announce pushes", MaxSelections)
	}
	list.LookUp.Time = previous.GetTime() // A new time alone is not worth a write.
	if proto.Equal(list, stored) && (hasFailed || !renew) {
		return nil
	}
	if !hasFailed || previous.GetTime() == nil {
		list.LookUp.Time = listed.LookUp.GetTime()
	}
	return list
}
