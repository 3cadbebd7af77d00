package refresh

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var (
	notDecided = ledger.Say(ledger.Waiting, ledger.Queued, "the planner has not decided yet")
	noPods     = ledger.Say(ledger.Skipped, ledger.NoPods, "it has no pods")

	unexplainedDigest = ledger.Say(ledger.Skipped, ledger.PinnedByUser,
		"its pods name a digest, and no template that Sexton reads shows whether you or admission wrote that")
)

func pushedAgain(last *pb.Push) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.Superseded, "the tag has been pushed again since, as %s", last.GetId())
}

// awaitsEarlier is the verdict on a push that has yet to take the place of a track's cause.
func awaitsEarlier(cause *pb.Push) *ledger.Verdict {
	return ledger.Say(ledger.Waiting, ledger.Queued, "it comes after the refresh for %s", describeCause(cause))
}

// Progress says how each workload of a cluster that uses a push's image stands with it, in no order.
func Progress(cluster *view.Cluster, push *pb.Push) []*pb.WorkloadProgress {
	var all []*pb.WorkloadProgress
	seen := map[string]bool{}
	add := func(uid string) {
		if seen[uid] {
			return
		}
		seen[uid] = true
		workload, status, verdict := progressOf(cluster, uid, push)
		if verdict != nil && pushes.IsForNamespace(push, workload.GetNamespace()) {
			all = append(all, &pb.WorkloadProgress{
				Cluster:  cluster.Name,
				Workload: workload,
				State:    status,
				Result:   verdict.Result,
				Reason:   verdict.Reason,
				Message:  verdict.Message,
			})
		}
	}
	affected{cluster, add}.byTag(push.GetImage())
	affected{cluster, add}.byVersion(pushes.Record{Image: push.GetImage()})
	return all
}

// progressOf returns no verdict if the workload has nothing to do with the push.
func progressOf(cluster *view.Cluster, uid string, push *pb.Push) (workload *pb.Ref, status string, verdict *ledger.Verdict) {
	stored := cluster.Case(caseKey(uid))
	if stored != nil && cluster.SetAside(view.KeyOf(stored.GetKey())) != nil {
		return stored.GetSubject(), pushes.Failed, ledger.VerdictOf(cluster.Standings(stored)[0])
	}
	w := gather(cluster, uid, stored)
	if w == nil {
		if object := cluster.Object(uid); namesTag(object.GetWorkload().GetContainers(), push) {
			return object.GetRef(), pushes.Ignored, notOptedIn
		}
		return nil, "", nil
	}
	if push = pushAsKnownTo(cluster, w, push); push == nil {
		return nil, "", nil
	}
	p := pushProgress{w: w, push: push, use: useNamed(w.optIn().uses(), push.GetImage())}
	if status, verdict = p.byVersions(cluster); verdict != nil {
		return w.Ref, status, verdict
	}
	i := slices.IndexFunc(stored.GetRefresh().GetTracks(), func(t *pb.Track) bool { return hasName(t.GetNames(), push.GetImage()) })
	if i < 0 || standingAt(stored, i) == nil {
		status, verdict = p.withoutTrack()
		return w.Ref, status, verdict
	}
	t := stored.GetRefresh().GetTracks()[i]
	if tag := tagOf(cluster, w, push.GetImage()); proto.Equal(t.GetRefused(), push.GetReceived()) && pushes.Refuted(tag, push) {
		return w.Ref, pushes.Failed, TagMoved(push, tag.GetLookUp().GetDigest())
	}
	status, verdict = p.byTrack(t, standingAt(stored, i))
	if status == pushes.Failed && isComparing(stored, t.GetPush().GetImage()) {
		return w.Ref, pushes.Pending, comparing
	}
	return w.Ref, status, verdict
}

func namesTag(containers []*pb.Container, push *pb.Push) bool {
	return slices.ContainsFunc(containers, func(c *pb.Container) bool { return imagename.Same(c.GetTag(), push.GetImage()) })
}

