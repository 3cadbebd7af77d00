package refresh

import (
	"hash/fnv"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keptImageIDs bounds what a track remembers of the old pods.
const keptImageIDs = 16

func (d *decision) attempt() *pb.Attempt { return d.memory.GetAttempt() }

func (d *decision) written() bool { return d.attempt().GetWrittenGeneration() > 0 }

func (d *decision) running() []*track {
	return slices.DeleteFunc(slices.Clone(d.tracks), func(t *track) bool { return t.Phase != running })
}

// action returns the one action that serves all running tracks. A change of template replaces every pod, so it covers the rest.
func (d *decision) action() string {
	for _, action := range []string{ledger.Pin, ledger.Rollout, ledger.Evict} {
		if slices.ContainsFunc(d.running(), func(t *track) bool { return t.GetAction() == action }) {
			return action
		}
	}
	return ledger.Delete
}

func rulesOf(tracks []*track) []*Rule {
	var all []*Rule
	for _, t := range tracks {
		for _, rule := range t.use.rules {
			if !slices.Contains(all, rule) {
				all = append(all, rule)
			}
		}
	}
	return all
}

// newest returns the track whose push is the cause of what several share.
func newest(tracks []*track) *track {
	return slices.MaxFunc(tracks, func(a, b *track) int { return a.Push.GetReceived().AsTime().Compare(b.Push.GetReceived().AsTime()) })
}

// start begins an attempt for the due tracks, which takes over those that are running.
func (d *decision) start(due []*track) {
	all := append(d.running(), due...)
	if wait := d.takeTurn(rulesOf(all), false); wait != nil {
		for _, t := range due {
			d.stand(t, wait)
		}
		return
	}
	attempt := &pb.Attempt{
		Stamp:   d.issueStamp(newest(all).Push),
		Started: timestamppb.New(d.clusterNow()), TurnChanged: timestamppb.New(d.now),
		// The former attempt may have removed a pod whose replacement is not there yet.
		ExpectedPods: max(int32(len(d.Pods)), d.attempt().GetExpectedPods()),
	}
	for _, t := range due {
		t.Phase, t.Strategy = running, string(t.use.strategy)
		t.Action, _ = d.method(t.use, t.Push)
	}
	d.endAttempt()
	d.memory.Attempt, d.memory.LastStarted = attempt, timestamppb.New(d.now)
	d.noteStalePods()
}

// noteStalePods adds the pods that are stale now to those decided on. Call it only while none can be a replacement.
func (d *decision) noteStalePods() {
	attempt := d.attempt()
	for _, t := range d.running() {
		stale := t.arrival.stalePods(t.use)
		t.noteOldImages(stale)
		for _, pod := range stale {
			attempt.StalePods = append(attempt.StalePods, podHash(pod.Object))
		}
	}
	slices.Sort(attempt.StalePods)
	attempt.StalePods = slices.Compact(attempt.StalePods)
}

// noteOldImages remembers what stale pods run, so that a later pod on the same image is not taken for a newer one.
func (t *track) noteOldImages(stale []podUse) {
	for _, pod := range stale {
		for _, container := range pod.containers {
			if id := container.GetImageId(); id != "" && !slices.Contains(t.OldImageIds, id) && len(t.OldImageIds) < keptImageIDs {
				t.OldImageIds = append(t.OldImageIds, id)
			}
		}
	}
}

// noteRemovals learns that a pod has been removed. Until then, a stale pod that the watcher reports late joins the others.
func (d *decision) noteRemovals() {
	if d.attempt() == nil || d.begun() || writesTemplate(d.action()) {
		return
	}
	// Of a pod that is gone, only its worker can tell whether that was this attempt's doing.
	if d.attempt().Begun = slices.ContainsFunc(d.plan.Case.GetCommands(), d.tookEffect); !d.begun() && len(d.landing()) == 0 {
		d.noteStalePods()
	}
}

// tookEffect is also true if the pod has gone after earlier attempts, one of which may have been cut short.
func (d *decision) tookEffect(command *pb.Command) bool {
	outcome := d.cluster.Outcome(command.GetId())
	return outcome.GetEntry().GetResult() == ledger.Done || outcome.GetEntry().GetReason() == ledger.AlreadyGone && outcome.GetEntries() > 1
}

// begun reports whether the attempt has changed anything.
func (d *decision) begun() bool {
	return d.attempt().GetBegun() || d.written() || d.hasStamp(d.attempt().GetStamp())
}

// nextStampTime is later than every stamp so far, whatever the clocks of earlier planners said.
func (d *decision) nextStampTime() time.Time {
	last := later(annotation.StampTime(d.attempt().GetStamp()), d.lastStampTime())
	return later(d.now, last.Add(time.Microsecond))
}

func (w *Workload) lastStampTime() time.Time { return annotation.StampTime(w.lastStamp()) }

func (w *Workload) templateStamp() string {
	return w.spec().GetTemplateAnnotations()[annotation.RefreshedFor]
}

// hasStamp reports whether the write with this stamp has been made, even if the template was reverted since.
func (w *Workload) hasStamp(stamp string) bool {
	return w.templateStamp() == stamp || w.Object.GetAnnotations()[annotation.RefreshedFor] == stamp
}

func podHash(pod *pb.Object) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(pod.GetRef().GetUid())) // a hash takes everything
	return hash.Sum64()
}

