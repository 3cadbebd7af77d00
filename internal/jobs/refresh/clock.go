package refresh

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A push is dated by the gateway's clock, an opt-in and a change by the watcher's, and a pod by the API server's. Any of
// them, and the planner's, may be wrong or may have been mended since. So where it can, the policy goes by the order in
// which the planner learned things, and it measures each wait on the planner's clock alone.

const (
	// clockSkew is how far clocks that are set may differ: a pod created that long after a push still counts as older.
	clockSkew = 2 * time.Second
	// optInLag is how long the watcher may take to see an opt-in that was made just before a push.
	optInLag = 100 * time.Millisecond
	// lateWake is how long after a deadline a planner may notice it. One that is later was down, or its clock has jumped.
	lateWake = 15 * time.Second
)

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

func (d *decision) clusterNow() time.Time { return d.cluster.ClusterTime(d.now) }

// wakeAtClusterTime asks for another decision at a time on the cluster's clock.
func (d *decision) wakeAtClusterTime(at time.Time) { d.plan.Wake(at.Add(d.cluster.Skew)) }

func (d *decision) isToCome(at time.Time) bool { return at.After(d.now.Add(clockSkew)) }

// notAhead returns a time that the planner has noted, or now if its clock has been put back past that.
func (d *decision) notAhead(noted *timestamppb.Timestamp) *timestamppb.Timestamp {
	if d.isToCome(noted.AsTime()) {
		return timestamppb.New(d.now)
	}
	return noted
}

// onClusterClock returns when something that has happened did so at the latest. Its date may be by either clock.
func (d *decision) onClusterClock(dated time.Time) time.Time {
	return earlier(later(dated, d.cluster.ClusterTime(dated)), d.clusterNow())
}

// datePush returns when a track's new push was made at the latest, on the cluster's clock. If it came while the track was
// there, no date is trusted: it counts as newer than each pod that the planner knows of.
func (d *decision) datePush(push *pb.Push, afterOptIn bool) time.Time {
	if !afterOptIn {
		return d.onClusterClock(pushes.TakenAt(push))
	}
	if len(d.Pods) == 0 {
		return d.clusterNow()
	}
	return later(d.clusterNow(), d.Pods[len(d.Pods)-1].GetCreated().AsTime())
}

// madeAt returns when a track's push or change was made, on the cluster's clock. One from an earlier release does not say.
func madeAt(push *pb.Push) time.Time {
	switch {
	case push.GetClusterTime() != nil:
		return push.GetClusterTime().AsTime()
	case isChange(push):
		return push.GetDated().AsTime()
	default:
		return push.GetReceived().AsTime()
	}
}

// seenAt returns when the planner first saw a track's push or change.
func (t *track) seenAt() time.Time {
	if t.GetSeen() == nil {
		return t.Push.GetReceived().AsTime()
	}
	return t.GetSeen().AsTime()
}

func olderThan(pod *pb.Object, push *pb.Push) bool {
	return pod.GetCreated().AsTime().Before(madeAt(push).Add(clockSkew))
}

// predates reports whether a pod may have started before a change. It has if the watcher saw it first. Within the
// allowance for clock skew, one that the watcher saw only after the change, and that is not from an earlier second, has not.
func predates(pod *pb.Object, change *pb.Push) bool {
	seen, dated := pod.GetOptInChanged().AsTime(), change.GetDated().AsTime()
	seenBefore := pod.GetOptInChanged() != nil && seen.Before(dated)
	seenAfter := seen.After(dated) && !pod.GetCreated().AsTime().Before(madeAt(change).Truncate(time.Second))
	return seenBefore || olderThan(pod, change) && !seenAfter
}

func optedInAfter(t *track, push *pb.Push) bool {
	return !isChange(push) && t.GetOptedIn().AsTime().After(pushes.TakenAt(push).Add(optInLag))
}

// timeoutEnds returns when the attempt's wait runs out. Only time that the planner has seen counts, so the wait begins
// again after progress, an outage or a jump of the clock.
func (d *decision) timeoutEnds(timeout time.Duration, progressed bool) time.Time {
	attempt := d.attempt()
	listed, _ := d.cluster.Synced(kinds.Pod)
	interrupted := !listed.Equal(attempt.GetPodsListed().AsTime()) || d.cluster.Skew != attempt.GetSkew().AsDuration()
	unseen := d.now.After(attempt.GetWaitingSince().AsTime().Add(timeout + lateWake))
	if attempt.WaitingSince == nil || progressed || interrupted || unseen {
		attempt.WaitingSince, attempt.PodsListed, attempt.Skew = timestamppb.New(d.now), timestamppb.New(listed), durationpb.New(d.cluster.Skew)
	}
	return attempt.GetWaitingSince().AsTime().Add(timeout)
}