// pushProgress works out how one workload stands with one push.
type pushProgress struct {
	w    *Workload
	push *pb.Push
	// use is nil if neither the template nor a pod follows the pushed tag.
	use *use
}

// withoutTrack is for a workload whose case has no track for the pushed tag.
func (p pushProgress) withoutTrack() (status string, verdict *ledger.Verdict) {
	switch {
	case p.use != nil && p.use.optedIn:
		return pushes.Pending, notDecided
	case p.use != nil:
		return pushes.Ignored, p.w.optIn().whyNot()
	case p.w.optIn().keel().Refresh:
		// Only a container that Keel's annotations leave out names the tag.
		return "", nil
	case namesTag(p.w.spec().GetContainers(), p.push):
		return pushes.Ignored, ledger.Say(ledger.Skipped, ledger.PinnedByUser, "its spec names a digest that Sexton did not write")
	case !p.hasUnexplainedDigest():
		return "", nil
	case p.optsInButNamesDigest():
		return pushes.Failed, unexplainedDigest
	default:
		return pushes.Ignored, unexplainedDigest
	}
}

func (p pushProgress) anyContainer(holds func(*pb.Container) bool) bool {
	return slices.ContainsFunc(p.w.Pods, func(pod *pb.Object) bool { return slices.ContainsFunc(pod.GetPod().GetContainers(), holds) })
}

// hasUnexplainedDigest reports whether a pod names the pushed tag with a digest, in a container that no template has.
func (p pushProgress) hasUnexplainedDigest() bool {
	return p.anyContainer(func(c *pb.Container) bool {
		return imagename.Same(c.GetTag(), p.push.GetImage()) && !followsTag(c) && p.w.inTemplate(c) == nil
	})
}

// optsInButNamesDigest reports whether the pods of an owner opt in themselves, and name another digest under the pushed tag.
func (p pushProgress) optsInButNamesDigest() bool {
	_, optsIn := ParseStrategy(p.w.optIn().ownRefreshValue())
	isBehind := func(c *pb.Container) bool { return c.GetTag() == p.push.GetImage() && !isCurrent(c, p.push) }
	return optsIn && !p.w.isBarePod() && p.anyContainer(isBehind)
}

// byTrack is for a workload whose case has a track for the pushed tag.
func (p pushProgress) byTrack(t *pb.Track, standing *pb.Standing) (status string, verdict *ledger.Verdict) {
	verdict, shown := ledger.VerdictOf(standing), readStanding(standing)
	isUndecided := isNews(p.push, t)
	isSameImage := p.push.GetDigest() != "" && p.push.GetDigest() == t.GetPush().GetDigest()
	switch {
	case p.use == nil && p.w.wantedPods(0) == 0 && (isUndecided || shown.noPodStale):
		return pushes.Ignored, noPods
	case shown.removedForGood:
		return pushes.Ignored, verdict
	case isUndecided && shown.waits:
		return pushes.Pending, awaitsEarlier(t.GetPush())
	case isUndecided:
		return pushes.Pending, notDecided
	case p.use != nil && p.nobodyAsked():
		return pushes.Ignored, verdict
	case pushes.CompareToTrack(p.push, t) < 0 && !isSameImage:
		return pushes.Failed, pushedAgain(t.GetPush())
	default:
		return p.byVerdict(t, verdict, shown)
	}
}

