package refresh

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// versionTrigger moves containers to another tag of their repository. version_follow.go has how it keeps up with the template,
// and version_choice.go how it chooses the tag.
//
// Until the pods have been ready on the new tag, further pushes of that tag are this trigger's too. So one track answers for a
// move from its start to its rollback. After that they belong to the track of the image.
type versionTrigger struct{}

func (t *track) followsVersions() bool { return t.use.useKind == ofVersions }

// changesTag reports whether a track's cause is a tag that its containers do not have.
func (t *track) changesTag() bool {
	return t.followsVersions() && t.Push != nil && imagename.BareTag(t.Push.GetImage()) != t.use.tag()
}

// takesOver reports whether a track moves the containers of another, so that it alone says what they run.
func (t *track) takesOver(other *track) bool {
	return t.followsVersions() && other.use.useKind == ofImage && t.use.image() == other.use.image()
}

// yieldToMoves keeps the track of a tag out of a rollout in which its containers leave that tag. It returns those of the due
// tracks that may start.
func (r rollout) yieldToMoves(due []*track) []*track {
	all := append(r.running(), due...)
	for _, t := range all {
		mover := firstOf(all, func(other *track) bool { return other.takesOver(t) })
		switch {
		case mover == nil:
		case t.state == Open:
			r.out.show(t, awaitsEarlier(mover.Push))
			due = filter(due, func(other *track) bool { return other != t })
		default:
			t.move(ended)
			r.out.report(t, supersededBy(mover.Push))
		}
	}
	return due
}

func supersededBy(cause *pb.Push) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.Superseded, "%s has taken its place before it was finished", describeCause(cause))
}

func (versionTrigger) isStale(t *track, pod podUse) bool {
	return t.changesTag() || pushTrigger{}.isStale(t, pod)
}

// whyNeedless is asked only once the containers have the tag. The move is then unfinished, and needs a rollout to see it through
// unless every pod is ready on the push.
func (versionTrigger) whyNeedless(w *Workload, t *track) *needless {
	if why := (pushTrigger{}).whyNeedless(w, t); why != nil && why.reached {
		return why
	}
	return nil
}

// arrivesWithRestart is asked only once the containers have the tag, too.
func (versionTrigger) arrivesWithRestart(t *track, _ bool) bool {
	return newPodWouldPull(t.use, t.Push)
}

func (versionTrigger) reason() string { return ledger.NewVersion }

func (versionTrigger) describe(push *pb.Push) string { return pushTrigger{}.describe(push) }

func (versionTrigger) pushedAt(push *pb.Push) *timestamppb.Timestamp {
	return pushTrigger{}.pushedAt(push)
}

func (versionTrigger) outlook(_ *input, u *use, action string) *ledger.Verdict {
	polled := ""
	if u.poll > 0 && u.follow.policy.Order() != versions.Unsorted {
		polled = ", or one that a first poll finds in the registry already,"
	}
	return ledger.Say(ledger.Waiting, ledger.NextVersion,
		"the next tag that %s takes after %s%s would lead to: %s", u.follow.policy, u.image(), polled, action)
}

// whyNoMove says why containers may not move to the tag of a cause, or returns nil. The cause has no tag in an outlook.
func (c methodChoice) whyNoMove() *ledger.Verdict {
	u, cause := c.use, c.cause
	isUnreached := func(container *pb.Container) bool { return !reaches(cause, container) }
	switch tool := c.w.Object.GetGitops(); {
	case u.follow.unusable != nil:
		return u.follow.unusable
	case tool != "":
		return ledger.Say(ledger.Skipped, ledger.GitOpsManaged,
			"%s tracks it, so Git decides its tag; change that there, and gate on `sexton wait`", tool)
	case u.strategy == Rollout && c.w.spec().GetOnDelete():
		return c.whyNoRollout()
	case slices.ContainsFunc(u.containers(), isUnreached):
		return alwaysPulls
	case !cause.GetLocal() && slices.ContainsFunc(u.containers(), neverPulls):
		return ledger.Say(ledger.Skipped, ledger.PullPolicyKeepsOldImage,
			"with pull policy Never the node cannot fetch another tag; load it there, and announce it with --local")
	case cause.GetImage() == "" || imagename.BareTag(cause.GetImage()) == u.tag():
		return nil
	case cause.GetMove().GetFrom() != u.tag():
		return ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "its tag has changed to %s since this was decided", u.tag())
	default:
		return cmp.Or(notFollowed(u, cause), c.whyNotEnter())
	}
}

