package pushes

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keptComparisons bounds what a tag remembers. Losing one does no harm, since a track copies those that it has asked for.
const keptComparisons = 64

// Compared returns the tag's answer to a comparison of two digests that a track asks for, or nil. A comparison that failed
// before the track's push was received does not count, so that it is tried again.
func Compared(tag *pb.Tag, asked *pb.Comparison) *pb.Comparison {
	for _, known := range tag.GetComparisons() {
		outdated := known.GetProblem() != "" && known.GetReceived().AsTime().Before(asked.GetReceived().AsTime())
		if sameDigests(known, asked) && !outdated {
			return known
		}
	}
	return nil
}

// WithComparisons returns a tag's state with these answers.
func WithComparisons(stored *pb.Tag, answers []*pb.Comparison) *pb.Tag {
	tag := proto.CloneOf(stored)
	for _, answer := range answers {
		tag.Comparisons = slices.DeleteFunc(tag.Comparisons, func(known *pb.Comparison) bool { return sameDigests(known, answer) })
		tag.Comparisons = append(tag.Comparisons, answer)
	}
	tag.Comparisons = tag.Comparisons[max(0, len(tag.Comparisons)-keptComparisons):]
	return tag
}

func sameDigests(a, b *pb.Comparison) bool {
	return a.GetPushed() == b.GetPushed() && a.GetReported() == b.GetReported()
}
