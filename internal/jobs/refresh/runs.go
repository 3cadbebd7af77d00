package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A CronJob starts runs and keeps no pods. Sexton never starts a run, and never touches one that is under way. So a
// refresh only sees to it that the next run gets the cause, which takes either a pin or nothing.

// startsRuns reports whether the workload is of such a kind.
func (w *Workload) startsRuns() bool {
	row := kinds.WorkloadOf(w.Ref)
	return row != nil && row.Run != nil
}

// runName returns what the kind calls a run, for messages.
func (w *Workload) runName() string { return kinds.WorkloadOf(w.Ref).Run.Name }

// whyNeedless says why a track's cause needs no refresh of this workload, or returns nil.
func (w *Workload) whyNeedless(t *track) *needless {
	if t.rollsBack() || t.changesTag() {
		return nil
	}
	if !w.startsRuns() {
		return t.use.trigger.whyNeedless(w, t)
	}
	u, push := t.use, t.Push
	chosen, skip := methodChoice{w, u, push}.byStrategy()
	switch {
	case u.isPinned() && !nextRunGets(u, push):
		return nil
	case !u.isPinned() && chosen.pinsDigest && skip == nil && !t.facts.builds.isBaseline:
		return nil
	case nextRunGets(u, push):
		return &needless{Verdict: w.nextRunVerdict(push), noPodStale: true}
	case t.facts.builds.isBaseline:
		return noPodStale(ledger.Baseline, "a first poll found %s, which does not show that the tag has moved", t.describe())
	case push.GetLocal():
		return &needless{Verdict: ledger.Say(ledger.Skipped, ledger.AlwaysPulls,
			"with pull policy Always the node ignores an image that was loaded onto it")}
	default:
		return nil
	}
}

// nextRunGets reports whether a pod that is made from the template as it is now has a cause. It always has a change.
func nextRunGets(u *use, cause *pb.Push) bool {
	if u.isPinned() {
		return cause.GetDigest() != "" && u.isPinnedTo(cause.GetDigest())
	}
	return !slices.ContainsFunc(u.template, func(c *pb.Container) bool { return !getsOnStart(c, cause) })
}

func (w *Workload) nextRunVerdict(cause *pb.Push) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.NextRun, "nothing needs writing: the next %s gets %s", w.runName(), describeCause(cause))
}

// describeNextRun is the message on a template that has been pinned.
func (w *Workload) describeNextRun(push *pb.Push) string {
	return "the next " + w.runName() + " runs " + describeCause(push)
}

// whyNoRestartOfRuns says why a method other than a pin is not used.
func (c methodChoice) whyNoRestartOfRuns() *ledger.Verdict {
	run := c.w.runName()
	switch {
	case !c.use.canPin:
		return ledger.Say(ledger.Skipped, ledger.NextRun, "a change needs no write, since the next %s reads it", run)
	case nextRunGets(c.use, c.cause):
		return ledger.Say(ledger.Skipped, ledger.NextRun, "a push of %s needs no write, since the next %s gets it", c.use.image(), run)
	default:
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable,
			"the next %s may run the node's old image, which %s cannot prevent; use Auto or Pin", run, c.use.strategy)
	}
}

// runNotices says that Sexton does not start the run that Reloader would.
func (w *Workload) runNotices() []*ledger.Verdict {
	if !w.startsRuns() || !w.optIn().reloader().Reload || w.optIn().ownReloadValue() != "" {
		return nil
	}
	return []*ledger.Verdict{ledger.Say(ledger.Skipped, ledger.Unsupported,
		"Reloader would start a %s after each change; Sexton never does, and the next scheduled one reads the change", w.runName())}
}
