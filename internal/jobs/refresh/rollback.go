package refresh

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A rollback is a further cause of the track whose push it takes back: that same push, marked with the images to go back to. So
// it has the same states, commands and timeout as any refresh. Those images have run before, so it waits for no mode's approval,
// window, cooldown, slot or stage. A push that is marked is never rolled back again, so there is no loop.

func (t *track) rollsBack() bool { return t.Push.GetRollback() != nil }

// isUndo reports whether a track's cause is a rollback that an operator has asked for.
func (t *track) isUndo() bool { return t.Push.GetRollback().GetRequested() }

// rollsBackOnStall reports whether one of a use's rules asks for that, and none for the opposite.
func (u *use) rollsBackOnStall() bool {
	says := func(choice OnStall) bool {
		return slices.ContainsFunc(u.rules, func(rule *Rule) bool { return rule.OnStall == choice && rule.Problem == "" })
	}
	return u.canPin && says(RollbackOnStall) && !says(HoldOnStall)
}

// describeOnStall returns a clause for the end of an outlook, or "".
func describeOnStall(u *use) string {
	if u.rollsBackOnStall() {
		return ", with a rollback if it stalls"
	}
	return ""
}

// yieldToRollbacks has a rollback write the template alone, since whatever holds another track would hold that write too. It
// returns those of the due tracks that may start.
func (r rollout) yieldToRollbacks(due []*track) []*track {
	isToWrite := func(t *track) bool { return t.rollsBack() && t.state != Rolling }
	first := firstOf(append(r.running(), due...), isToWrite)
	if first == nil {
		return due
	}
	starting := filter(due, (*track).rollsBack)
	for _, t := range append(r.running(), due...) {
		switch {
		case t.rollsBack():
		case t.state == Open:
			r.out.show(t, awaitsEarlier(first.Push))
		case len(starting) > 0:
			t.move(takenBack)
			r.out.show(t, awaitsEarlier(first.Push))
		}
	}
	return starting
}

func notRolledBack(stall, whyNot *ledger.Verdict) *ledger.Verdict {
	return ledger.Say(stall.Result, stall.Reason, "%s; it is not rolled back, since %s", stall.Message, whyNot.Message)
}

// rollbackOf returns the cause that takes back some writes of a push.
func rollbackOf(push *pb.Push, undone []*pb.Write, rollback *pb.Rollback) *pb.Push {
	cause := proto.CloneOf(push)
	cause.Rollback = rollback
	for _, write := range undone {
		rollback.Images = append(rollback.Images, write.GetFormer())
	}
	return cause
}

// beginRollback makes a rollback a track's cause.
func (m *memory) beginRollback(out *output, t *track, cause *pb.Push) {
	m.noteFailure(t, cause, cause.GetRollback().GetWhy())
	t.startOver(&pb.Track{
		Push: cause, Seen: timestamppb.New(out.clock.now), OptedIn: t.GetOptedIn(), Names: t.GetNames(), Refused: t.GetRefused(),
		PollTypo: t.GetPollTypo(), EarlierPushes: t.GetEarlierPushes(), Following: t.GetFollowing(),
	})
	if t.GetFollowing() != nil {
		t.ignoreCause()
	}
	t.standing.Rules = t.use.ruleKeys()
	out.report(t, ledger.Say(ledger.Waiting, ledger.RollingBack,
		"%s; it goes back to %s", cause.GetRollback().GetWhy(), describeFormer(cause.GetRollback())))
	t.last = readStanding(t.standing)
}

// whyNoRollback says why a use's containers cannot be given the images of a rollback, or returns nil.
func (c methodChoice) whyNoRollback() *ledger.Verdict {
	cannot := func(format string, args ...any) *ledger.Verdict {
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, format, args...)
	}
	u, rollback := c.use, c.cause.GetRollback()
	unnamed := firstOf(rollback.GetImages(), func(image *pb.FormerImage) bool { return image.GetProblem() != "" })
	switch tool := c.w.Object.GetGitops(); {
	case !c.w.hasWritableTemplate() || len(u.template) == 0:
		return cannot("no pod template that Sexton writes has the image")
	case len(rollback.GetImages()) == 0:
		return cannot("the former image cannot be named exactly: there is no record of it")
	case unnamed != nil:
		return cannot("the former image cannot be named exactly: %s", unnamed.GetProblem())
	case slices.ContainsFunc(u.containers(), neverPulls):
		return cannot("with pull policy Never the node cannot fetch the former digest")
	case u.useKind == ofImage && (u.strategy == Evict || u.strategy == Delete):
		return cannot("that takes a pin, and %s changes no spec", u.strategy)
	case tool != "" && (u.useKind == ofVersions || !u.atAdmission && u.strategy != Pin):
		return ledger.Say(ledger.Skipped, ledger.GitOpsManaged, "%s would revert the change of the template", tool)
	default:
		return c.whyNotBetween()
	}
}

