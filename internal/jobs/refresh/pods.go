package refresh

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// deleteWave bounds the commands in one case. The next are issued as these finish, with no wait for readiness.
	deleteWave = 100
	// stumble is how long a pod that was ready may be unready before it counts as broken.
	stumble = 30 * time.Second
)

// census sorts a workload's live pods by their part in the attempt.
type census struct {
	// old pods have yet to be replaced, and spared ones would be but for why.
	old, spared []*pb.Object
	why         *ledger.Verdict
	// fresh pods are the replacements, and those that never needed one.
	fresh []*pb.Object
}

func (d *decision) takeCensus() census {
	stale := map[*pb.Object]*use{}
	for _, t := range d.running() {
		for _, pod := range t.arrival.stalePods(t.use) {
			// Only pods from before the attempt: a replacement that is stale again must not be removed again.
			_, decided := slices.BinarySearch(d.attempt().GetStalePods(), podHash(pod.Object))
			age := d.attempt().GetStarted().AsTime().Sub(pod.GetCreated().AsTime().Add(time.Second))
			// A replacement would have pulled the new image, which makes up for not trusting the clocks.
			pulledBefore := slices.ContainsFunc(pod.containers, func(c *pb.Container) bool {
				return pullsTag(c) && !isCurrent(c, t.Push) && slices.Contains(t.arrival.superseded, runningDigest(c))
			})
			if decided || age > clockSkew || age > 0 && pulledBefore {
				stale[pod.Object] = t.use
			}
		}
	}
	var c census
	for _, pod := range d.Pods {
		switch u := stale[pod]; {
		case d.written() && podStamp(pod) != d.attempt().GetStamp():
			c.old = append(c.old, pod)
		case d.written() || u == nil:
			c.fresh = append(c.fresh, pod)
		case d.podLeftAlone(u, pod) != nil:
			c.spared, c.why = append(c.spared, pod), d.podLeftAlone(u, pod)
		default:
			c.old = append(c.old, pod)
		}
	}
	return c
}

func podStamp(pod *pb.Object) string { return pod.GetAnnotations()[annotation.RefreshedFor] }

// replacePods removes the pods that no controller will, and gives the verdict.
func (d *decision) replacePods() {
	c := d.takeCensus()
	landing := d.landing()
	if len(landing) == 0 && d.judge(c) {
		return
	}
	action, removable := ledger.Evict, d.removable(c)
	if !d.written() {
		action = d.action()
	}
	if (len(removable) > 0 || d.spec().GetPaused()) && d.held(landing) {
		return
	}
	var targets []*pb.Ref
	for _, pod := range d.victims(action, removable, c, landing) {
		targets = append(targets, pod.GetRef())
	}
	if d.want(landing, action, targets...); len(d.plan.Case.GetCommands()) > 0 {
		d.track()
		return
	}
	// It may have given up its place while it was held or blocked, and needs one only to remove further pods.
	if len(removable) > 0 {
		if wait := d.takeTurn(rulesOf(d.running()), false); wait != nil {
			d.attempt().WaitingSince = nil
			d.standRunning(wait)
			return
		}
	}
	d.awaitReady(c)
}

// landing returns the commands that have taken effect, but of which either the outcome or the pod's end is not in
// the view yet. Going on without both would lose a ledger entry, or count a removed pod as ready.
func (d *decision) landing() []*pb.Command {
	return slices.DeleteFunc(slices.Clone(d.plan.Case.GetCommands()), func(command *pb.Command) bool {
		pod, outcome := d.cluster.Object(command.GetTarget().GetUid()), d.cluster.Outcome(command.GetId())
		if pod == nil || pod.GetDeleting() {
			return ledger.Final(outcome)
		}
		return !ledger.Final(outcome) || outcome.GetEntry().GetResult() == ledger.Failed
	})
}