// whyNotEnter keeps containers from moving under a rule that would have held the move back, had it matched their present tag.
func (c methodChoice) whyNotEnter() *ledger.Verdict {
	tag := imagename.BareTag(c.cause.GetImage())
	for _, rule := range c.w.optIn().rulesInScope() {
		holdsImages := (rule.Restrains() || rule.Stage != nil) && rule.isForVersions()
		if holdsImages && !slices.Contains(c.use.rules, rule) && c.use.wouldMatch(rule, tag) {
			return ledger.Say(ledger.Skipped, ledger.Contested,
				"%s restrains the tag %s, but its images leave out %s, so it has no say in the move; widen them",
				rule.Key, tag, c.use.tag())
		}
	}
	return nil
}

// notFollowed says why a use's policy does not take a push, or returns nil if it does.
func notFollowed(u *use, push *pb.Push) *ledger.Verdict {
	why := u.whyNotFollow(push.GetImage())
	if why == "" {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.NotFollowed, "it is on %s and follows %s, and %s %s",
		u.tag(), u.follow.policy, imagename.BareTag(push.GetImage()), why)
}

// moveFor returns how a use's containers move to a push. A move pins where the strategy asks for that, where a pin disturbs
// nobody, and where a node may have an earlier build under the same tag.
func moveFor(in *input, u *use, push *pb.Push) *pb.Move {
	move := &pb.Move{From: u.tag()}
	if !pinnable(push) || u.strategy != Auto && u.strategy != Pin {
		return move
	}
	isOtherDigest := func(digest string) bool {
		return !hasDigest(push, digest)
	}
	hadOtherBuild := slices.ContainsFunc(pushedDigests(in, []string{push.GetImage()}), isOtherDigest)
	staysPinned := imagename.BareTag(push.GetImage()) == u.tag() && u.isPinned()
	needsPin := staysPinned || hadOtherBuild && slices.ContainsFunc(u.containers(), mayKeepOld)
	move.Pins = u.strategy == Pin || u.atAdmission || needsPin
	return move
}

// withoutMoves returns those of an image's pushes that are its own track's to follow, and not those of a move to that tag.
func (h history) withoutMoves(t *track, current []*pb.Push) []*pb.Push {
	mover := firstOf(h.tracks, func(other *track) bool { return other.takesOver(t) })
	moved := h.writes.moveTo(t.use)
	if mover == nil && moved == nil {
		return current
	}
	if moved != nil { // The tag came with the move, however much later the watcher saw it.
		t.OptedIn = timestamppb.New(earlier(t.GetOptedIn().AsTime(), coveredUpTo(moved.GetPush())))
	}
	return filter(current, func(push *pb.Push) bool {
		switch {
		case mover != nil && pushes.Key(mover.Push) == pushes.Key(push):
			return false
		case moved == nil:
			return true
		default:
			return (moved.GetFinished() || mover == nil) && !covers(moved, push)
		}
	})
}

// covers reports whether a move, or its rollback, has dealt with a push of the tag that it wrote.
func covers(moved *pb.Write, push *pb.Push) bool {
	if moved.GetPush().GetRollback() == nil { // Within one tag, that order holds whatever the clocks say.
		return !newer(push, moved.GetPush())
	}
	return !pushes.TakenAt(push).After(coveredUpTo(moved.GetPush()))
}

// coveredUpTo returns the time up to which a move, or its rollback, has dealt with the pushes of the tag that it wrote.
func coveredUpTo(cause *pb.Push) time.Time {
	return later(pushes.TakenAt(cause), cause.GetRollback().GetTime().AsTime())
}
