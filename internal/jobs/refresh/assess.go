package refresh

import (
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// assessor decides whether an Open track starts. If it does not, the assessor says why in the track's standing.
type assessor struct {
	in      *input
	out     *output
	consent consent
	// lastStarted is when the workload's last rollout began.
	lastStarted time.Time
}

// assess returns the tracks that are due, and keeps the verdicts on the others true.
func (a assessor) assess(tracks []*track) (due []*track) {
	for _, t := range tracks {
		switch {
		case t.state == Open && a.isDue(t):
			due = append(due, t)
		case t.state == Refreshed:
			reviewRefreshed(a.in, a.out, t)
		}
	}
	return due
}

// isDue goes through all that can stand in a track's way, and stops at the first obstacle. Only three of them use the
// cause up: a foreign refresh that overtook it, a rollback of the same build, and a stall in another workload.
func (a assessor) isDue(t *track) bool {
	if t.rollsBack() {
		return a.isRollbackDue(t)
	}
	if a.skipIfBeforeOptIn(t) {
		return false
	}
	stale := t.stalePods()
	if a.awaitsRegistry(t, stale) || a.skipIfNeedless(t) || a.endIfOvertaken(t) || a.endIfRolledBack(t) {
		return false
	}
	t.noteOldImages(stale)
	method, skip := chooseMethod(a.in.Workload, t.use, t.Push)
	if skip != nil {
		a.out.report(t, a.registry().explainSkip(t.Push, skip))
		a.registry().askToCompare(t, t.use.pods)
		return false
	}
	if endIfStalledElsewhere(a.in, a.out, t) || a.isHeld(t, method) || a.awaitsUpdate(t, method) {
		return false
	}
	return !a.awaitsCooldown(t) && !a.awaitsQuiet(t)
}

func (a assessor) registry() registry { return registry{a.in, a.out} }

func (a assessor) skipIfBeforeOptIn(t *track) bool {
	if !t.facts.precedesOptIn || t.facts.builds.isFirstPoll {
		return false
	}
	verdict := ledger.Say(ledger.Skipped, ledger.OptedInAfterPush,
		"the push came before the workload opted in or changed to this tag; announce it again with --force")
	// Whoever has had refreshes counts on running the last push, as after a rollback to a former tag.
	if wasRefreshed := a.lastStarted.Unix() > 0; wasRefreshed && t.hasStalePod() {
		verdict.Message = "its pods run another build, since " + verdict.Message
		if isRecorded := t.standing.GetId() != ""; !isRecorded {
			t.forgetVerdict()
		}
		a.out.report(t, verdict)
	} else {
		a.out.show(t, verdict)
	}
	a.registry().askToCompare(t, t.use.pods)
	return true
}

// awaitsRegistry lets the registry have its say first where only digests tell that a pod is stale. A pod from before the
// cause is reason enough without it.
func (a assessor) awaitsRegistry(t *track, stale []podUse) bool {
	isOlder := func(pod podUse) bool { return olderThan(pod.Object, t.Push) }
	isStaleByAge := !t.facts.builds.isBaseline && slices.ContainsFunc(stale, isOlder)
	return !isStaleByAge && a.registry().askToCompare(t, t.use.pods)
}

// skipIfNeedless keeps a track that needs no action up to date with its pods. That verdict changes as pods come and go,
// so the ledger gets only the first, and the next one too if the first said that they were not ready.
func (a assessor) skipIfNeedless(t *track) bool {
	why := a.in.whyNeedless(t)
	if why == nil {
		return false
	}
	if why.reached {
		t.Reached = true
	}
	if why.noPodStale && t.last.noPodStale && !t.last.recordedUnready {
		a.out.show(t, why.Verdict)
	} else {
		a.out.report(t, why.Verdict)
	}
	return true
}

func (a assessor) endIfOvertaken(t *track) bool {
	if t.facts.overtaken == nil {
		return false
	}
	t.move(ended)
	a.out.report(t, t.facts.overtaken)
	return true
}

// endIfStalledElsewhere holds a track whose cause has stalled in another workload. The track ends, so that the hold
// outlasts the workload that stalled.
func endIfStalledElsewhere(in *input, out *output, t *track) bool {
	first := stalledElsewhere(in, t)
	if first == nil {
		return false
	}
	t.move(ended)
	out.report(t, ledger.Say(ledger.Held, ledger.PushStalled,
		"the refresh for %s stalled or was undone in %s; a newer push or change, or a forced push, ends the hold",
		t.describe(), ledger.Describe(first)))
	return true
}

// stalledElsewhere returns a workload in which a track's cause has stalled, or nil. A stall in an earlier stage does not count,
// since that stage holds the track in a way that an operator can approve past.
func stalledElsewhere(in *input, t *track) (first *pb.Ref) {
	for stalled := range in.cluster.Stalled(t.Push) {
		if t.rollsBack() || stalled == in.stored || isOfEarlierStage(in, t, stalled) {
			continue
		}
		if first == nil || stalled.GetSubject().GetUid() < first.GetUid() {
			first = stalled.GetSubject()
		}
	}
	return first
}

func (a assessor) isHeld(t *track, method *method) bool {
	hold := a.consent.hold(t)
	if hold == nil {
		return false
	}
	if hold.Result == ledger.DryRun && !t.last.rehearsed {
		a.recordDryRun(t, method)
	}
	if hold.asksAnew {
		t.forgetVerdict()
	}
	a.out.report(t, hold.Verdict)
	return true
}

// recordDryRun records the actions that a dry run leaves undone.
func (a assessor) recordDryRun(t *track, method *method) {
	verdict, ruleKeys := method.wouldBe(t), t.standing.GetRules()
	if method.writesTemplate {
		a.out.recordAction(t.Push, ruleKeys, method.action, a.in.Ref, verdict)
		return
	}
	for _, pod := range t.stalePods() {
		if a.in.optIn().whyPodLeftAlone(t.use, pod.Object) == nil {
			a.out.recordAction(t.Push, ruleKeys, method.action, pod.GetRef(), verdict)
		}
	}
}

// awaitsUpdate keeps a track from breaking into an update in steps.
func (a assessor) awaitsUpdate(t *track, method *method) bool {
	if unseen := a.in.whyNotObserved(); unseen != nil {
		a.out.show(t, unseen)
		return true
	}
	why := a.in.whyNotUpdateNow(t, method, a.consent.tracks)
	if why != nil {
		a.out.report(t, why)
	}
	return why != nil
}

func (a assessor) awaitsCooldown(t *track) bool {
	cooldown := t.use.limits().cooldown
	until := a.lastStarted.Add(cooldown)
	if cooldown <= 0 || !a.out.waitsUntil(until) {
		return false
	}
	a.out.report(t, ledger.Say(ledger.Waiting, ledger.Cooldown, "the cooldown lasts until %s", until.UTC().Format(time.RFC3339)))
	return true
}

func (a assessor) awaitsQuiet(t *track) bool {
	if !a.out.waitsUntil(t.facts.quietAt) {
		return false
	}
	a.out.show(t, ledger.Say(ledger.Waiting, ledger.Debounce, "it waits until %s, in case more follows %s",
		t.facts.quietAt.UTC().Format(time.RFC3339), t.describe()))
	return true
}