// whyNotBetween says that the containers have a tag that is neither a rollback's nor its push's, or that those two are one image.
func (c methodChoice) whyNotBetween() *ledger.Verdict {
	pushed := imagename.BareTag(c.cause.GetImage())
	tag, digest := targetOf(c.cause, c.use.template[0].GetName())
	switch {
	case tag == pushed && digest == c.cause.GetDigest():
		return ledger.Say(ledger.Skipped, ledger.AlreadyCurrent, "it ran the same image before")
	case c.use.tag() != pushed && c.use.tag() != tag:
		return ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "its tag has changed to %s", c.use.tag())
	default:
		return nil
	}
}

// showsRollback reports whether the template has the images of a rollback.
func (u *use) showsRollback(rollback *pb.Rollback) bool {
	return !slices.ContainsFunc(u.template, func(c *pb.Container) bool {
		tag, digest := targetOf(&pb.Push{Rollback: rollback}, c.GetName())
		return imagename.BareTag(c.GetTag()) != tag || cmp.Or(c.GetDigest(), c.GetAdmissionDigest()) != digest
	})
}

// isRollbackDue is isDue for a rollback.
func (a assessor) isRollbackDue(t *track) bool {
	if a.endIfOvertaken(t) {
		return false
	}
	method, skip := chooseMethod(a.in.Workload, t.use, t.Push)
	if skip != nil {
		a.out.report(t, notRolledBack(ledger.Say(skip.Result, skip.Reason, "%s", t.Push.GetRollback().GetWhy()), skip))
		return false
	}
	return !a.isHeld(t, method) && !a.awaitsUpdate(t, method)
}

// rollbackHold is hold for a rollback. Its restart may pull what operators keep out of another container.
func (c consent) rollbackHold(t *track) *hold {
	if held := c.in.holdOn(t.use, t.Push); held != nil {
		why := t.Push.GetRollback().GetWhy()
		return &hold{Verdict: ledger.Say(held.Result, held.Reason, "%s; it would be rolled back, but %s", why, held.Message)}
	}
	return c.missingApproval(t)
}

// holdOn says why pauses or a use's rules let nothing be written for a cause at present, or returns nil.
func (w *Workload) holdOn(u *use, cause *pb.Push) *ledger.Verdict {
	return w.HoldOn(u.commonRules(), cause.GetRollback().GetRequested(), cause.GetRollback() != nil)
}

// dropHealedRollback makes a push a track's cause again, if its pods have become ready while its rollback was held.
func dropHealedRollback(in *input, past history, t *track) {
	isAutomatic := t.rollsBack() && !t.isUndo() && !t.last.refused
	if isAutomatic && past.isUnwritten(t) && len(in.Pods) > 0 && in.isAtRest() {
		t.Push.Rollback = nil
		t.startOver(t.Track)
	}
}

// keepsOut reports whether a newer push has to wait for the end of a track's rollout, since it would start none of its own.
// Nothing would then see to a workload that stalls in the meantime. That matters for a rollback, for a rollout that may need
// one, and in a later stage, where the next push is nearly always held.
func (h history) keepsOut(in *input, out *output, t *track, news *pb.Push) bool {
	hasBegun := t.state.isRunning() && !h.isUnwritten(t)
	isGuarded := t.rollsBack() || hasBegun && (t.use.rollsBackOnStall() || t.use.hasStage())
	isBeforeRollback := t.rollsBack() && !pushes.TakenAt(news).After(t.Push.GetRollback().GetTime().AsTime())
	switch {
	case !isGuarded || !t.last.waits:
		return false
	case news.GetDigest() != "" && news.GetDigest() == t.Push.GetDigest() && news.GetImage() == t.Push.GetImage():
		return true
	case isBeforeRollback && (t.isUndo() || !t.last.heldByRule): // It has had its chance, as when its write was a dead letter.
		return true
	default:
		return h.wouldWait(in, out, t, news)
	}
}

// wouldWait reports whether something would keep a track from starting at once, if it had another cause.
func (h history) wouldWait(in *input, out *output, t *track, news *pb.Push) bool {
	next := tentative(t, news)
	_, skip := chooseMethod(in.Workload, t.use, news)
	isCoolingDown := t.use.limits().cooldown > 0 && out.waitsUntil(h.lastStarted.Add(t.use.limits().cooldown))
	return skip != nil || isCoolingDown || (consent{in: in, out: out}).hold(next) != nil || stalledElsewhere(in, next) != nil
}

// tentative returns a track as it would be with another cause, in order to ask what would hold that back.
func tentative(t *track, cause *pb.Push) *track {
	return &track{Track: &pb.Track{Push: cause}, state: Open, use: t.use, standing: &pb.Standing{}}
}

// rollbackWording is the wording of a rollback.
type rollbackWording struct{ pushTrigger }

func (rollbackWording) reason() string { return ledger.RollingBack }

func (rollbackWording) describe(cause *pb.Push) string {
	return describeFormer(cause.GetRollback()) + " in place of " + describePush(cause)
}

func describePush(push *pb.Push) string { return pushTrigger{}.describe(push) }

func describeFormer(rollback *pb.Rollback) string {
	var names []string
	for _, image := range rollback.GetImages() {
		names = append(names, describePush(&pb.Push{Image: image.GetRepository() + ":" + image.GetTag(), Digest: image.GetDigest()}))
	}
	return strings.Join(slices.Compact(names), " and ")
}
