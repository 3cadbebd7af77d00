package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// An apply of the user's manifest, as by `helm upgrade`, takes a template pin's digest off and leaves Sexton's record of it.
// The node would then run its old copy of the tag, so the pin is put back. A rollback is not fought, even one to the revision
// that such an apply has made. This file says which pins are worth putting back, and upkeep.go has them put back.

// maxRepins is how often in a row a pin is put back. After that, something is fighting Sexton.
const maxRepins = 5

// lostPin returns the digest that has been taken off the template wherever that names the tag without one, or "".
func (u *use) lostPin() string {
	return firstOf(u.template, hasLostPin).GetLostPin()
}

func hasLostPin(container *pb.Container) bool { return container.GetLostPin() != "" }

// templatePin returns the digest that Sexton has put into the template, or "".
func (u *use) templatePin() string {
	return firstOf(u.template, (*pb.Container).GetPinnedBySexton).GetDigest()
}

// lacksTemplatePin reports whether a pod is from a template that had lost the pin which it now has, or is about to have again.
func (t *track) lacksTemplatePin(pod podUse) bool {
	return t.GetKeptPin() != "" && slices.ContainsFunc(pod.containers, func(c *pb.Container) bool {
		isOfTemplate := slices.ContainsFunc(t.use.template, func(wanted *pb.Container) bool {
			return wanted.GetName() == c.GetName() && (wanted.GetPinnedBySexton() || hasLostPin(wanted))
		})
		return isOfTemplate && !c.GetPinnedBySexton()
	})
}

// awaitsRepin reports whether the track's pin is off the template, and is to be put back.
func (t *track) awaitsRepin() bool { return t.GetKeptPin() != "" && t.use.lostPin() != "" }

// followPin has a track remember the pin that is to be put back, and gives one up for good that is not. Only what the planner
// has seen or decided counts, since a record may have been left behind long ago.
func followPin(in *input, out *output, t *track) {
	lost := t.use.lostPin()
	if lost == "" {
		t.KeptPin = t.use.templatePin()
		if (t.state == Stalled || t.rollsBack()) && t.GetKeptPin() == t.Push.GetDigest() { // An apply is then likely to be the way out.
			t.KeptPin = ""
		}
		return
	}
	hasPinnedIt := t.method().pinsDigest && (t.state.isRunning() || t.state == Refreshed)
	isCurrentPush := lost == t.Push.GetDigest() && (hasPinnedIt || !t.wasStored)
	if lost != t.GetKeptPin() && !isCurrentPush {
		t.KeptPin = ""
		return
	}
	why := whyNotRepin(in, t.use, lost)
	if why == nil {
		t.KeptPin = lost
		return
	}
	t.KeptPin = ""
	if isAboutLostPin := hasPinnedIt && lost == t.Push.GetDigest(); isAboutLostPin {
		t.move(ended)
		out.report(t, why)
	} else {
		out.record(nil, t.use.ruleKeys(), why)
	}
}

// whyNotRepin says why a pin that an apply has taken off stays off, or returns nil.
func whyNotRepin(in *input, u *use, digest string) *ledger.Verdict {
	reverted := func(format string, args ...any) *ledger.Verdict {
		return ledger.Say(ledger.Failed, ledger.Reverted, "an apply has taken the pin off %s, so nodes may run an older build; "+format,
			append([]any{u.image()}, args...)...)
	}
	hasPin := func(c *pb.Container) bool { return c.GetDigest() == digest }
	isFailing := func(pod podUse) bool {
		return pod.GetPod().GetTrouble() != "" && slices.ContainsFunc(pod.containers, hasPin)
	}
	refusal := policy.Action{Case: upkeepKey(in.Ref.GetUid()), Name: ledger.Repin}.Refused(in.cluster)
	switch failing := slices.IndexFunc(u.pods, isFailing); {
	case slices.ContainsFunc(u.template, (*pb.Container).GetRolledBack):
		return ledger.Say(ledger.Failed, ledger.Reverted,
			"`kubectl rollout undo` has gone back to a template without the pin of %s, so nodes may run an older build", u.image())
	case refusal != nil:
		return reverted("it is not put back, since %s", refusal.Message)
	case failing >= 0:
		return reverted("it is not put back, since a pod was failing on it (%s)", u.pods[failing].GetPod().GetTrouble())
	case slices.ContainsFunc(in.updates, update.hasFailed):
		return reverted("it is not put back, since that would try a failed update again")
	case u.strategy == Evict || u.strategy == Delete:
		return reverted("it is not put back, since %s changes no spec", u.strategy)
	case in.repins().Count >= maxRepins:
		return reverted("Sexton has put it back %d times, and stops until the next push; pins at admission survive an apply "+
			"(see `sexton admission`)", maxRepins)
	default:
		return nil
	}
}

func (w *Workload) repins() annotation.Repins {
	return annotation.ParseRepins(w.Object.GetAnnotations()[annotation.Repinned])
}