// removable returns the old pods that are Sexton's to remove.
func (d *decision) removable(c census) []*pb.Object {
	switch {
	case !d.written():
		return c.old
	case d.spec().GetObservedGeneration() < d.attempt().GetWrittenGeneration():
		return nil // the controller would recreate them from the old template
	case d.spec().GetOnDelete():
		return c.old
	case kinds.Workload(d.Ref) == kinds.StatefulSet:
		// A StatefulSet waits for ever for a pod that is not ready, even after its template is put right. Under a
		// partition, though, the pod might come back as it was.
		return slices.DeleteFunc(slices.Clone(c.old), func(pod *pb.Object) bool { return d.spec().GetPartition() > 0 || !d.isBroken(pod) })
	default:
		return nil
	}
}

func (d *decision) victims(action string, removable []*pb.Object, c census, landing []*pb.Command) []*pb.Object {
	if action == ledger.Delete {
		left := slices.DeleteFunc(slices.Clone(removable), func(pod *pb.Object) bool {
			return slices.ContainsFunc(landing, func(command *pb.Command) bool { return command.GetTarget().GetUid() == pod.GetRef().GetUid() })
		})
		return left[:min(len(left), deleteWave-len(landing))]
	}
	if len(removable) == 0 || len(landing) > 0 || int(count(c.fresh, d.isAvailable)) < len(c.fresh) {
		return nil
	}
	// A broken pod goes first, and then one that has yet to be available. That costs no availability, and it may be what the
	// push is meant to fix.
	first := slices.IndexFunc(removable, d.isBroken)
	if first < 0 {
		first = slices.IndexFunc(removable, func(pod *pb.Object) bool { return isReady(pod) && !d.isAvailable(pod) })
	}
	next := removable[max(0, first)]
	if !isReady(next) && !d.isBroken(next) || d.whyNotEvict(next, d.attempt().GetExpectedPods()) != nil {
		return nil
	}
	return []*pb.Object{next}
}

// isBroken reports whether a pod has never been ready, or not for a while. One that only stumbles, as the members of
// a quorum do when a peer restarts, gets the time to recover.
func (d *decision) isBroken(pod *pb.Object) bool {
	lost := pod.GetPod().GetLostReadiness()
	if lost == nil {
		return !isReady(pod)
	}
	until := lost.AsTime().Add(min(stumble, limitsOf(rulesOf(d.running())).timeout/2))
	if d.clusterNow().Before(until) {
		d.wakeAtClusterTime(until)
		return false
	}
	return true
}

// wanted returns how many pods the workload should have, given how many it had at the start.
func (w *Workload) wanted(atStart int32) int32 {
	if w.spec() != nil {
		return w.spec().GetReplicas()
	}
	return atStart
}

// whyNotEvict says what must happen before a pod can go with all other replicas available, or returns nil.
func (w *Workload) whyNotEvict(pod *pb.Object, atStart int32) *ledger.Verdict {
	counts := func(other *pb.Object) bool { return other == pod || w.isAvailable(other) }
	have, need := count(w.Pods, counts), max(w.wanted(atStart), int32(len(w.Pods)))
	if !isReady(pod) {
		// A StatefulSet creates no further pods while this one is not ready, so only earlier victims are waited for.
		have, need = int32(len(w.Pods)), min(w.wanted(atStart), atStart)
	}
	if have < need {
		return ledger.Say(ledger.Waiting, ledger.AwaitingReady, "waiting for the other replicas: %d of %d", have, need)
	}
	return nil
}

// judge settles the attempt if its end is plain from the pods. It reports whether there is nothing more to do for now.
func (d *decision) judge(c census) bool {
	wanted, ready := d.wanted(d.attempt().GetExpectedPods()), count(c.fresh, d.isAvailable)
	observed := d.spec().GetObservedGeneration() >= d.attempt().GetWrittenGeneration()
	replaced := observed && int(ready) == len(c.fresh)
	finished := replaced && len(c.old) == 0 && int(ready)+len(c.spared) >= int(wanted)
	switch wrong, inDoubt := d.wrongImage(c, finished); {
	case inDoubt:
		d.keepTurn()
		d.standRunning(comparing)
	case wrong != nil:
		d.settleAll(wrong)
	case len(c.old) == 0 && len(c.spared) > 0 && (finished || len(c.fresh) == 0):
		d.settleSpared(c)
	case len(c.old) == 0 && d.bare() && len(c.fresh) == 0:
		d.settleAll(ledger.Say(ledger.Done, ledger.PodRemoved, "the pod has been deleted, and nothing recreates it"))
	case finished:
		d.settle(func(t *track) *ledger.Verdict {
			return ledger.Say(ledger.Done, ledger.Refreshed, "%d of %d pods are ready on %s", ready, wanted, describePush(t.Push))
		})
	case d.written() && replaced && d.spec().GetPartition() > 0 && ready >= wanted-d.spec().GetPartition() && len(c.old) > 0:
		d.settleAll(ledger.Say(ledger.Failed, ledger.StillStale, "the StatefulSet's partition keeps %d pods as they were", len(c.old)))
	default:
		return false
	}
	return true
}

