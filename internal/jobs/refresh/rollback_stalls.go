package refresh

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file has the three ways in which a push is found to have stalled, and what comes of that.

// settle ends a running track with an event and its verdict. A stall may begin a rollback instead.
func (r rollout) settle(t *track, on event, verdict *ledger.Verdict) {
	switch {
	case t.rollsBack() && on == finished:
		on = rolledBack
		verdict = ledger.Say(ledger.Failed, ledger.RolledBack, "%s; it runs %s again, and %s is not tried again unless it is forced",
			t.Push.GetRollback().GetWhy(), describeFormer(t.Push.GetRollback()), describePush(t.Push))
	case t.rollsBack() && on == timedOut:
		verdict = ledger.Say(ledger.Failed, verdict.Reason, "the rollback to %s has stalled too, and Sexton does no more: %s",
			describeFormer(t.Push.GetRollback()), verdict.Message)
	case on == timedOut:
		if verdict = r.stall(t, t.Push, verdict, nil); verdict == nil {
			return
		}
	}
	t.move(on)
	r.out.report(t, verdict)
}

// stall deals with a push of a track that has stalled. It returns the final verdict, or nil if it has begun a rollback. That
// goes to the former images, unless another is given.
func (r rollout) stall(t *track, push *pb.Push, verdict *ledger.Verdict, instead *pb.FormerImage) *ledger.Verdict {
	own := filter(r.writes.of(t), func(write *pb.Write) bool { return pushes.Key(write.GetPush()) == pushes.Key(push) })
	for _, write := range own {
		write.Stalled = true
		if instead != nil {
			write.Former.Tag, write.Former.Digest, write.Former.Problem = instead.GetTag(), instead.GetDigest(), ""
		}
	}
	r.noteFailure(t, push, verdict.Message)
	if !t.use.rollsBackOnStall() {
		if len(r.in.updates) > 0 && r.in.updateFailure(r.progress.GetStamp()) != nil {
			return ledger.Say(verdict.Result, verdict.Reason,
				"%s; Sexton does not try again, and leaves the template as it wrote it", verdict.Message)
		}
		return verdict
	}
	cause := rollbackOf(push, own, &pb.Rollback{Why: verdict.Message, Time: timestamppb.New(r.in.clock.now)})
	if whyNot := (methodChoice{r.in.Workload, t.use, cause}).whyNoRollback(); whyNot != nil {
		return notRolledBack(verdict, whyNot)
	}
	r.beginRollback(r.out, t, cause)
	return nil
}

// rollBackUnwatched sees to a write whose rollout has given way to another that has come to nothing. No timeout runs for it, so it
// has stalled once one of its pods has not got ready in that time.
func (r rollout) rollBackUnwatched(t *track) {
	write := firstOf(r.writes.of(t), func(write *pb.Write) bool {
		isUnfinished := !write.GetFinished() && !write.GetStalled() && write.GetPush().GetRollback() == nil
		if pushes.Key(write.GetPush()) == pushes.Key(t.Push) {
			return isUnfinished && t.state == Open && !t.last.refused && !t.rollsBack()
		}
		return isUnfinished && !r.isGoingAhead(t)
	})
	if write == nil || !t.use.rollsBackOnStall() {
		return
	}
	pod := firstOf(r.in.Pods, func(pod *pb.Object) bool {
		return !isReady(pod) && pod.GetPod().GetLostReadiness() == nil && !isLater(write.GetStamp(), podStamp(pod))
	})
	timeout := t.use.limits().timeout
	if pod == nil || r.out.waitsUntil(pod.GetCreated().AsTime().Add(timeout+r.in.cluster.Skew)) {
		return
	}
	verdict := ledger.Say(ledger.Failed, ledger.Stalled, "no progress for %s%s", timeout, r.in.nameUnavailable([]*pb.Object{pod}))
	if verdict = r.stall(t, write.GetPush(), verdict, nil); verdict != nil {
		r.out.record(write.GetPush(), t.use.ruleKeys(), verdict)
	}
}

// isGoingAhead reports whether a track's cause has had an effect, or is about to without anybody's help.
func (r rollout) isGoingAhead(t *track) bool {
	shown := readStanding(t.standing)
	if !t.state.isRunning() {
		return t.state == Open && shown.waits && !shown.heldByRule
	}
	hasJustStarted := r.progress.GetStamp() != r.in.stored.GetRefresh().GetAttempt().GetStamp()
	return hasJustStarted || r.hasHadEffect() || !shown.heldByRule && !r.commands.writeOutcome().isDeadLetter()
}

// rollBackWithOthers takes a push back from a workload that has had no pods to try it on, such as a CronJob, once it has stalled
// in another of its namespace. Its next pod would be broken too.
func (r rollout) rollBackWithOthers(t *track) {
	isUntried := func(write *pb.Write) bool {
		return !write.GetProven() && !write.GetStalled() && pushes.Key(write.GetPush()) == pushes.Key(t.Push)
	}
	if t.state != Refreshed || r.in.wantedPods(1) > 0 || !t.use.rollsBackOnStall() || firstOf(r.writes.of(t), isUntried) == nil {
		return
	}
	neighbour, rollback := stalledNeighbour(r.in, t.Push)
	if neighbour == nil {
		return
	}
	// What this workload had before may be just as untried, and the neighbour's pods have run what they go back to.
	tried := firstOf(rollback.GetImages(), func(image *pb.FormerImage) bool { return t.followsVersions() || image.GetTag() == t.use.tag() })
	verdict := ledger.Say(ledger.Failed, ledger.PushStalled,
		"it has no pods to try the push on, and that has stalled in %s", ledger.Describe(neighbour))
	if verdict = r.stall(t, t.Push, verdict, tried); verdict != nil {
		t.move(ended)
		r.out.report(t, verdict)
	}
}

// stalledNeighbour returns the first workload of the namespace in which a push has stalled, and its rollback if it has one. An
// undo does not count, and nor does a rollback that only goes along with another.
func stalledNeighbour(in *input, push *pb.Push) (neighbour *pb.Ref, rollback *pb.Rollback) {
	for other := range in.cluster.Stalled(push) {
		ref := other.GetSubject()
		stalled := firstOf(view.StalledPushes(other), func(stalled *pb.Push) bool { return pushes.Key(stalled) == pushes.Key(push) })
		hasPods := in.cluster.Object(ref.GetUid()).GetWorkload().GetReplicas() > 0
		counts := hasPods && ref.GetNamespace() == in.Ref.GetNamespace() && !stalled.GetRollback().GetRequested()
		if counts && (neighbour == nil || ref.GetUid() < neighbour.GetUid()) {
			neighbour, rollback = ref, stalled.GetRollback()
		}
	}
	return neighbour, rollback
}
