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

// A poll tells which tag is the highest, and not when it was pushed. So the track remembers the highest that it has seen, and
// once that is no cause any more, only a higher one is.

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
	list := imagename.ListOf(imagename.Repository(u.image()))
	asked := &pb.Selection{Follow: u.follow.policy.String(), Present: u.tag()}
	r.watch(&pb.TagWatch{Image: list, Every: durationpb.New(u.poll), Poll: true, Selection: asked})
	r.reportFailure(t, &pb.FailingLookUp{Image: list, Poll: true, Rules: u.ruleKeys()})
	isAnswer := func(s *pb.Selection) bool {
		return s.GetFollow() == asked.GetFollow() && s.GetPresent() == asked.GetPresent()
	}
	if answer := firstOf(r.tag(list).GetSelections(), isAnswer); answer != nil {
		f.noteHighest(answer.GetHighest())
	}
	return nil
}

func (f versionFollower) noteHighest(highest string) {
	switch memory := f.memory(); {
	case memory.GetAwaitsBaseline():
		memory.AwaitsBaseline = false
		if highest != "" {
			f.track.raiseListed(highest)
		}
	case highest == "" && memory.GetListedAt() != nil: // It has been moved to, or deleted.
		memory.Listed, memory.ListedAt = "", nil
	case highest == "" || highest == memory.GetListed():
	case memory.GetListedAt() != nil || f.track.isAboveListed(highest):
		memory.Listed, memory.ListedAt = highest, timestamppb.New(f.in.clock.now)
	}
}

func (t *track) isAboveListed(tag string) bool {
	listed := t.GetFollowing().GetListed()
	return listed == "" || t.use.follow.policy.Compare(tag, listed) > 0
}

// raiseListed has a tag, and all below it, be no cause when a poll finds it.
func (t *track) raiseListed(tag string) {
	policy, memory := t.use.follow.policy, t.GetFollowing()
	if policy == nil || policy.Order() == versions.Unsorted {
		return
	}
	if tag == memory.GetListed() || t.isAboveListed(tag) {
		memory.Listed, memory.ListedAt = tag, nil
	}
}

// listed returns the candidate that the polls have found, if there is one. A tag that was announced too keeps that date.
func (f versionFollower) listed(announced []candidate) (_ candidate, isCause bool) {
	u, memory := f.track.use, f.memory()
	if memory.GetListedAt() == nil || u.poll == 0 || memory.GetListed() == u.tag() {
		return candidate{}, false
	}
	at := memory.GetListedAt().AsTime()
	listed := candidate{image: imagename.WithTag(u.image(), memory.GetListed()), announced: at, taken: at}
	if i := slices.IndexFunc(announced, func(c candidate) bool { return c.tag() == listed.tag() }); i >= 0 {
		listed.announced, listed.taken = announced[i].announced, announced[i].taken.Add(-time.Nanosecond)
	}
	return listed, u.whyNotFollow(listed.image) == ""
}

// confirmListed is confirm for a tag that a poll has found. A poll of that tag itself gives it a push, with its present digest.
func (f versionFollower) confirmListed(c candidate) (_ *pb.Push, isAwaited bool) {
	t, r := f.track, f.registry()
	tag := r.tag(c.image)
	found, push := tag.GetLookUp(), pushes.Current(tag, f.in.cluster.Name)
	isFresh := !found.GetTime().AsTime().Before(f.in.clock.notAhead(f.memory().GetListedAt()).AsTime())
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
