package policy

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// AbsenceLimit is how long a refusal or a hold is kept for an object or a rule that is not there. An object can drop
// out of the view and come back, as while its kind is not served or its rule is being applied anew.
const AbsenceLimit = 30 * 24 * time.Hour

// Review returns a ruling as it should be stored now, or nil once it bears on nothing. An approval lapses when its
// action is no longer wanted. A rejection or a drop lasts as long as its object does, and one that is about a
// push lasts until a newer push comes.
func Review(cluster *view.Cluster, ruling *pb.Ruling, now time.Time) *pb.Ruling {
	switch {
	case view.IsRefusal(ruling.GetKind()):
		return reviewRefusal(cluster, ruling, cluster.ClusterTime(now))
	case isVoid(cluster, ruling):
		return nil
	case slices.Contains(cluster.Case(view.KeyOf(ruling.GetCaseKey())).GetTickets(), ruling.GetTicket()):
		return ruling
	case slices.ContainsFunc(cluster.Rules.Deleting(), func(rule *rules.Deleting) bool { return awaitsRule(cluster, ruling, rule) }):
		return ruling
	default:
		return nil
	}
}

// awaitsRule reports whether a ruling is still needed although no case lists its ticket. That is so for the approval of a
// whole rule, and for a request to a rule that is not ready yet.
func awaitsRule(cluster *view.Cluster, ruling *pb.Ruling, rule *rules.Deleting) bool {
	if ruling.GetCaseKey() == nil {
		ticket, _ := WholeRuleHold(cluster, rule)
		return ruling.GetTicket() == ticket
	}
	uid := ruling.GetTargetUid()
	isRequest := ruling.GetTicket() == RequestTicket(&rule.Common, uid)
	return isRequest && cluster.Object(uid) != nil && Unready(cluster, &rule.Common) != nil
}

// reviewRefusal is Review for a rejection or a drop. It notes since when the object has been out of the view.
func reviewRefusal(cluster *view.Cluster, refusal *pb.Ruling, now time.Time) *pb.Ruling {
	decided := cluster.Case(view.KeyOf(refusal.GetCaseKey()))
	if slices.ContainsFunc(view.Tracks(decided), func(track *pb.Track) bool { return supersedes(track, refusal.GetPush()) }) {
		return nil
	}
	// The view has no fact of a pod's custom owner, so a case that follows that owner's pushes is the sign that it exists.
	present := cluster.Object(refusal.GetTargetUid()) != nil || view.FollowsPushes(decided)
	absentSince := refusal.GetAbsentSince()
	switch {
	case present:
		absentSince = nil
	case absentSince == nil:
		absentSince = timestamppb.New(now)
	case now.Sub(absentSince.AsTime()) > AbsenceLimit:
		return nil
	}
	if absentSince != refusal.GetAbsentSince() {
		refusal = proto.CloneOf(refusal)
		refusal.AbsentSince = absentSince
	}
	return refusal
}

// supersedes reports whether a track has moved on from a push, or from a change of configuration, to a newer one.
func supersedes(track *pb.Track, push *pb.Push) bool {
	same := slices.Contains(track.GetNames(), push.GetImage())
	if track.GetFollowing() != nil {
		wasItsMove := push.GetMove().GetFrom() == track.GetFollowing().GetPresent()
		same = slices.Contains(track.GetNames(), imagename.Repository(push.GetImage())) && wasItsMove
	}
	if len(push.GetChanges()) > 0 {
		same = len(track.GetPush().GetChanges()) > 0
	}
	return same && pushes.CompareToTrack(push, track) < 0
}
