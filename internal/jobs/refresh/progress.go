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

// The states of a workload with a push, as `sexton notify --wait` counts them.
const (
	Ready   = "ready"
	Pending = "pending"
	Failed  = "failed"
	// Ignored is for what uses the image, but is no workload that anyone asked Sexton to refresh.
	Ignored = "ignored"
)

// Progress says how each workload of a cluster that uses a push's image stands with it, in no order.
func Progress(cluster *view.Cluster, push *pb.Push) []*pb.WorkloadProgress {
	var all []*pb.WorkloadProgress
	seen := map[string]bool{}
	affected{cluster, func(uid string) {
		if seen[uid] {
			return
		}
		seen[uid] = true
		if ref, state, verdict := progressOf(cluster, uid, push); verdict != nil {
			all = append(all, &pb.WorkloadProgress{
				Cluster: cluster.Name, Workload: ref, State: state, Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message,
			})
		}
	}}.tag(push.GetImage())
	return all
}

func progressOf(cluster *view.Cluster, uid string, push *pb.Push) (*pb.Ref, string, *ledger.Verdict) {
	stored := cluster.Case(view.Key{Job: JobName, UID: uid})
	if stored != nil && cluster.SetAside(view.KeyOf(stored.GetKey())) != nil {
		return stored.GetSubject(), Failed, ledger.VerdictOf(cluster.Standings(stored)[0])
	}
	w := gather(cluster, uid, stored)
	if w == nil {
		if object := cluster.Object(uid); object.GetWorkload() != nil && namesTag(object.GetWorkload().GetContainers(), push) {
			return object.GetRef(), Ignored, notOptedIn
		}
		return nil, "", nil
	}
	u := useNamed(w.uses(), push.GetImage())
	i := slices.IndexFunc(stored.GetRefresh().GetTracks(), func(t *pb.Track) bool {
		return hasName(t.GetNames(), push.GetImage())
	})
	switch {
	case i >= 0 && i < len(stored.GetStandings()):
		t := &track{Track: stored.GetRefresh().GetTracks()[i], standing: stored.GetStandings()[i], use: u}
		if tag := cluster.View.Tag(push.GetImage()); proto.Equal(t.GetRefused(), push.GetReceived()) && pushes.Refuted(tag, push) {
			return w.Ref, Failed, TagMoved(push, tag.GetLookUp().GetDigest())
		}
		state, verdict := w.stateOf(t, push)
		if state == Failed && isComparing(stored, t.Push.GetImage()) {
			return w.Ref, Pending, comparing
		}
		return w.Ref, state, verdict
	case u == nil && w.keel().Refresh:
		return nil, "", nil // only a container that it does not follow names the tag
	case u == nil && namesTag(w.spec().GetContainers(), push):
		return w.Ref, Ignored, ledger.Say(ledger.Skipped, ledger.PinnedByUser, "its spec names a digest that Sexton did not write")
	case u == nil && w.hasUnexplainedDigest(push) && w.asksInVain(push):
		return w.Ref, Failed, unexplainedDigest
	case u == nil && w.hasUnexplainedDigest(push):
		return w.Ref, Ignored, unexplainedDigest
	case u == nil:
		return nil, "", nil
	case !u.optedIn:
		return w.Ref, Ignored, w.whyNotOptedIn()
	default:
		return w.Ref, Pending, notDecided
	}
}

var (
	notOptedIn = ledger.Say(ledger.Skipped, ledger.NotOptedIn, "no annotation or rule opts it in")
	notDecided = ledger.Say(ledger.Waiting, ledger.Queued, "the planner has not decided yet")
	noPods     = ledger.Say(ledger.Skipped, ledger.NoPods, "it has no pods")

	unexplainedDigest = ledger.Say(ledger.Skipped, ledger.PinnedByUser,
		"its pods name a digest, and no template that Sexton reads shows whether you or admission wrote that")
)

// hasUnexplainedDigest reports whether a pod names the pushed tag with a digest, in a container that no template has.
func (w *Workload) hasUnexplainedDigest(push *pb.Push) bool {
	return slices.ContainsFunc(w.Pods, func(pod *pb.Object) bool {
		return slices.ContainsFunc(pod.GetPod().GetContainers(), func(c *pb.Container) bool {
			return imagename.Same(c.GetTag(), push.GetImage()) && !followsTag(c) && w.inTemplate(c) == nil
		})
	})
}

