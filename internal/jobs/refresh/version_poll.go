package refresh

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A poll tells which tag is the highest, and not when it was pushed. So the track has a floor: the highest tag that was there when
// a person last set the tag, or that has been refused or rolled back. Only a polled tag above the floor is a cause.

// poll has the repository's tags listed, if the track's terms ask for that, and takes in the last list. It returns a notice if
// the policy cannot be polled for.
func (f versionFollower) poll() []*ledger.Verdict {
	t, u, r := f.track, f.track.use, f.registry()
	if u.poll == 0 {
		return nil
	}
	if u.follow.policy.Order() == versions.Unsorted {
		return []*ledger.Verdict{ledger.Say(ledger.Skipped, ledger.NotWatched,
			"a poll finds no new tag for %s, since that needs semver, or a regexp with a group to sort by", u.follow.policy)}
	}
	if f.in.cluster.View.Simulated {
		r.keepFailures(t)
	}
	if !r.isAsked() {
		return nil
	}
	list := u.list()
	isTooOld := f.memory().GetAwaitsBaseline() && !f.isFresh(r.tag(list).GetLookUp())
	r.watch(&pb.TagWatch{Image: list, Every: durationpb.New(u.poll), Poll: true, Selection: u.selection(), Renew: isTooOld})
	r.reportFailure(t, &pb.FailingLookUp{Image: list, Poll: true, Rules: u.ruleKeys()})
	if answer := lastSelection(f.in, u); answer != nil && !isTooOld {
		f.noteHighest(answer.GetHighest())
	}
	return nil
}

// pollCause polls the tag of a cause that waits or has been rolled back, since a list does not show that it has another build.
func (f versionFollower) pollCause() {
	t := f.track
	mayBeRebuilt := t.changesTag() && (t.wantsCause() || t.rollsBack())
	if t.use.poll > 0 && mayBeRebuilt && !t.Push.GetLocal() {
		f.registry().watch(&pb.TagWatch{Image: t.Push.GetImage(), Every: durationpb.New(t.use.poll), Poll: true})
	}
}

func (u *use) list() string { return imagename.ListOf(imagename.Repository(u.image())) }

func (u *use) selection() *pb.Selection {
	return &pb.Selection{Follow: u.follow.policy.String(), Present: u.tag()}
}

// lastSelection returns what the last list of a use's repository has for it, or nil if there has been none.
func lastSelection(in *input, u *use) *pb.Selection {
	return pushes.Selected(tagOf(in.cluster, in.Workload, u.list()), u.selection())
}

func (f versionFollower) noteHighest(highest string) {
	t, memory := f.track, f.memory()
	if memory.GetAwaitsBaseline() && highest != "" {
		t.raiseFloor(highest)
	}
	memory.AwaitsBaseline = false
	switch {
	case highest == "" || !t.isAboveFloor(highest):
		memory.Listed, memory.ListedAt = "", nil
	case highest != memory.GetListed():
		memory.Listed, memory.ListedAt = highest, timestamppb.New(f.in.clock.now)
	}
}

func (t *track) isAboveFloor(tag string) bool {
	floor := t.GetFollowing().GetFloor()
	return floor == "" || t.use.follow.policy.Compare(tag, floor) > 0
}

// raiseFloor has a tag, and all below it, be no cause when a poll finds it.
func (t *track) raiseFloor(tag string) {
	if policy := t.use.follow.policy; policy != nil && policy.Order() != versions.Unsorted && t.isAboveFloor(tag) {
		t.Following.Floor = tag
	}
}

// awaitBaseline has all that the next poll finds be no cause. The last may be an interval old, or of other tags than count now.
func (f versionFollower) awaitBaseline() {
	f.track.forgetPolls()
	f.memory().AwaitsBaseline, f.memory().ListedAt = true, timestamppb.New(f.in.clock.now)
}

// isFresh reports whether a look-up was made since the track found its listed tag, or began to wait for a baseline.
func (f versionFollower) isFresh(found *pb.LookUp) bool {
	return !found.GetTime().AsTime().Before(f.memory().GetListedAt().AsTime())
}

func (t *track) forgetPolls() {
	t.Following.Listed, t.Following.ListedAt = "", nil
	t.Following.Floor = ""
}

// ignoreListed has all that the polls have found so far be no cause.
func (t *track) ignoreListed() {
	if listed := t.GetFollowing().GetListed(); listed != "" {
		t.raiseFloor(listed)
	}
	t.Following.Listed, t.Following.ListedAt = "", nil
}

// listed returns the candidates that the polls have found. A tag that was announced too keeps that date. A list tells only of
// the highest tag, so the lower ones that an earlier stage has count as found with it.
func (f versionFollower) listed(announced []candidate) (found []candidate) {
	t, u, memory := f.track, f.track.use, f.memory()
	if memory.GetListed() == "" || u.poll == 0 {
		return nil
	}
	tags := []string{memory.GetListed()}
	for _, tag := range f.tagsInStages() {
		if versions.HighestOf(u.follow.policy, u.tag(), []string{tag, memory.GetListed()}) != tag && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	for rank, tag := range tags {
		at := memory.GetListedAt().AsTime().Add(-time.Duration(rank))
		c := candidate{image: imagename.WithTag(u.image(), tag), announced: at, taken: at}
		if i := slices.IndexFunc(announced, func(other candidate) bool { return other.tag() == tag }); i >= 0 {
			c.announced, c.taken = announced[i].announced, announced[i].taken.Add(-time.Nanosecond)
		}
		isHigher := versions.HighestOf(u.follow.policy, u.tag(), []string{tag}) != ""
		if isHigher && t.isAboveFloor(tag) && u.whyNotFollow(c.image) == "" {
			found = append(found, c)
		}
	}
	return found
}

// confirmListed is confirm for a tag that a poll has found. A poll of that tag itself gives it a push, with its present digest.
func (f versionFollower) confirmListed(c candidate) (_ *pb.Push, isAwaited bool) {
	t, r := f.track, f.registry()
	tag := r.tag(c.image)
	found, push := tag.GetLookUp(), pushes.Current(tag, f.in.cluster.Name)
	isFresh := f.isFresh(found)
	r.reportFailure(t, &pb.FailingLookUp{Image: c.image, Poll: true, Rules: t.use.ruleKeys()})
	switch {
	case found.GetProblem() != "":
		r.watch(&pb.TagWatch{Image: c.image, Every: durationpb.New(t.use.poll), Poll: true})
		return nil, false
	case isFresh && pushes.Names(found, push.GetDigest()):
		return push, false
	default:
		r.watch(&pb.TagWatch{Image: c.image, Every: durationpb.New(ShortestPoll), Poll: true, Renew: !isFresh})
		return nil, true
	}
}