// endAttempt also withdraws the attempt's commands.
func (d *decision) endAttempt() {
	d.memory.Attempt, d.plan.Case.Commands = nil, nil
}

// settle gives every running track its verdict.
func (d *decision) settle(verdict func(*track) *ledger.Verdict) {
	for _, t := range d.running() {
		t.Phase = settled
		d.stand(t, verdict(t))
	}
	d.endAttempt()
	d.plan.Case.Occupies = nil
}

func (d *decision) settleAll(verdict *ledger.Verdict) {
	d.settle(func(*track) *ledger.Verdict { return verdict })
}

// noteWrite learns that the template was written: from the worker, or from the workload if the command was
// withdrawn just too late.
func (d *decision) noteWrite() {
	if d.attempt() == nil || d.written() {
		return
	}
	command := d.writeCommand()
	switch outcome := d.cluster.Outcome(command.GetId()); {
	case outcome.GetEntry().GetResult() == ledger.Done:
		d.attempt().WrittenGeneration = outcome.GetGeneration()
	case d.hasStamp(d.attempt().GetStamp()) && (command == nil || ledger.Final(outcome)):
		d.attempt().WrittenGeneration = d.Object.GetGeneration()
	default:
		return
	}
	d.plan.Case.Commands, d.memory.Unconfirmed = nil, nil
}

func (d *decision) writeCommand() *pb.Command {
	if commands := d.plan.Case.GetCommands(); len(commands) > 0 && writesTemplate(commands[0].GetAction()) {
		return commands[0]
	}
	return nil
}

// reopenOutdated takes back tracks that have not begun when their push stalls, whose way of refreshing has changed, or
// that no longer need the write that they waited for. Once the template is written there is nothing to take back.
func (d *decision) reopenOutdated() {
	if d.attempt() == nil || d.written() || d.hasStamp(d.attempt().GetStamp()) {
		return
	}
	for _, t := range d.running() {
		if !d.begun() && len(d.landing()) == 0 && d.holdIfStalled(t) {
			continue
		}
		if t.use.betweenPods() {
			// Only a worker can tell whether the pods are gone because of the write, or in spite of its absence.
			if d.cluster.Outcome(d.writeCommand().GetId()).GetEntry().GetReason() == ledger.NotOptedIn {
				t.Phase = open
			}
			continue
		}
		action, skip := d.method(t.use, t.Push)
		changed := skip == nil && (action != t.GetAction() || string(t.use.strategy) != t.GetStrategy())
		longHeld := d.writeCommand() == nil && !d.now.Before(t.standing.GetSince().AsTime().Add(linger))
		needless := writesTemplate(t.GetAction()) && longHeld && d.nothingToDo(t.use, t.arrival) != nil
		if changed || needless {
			t.Phase = open
		}
	}
}

// advance takes the attempt one step further.
func (d *decision) advance() {
	switch {
	case len(d.running()) == 0:
		d.endAttempt()
		d.keepTurnWhileRolling()
	case d.endedByOutcome():
	case writesTemplate(d.action()) && !d.written():
		d.writeTemplate()
	case d.written() && d.Object.GetGeneration() < d.attempt().GetWrittenGeneration():
		d.keepTurn() // the view has not caught up with the write
		d.standRunning(ledger.Say(ledger.Waiting, ledger.AwaitingReady, "the template is written"))
	case d.written() && d.reverted():
		d.settleAll(ledger.Say(ledger.Failed, ledger.Reverted, "something undid Sexton's change of the pod template"))
	default:
		d.replacePods()
	}
}

// endedByOutcome acts on what operators answered to dead letters, and on a write that will never be made.
func (d *decision) endedByOutcome() bool {
	var kept []*pb.Command
	for _, command := range d.plan.Case.GetCommands() {
		outcome := d.cluster.Outcome(command.GetId())
		entry := outcome.GetEntry()
		switch {
		case outcome.GetResolution() == pb.Outcome_RESOLUTION_DROP:
			d.settleRefused(ledger.Say(ledger.Skipped, ledger.Dropped, "dead letter %s was dropped", outcome.GetId()))
			return true
		case entry.GetReason() == ledger.RejectedByOperator:
			d.settleRefused(ledger.VerdictOf(entry))
			return true
		case entry.GetResult() == ledger.Skipped && writesTemplate(command.GetAction()):
			d.settleAll(ledger.VerdictOf(entry))
			return true
		case outcome.GetResolution() != pb.Outcome_RESOLUTION_RETRY:
			kept = append(kept, command)
		}
	}
	d.plan.Case.Commands = kept
	return false
}

func (d *decision) writeTemplate() {
	if d.hasStamp(d.attempt().GetStamp()) && d.writeCommand() != nil {
		d.track() // the write has landed; the command stays until the worker has put it in the ledger
		return
	}
	if !d.held(nil) {
		d.want(nil, d.action(), d.Ref)
		d.track()
	}
}

func (d *decision) reverted() bool {
	return d.templateStamp() != d.attempt().GetStamp() || slices.ContainsFunc(d.running(), func(t *track) bool {
		return t.GetAction() == ledger.Pin && !t.use.pinnedTo(t.Push.GetDigest())
	})
}

func (d *decision) standRunning(verdict *ledger.Verdict) {
	for _, t := range d.running() {
		d.standQuietly(t, verdict)
	}
}
