package refresh

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// keptIssued bounds the tags that a track has set out to write and not seen.
	keptIssued = 8
	// gatewayLag is how much later than another a push may be stored that was taken before it.
	gatewayLag = time.Minute
)

// versionFollower keeps a track of versions up with its template, the pushes and the polls.
type versionFollower struct {
	in    *input
	out   *output
	past  history
	track *track
}

func (versionTrigger) follow(in *input, out *output, past history, t *track) causeFacts {
	f := versionFollower{in: in, out: out, past: past, track: t}
	f.noteTemplate()
	f.noteClock()
	if unusable := t.use.follow.unusable; unusable != nil {
		return causeFacts{notices: []*ledger.Verdict{unusable}}
	}
	f.notePolicy()
	f.ignoreUsedUpCause()
	facts := causeFacts{notices: f.poll()}
	if news := f.choose(); news != nil {
		f.take(news)
	}
	if t.state == Idle {
		return facts
	}
	f.consult()
	facts.overtaken = pushOvertaken(t.Push, past.stamps)
	facts.isReplaced = t.changesTag() || slices.ContainsFunc(currentPushes(in.cluster, in.Workload, t.use.names), t.isOtherBuild)
	facts.builds = buildsOf(in, t, false)
	if t.Push.GetDigest() == "" {
		facts.quietAt = t.seenAt().Add(t.use.limits().debounce)
	}
	return facts
}

// isOtherBuild reports whether a push of the tag of a track's cause came after that, and asks for something more.
func (t *track) isOtherBuild(push *pb.Push) bool {
	return newer(push, t.Push) && (push.GetForce() || push.GetLocal() || !hasDigest(t.Push, push.GetDigest()))
}

// hasDigest reports whether a digest is that of a track's push, or of one of its platforms.
func hasDigest(push *pb.Push, digest string) bool {
	return digest != "" && (digest == push.GetDigest() || slices.Contains(push.GetChildren(), digest))
}

func (f versionFollower) memory() *pb.Following { return f.track.GetFollowing() }

func (f versionFollower) registry() registry { return registry{f.in, f.out} }

// noteTemplate learns of a change of tag, and tells Sexton's own from a person's.
func (f versionFollower) noteTemplate() {
	t, u := f.track, f.track.use
	if t.Following == nil {
		t.Following = f.firstMemory()
	}
	memory := f.memory()
	former := memory.GetPresent()
	memory.Present, memory.Containers = u.tag(), u.containerNames()
	switch i := slices.Index(memory.GetIssued(), u.tag()); {
	case former == u.tag():
		if f.past.hasNewForeign && t.wasStored { // The store has lost a move, so a person may have taken that back.
			f.awaitBaseline()
		}
	case i >= 0:
		memory.Issued = memory.GetIssued()[i+1:]
		f.noteMovedFrom(former)
	default:
		f.noteSetByHand()
	}
}

// noteMovedFrom keeps a poll from taking back a move to a lower tag that was announced last.
func (f versionFollower) noteMovedFrom(former string) {
	t, follow := f.track, f.track.use.follow.policy
	if follow != nil && follow.Order() == versions.LastAnnounced && !t.rollsBack() && follow.Compare(t.use.tag(), former) < 0 {
		t.ignoreListed()
		t.raiseFloor(former)
	}
}

// firstMemory is for a new track. Containers that have parted from others of their tag go on from the memory of those.
func (f versionFollower) firstMemory() *pb.Following {
	u := f.track.use
	if former := firstOf(view.Tracks(f.in.stored), u.continues); former != nil {
		return proto.CloneOf(former.GetFollowing())
	}
	return &pb.Following{Present: u.tag()}
}

// noteSetByHand sees to it that nothing which was there before a person set the tag is a cause afterwards.
func (f versionFollower) noteSetByHand() {
	t := f.track
	f.ignorePushesBefore(f.in.podTemplate().changed)
	f.awaitBaseline()
	if t.state == Idle {
		return
	}
	t.ignoreUpTo(pushes.TakenAt(t.Push))
	if isRetried := !t.changesTag() && (t.state == Ended || t.state == Stalled && t.rollsBack()); isRetried {
		t.Push.Rollback = nil // A person is trying it again, so the former verdict no longer tells what runs.
		t.startOver(t.Track)
	}
	if t.state == Open || t.state.isRunning() || t.state == Refreshed {
		verdict := cmp.Or(f.lostRollback(), setByHand(t))
		t.move(ended)
		f.out.report(t, verdict)
	}
}

