package pushes

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// CompareToTrack orders a push against that of a track, which is a workload's stored progress with one tag. It is positive
// if the push came after the track's, negative if it came before, and zero if they are the same or came in one delivery.
//
// Within one name, Received gives the order. Between an image's names it does not, since a clock that was ahead may have
// dated one of the pushes. There the order is the one in which the planner learned of them.
func CompareToTrack(push *pb.Push, track *pb.Track) int {
	if track.GetPush() == nil {
		return 1
	}
	received := push.GetReceived().AsTime()
	byClock := received.Compare(track.GetPush().GetReceived().AsTime())
	if byClock == 0 || push.GetImage() == track.GetPush().GetImage() || track.GetEarlierPushes() == nil {
		return byClock
	}
	last, known := track.GetEarlierPushes().GetReceived()[push.GetImage()]
	switch {
	case known && !received.After(last.AsTime()):
		return -1
	case slices.ContainsFunc(track.GetNames(), func(name string) bool { return imagename.Same(name, push.GetImage()) }):
		return 1
	default: // The name is a new alias, so the planner has not seen its pushes come.
		return byClock
	}
}
