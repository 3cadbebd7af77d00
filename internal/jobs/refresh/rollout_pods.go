package refresh

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// recoveryTime is how long a pod that was ready may be unready before it counts as broken.
const recoveryTime = 30 * time.Second

// replacement is a workload's live pods, sorted by their part in the rollout. It changes no track and no command.
type replacement struct {
	in       *input
	out      *output
	progress *pb.Attempt
	// tracks holds the running tracks.
	tracks []*track

	// old holds the pods that have yet to be replaced.
	old []*pb.Object
	// spared holds the stale pods that must be left alone, and whySpared says why for the last of them.
	spared    []*pb.Object
	whySpared *ledger.Verdict
	// fresh holds the replacements, and the pods that never needed one.
	fresh []*pb.Object
}

func newReplacement(in *input, out *output, progress *pb.Attempt, running []*track) *replacement {
	p := &replacement{in: in, out: out, progress: progress, tracks: running}
	if isWritten(progress) {
		p.sortByStamp()
	} else {
		p.sortByStaleness()
	}
	return p
}

// sortByStamp is for a written template, which has every pod from before it replaced.
func (p *replacement) sortByStamp() {
	// A pod from the time when an apply had taken the pin off has the stamp, and is replaced all the same.
	unpinned := map[*pb.Object]bool{}
	for _, t := range p.tracks {
		for _, pod := range filter(t.use.pods, t.lacksTemplatePin) {
			unpinned[pod.Object] = true
		}
	}
	for _, pod := range p.in.Pods {
		if podStamp(pod) == p.progress.GetStamp() && !unpinned[pod] {
			p.fresh = append(p.fresh, pod)
		} else {
			p.old = append(p.old, pod)
		}
	}
}

func (p *replacement) sortByStaleness() {
	staleFor := map[*pb.Object]*use{}
	for _, t := range p.tracks {
		for _, pod := range t.stalePods() {
			// A replacement that is stale again must not be removed again.
			if p.predatesRollout(t, pod) {
				staleFor[pod.Object] = t.use
			}
		}
	}
	for _, pod := range p.in.Pods {
		u := staleFor[pod]
		if u == nil {
			p.fresh = append(p.fresh, pod)
		} else if why := p.in.optIn().whyPodLeftAlone(u, pod); why != nil {
			p.spared = append(p.spared, pod)
			p.whySpared = why
		} else {
			p.old = append(p.old, pod)
		}
	}
}

// predatesRollout reports whether a stale pod is surely none of the rollout's replacements.
func (p *replacement) predatesRollout(t *track, pod podUse) bool {
	// A creation time is cut to the second.
	age := p.progress.GetStarted().AsTime().Sub(pod.GetCreated().AsTime().Add(time.Second))
	if age > clockSkew || containsPod(p.progress.GetStalePods(), pod.Object) {
		return true
	}
	// The clocks leave doubt, but a replacement would have pulled the new image.
	pulledFormer := func(c *pb.Container) bool {
		return pullsTag(c) && !isCurrent(c, t.Push) && t.facts.builds.runsFormerDigest(c)
	}
	return age > 0 && slices.ContainsFunc(pod.containers, pulledFormer)
}

// available counts the fresh pods that are available.
func (p *replacement) available() int { return int(count(p.fresh, p.in.isAvailable)) }

func (p *replacement) wanted() int { return int(p.in.wantedPods(p.progress.GetExpectedPods())) }

func (p *replacement) timeout() time.Duration { return limitsOf(rulesOf(p.tracks)).timeout }

// isObserved reports whether the controller has seen the write of the template, if there was one.
func (p *replacement) isObserved() bool {
	return p.in.spec().GetObservedGeneration() >= p.progress.GetWrittenGeneration()
}

// removable returns the old pods that are Sexton's to remove.
func (p *replacement) removable() []*pb.Object {
	spec, rollout := p.in.spec(), kinds.RolloutOf(p.in.Ref)
	switch {
	case !isWritten(p.progress):
		return p.old
	case !p.isObserved():
		// The controller would recreate them from the old template.
		return nil
	case spec.GetOnDelete():
		return p.old
	case rollout != nil && rollout.StallsOnBrokenPod && spec.GetPartition() <= 0:
		// A StatefulSet waits for ever for a pod that is not ready, even after its template is put right. Under a
		// partition, though, the pod might come back as it was.
		return filter(p.old, p.isBroken)
	default:
		return nil
	}
}

// hasCommand reports whether a pod's removal had been asked for before this decision.
func (p *replacement) hasCommand(pod *pb.Object) bool {
	isForPod := func(command *pb.Command) bool { return command.GetTarget().GetUid() == pod.GetRef().GetUid() }
	return slices.ContainsFunc(p.in.stored.GetCommands(), isForPod)
}

// isBroken reports whether a pod has never been ready, or not for a while. One that has only just lost its readiness, as
// the members of a quorum do when a peer restarts, gets the time to recover.
func (p *replacement) isBroken(pod *pb.Object) bool {
	lost := pod.GetPod().GetLostReadiness()
	if lost == nil {
		return !isReady(pod)
	}
	until := lost.AsTime().Add(min(recoveryTime, p.timeout()/2))
	if p.in.clock.clusterNow().Before(until) {
		p.out.wakeAtClusterTime(until)
		return false
	}
	return true
}

