package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// advance takes each track through the state machine, as far as it can go now. The triggers have had their say.
func advance(in *input, out *output, m *memory) {
	consent := newConsent(in, out, m)
	rollout := rollout{in: in, out: out, memory: m, consent: consent}
	assessor := assessor{in: in, out: out, consent: consent, lastStarted: m.lastStarted.AsTime()}

	// First comes what has happened since the last decision, since the assessment of one track reads the states of others.
	rollout.noteWrite()
	rollout.noteRemovals()
	for _, t := range m.tracks {
		if t.use.useKind == ofImage { // The pin of a move is kept by the track of its tag.
			followPin(in, out, t)
		}
		rollout.notePastStage(t)
	}
	rollout.reconsider()
	for _, t := range m.tracks {
		switch {
		case t.state == Refused && consent.isRefusalTakenBack(t):
			t.move(approved)
		case t.state == Spared && isSparedPodFree(in, t):
			t.SparedPods = nil
			t.move(podFreed)
		}
	}
	rollout.dropMovedPins()

	if due := rollout.yieldToRollbacks(rollout.yieldToMoves(assessor.assess(m.tracks))); len(due) > 0 {
		rollout.start(due)
	}
	for _, t := range m.tracks {
		rollout.rollBackUnwatched(t)
		rollout.rollBackWithOthers(t)
	}
	rollout.carryOn()
	m.forgetRetried()
}

// isSparedPodFree reports whether a pod that a track has spared may be removed now, or whether all of them have gone.
func isSparedPodFree(in *input, t *track) bool {
	left := filter(in.Pods, func(pod *pb.Object) bool { return containsPod(t.GetSparedPods(), pod) })
	isFree := func(pod *pb.Object) bool { return in.optIn().whyPodLeftAlone(t.use, pod) == nil }
	return len(left) == 0 || slices.ContainsFunc(left, isFree)
}

// reviewRefreshed keeps the verdict on a finished refresh true to the pods. It reports, once, pods that went back to an
// old image, and does not fight them.
func reviewRefreshed(in *input, out *output, t *track) {
	if t.use.isBetweenPods() || t.facts.isReplaced || (registry{in, out}).askToCompare(t, t.use.pods) {
		return
	}
	// What the pods run now is another refresh's doing.
	if t.facts.overtaken != nil {
		return
	}
	if in.startsRuns() && t.method().pinsDigest && !t.awaitsRepin() && !t.use.isPinnedTo(t.Push.GetDigest()) {
		t.move(ended)
		out.report(t, ledger.Say(ledger.Failed, ledger.Reverted, "the template is no longer pinned to %s", t.describe()))
		return
	}
	for _, pod := range t.use.pods {
		if t.lacksTemplatePin(pod) { // Its controller is about to replace it.
			continue
		}
		reverted := firstOf(pod.containers, func(c *pb.Container) bool { return t.facts.builds.wentBack(c, t.Push) })
		if reverted != nil {
			t.move(ended)
			out.report(t, ledger.Say(ledger.Failed, ledger.Reverted, "pod %s is back on %s%s",
				pod.GetRef().GetName(), describeRunning(reverted), explainMiss(reverted, t.Push)))
			return
		}
	}
	summary, complete := in.tally(t.use, t.Push)
	if !complete {
		summary = "it was refreshed, but now " + summary
	}
	t.standing.Message = summary
}
