package refresh

import (
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// pushTrigger refreshes a workload when one of its image tags is pushed. push_follow.go has how it follows the tag.
type pushTrigger struct{}

func (pushTrigger) isStale(t *track, pod podUse) bool {
	builds := t.facts.builds
	return slices.ContainsFunc(pod.containers, func(container *pb.Container) bool {
		if isCurrent(container, t.Push) || !reaches(t.Push, container) {
			return false
		}
		// A first poll does not show that the tag has moved, so only a digest can show that a container is behind.
		if builds.isBaseline && !tellsDigest(container) {
			return false
		}
		return olderThan(pod.Object, t.Push) || builds.leftBehind(container, t.Push)
	})
}

var alwaysPulls = ledger.Say(ledger.Skipped, ledger.AlwaysPulls,
	"with pull policy Always, or a digest from admission, the node ignores an image that was loaded onto it")

func (pushTrigger) whyNeedless(w *Workload, t *track) *needless {
	u := t.use
	isReached := func(c *pb.Container) bool { return reaches(t.Push, c) }
	switch {
	case !u.isBetweenPods() && !slices.ContainsFunc(u.containers(), isReached):
		return &needless{Verdict: alwaysPulls}
	case t.hasStalePod() || templateIsBehind(w, t):
		return nil
	case len(u.pods) == 0:
		return noPodStale(ledger.NoPods, "no pod runs %s", t.Push.GetImage())
	}
	if unproven := unprovenContainers(u, t.Push); len(unproven) > 0 {
		return describeUnproven(t, unproven)
	}
	if summary, complete := w.tally(u, t.Push); !complete {
		return noPodStale(ledger.NotReady, "no pod needs a restart, but only %s", summary)
	}
	current := noPodStale(ledger.AlreadyCurrent, "the pods already run %s", t.describe())
	current.reached = true
	return current
}

// templateIsBehind reports whether the template needs a track's push even if no pod does.
func templateIsBehind(w *Workload, t *track) bool {
	if t.use.isPinned() {
		return !t.use.isPinnedTo(t.Push.GetDigest())
	}
	isScaledToZero := w.hasWritableTemplate() && w.spec().GetReplicas() == 0 && len(w.Pods) == 0
	if !isScaledToZero || t.facts.builds.isBaseline {
		return false
	}
	// A workload that needs a pin would come back on the node's old copy.
	method, skip := methodChoice{w, t.use, t.Push}.byStrategy()
	return skip == nil && method.pinsDigest
}

// unprovenContainers returns the containers that have an image, but not provably the pushed one.
func unprovenContainers(u *use, push *pb.Push) (unproven []*pb.Container) {
	for _, pod := range u.pods {
		for _, c := range pod.containers {
			if !isCurrent(c, push) && (hasImage(c) || isReady(pod.Object)) {
				unproven = append(unproven, c)
			}
		}
	}
	return unproven
}

// describeUnproven says why containers that are not provably current are not stale either.
func describeUnproven(t *track, unproven []*pb.Container) *needless {
	mayKeepOld := !t.Push.GetLocal() && slices.ContainsFunc(unproven, func(c *pb.Container) bool { return !resolvesTag(c) })
	switch {
	case t.facts.builds.isBaseline:
		return noPodStale(ledger.Baseline, "a first poll found %s, and no pod provably runs an older image", t.describe())
	case mayKeepOld && t.Push.GetDigest() == "":
		return &needless{Verdict: ledger.Say(ledger.Skipped, ledger.PullPolicyKeepsOldImage,
			"the pods are newer than the push, but may run the node's old image, and the push has no digest to pin")}
	default:
		return noPodStale(ledger.NewerThanPush, "the pods were created after the push of %s", t.describe())
	}
}

func (pushTrigger) arrivesWithRestart(t *track, _ bool) bool { return newPodWouldPull(t.use, t.Push) }

// newPodWouldPull reports whether a pod that is made again would get a push, although one lacks it now.
func newPodWouldPull(u *use, push *pb.Push) bool {
	wouldGet := func(c *pb.Container) bool { return getsOnStart(c, push) && !isCurrent(c, push) }
	return !u.isPinned() && slices.ContainsFunc(u.pods, func(pod podUse) bool { return slices.ContainsFunc(pod.containers, wouldGet) })
}

func (pushTrigger) reason() string { return ledger.ImagePushed }

func (pushTrigger) describe(push *pb.Push) string {
	if push.GetDigest() == "" {
		return push.GetImage()
	}
	return push.GetImage() + "@" + imagename.Short(push.GetDigest())
}

func (pushTrigger) pushedAt(push *pb.Push) *timestamppb.Timestamp {
	if push == nil { // A notice has no cause.
		return nil
	}
	return timestamppb.New(pushes.TakenAt(push))
}

func (pushTrigger) outlook(_ *input, u *use, action string) *ledger.Verdict {
	if !u.optedIn {
		return ledger.Say(ledger.Skipped, ledger.NotOptedIn, "%s for %s", notOptedIn.Message, u.image())
	}
	return ledger.Say(ledger.Waiting, ledger.NextPush, "the next push of %s would lead to: %s", u.image(), action)
}
