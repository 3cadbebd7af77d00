package refresh

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// method returns the action by which a push can reach the workload's pods, or says why there is none.
func (w *Workload) method(u *use, push *pb.Push) (action string, skip *ledger.Verdict) {
	if skip = w.leftAlone(u); skip != nil {
		return "", skip
	}
	if action, skip = w.applyStrategy(u, push); skip != nil {
		return "", skip
	}
	if writesTemplate(action) {
		// A rollout replaces every pod.
		if skip = policy.Protected(w.Pods...); skip != nil {
			return "", skip
		}
	}
	return action, nil
}

// wouldPin reports whether a push gets a pin, or would if it had a digest.
func (w *Workload) wouldPin(u *use, push *pb.Push) bool {
	action, _ := w.method(u, &pb.Push{Digest: cmp.Or(push.GetDigest(), "any"), Local: push.GetLocal()})
	return action == ledger.Pin
}

func writesTemplate(action string) bool { return action == ledger.Pin || action == ledger.Rollout }

func (w *Workload) applyStrategy(u *use, push *pb.Push) (string, *ledger.Verdict) {
	if u.pinned() {
		return w.movePin(u, push)
	}
	rolls := w.hasRollouts() && !w.spec().GetOnDelete()
	strategy := u.strategy
	if u.isConfig() && strategy == Pin { // there is nothing to pin
		strategy = Rollout
	}
	switch strategy {
	case Evict:
		return ledger.Evict, nil
	case Delete:
		return ledger.Delete, nil
	case Rollout:
		if !rolls {
			return "", ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "a change of template would not restart these pods; use Evict")
		}
		return ledger.Rollout, nil
	case Pin:
		return ledger.Pin, w.whyNoPin(u, push)
	}

	// If admission resolves the tag, a restart will do. A pin is surer, though, since admission may use a cache.
	keepsOld := !push.GetLocal() && slices.ContainsFunc(u.containers(), func(c *pb.Container) bool { return c.GetPullPolicy() != pullAlways })
	switch {
	case keepsOld && w.whyNoAutoPin(u, push) == nil:
		return ledger.Pin, nil
	case keepsOld && slices.ContainsFunc(u.containers(), func(c *pb.Container) bool { return !resolvesTag(c) }):
		return ledger.Pin, w.whyNoAutoPin(u, push)
	case rolls:
		return ledger.Rollout, nil
	default:
		return ledger.Evict, nil
	}
}

// movePin handles a template that Sexton has pinned: a restart alone would bring back the pinned digest.
func (w *Workload) movePin(u *use, push *pb.Push) (string, *ledger.Verdict) {
	switch {
	case u.strategy == Evict || u.strategy == Delete:
		return "", ledger.Say(ledger.Skipped, ledger.PinnedBySexton, "the template is pinned, and %s changes no spec; run `sexton unpin`", u.strategy)
	case push.GetLocal():
		return "", ledger.Say(ledger.Skipped, ledger.PinnedBySexton, "the template is pinned, and a local push is never pinned; run `sexton unpin`")
	case u.strategy == Auto:
		return ledger.Pin, w.whyNoAutoPin(u, push)
	default:
		return ledger.Pin, w.whyNoPin(u, push)
	}
}

func (w *Workload) whyNoPin(u *use, push *pb.Push) *ledger.Verdict {
	switch {
	case !w.hasRollouts():
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "only a Deployment, StatefulSet or DaemonSet can be pinned")
	case len(u.template) == 0:
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "the pod template does not name this image")
	case push.GetLocal():
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "a local push is never pinned")
	case push.GetDigest() == "":
		return ledger.Say(ledger.Skipped, ledger.DigestUnknown, "the push has no digest to pin")
	case slices.ContainsFunc(u.containers(), func(c *pb.Container) bool { return c.GetPullPolicy() == pullNever }):
		return ledger.Say(ledger.Skipped, ledger.PullPolicyKeepsOldImage, "with pull policy Never the node cannot fetch a pinned digest")
	}
	return nil
}

