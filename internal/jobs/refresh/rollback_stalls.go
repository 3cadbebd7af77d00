package refresh

import (
	"slices"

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
		if verdict = r.stall(t, t.Push, verdict); verdict == nil {
			return
		}
	}
	t.move(on)
	r.out.report(t, verdict)
}

// stall deals with a push of a track that has stalled. It returns the final verdict, or nil if it has begun a rollback.
func (r rollout) stall(t *track, push *pb.Push, verdict *ledger.Verdict) *ledger.Verdict {
	own := filter(r.writes.of(t), func(write *pb.Write) bool { return pushes.Key(write.GetPush()) == pushes.Key(push) })
	for _, write := range own {
		write.Stalled = true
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

// rollBackUnwatched sees to a write whose rollout has given way to a newer push that then came to nothing. No timeout runs for
// it, so it has stalled once one of its pods has not got ready in that time.
func (r rollout) rollBackUnwatched(t *track) {
	write := firstOf(r.writes.of(t), func(write *pb.Write) bool {
		isOpen := !write.GetFinished() && !write.GetStalled() && write.GetPush().GetRollback() == nil
		return isOpen && pushes.Key(write.GetPush()) != pushes.Key(t.Push)
	})
	if write == nil || !t.use.rollsBackOnStall() || r.isGoingAhead(t) {
		return
	}
	neverReady := func(pod *pb.Object) bool { return !isReady(pod) && pod.GetPod().GetLostReadiness() == nil }
	pod := firstOf(r.in.Pods, func(pod *pb.Object) bool { return neverReady(pod) && podStamp(pod) == write.GetStamp() })
	timeout := t.use.limits().timeout
	if pod == nil || r.out.waitsUntil(pod.GetCreated().AsTime().Add(timeout+r.in.cluster.Skew)) {
		return
	}
	verdict := ledger.Say(ledger.Failed, ledger.Stalled, "no progress for %s%s", timeout, r.in.nameUnavailable([]*pb.Object{pod}))
	if verdict = r.stall(t, write.GetPush(), verdict); verdict != nil {
		r.out.record(write.GetPush(), t.use.ruleKeys(), verdict)
	}
}

// rollBackWithOthers takes a push back from a workload that has no pods to try it on, such as a CronJob, once it has stalled in
// another of its namespace. Its next pod would be broken too.
func (r rollout) rollBackWithOthers(t *track) {
	isOpen := func(write *pb.Write) bool {
		return !write.GetStalled() && pushes.Key(write.GetPush()) == pushes.Key(t.Push)
	}
	if t.state != Refreshed || r.in.wantedPods(1) > 0 || !t.use.rollsBackOnStall() || firstOf(r.writes.of(t), isOpen) == nil {
		return
	}
	var stalled []string
	for other := range r.in.cluster.Stalled(t.Push) {
		isUndone := func(stored *pb.Track) bool { return stored.GetPush().GetRollback().GetRequested() }
		if other.GetSubject().GetNamespace() == r.in.Ref.GetNamespace() && !slices.ContainsFunc(view.Tracks(other), isUndone) {
			stalled = append(stalled, ledger.Describe(other.GetSubject()))
		}
	}
	if len(stalled) == 0 {
		return
	}
	verdict := ledger.Say(ledger.Failed, ledger.PushStalled,
		"it has no pods to try the push on, and that has stalled in %s", slices.Min(stalled))
	if verdict = r.stall(t, t.Push, verdict); verdict != nil {
		t.move(ended)
		r.out.report(t, verdict)
	}
}

// isGoingAhead reports whether a track's cause has had an effect, or is about to without anybody's help.
func (r rollout) isGoingAhead(t *track) bool {
	if t.state.isRunning() && r.hasHadEffect() {
		return true
	}
	shown := readStanding(t.standing)
	return !t.state.isSettled() && !shown.heldByRule && (t.state.isRunning() || shown.waits)
}
