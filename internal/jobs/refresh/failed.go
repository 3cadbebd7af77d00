package refresh

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A build that has failed is remembered beyond its track's next cause, in two places. The workload has a record of those that were
// rolled back, which outlasts the case and keeps them from being tried again. The case has those that stalled too, for later stages.

// keptFailures bounds each of those lists.
const keptFailures = 16

// buildName has only the last part of the repository, since the same build may be announced under a mirror's name.
func buildName(push *pb.Push) string { return path.Base(push.GetImage()) + "@" + push.GetDigest() }

// hasRepository reports whether one of some builds is from the repository of a push.
func hasRepository(builds []string, push *pb.Push) bool {
	repository, _, _ := strings.Cut(buildName(push), ":")
	return slices.ContainsFunc(builds, func(build string) bool { return strings.HasPrefix(build, repository+":") })
}

func (w *Workload) rollbacks() annotation.Rollbacks {
	return annotation.ParseRollbacks(w.Object.GetAnnotations()[annotation.RolledBack])
}

// rollbacksAfter returns the workload's record after a write for some tracks. A build that one of those brings in has been forced.
func (w *Workload) rollbacksAfter(tracks []*track) annotation.Rollbacks {
	record := w.rollbacks()
	for _, t := range tracks {
		record.Builds = filter(record.Builds, func(build string) bool { return build != buildName(t.Push) })
		if t.rollsBack() {
			record.Time = later(record.Time, rolledBackUpTo(t.Push))
			record.Builds = append(record.Builds, buildName(t.Push))
		}
	}
	record.Builds = record.Builds[max(0, len(record.Builds)-keptFailures):]
	return record
}

// rolledBackUpTo returns the time up to which a rollback covers the pushes of its tag. An operator means all that there have been.
func rolledBackUpTo(cause *pb.Push) time.Time {
	if cause.GetRollback().GetRequested() {
		return coveredUpTo(cause)
	}
	return pushes.TakenAt(cause)
}

// endIfRolledBack ends a track whose build the workload's record has. Without a digest, a later push of a tag that is pushed again
// and again is taken for another build, and one of a version for the same.
func (a assessor) endIfRolledBack(t *track) bool {
	record := a.in.rollbacks()
	isOfTag := func(build string) bool { return strings.HasPrefix(build, buildName(t.Push)) } // Without a digest, that is any.
	mayBeOther := t.Push.GetForce() || t.Push.GetDigest() == "" && !t.followsVersions()
	taken := pushes.TakenAt(t.Push)
	cameLater := taken.After(record.Time) || a.in.clock.isToCome(record.Time) && !a.in.clock.isToCome(taken)
	if !slices.ContainsFunc(record.Builds, isOfTag) || mayBeOther && cameLater {
		return false
	}
	t.move(rolledBack)
	a.out.report(t, wasRolledBack(t))
	return true
}

func wasRolledBack(t *track) *ledger.Verdict {
	return ledger.Say(ledger.Failed, ledger.RolledBack,
		"%s has been rolled back here, and is not tried again unless it is forced", describePush(t.Push))
}

// isSameBuild reports whether a cause is the build of a push. Without a digest, only the very same push is.
func isSameBuild(push, cause *pb.Push) bool {
	if push.GetDigest() == "" {
		return cause != nil && pushes.Key(cause) == pushes.Key(push)
	}
	return hasDigest(push, cause.GetDigest())
}

// noteFailure remembers a build that has stalled or is undone. Only a workload under a rule can be in a stage.
func (m *memory) noteFailure(t *track, push *pb.Push, why string) {
	if !t.use.canPin || len(t.use.rules) == 0 {
		return
	}
	build := &pb.Push{Image: push.GetImage(), Digest: push.GetDigest(), Received: push.GetReceived()}
	m.failed = filter(m.failed, func(failed *pb.FailedBuild) bool { return !isSameBuild(build, failed.GetPush()) })
	m.failed = append(m.failed, &pb.FailedBuild{Push: build, Why: fmt.Sprintf("%.300s", why)})
	m.failed = m.failed[max(0, len(m.failed)-keptFailures):]
}

// forgetRetried forgets the failure of a build that has been forced or set by hand since, or that has recovered before its rollback.
func (m *memory) forgetRetried() {
	m.failed = filter(m.failed, func(failed *pb.FailedBuild) bool {
		return !slices.ContainsFunc(m.tracks, func(t *track) bool {
			isTried := t.state.isRunning() || t.state == Refreshed || readStanding(t.standing).noPodStale
			return isTried && !t.rollsBack() && isSameBuild(failed.GetPush(), t.Push) && !newer(failed.GetPush(), t.Push)
		})
	})
}
