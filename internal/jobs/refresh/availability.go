package refresh

import (
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func isReady(pod *pb.Object) bool { return pod.GetPod().GetReady() }

// isAvailable reports whether a pod has been ready for the workload's minReadySeconds.
func (w *Workload) isAvailable(pod *pb.Object) bool {
	return isReady(pod) && !w.Now.Before(policy.AvailableAt(pod, w.spec()))
}

func (w *Workload) minReady() time.Duration {
	return time.Duration(w.spec().GetMinReadySeconds()) * time.Second
}

// wakeWhenAvailable asks for another decision when a workload's next pod becomes available. The skew is that of its cluster.
func wakeWhenAvailable(w *Workload, out *output, skew time.Duration) {
	for _, pod := range w.Pods {
		if isReady(pod) && !w.isAvailable(pod) {
			out.Wake(policy.AvailableAt(pod, w.spec()).Add(skew))
		}
	}
}

// isAtRest reports whether the workload has all its pods, available and of its present template.
func (w *Workload) isAtRest() bool {
	isOutdated := func(pod *pb.Object) bool { return podStamp(pod) != w.templateStamp() }
	if w.rollsByItself() && slices.ContainsFunc(w.Pods, isOutdated) {
		return false
	}
	return count(w.Pods, w.isAvailable) >= max(w.wantedPods(0), int32(len(w.Pods)))
}

// whyNotEvict says what must happen before a pod can go with all other replicas available, or returns nil. atStart is
// how many pods there were when the rollout began.
func (w *Workload) whyNotEvict(pod *pb.Object, atStart int32) *ledger.Verdict {
	have := count(w.Pods, func(other *pb.Object) bool { return other == pod || w.isAvailable(other) })
	need := max(w.wantedPods(atStart), int32(len(w.Pods)))
	if !isReady(pod) {
		// A StatefulSet creates no further pods while this one is not ready, so only earlier victims are waited for.
		have = int32(len(w.Pods))
		need = min(w.wantedPods(atStart), atStart)
	}
	if have < need {
		return ledger.Say(ledger.Waiting, ledger.AwaitingReady, "waiting for the other replicas: %d of %d", have, need)
	}
	return nil
}

// nameUnavailable returns a clause on a pod that is not available, for the end of a message, or "" if all of them are.
func (w *Workload) nameUnavailable(pods []*pb.Object) string {
	if pod := firstOf(pods, func(pod *pb.Object) bool { return !isReady(pod) && pod.GetPod().GetTrouble() != "" }); pod != nil {
		return fmt.Sprintf("; pod %s is not ready (%s)", pod.GetRef().GetName(), pod.GetPod().GetTrouble())
	}
	if pod := firstOf(pods, func(pod *pb.Object) bool { return !isReady(pod) }); pod != nil {
		return fmt.Sprintf("; pod %s is not ready", pod.GetRef().GetName())
	}
	if pod := firstOf(pods, func(pod *pb.Object) bool { return !w.isAvailable(pod) }); pod != nil {
		return fmt.Sprintf("; pod %s has yet to stay ready for %s (minReadySeconds)", pod.GetRef().GetName(), w.minReady())
	}
	return ""
}

// tally says how many pods are available with a cause at present, and whether those are all that the workload has and wants.
func (w *Workload) tally(u *use, cause *pb.Push) (summary string, complete bool) {
	if w.startsRuns() {
		return w.describeNextRun(cause), true
	}
	current, obstacle := w.podsWith(u, cause)
	if unavailable := w.nameUnavailable(current); unavailable != "" {
		obstacle = unavailable
	}
	available, wanted := count(current, w.isAvailable), w.wantedPods(int32(len(w.Pods)))
	summary = fmt.Sprintf("%d of %d pods are ready on %s%s", available, max(wanted, available), describeCause(cause), obstacle)
	return summary, obstacle == "" && available >= wanted
}

// podsWith returns the pods that have not missed a cause, and a clause on the first that has, or "".
func (w *Workload) podsWith(u *use, cause *pb.Push) (current []*pb.Object, obstacle string) {
	using := make(map[*pb.Object]bool, len(u.pods))
	for _, pod := range u.pods {
		using[pod.Object] = true
		behind := firstOf(pod.containers, func(c *pb.Container) bool { return missed(c, cause, nil) })
		if behind == nil {
			current = append(current, pod.Object)
		} else if obstacle == "" {
			obstacle = fmt.Sprintf("; pod %s has %s", pod.GetRef().GetName(), describeRunning(behind))
		}
	}
	for _, pod := range w.Pods {
		if using[pod] {
			continue
		}
		if isInjected := len(u.template) == 0; isInjected {
			// Admission need not give each pod the container.
			current = append(current, pod)
		} else if obstacle == "" {
			obstacle = fmt.Sprintf("; pod %s is of a revision with another image", pod.GetRef().GetName())
		}
	}
	return current, obstacle
}
