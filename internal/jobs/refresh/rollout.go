package refresh

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// lateEffect is how long a held workload keeps its slots and its rollout, since a command may have taken effect just as
// it was withdrawn.
const lateEffect = 30 * time.Second

// rollout moves a workload's running tracks, which share one stamp, one method, one list of commands and one state.
// This file has how tracks join and leave it, and rollout_steps.go what it does in each state.
type rollout struct {
	in      *input
	out     *output
	consent consent
	*memory
}

func (r rollout) running() []*track { return running(r.tracks) }

// isWritten reports whether a rollout, which may be nil, has written the template.
func isWritten(progress *pb.Attempt) bool { return progress.GetWrittenGeneration() > 0 }

// showsWrite reports whether the workload has the rollout's stamp. The worker may not have said so yet.
func (r rollout) showsWrite() bool { return r.in.hasStamp(r.progress.GetStamp()) }

// hasHadEffect reports whether the rollout is known to have changed anything.
func (r rollout) hasHadEffect() bool {
	return r.progress.GetBegun() || isWritten(r.progress) || r.showsWrite()
}

func (r rollout) moveAll(on event) {
	for _, t := range r.running() {
		t.move(on)
	}
}

// start begins a rollout for the due tracks, once they have slots. It takes over the tracks that are running.
func (r rollout) start(due []*track) {
	all := append(r.running(), due...)
	if wait := r.slots.take(limitingRules(all), r.progress); wait != nil {
		for _, t := range due {
			r.out.report(t, wait)
		}
		return
	}
	for _, t := range due {
		method, _ := chooseMethod(r.in.Workload, t.use, t.Push) // A track that is due has one.
		t.Action = method.action
		t.Strategy = string(t.use.strategy)
		t.noteIssued()
	}
	started := startedRemoval
	if sharedMethod(all).writesTemplate {
		started = startedWrite
	}
	for _, t := range all {
		t.move(started)
	}
	r.commands.withdrawAll()
	r.lastStarted = timestamppb.New(r.in.clock.now)
	r.progress = &pb.Attempt{
		Stamp:       r.stamps.issue(newest(all).Push, r.progress.GetStamp(), r.in.lastStamp()),
		Started:     timestamppb.New(r.in.clock.clusterNow()),
		TurnChanged: timestamppb.New(r.in.clock.now),
		// The former rollout may have removed a pod whose replacement is not there yet.
		ExpectedPods: max(int32(len(r.in.Pods)), r.progress.GetExpectedPods()),
	}
	r.noteStalePods()
	r.writes.begin(r.in, all, r.progress.GetStamp())
}

// noteStalePods adds the pods that are stale now to those decided on. Call it only while none can be a replacement.
func (r rollout) noteStalePods() {
	decided := r.progress.GetStalePods()
	for _, t := range r.running() {
		stale := t.stalePods()
		t.noteOldImages(stale)
		for _, pod := range stale {
			decided = append(decided, podHash(pod.Object))
		}
	}
	slices.Sort(decided)
	r.progress.StalePods = slices.Compact(decided)
}

// noteWrite learns that the template was written: from the worker, or from the workload if the command was withdrawn
// just too late.
func (r rollout) noteWrite() {
	if r.progress == nil || isWritten(r.progress) {
		return
	}
	switch outcome := r.commands.writeOutcome(); {
	case outcome.isDone():
		r.progress.WrittenGeneration = outcome.GetGeneration()
	case r.showsWrite() && (r.commands.write() == nil || outcome.isFinal()):
		r.progress.WrittenGeneration = r.in.Object.GetGeneration()
	default:
		return
	}
	r.commands.withdrawAll()
	r.commands.unconfirmed = nil
	if isWritten(r.progress) {
		r.moveAll(wrote)
	}
}

