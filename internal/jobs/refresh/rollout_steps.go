package refresh

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// lateWake is how long after a deadline a planner may notice it. One that is later was down, or its clock has jumped.
const lateWake = 15 * time.Second

// carryOn takes the rollout one step further.
func (r rollout) carryOn() {
	running := r.running()
	if len(running) == 0 {
		r.progress = nil
		r.commands.withdrawAll()
		r.keepSlotsWhileRolling()
		return
	}
	if running[0].state == Writing && !sharedMethod(running).writesTemplate {
		r.moveAll(writeDropped)
	}
	if r.endByOutcome() {
		return
	}
	r.commands.withdrawRetried()
	switch running[0].state {
	case Writing:
		r.writeTemplate()
	case Rolling:
		r.followWrite()
	case Removing:
		r.replacePods(sharedMethod(running))
	}
}

// keepSlotsWhileRolling keeps the slots of a rollout that a newer cause has superseded, for as long as Kubernetes goes
// on replacing its pods, up to the timeout.
func (r rollout) keepSlotsWhileRolling() {
	next := firstOf(r.tracks, func(t *track) bool { return t.state == Open })
	if next != nil && r.slots.hadBefore() && !r.in.isAtRest() {
		r.slots.keepUntil(next.seenAt().Add(limitsOf(rulesOf(r.tracks)).timeout + r.in.minReady()))
	}
}

// endByOutcome ends the rollout if an operator has turned a command down, or if the write will never be made.
func (r rollout) endByOutcome() bool {
	for _, command := range r.commands.list {
		switch outcome := r.commands.outcomeOf(command); {
		case outcome.isDropped():
			r.endRefused(ledger.Say(ledger.Skipped, ledger.Dropped, "dead letter %s was dropped", outcome.GetId()))
			return true
		case outcome.isRejected():
			r.endRefused(outcome.verdict())
			return true
		case outcome.isSkipped() && isWrite(command):
			r.end(endWith(ended, outcome.verdict()))
			return true
		}
	}
	return false
}

// writeTemplate is the step in state Writing.
func (r rollout) writeTemplate() {
	// A write that has been made keeps its command until the worker has put it in the ledger.
	if awaitsEntry := r.showsWrite() && r.commands.write() != nil; !awaitsEntry {
		if r.stopIfHeld(nil) {
			return
		}
		r.writes.followDigests(r.running(), r.progress.GetStamp())
		r.commands.want(nil, r.request(sharedMethod(r.running())), r.in.Ref)
	}
	r.awaitWorkers()
}

// followWrite is the step in state Rolling.
func (r rollout) followWrite() {
	switch {
	case r.in.unreadable != nil:
		r.end(endWith(ended, r.in.unreadable))
	case r.in.Object.GetGeneration() < r.progress.GetWrittenGeneration():
		// The view has not caught up with the write.
		r.await(ledger.Say(ledger.Waiting, ledger.AwaitingReady, "the template is written"))
	case r.in.templateStamp() == r.progress.GetStamp() && slices.ContainsFunc(r.running(), (*track).awaitsRepin):
		wait := ledger.Say(ledger.Waiting, ledger.PinTakenOff, "an apply has taken the pin off, and it is to be put back")
		r.awaitUntimed(wait, lateEffect) // The slots go after that, in case something holds the repin back.
	case r.isReverted():
		r.end(endWith(ended, ledger.Say(ledger.Failed, ledger.Reverted, "something undid Sexton's change of the pod template")))
	default:
		r.replacePods(byEvict)
	}
}

func (r rollout) isReverted() bool {
	isUndone := func(t *track) bool {
		if t.rollsBack() {
			return !t.use.showsRollback(t.Push.GetRollback())
		}
		return t.changesTag() || t.pinsDigest() && !t.use.isPinnedTo(t.Push.GetDigest())
	}
	return r.in.templateStamp() != r.progress.GetStamp() || slices.ContainsFunc(r.running(), isUndone)
}

// replacePods is the step in state Removing, and the rest of that in Rolling. It ends the rollout if the pods show how
// it went. Otherwise it removes the pods that no controller will, and waits for their replacements.
func (r rollout) replacePods(by *method) {
	pods := newReplacement(r.in, r.out, r.progress, r.running())
	inFlight := r.commands.inFlight()
	if len(inFlight) == 0 && r.endIfOver(pods) {
		return
	}
	if wait := r.in.updateWait(r.progress.GetStamp()); wait != nil {
		// An update in steps may wait for days. The slots stay for one timeout, so that an early abort still spares the
		// workloads behind it.
		r.awaitUntimed(wait, pods.timeout())
		return
	}
	removable := pods.removable()
	// A hold cannot stop a controller. But one that is paused replaces nothing, and the timeout must not run meanwhile.
	if (len(removable) > 0 || r.in.spec().GetPaused()) && r.stopIfHeld(inFlight) {
		return
	}
	r.commands.want(inFlight, r.request(by), refsOf(by.nextToRemove(pods, removable, inFlight))...)
	if len(r.commands.list) > 0 {
		r.awaitWorkers()
		return
	}
	// The workload may have given up its slots while it was held or blocked, and needs them only to remove further pods.
	if len(removable) > 0 {
		if wait := r.slots.take(limitingRules(pods.tracks), r.progress); wait != nil {
			r.progress.WaitingSince = nil
			r.show(wait)
			return
		}
	}
	r.awaitReplacements(pods)
}