func namesTag(containers []*pb.Container, push *pb.Push) bool {
	return slices.ContainsFunc(containers, func(c *pb.Container) bool { return imagename.Same(c.GetTag(), push.GetImage()) })
}

func (w *Workload) stateOf(t *track, push *pb.Push) (string, *ledger.Verdict) {
	verdict := ledger.VerdictOf(t.standing)
	sameImage := push.GetDigest() != "" && push.GetDigest() == t.Push.GetDigest()
	undecided := t.isNews(push)
	switch {
	case t.use == nil && w.wanted(0) == 0 && (undecided || isNothingToDo(verdict.Reason)):
		return Ignored, noPods
	case verdict.Reason == ledger.PodRemoved:
		return Ignored, verdict
	case undecided:
		return Pending, notDecided
	case t.use != nil && w.nobodyAsked(t.use):
		return Ignored, verdict
	case pushes.CompareToTrack(push, t.Track) < 0 && !sameImage:
		return Failed, ledger.Say(ledger.Skipped, ledger.Superseded, "the tag has been pushed again since, as %s", t.Push.GetId())
	case verdict.Result == ledger.Waiting && verdict.Reason != ledger.Protected: // A worker waits for a protection to end.
		return Pending, verdict
	case verdict.Result != ledger.Done && !isNothingToDo(verdict.Reason) && verdict.Reason != ledger.OptedInAfterPush:
		return Failed, verdict
	case w.spec() != nil && w.wanted(0) == 0 && (verdict.Result != ledger.Done || t.use == nil):
		return Ignored, noPods
	case t.use == nil:
		return Pending, ledger.Say(ledger.Waiting, ledger.AwaitingReady, "it has no pods at the moment")
	default:
		return w.readiness(t, verdict)
	}
}

// nobodyAsked is true of someone's debugging pod, and of system workloads that only a wildcard reaches. These must
// not fail every pipeline that builds their image.
func (w *Workload) nobodyAsked(u *use) bool {
	switch skip := w.leftAlone(u); {
	case skip == nil:
		return false
	case skip.Reason == ledger.ProtectedNamespace:
		return u.byRule
	default:
		return skip.Reason == ledger.BarePod || w.bare() && policy.Protected(w.Object) != nil
	}
}

// readiness checks the pods of a workload with which Sexton has nothing more to do.
func (w *Workload) readiness(t *track, verdict *ledger.Verdict) (string, *ledger.Verdict) {
	for _, pod := range t.use.pods {
		for _, c := range pod.containers {
			fetched := !olderThan(pod.Object, t.Push) && resolvesTag(c) != t.Push.GetLocal()
			on := isCurrent(c, t.Push) || (verdict.Result == ledger.Done || fetched) && !missed(c, t.Push, t.GetOldImageIds())
			switch {
			case on || !isReady(pod.Object):
			case verdict.Reason == ledger.OptedInAfterPush:
				return Failed, verdict
			default:
				return Failed, ledger.Say(ledger.Skipped, ledger.NewerThanPush, "pod %s is newer than the push, but runs %s%s",
					pod.GetRef().GetName(), describeRunning(c), explainMiss(c, t.Push))
			}
		}
	}
	summary, complete := w.tally(t.use, t.Push)
	switch {
	case !complete:
		return Pending, ledger.Say(ledger.Waiting, ledger.AwaitingReady, "%s", summary)
	case verdict.Result == ledger.Done:
		return Ready, ledger.Say(ledger.Done, verdict.Reason, "%s", summary)
	default:
		return Ready, ledger.Say(ledger.Skipped, ledger.AlreadyCurrent, "%s", summary)
	}
}

// asksInVain reports whether the pods of an owner opt in themselves, and name another digest under a push's tag.
func (w *Workload) asksInVain(push *pb.Push) bool {
	_, isStrategy := ParseStrategy(w.ownRefreshValue())
	isBehind := func(c *pb.Container) bool { return c.GetTag() == push.GetImage() && !isCurrent(c, push) }
	return isStrategy && !w.bare() && slices.ContainsFunc(w.Pods, func(pod *pb.Object) bool {
		return slices.ContainsFunc(pod.GetPod().GetContainers(), isBehind)
	})
}