// noteRemovals learns that a pod has been removed. Until then, a stale pod that the watcher reports late joins the others.
func (r rollout) noteRemovals() {
	if r.progress == nil || r.hasHadEffect() || sharedMethod(r.running()).writesTemplate {
		return
	}
	// Of a pod that is gone, only its worker can tell whether that was this rollout's doing.
	r.progress.Begun = r.commands.anyTookEffect()
	if !r.progress.GetBegun() && len(r.commands.inFlight()) == 0 {
		r.noteStalePods()
	}
}

// reconsider takes tracks out of the rollout if they would not start now as they did. It leaves alone a rollout whose
// template is written. Only a foreign write, or the refusal of another track, takes a Rolling track back.
func (r rollout) reconsider() {
	if r.progress == nil || isWritten(r.progress) || r.showsWrite() {
		return
	}
	isUntouched := !r.hasHadEffect() && len(r.commands.inFlight()) == 0
	for _, t := range r.running() {
		if isUntouched && endIfStalledElsewhere(r.in, r.out, t) {
			continue
		}
		// A stage that has broken since may stay so for good, and must not hold the other tracks too.
		if r.isOutdated(t) || isUntouched && len(r.running()) > 1 && r.consent.isHeldByStage(t) {
			t.move(takenBack)
		}
	}
}

// isOutdated reports whether a track's method has changed, or whether it no longer needs the write that was held.
func (r rollout) isOutdated(t *track) bool {
	if t.use.isBetweenPods() {
		// Only a worker can tell whether the pods are gone because of the write, or although there was none.
		return r.commands.writeOutcome().foundNoOptIn()
	}
	method, skip := chooseMethod(r.in.Workload, t.use, t.Push)
	if skip == nil && !startedAs(t.Track, method, t.use.strategy) {
		return true
	}
	isLongHeld := r.commands.write() == nil && !r.in.clock.now.Before(t.standingSince().Add(lateEffect))
	return t.method().writesTemplate && isLongHeld && r.in.whyNeedless(t) != nil
}

// startedAs reports whether a track was started with this method and strategy.
func startedAs(t *pb.Track, method *method, strategy Strategy) bool {
	return t.GetAction() == method.action && t.GetStrategy() == string(strategy)
}

// dropMovedPins ends the tracks whose pin or move the restarter waits for in vain, so that the workload's other images go on.
func (r rollout) dropMovedPins() {
	if !r.commands.writeOutcome().foundTagMoved() {
		return
	}
	for _, t := range r.running() {
		if t.method() != byPin && t.method() != bySetImage {
			continue
		}
		if moved := (registry{r.in, r.out}).recheckPin(t); moved != nil {
			t.move(ended)
			t.forgetVerdict()
			r.out.report(t, moved)
		}
	}
}

// ending is how a rollout ends: the event for its tracks, and the verdict on each.
type ending struct {
	event   event
	verdict func(*track) *ledger.Verdict
}

// endWith returns an ending that has the same verdict for all tracks.
func endWith(on event, verdict *ledger.Verdict) *ending {
	return &ending{event: on, verdict: func(*track) *ledger.Verdict { return verdict }}
}

// end settles the running tracks, withdraws the commands and gives up the slots.
func (r rollout) end(how *ending) {
	for _, t := range r.running() {
		r.settle(t, how.event, how.verdict(t))
	}
	if how.event == finished {
		r.writes.finish(r.progress.GetStamp())
	}
	r.progress = nil
	r.commands.withdrawAll()
	r.slots.release()
}

// endRefused ends a rollout that an operator has turned down. Tracks that only ran along with the refused ones are
// assessed again. If no ruling names a track, all of them get the verdict.
func (r rollout) endRefused(verdict *ledger.Verdict) {
	running := r.running()
	ranAlong := filter(running, func(t *track) bool { return r.consent.refusal(t) == nil })
	if len(ranAlong) == len(running) {
		r.end(endWith(refused, verdict))
		return
	}
	for _, t := range ranAlong {
		t.move(takenBack)
	}
	r.end(&ending{event: refused, verdict: r.consent.refusal})
}