// lostRollback is the verdict on a cause whose tag was changed by a rollback that the store has lost, or nil.
func (f versionFollower) lostRollback() *ledger.Verdict {
	switch t, rollbacks := f.track, f.in.rollbacks(); {
	case !f.past.hasNewForeign:
		return nil
	case slices.Contains(rollbacks.Builds, buildName(t.Push)):
		return wasRolledBack(t)
	case rollbacks.Time.After(pushes.TakenAt(t.Push)) && hasRepository(rollbacks.Builds, t.Push):
		return ledger.Say(ledger.Skipped, ledger.Superseded, "a later push has overtaken it, and has been rolled back to %s", t.use.tag())
	default:
		return nil
	}
}

// setByHand is the verdict on a cause that is overtaken by somebody else's change of tag.
func setByHand(t *track) *ledger.Verdict {
	tag, move := t.use.tag(), t.Push.GetMove()
	switch {
	case !t.changesTag():
		return ledger.Say(ledger.Skipped, ledger.AlreadyCurrent, "somebody else has set its tag to %s", tag)
	case tag == move.GetFrom() && !t.rollsBack():
		return ledger.Say(ledger.Failed, ledger.Reverted, "somebody has set its tag back to %s; only a newer push moves it again", tag)
	default:
		return ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "somebody has set its tag to %s; only a newer push moves it again", tag)
	}
}

// notePolicy takes a new or changed policy for an opt-in. A cause that it no longer allows ends.
func (f versionFollower) notePolicy() {
	t, memory := f.track, f.memory()
	if text := t.use.follow.policy.String(); text != memory.GetFollow() {
		memory.Follow = text
		t.forgetPolls()
		f.ignorePushesBefore(t.use.since)
	}
	if isToCome := t.state == Open || t.state == Writing; !isToCome || !t.changesTag() || t.rollsBack() {
		return
	}
	if why := notFollowed(t.use, t.Push); why != nil {
		t.move(ended)
		f.out.report(t, why)
	}
}

// noteIssued remembers the tag that a track sets out to write, so that it does not take that for a person's.
func (t *track) noteIssued() {
	if !t.followsVersions() {
		return
	}
	for _, container := range t.use.template {
		if tag, _ := targetOf(t.Push, container.GetName()); tag != t.use.tag() {
			issued := append(filter(t.Following.GetIssued(), func(other string) bool { return other != tag }), tag)
			t.Following.Issued = issued[max(0, len(issued)-keptIssued):]
		}
	}
}

// take makes a push the track's cause, unless that has to wait for the end of the present one.
func (f versionFollower) take(news *pb.Push) {
	t, push := f.track, proto.CloneOf(news)
	push.Baseline = false
	push.ClusterTime = timestamppb.New(datePush(f.in, push, t.wasStored))
	push.Move = moveFor(f.in, t.use, push)
	if f.past.keepsOut(f.in, f.out, t, push) || f.awaitsFormerDigest() {
		return
	}
	if t.needsFinalEntry() {
		f.out.report(t, supersededBy(push))
	}
	t.startOver(&pb.Track{Push: push, Seen: timestamppb.New(f.in.clock.now), OptedIn: t.GetOptedIn(), Following: f.memory()})
}

// awaitsFormerDigest has the present tag looked up once if no pod can tell its digest, so that a move from it can be taken back.
func (f versionFollower) awaitsFormerDigest() bool {
	r, u := f.registry(), f.track.use
	if !r.isAsked() || f.in.cluster.View.Simulated || f.in.wantedPods(0) > 0 || r.tag(u.image()).GetLookUp() != nil {
		return false
	}
	r.watch(&pb.TagWatch{Image: u.image(), Every: durationpb.New(ShortestPoll)})
	return true
}

// consult adds to the track's cause what the registry and the template have shown since.
func (f versionFollower) consult() {
	t, r := f.track, f.registry()
	if r.isAsked() {
		takeIndexDigest(t, r.tag(t.Push.GetImage()).GetLookUp(), f.past.pinContradicted)
		r.takeComparisons(t)
		f.pollCause()
	}
	if mayStillChange := t.state == Open || t.state == Writing && !f.past.showsWrite; !mayStillChange || t.rollsBack() {
		return
	}
	if t.changesTag() {
		t.Push.Move = moveFor(f.in, t.use, t.Push)
	} else {
		t.Push.Move.Pins = moveFor(f.in, t.use, t.Push).GetPins()
	}
}
