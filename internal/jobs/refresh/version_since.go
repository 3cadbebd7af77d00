package refresh

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A track of versions ignores the pushes up to a date: those from before its opt-in, a person's change of tag, or a rollback.

// ignorePushesBefore has the known pushes from before a time be no cause. It remembers the date of the last of those, and not
// the time itself, so that every push which has yet to arrive counts, however the watcher's clock differs from the gateway's.
func (f versionFollower) ignorePushesBefore(when time.Time) {
	when = earlier(when, f.in.clock.now).Add(-optInLag)
	for tag := range f.announcedTags() {
		for _, push := range tag.GetPushes() {
			if taken := pushes.TakenAt(push); taken.Before(when) {
				f.track.ignoreUpTo(taken)
			}
		}
	}
}

// ignoreUsedUpCause lets later pushes of lower tags go ahead once the track's own has come to nothing.
func (f versionFollower) ignoreUsedUpCause() {
	t := f.track
	switch {
	case t.changesTag() && !t.wantsCause():
		t.ignoreCause()
	case t.state == Idle || t.changesTag():
	case t.use.follow.policy.Order() != versions.Highest:
		t.ignoreUpTo(pushes.TakenAt(t.Push))
	}
}

// wantsCause reports whether a track still means to bring its push in.
func (t *track) wantsCause() bool {
	// In a later stage a refused version stays the cause, so that the earlier ones can still come through that stage.
	isRefused := t.last.refused && !t.use.hasStage()
	return t.state != Idle && !t.state.isSettled() && !isRefused && !t.rollsBack()
}

// ignoreCause has a track's push be no cause again, and nothing that came before it.
func (t *track) ignoreCause() {
	t.ignoreUpTo(pushes.TakenAt(t.Push))
	// A tag that the policy does not take from the present one is no floor for those that it does.
	if t.use.follow.policy != nil && (!t.changesTag() || t.use.whyNotFollow(t.Push.GetImage()) == "") {
		t.raiseFloor(imagename.BareTag(t.Push.GetImage()))
	}
}

func (t *track) ignoreUpTo(taken time.Time) {
	if t.isNew(taken) {
		t.Following.Since, t.Following.SinceNoted = timestamppb.New(taken), nil
	}
}

// isNew reports whether a push that was taken at a time may be a cause.
func (t *track) isNew(taken time.Time) bool {
	return taken.After(t.GetFollowing().GetSince().AsTime()) && !t.isDatedAhead(taken)
}

func (t *track) isDatedAhead(taken time.Time) bool {
	return slices.ContainsFunc(t.GetFollowing().GetDatedAhead(), func(at *timestamppb.Timestamp) bool { return at.AsTime().Equal(taken) })
}

// keptDatedAhead bounds the pushes that a track tells apart after the clock has been put back. With more, it waits for the clock.
const keptDatedAhead = 64

// noteClock lets new pushes count after Sexton's clock has been put back, although they are dated before those that are ignored.
func (f versionFollower) noteClock() {
	memory, clock := f.memory(), f.in.clock
	memory.ListedAt = clock.notAhead(memory.GetListedAt())
	if memory.GetSinceNoted() == nil {
		memory.SinceNoted = timestamppb.New(clock.now)
	}
	if !clock.isToCome(memory.GetSinceNoted().AsTime()) {
		return
	}
	var ahead []*timestamppb.Timestamp
	for tag := range f.announcedTags() {
		for _, push := range filter(tag.GetPushes(), func(push *pb.Push) bool { return clock.isToCome(pushes.TakenAt(push)) }) {
			ahead = append(ahead, timestamppb.New(pushes.TakenAt(push)))
		}
	}
	if len(ahead) <= keptDatedAhead {
		slices.SortFunc(ahead, func(a, b *timestamppb.Timestamp) int { return a.AsTime().Compare(b.AsTime()) })
		memory.Since = timestamppb.New(earlier(memory.GetSince().AsTime(), clock.now.Add(-clockSkew)))
		memory.SinceNoted, memory.DatedAhead = timestamppb.New(clock.now), ahead
	}
}
