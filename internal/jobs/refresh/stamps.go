package refresh

import (
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Each write of a template leaves a stamp on the workload and on its pods: the time of the decision, and the cause's id.
//
// A store that is an older copy lacks the refreshes that came after it, but their stamps are there. So a case remembers
// its own stamps, calls any other foreign, and acts on nothing that is older than a foreign one. That would pin an image
// that has been replaced since, or roll again for an edit that the pods have.

// keptStamps bounds the stamps that a case has issued and not seen.
const keptStamps = 8

func podStamp(pod *pb.Object) string { return pod.GetAnnotations()[annotation.RefreshedFor] }

func (w *Workload) templateStamp() string {
	return w.spec().GetTemplateAnnotations()[annotation.RefreshedFor]
}

// ownStamp returns the stamp on the workload itself, which stays when its template is reverted.
func (w *Workload) ownStamp() string { return w.Object.GetAnnotations()[annotation.RefreshedFor] }

// hasStamp reports whether the write with this stamp has been made, even if the template was reverted since.
func (w *Workload) hasStamp(stamp string) bool {
	return w.templateStamp() == stamp || w.ownStamp() == stamp
}

// lastStamp returns the later of the stamps on the workload and on its template, or "".
func (w *Workload) lastStamp() string {
	if isLater(w.templateStamp(), w.ownStamp()) {
		return w.templateStamp()
	}
	return w.ownStamp()
}

func isLater(stamp, other string) bool {
	return annotation.StampTime(stamp).After(annotation.StampTime(other))
}

// isForeign reports whether a workload's stamp is new to a case, and not one of its own.
func isForeign(stamp string, known *pb.Stamps) bool {
	return isLater(stamp, known.GetSeen()) && !slices.Contains(known.GetIssued(), stamp)
}

// stamps is what a case knows of its workload's stamps.
type stamps struct {
	// known is nil in a case that has had no stamp, or that an earlier release stored. Commands share it, so it is
	// replaced and never changed.
	known *pb.Stamps
	clock clock
}

// note learns of the workload's last stamp, and reports whether that is a new foreign one.
func (s *stamps) note(stamp string, progress *pb.Attempt, lastStarted time.Time) (isNewForeign bool) {
	if !isLater(stamp, s.known.GetSeen()) {
		return false
	}
	isNewForeign = isForeign(stamp, s.known) && !s.isFromEarlierRelease(stamp, progress, lastStarted)
	foreign := s.known.GetForeign()
	// A date that is still to come says nothing of what came before it.
	if isNewForeign && !s.clock.isToCome(annotation.StampTime(stamp)) {
		foreign = stamp
	}
	stillOut := filter(s.known.GetIssued(), func(issued string) bool { return isLater(issued, stamp) })
	s.known = &pb.Stamps{Seen: stamp, Issued: stillOut, Foreign: foreign}
	return isNewForeign
}

// isFromEarlierRelease reports whether a stamp is this case's own, from a planner that kept no list of those.
func (s *stamps) isFromEarlierRelease(stamp string, progress *pb.Attempt, lastStarted time.Time) bool {
	stamped := annotation.StampTime(stamp)
	isOfLastRollout := stamp == progress.GetStamp() || stamped.Equal(lastStarted.Truncate(time.Microsecond))
	return isOfLastRollout || s.known == nil && stamped.Before(lastStarted)
}

// issue returns the stamp of a new rollout, and remembers it. It is later than the given ones, whatever the clocks of
// earlier planners said.
func (s *stamps) issue(cause *pb.Push, after ...string) string {
	at := s.clock.now
	for _, former := range after {
		at = later(at, annotation.StampTime(former).Add(time.Microsecond))
	}
	stamp := annotation.Stamp(at, cause.GetId())
	issued := append(slices.Clone(s.known.GetIssued()), stamp)
	if len(issued) > keptStamps {
		// The second oldest goes. The oldest is the likeliest to have been written, since an outage probably began then.
		issued = slices.Delete(issued, 1, 2)
	}
	s.known = &pb.Stamps{Seen: s.known.GetSeen(), Issued: issued, Foreign: s.known.GetForeign()}
	return stamp
}

func (s *stamps) hasForeign() bool { return s.known.GetForeign() != "" }

// foreignDate returns when the last foreign refresh was decided, as its stamp has it.
func (s *stamps) foreignDate() time.Time { return annotation.StampTime(s.known.GetForeign()) }

// foreignTime returns that date on the slower of the planner's and the cluster's clocks, or the zero time.
func (s *stamps) foreignTime() time.Time {
	if !s.hasForeign() {
		return time.Time{}
	}
	return earlier(s.foreignDate(), s.clock.cluster.ClusterTime(s.foreignDate()))
}

// foreignCause returns the id of the cause of the last foreign refresh, or "".
func (s *stamps) foreignCause() string {
	_, cause, _ := strings.Cut(s.known.GetForeign(), " ")
	return cause
}

func (s *stamps) describeForeign() string { return s.foreignTime().UTC().Format(time.RFC3339) }