func (w *Workload) whyNoAutoPin(u *use, push *pb.Push) *ledger.Verdict {
	if why := w.whyNoPin(u, push); why != nil {
		return ledger.Say(ledger.Skipped, ledger.PullPolicyKeepsOldImage, "a restart would run the old image again, and %s", why.Message)
	}
	if tool := w.Object.GetGitops(); tool != "" {
		return ledger.Say(ledger.Skipped, ledger.GitOpsManaged, "%s would revert a pin; set imagePullPolicy: Always", tool)
	}
	return nil
}

// containers prefers the pods' containers to the template's, since admission may change the pull policy.
func (u *use) containers() []*pb.Container {
	if len(u.pods) == 0 {
		return u.template
	}
	return u.pods[len(u.pods)-1].containers
}

func (u *use) pinned() bool {
	return slices.ContainsFunc(u.template, (*pb.Container).GetPinnedBySexton)
}

// pinnedTo reports whether the template names this digest wherever it names the tag.
func (u *use) pinnedTo(digest string) bool {
	return !slices.ContainsFunc(u.template, func(c *pb.Container) bool { return c.GetDigest() != digest })
}

// templateIsBehind reports whether the template needs the push even if no pod does.
func (w *Workload) templateIsBehind(u *use, push *pb.Push) bool {
	if u.pinned() {
		return !u.pinnedTo(push.GetDigest())
	}
	// Scaled to zero, it would come back on the node's old copy.
	action, skip := w.applyStrategy(u, push)
	return w.hasRollouts() && w.spec().GetReplicas() == 0 && len(w.Pods) == 0 && action == ledger.Pin && skip == nil
}

// nothingToDo says why the push needs no action in this workload, or returns nil.
func (w *Workload) nothingToDo(u *use, a arrival) *ledger.Verdict {
	switch {
	case u.isConfig():
		return w.nothingToReload(u, a)
	case !u.betweenPods() && !slices.ContainsFunc(u.containers(), func(c *pb.Container) bool { return reaches(a.Push, c) }):
		return ledger.Say(ledger.Skipped, ledger.AlwaysPulls,
			"with pull policy Always, or a digest from admission, the node ignores an image that was loaded onto it")
	case len(a.stalePods(u)) > 0 || w.templateIsBehind(u, a.Push) && (u.pinned() || !a.isBaseline()):
		return nil
	case len(u.pods) == 0:
		return ledger.Say(ledger.Skipped, ledger.NoPods, "no pod runs %s", a.GetImage())
	}
	var unproven []*pb.Container
	for _, pod := range u.pods {
		for _, c := range pod.containers {
			if !isCurrent(c, a.Push) && (hasImage(c) || isReady(pod.Object)) {
				unproven = append(unproven, c)
			}
		}
	}
	keepsOld := !a.GetLocal() && slices.ContainsFunc(unproven, func(c *pb.Container) bool { return !resolvesTag(c) })
	switch {
	case len(unproven) > 0 && a.isBaseline():
		return ledger.Say(ledger.Skipped, ledger.Baseline, "a first poll found %s, and no pod provably runs an older image", describePush(a.Push))
	case keepsOld && a.GetDigest() == "":
		return ledger.Say(ledger.Skipped, ledger.PullPolicyKeepsOldImage,
			"the pods are newer than the push, but may run the node's old image, and the push has no digest to pin")
	case len(unproven) > 0:
		return ledger.Say(ledger.Skipped, ledger.NewerThanPush, "the pods were created after the push of %s", describePush(a.Push))
	}
	if summary, complete := w.tally(u, a.Push); !complete {
		return ledger.Say(ledger.Skipped, ledger.NotReady, "no pod needs a restart, but only %s", summary)
	}
	return ledger.Say(ledger.Skipped, ledger.AlreadyCurrent, "the pods already run %s", describePush(a.Push))
}

// isNothingToDo reports whether a reason is one that says that no pod is stale, and that pods coming and going would flip.
func isNothingToDo(reason string) bool {
	switch reason {
	case ledger.NoPods, ledger.NewerThanPush, ledger.NewerThanChange, ledger.AlreadyCurrent, ledger.Baseline, ledger.NotReady:
		return true
	default:
		return false
	}
}