var comparing = ledger.Say(ledger.Waiting, ledger.AwaitingReady, "the registry is being asked about a digest that a pod reports")

// wrongImage looks for a ready pod that missed the push: among the replacements, or at the end among all. It is in doubt
// while the registry may yet show that the pod has the same image.
func (d *decision) wrongImage(c census, finished bool) (wrong *ledger.Verdict, inDoubt bool) {
	replacement := make(map[*pb.Object]bool, len(c.fresh))
	for _, pod := range c.fresh {
		replacement[pod] = finished || d.written() || pod.GetCreated().GetSeconds() >= d.attempt().GetStarted().GetSeconds()
	}
	for _, t := range d.running() {
		var suspects []podUse
		for _, pod := range t.use.pods {
			i := slices.IndexFunc(pod.containers, func(c *pb.Container) bool { return missed(c, t.Push, t.GetOldImageIds()) })
			if i >= 0 && replacement[pod.Object] && isReady(pod.Object) {
				suspects = append(suspects, podUse{Object: pod.Object, containers: pod.containers[i:]})
			}
		}
		if len(suspects) == 0 {
			continue
		}
		pod, container := suspects[0], suspects[0].containers[0]
		wrong = ledger.Say(ledger.Failed, ledger.StillStale, "pod %s came up on %s with pull policy %s, not on %s%s",
			pod.GetRef().GetName(), describeRunning(container), container.GetPullPolicy(), describePush(t.Push), explainMiss(container, t.Push))
		return wrong, d.awaitsChildren(t) || d.askToCompare(t, suspects)
	}
	return nil, false
}

// awaitReady runs the timeout, which starts again with each further ready replacement.
func (d *decision) awaitReady(c census) {
	attempt, ready := d.attempt(), count(c.fresh, isReady)
	progressed := ready > attempt.GetMostReady()
	attempt.MostReady = max(ready, attempt.GetMostReady())
	timeout := limitsOf(rulesOf(d.running())).timeout
	// The time that a ready pod takes to become available comes on top.
	patience := timeout
	if d.minReady() > 0 {
		patience += d.minReady() + time.Second
	}
	if deadline := d.timeoutEnds(patience, progressed); d.now.Before(deadline) {
		d.plan.Wake(deadline)
		d.keepTurn()
		d.standRunning(ledger.Say(ledger.Waiting, ledger.AwaitingReady, "%s", d.describeProgress(c)))
		return
	}
	if d.spec() == nil && len(d.Pods) == 0 { // no reason to doubt the image, and so to hold other workloads
		d.settleAll(ledger.Say(ledger.Skipped, ledger.TargetGone, "no pod came back within %s; the owner may be gone", timeout))
		return
	}
	d.settleAll(ledger.Say(ledger.Failed, ledger.Stalled, "no progress for %s: %s", timeout, d.describeProgress(c)))
}

func (d *decision) describeProgress(c census) string {
	available, wanted := count(c.fresh, d.isAvailable), d.wanted(d.attempt().GetExpectedPods())
	obstacle := cmp.Or(d.nameUnavailable(c.fresh), d.nameUnavailable(d.Pods))
	if obstacle == "" && available >= wanted && len(c.old) > 0 {
		obstacle = "; the old pod " + c.old[0].GetRef().GetName() + " has yet to go"
	}
	return fmt.Sprintf("%d of %d pods are replaced and ready%s", available, wanted, obstacle)
}