// byVerdict is for a track whose verdict is on the pushed image.
func (p pushProgress) byVerdict(t *pb.Track, verdict *ledger.Verdict, shown standingFacts) (string, *ledger.Verdict) {
	if shown.awaitsStage {
		return pushes.Pending, verdict
	}
	if p.w.startsRuns() && p.use != nil {
		return p.byTemplate(t, verdict, shown)
	}
	isDone := verdict.Result == ledger.Done
	isScaledToZero := p.w.spec() != nil && p.w.wantedPods(0) == 0
	switch {
	case verdict.Result == ledger.Waiting && !shown.protected:
		// A worker waits for a protection to end too, but a pipeline should not.
		return pushes.Pending, verdict
	case !isDone && !shown.noPodStale && !shown.precededOptIn:
		return pushes.Failed, verdict
	case isScaledToZero && (!isDone || p.use == nil):
		return pushes.Ignored, noPods
	case p.use == nil:
		return pushes.Pending, ledger.Say(ledger.Waiting, ledger.AwaitingReady, "it has no pods at the moment")
	default:
		return p.byPods(t, verdict, shown)
	}
}

// byTemplate is byVerdict for a workload that starts runs, and so has no pods to wait for.
func (p pushProgress) byTemplate(t *pb.Track, verdict *ledger.Verdict, shown standingFacts) (string, *ledger.Verdict) {
	push := t.GetPush()
	switch {
	case verdict.Result == ledger.Done:
		return pushes.Ready, verdict
	case shown.forbidden && p.w.optIn().ownRefreshValue() == "":
		// A rule or a namespace reaches a kind that Sexton's roles leave out. That must not fail the image's pipeline.
		return pushes.Ignored, verdict
	case verdict.Result == ledger.Waiting && !shown.protected:
		return pushes.Pending, verdict
	case (shown.noPodStale || shown.precededOptIn) && nextRunGets(p.use, push):
		return pushes.Ready, p.w.nextRunVerdict(push)
	default:
		return pushes.Failed, verdict
	}
}

// nobodyAsked is true of someone's debugging pod, and of system workloads that only a wildcard reaches. These must
// not fail every pipeline that builds their image.
func (p pushProgress) nobodyAsked() bool {
	switch skip := p.w.optIn().whyLeftAlone(p.use); {
	case skip == nil:
		return false
	case isSystemNamespace(skip):
		return p.use.byRule
	default:
		return isUnownedPod(skip) || p.w.isBarePod() && policy.Protected(p.w.Object) != nil
	}
}

// byPods checks the pods of a workload with which Sexton has nothing more to do.
func (p pushProgress) byPods(t *pb.Track, verdict *ledger.Verdict, shown standingFacts) (string, *ledger.Verdict) {
	isDone := verdict.Result == ledger.Done
	if pod, container := p.firstBehind(t, isDone); pod != nil {
		if shown.precededOptIn {
			return pushes.Failed, verdict
		}
		return pushes.Failed, ledger.Say(ledger.Skipped, ledger.NewerThanPush, "pod %s is newer than the push, but runs %s%s",
			pod.GetRef().GetName(), describeRunning(container), explainMiss(container, t.GetPush()))
	}
	summary, complete := p.w.tally(p.use, t.GetPush())
	switch {
	case !complete:
		return pushes.Pending, ledger.Say(ledger.Waiting, ledger.AwaitingReady, "%s", summary)
	case isDone:
		return pushes.Ready, ledger.Say(ledger.Done, verdict.Reason, "%s", summary)
	default:
		return pushes.Ready, ledger.Say(ledger.Skipped, ledger.AlreadyCurrent, "%s", summary)
	}
}

// firstBehind returns a ready pod and its container that lack a track's push, or nil. A container that was refreshed, or
// that started late enough to get the push, counts as having it unless it provably missed it.
func (p pushProgress) firstBehind(t *pb.Track, wasRefreshed bool) (*pb.Object, *pb.Container) {
	push := t.GetPush()
	for _, pod := range p.use.pods {
		behind := firstOf(pod.containers, func(c *pb.Container) bool {
			shouldHaveIt := wasRefreshed || !olderThan(pod.Object, push) && getsOnStart(c, push)
			return !isCurrent(c, push) && (!shouldHaveIt || missed(c, push, t.GetOldImageIds()))
		})
		if behind != nil && isReady(pod.Object) {
			return pod.Object, behind
		}
	}
	return nil, nil
}