// ending returns how the rollout ends, or nil if the pods do not show that yet. It is in doubt while the registry may yet
// show that a pod which seems to have missed the push has the same image.
func (p *replacement) ending() (how *ending, inDoubt bool) {
	if failure := p.in.updateFailure(p.progress.GetStamp()); failure != nil {
		return endWith(timedOut, failure), false
	}
	available, wanted := p.available(), p.wanted()
	isComplete := kinds.IsRolloutComplete(p.in.Ref, kinds.RolloutProgress{
		Observed:  p.isObserved() && (!isWritten(p.progress) || p.in.isPromoted(p.progress.GetStamp())),
		Wanted:    wanted,
		Old:       len(p.old),
		Spared:    len(p.spared),
		New:       len(p.fresh),
		Available: available,
	})
	if wrong, inDoubt := p.wrongImage(isComplete); wrong != nil {
		return endWith(ended, wrong), inDoubt
	}
	// Apart from those that are spared, the workload may have no pods left.
	noOtherPods := len(p.old) == 0 && len(p.fresh) == 0
	switch {
	case len(p.spared) > 0 && (isComplete || noOtherPods):
		return endWith(spared, p.whySpared), false
	case p.in.isBarePod() && noOtherPods:
		return endWith(ended, ledger.Say(ledger.Done, ledger.PodRemoved, "the pod has been deleted, and nothing recreates it")), false
	case isComplete:
		return &ending{event: finished, verdict: p.refreshed}, false
	case p.isStoppedByPartition():
		return endWith(ended, ledger.Say(ledger.Failed, ledger.StillStale, "the %s's partition keeps %d pods as they were",
			p.in.Ref.GetKind(), len(p.old))), false
	default:
		return nil, false
	}
}

// refreshed is the verdict on a track whose rollout is complete.
func (p *replacement) refreshed(t *track) *ledger.Verdict {
	if p.in.startsRuns() {
		return ledger.Say(ledger.Done, ledger.Refreshed, "%s", p.in.describeNextRun(t.Push))
	}
	return ledger.Say(ledger.Done, ledger.Refreshed, "%d of %d pods are ready on %s", p.available(), p.wanted(), t.describe())
}

// isStoppedByPartition reports whether the controller has replaced all pods that its partition lets it, and left others.
func (p *replacement) isStoppedByPartition() bool {
	partition := int(p.in.spec().GetPartition())
	if partition <= 0 || !isWritten(p.progress) || len(p.old) == 0 {
		return false
	}
	available := p.available()
	return p.isObserved() && available == len(p.fresh) && available >= p.wanted()-partition
}

// wrongImage looks for a ready pod that missed the push: among the replacements, or at the end among all.
func (p *replacement) wrongImage(isComplete bool) (wrong *ledger.Verdict, inDoubt bool) {
	mustHaveIt := make(map[*pb.Object]bool, len(p.fresh))
	for _, pod := range p.fresh {
		isReplacement := isWritten(p.progress) || pod.GetCreated().GetSeconds() >= p.progress.GetStarted().GetSeconds()
		mustHaveIt[pod] = isReady(pod) && (isComplete || isReplacement)
	}
	for _, t := range p.tracks {
		suspects := podsThatMissed(t, mustHaveIt)
		if len(suspects) == 0 || t.rollsBack() { // The pods of a rollback name their digest.
			continue
		}
		pod, container := suspects[0], suspects[0].containers[0]
		wrong = ledger.Say(ledger.Failed, ledger.StillStale, "pod %s came up on %s with pull policy %s, not on %s%s",
			pod.GetRef().GetName(), describeRunning(container), container.GetPullPolicy(), t.describe(), explainMiss(container, t.Push))
		registry := registry{p.in, p.out}
		return wrong, registry.awaitsChildren(t) || registry.askToCompare(t, suspects)
	}
	return nil, false
}

// podsThatMissed returns those of some pods that missed a track's push, each with its containers from the first that did.
func podsThatMissed(t *track, among map[*pb.Object]bool) (pods []podUse) {
	hasMissed := func(c *pb.Container) bool { return missed(c, t.Push, t.GetOldImageIds()) }
	for _, pod := range t.use.pods {
		if !among[pod.Object] {
			continue
		}
		if i := slices.IndexFunc(pod.containers, hasMissed); i >= 0 {
			pods = append(pods, podUse{Object: pod.Object, containers: pod.containers[i:]})
		}
	}
	return pods
}

// describe says how far the replacement has got, and what it waits for.
func (p *replacement) describe() string {
	available, wanted := p.available(), p.wanted()
	obstacle := cmp.Or(p.in.nameUnavailable(p.fresh), p.in.nameUnavailable(p.in.Pods))
	if obstacle == "" && available >= wanted && len(p.old) > 0 {
		obstacle = "; the old pod " + p.old[0].GetRef().GetName() + " has yet to go"
	}
	return fmt.Sprintf("%d of %d pods are replaced and ready%s%s", available, wanted, obstacle, p.in.describeUpdates())
}

// podHash stands for a pod in a stored case, where it is shorter than the UID.
func podHash(pod *pb.Object) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(pod.GetRef().GetUid())) // Writing to a hash never fails.
	return hash.Sum64()
}

// hashPods returns the pods' hashes, sorted.
func hashPods(pods []*pb.Object) (hashes []uint64) {
	for _, pod := range pods {
		hashes = append(hashes, podHash(pod))
	}
	slices.Sort(hashes)
	return hashes
}

func containsPod(sortedHashes []uint64, pod *pb.Object) bool {
	_, found := slices.BinarySearch(sortedHashes, podHash(pod))
	return found
}

func refsOf(pods []*pb.Object) (refs []*pb.Ref) {
	for _, pod := range pods {
		refs = append(refs, pod.GetRef())
	}
	return refs
}