// endIfOver ends the rollout if its end is plain from the pods. It reports whether there is nothing more to do for now.
func (r rollout) endIfOver(pods *replacement) bool {
	how, inDoubt := pods.ending()
	switch {
	case inDoubt:
		r.await(comparing)
		return true
	case how == nil:
		return false
	case how.event == spared:
		hashes := hashPods(pods.spared)
		for _, t := range pods.tracks {
			t.SparedPods = hashes
		}
	}
	r.end(how)
	return true
}

func (r rollout) request(by *method) request {
	undoable := (by == byPin || by == bySetImage) && r.writes.isUndoable(r.progress.GetStamp())
	return request{
		method: by, tracks: r.running(), progress: r.progress, stamps: r.stamps.known,
		undoable: undoable, approved: r.consent.clears(r.running()),
	}
}

// stopIfHeld withdraws the commands, apart from those in kept, if a running track may not be written for now. The tracks
// stay in their state, unless the hold is a refusal.
func (r rollout) stopIfHeld(kept []*pb.Command) bool {
	running := r.running()
	held, hold := r.firstHeld(running)
	switch {
	case hold == nil:
		return false
	case hold.isRefusal:
		r.endRefused(hold.Verdict)
		return true
	case hold.asksAnew:
		held.forgetVerdict()
	}
	r.commands.withdrawAllBut(kept)
	r.progress.WaitingSince = nil
	for _, t := range running {
		r.out.report(t, hold.Verdict)
	}
	r.slots.keepUntil(running[0].standingSince().Add(lateEffect))
	return true
}

// firstHeld returns the first track that has lost its method or that operators hold back, and why.
func (r rollout) firstHeld(tracks []*track) (*track, *hold) {
	for _, t := range tracks {
		if _, skip := chooseMethod(r.in.Workload, t.use, t.Push); skip != nil {
			return t, &hold{Verdict: skip}
		}
		if byOperators := r.consent.hold(t); byOperators != nil {
			return t, byOperators
		}
		if wait := r.in.whyNotUpdateNow(t, sharedMethod(tracks), r.tracks); wait != nil && t.state != Rolling {
			return t, &hold{Verdict: wait}
		}
	}
	return nil, nil
}

// awaitWorkers shows what the workers say of the commands, and keeps or gives up the slots. The timeout does not run
// while a command is out.
func (r rollout) awaitWorkers() {
	r.progress.WaitingSince = nil
	status := r.commands.status()
	if status.isDead {
		r.slots.release()
		r.show(status.Verdict)
		return
	}
	wait := r.slots.takeForCommands(limitingRules(r.running()), r.progress, status.isBlocked)
	if wait != nil && !status.isBlocked {
		r.show(wait)
		return
	}
	r.show(status.Verdict)
	if status.question != "" { // A mark that only the worker sees has asked, and operators answer by its entry's id.
		for _, t := range r.running() {
			t.standing.Id = status.question
		}
	}
}

// awaitUntimed stops the timeout during a wait that the pods cannot end. The workload keeps its slots only for a time.
func (r rollout) awaitUntimed(wait *ledger.Verdict, keepSlots time.Duration) {
	r.progress.WaitingSince = nil
	r.show(wait)
	r.slots.keepUntil(r.running()[0].standingSince().Add(keepSlots))
}

// awaitReplacements runs the timeout, which starts again with each further ready replacement.
func (r rollout) awaitReplacements(pods *replacement) {
	ready := count(pods.fresh, isReady)
	progressed := ready > r.progress.GetMostReady()
	r.progress.MostReady = max(ready, r.progress.GetMostReady())
	timeout := pods.timeout()
	patience := timeout
	if minReady := r.in.minReady(); minReady > 0 {
		// The time that a ready pod takes to become available comes on top.
		patience += minReady + time.Second
	}
	switch deadline := r.deadline(patience, progressed); {
	case r.out.waitsUntil(deadline):
		r.await(ledger.Say(ledger.Waiting, ledger.AwaitingReady, "%s", pods.describe()))
	case r.in.spec() == nil && len(r.in.Pods) == 0:
		// That is no reason to doubt the image, so it is no stall that would hold other workloads.
		r.end(endWith(ended, ledger.Say(ledger.Skipped, ledger.TargetGone, "no pod came back within %s; the owner may be gone", timeout)))
	default:
		r.end(endWith(timedOut, ledger.Say(ledger.Failed, ledger.Stalled, "no progress for %s: %s", timeout, pods.describe())))
	}
}

// deadline returns when the wait for replacements runs out. Only time that the planner has seen counts, so the wait
// begins again after progress, an outage or a jump of the clock.
func (r rollout) deadline(patience time.Duration, progressed bool) time.Time {
	progress, now, skew := r.progress, r.in.clock.now, r.in.cluster.Skew
	listed, _ := r.in.cluster.Synced(kinds.Pod)
	interrupted := !listed.Equal(progress.GetPodsListed().AsTime()) || skew != progress.GetSkew().AsDuration()
	overslept := now.After(progress.GetWaitingSince().AsTime().Add(patience + lateWake))
	if progress.GetWaitingSince() == nil || progressed || interrupted || overslept {
		progress.WaitingSince = timestamppb.New(now)
		progress.PodsListed = timestamppb.New(listed)
		progress.Skew = durationpb.New(skew)
	}
	return progress.GetWaitingSince().AsTime().Add(patience)
}

// await keeps the slots while the rollout waits for something that needs no command.
func (r rollout) await(verdict *ledger.Verdict) {
	r.slots.keep(limitingRules(r.running()))
	r.show(verdict)
}

func (r rollout) show(verdict *ledger.Verdict) {
	for _, t := range r.running() {
		r.out.show(t, verdict)
	}
}
