package refresh

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A push is dated by the gateway's clock, an opt-in and a change by the watcher's, and a pod by the API server's. Any of
// them, and the planner's, may be wrong or may have been mended since. So where it can, the policy goes by the order in
// which the planner learned things, and it measures each wait on the planner's clock alone.

// clockSkew is how far clocks that are set correctly may differ.
const clockSkew = 2 * time.Second

// clock is the time of a decision.
type clock struct {
	// now is on the planner's clock.
	now     time.Time
	cluster *view.Cluster
}

func (c clock) clusterNow() time.Time { return c.cluster.ClusterTime(c.now) }

// isToCome reports whether a date is further in the future than skew explains.
func (c clock) isToCome(at time.Time) bool { return at.After(c.now.Add(clockSkew)) }

// notAhead returns a time that the planner has noted, or now if its clock has been put back past that time.
func (c clock) notAhead(noted *timestamppb.Timestamp) *timestamppb.Timestamp {
	if c.isToCome(noted.AsTime()) {
		return timestamppb.New(c.now)
	}
	return noted
}

// onClusterClock converts a past date to the cluster's clock. It is not known whether the planner's clock or the cluster's
// gave the date, so this takes the later reading, but none later than now.
func (c clock) onClusterClock(dated time.Time) time.Time {
	return earlier(later(dated, c.cluster.ClusterTime(dated)), c.clusterNow())
}

// olderThan reports whether a pod was created before a push or a change, or so soon after it that skew leaves doubt.
func olderThan(pod *pb.Object, cause *pb.Push) bool {
	return pod.GetCreated().AsTime().Before(madeAt(cause).Add(clockSkew))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
