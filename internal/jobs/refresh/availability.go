package refresh

import (
	"fmt"
	"slices"
	"time"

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

func count(pods []*pb.Object, holds func(*pb.Object) bool) (n int32) {
	for _, pod := range pods {
		if holds(pod) {
			n++
		}
	}
	return n
}

// wakeWhenAvailable asks for another decision when the next pod becomes available, which no fact will tell of.
func (d *decision) wakeWhenAvailable() {
	for _, pod := range d.Pods {
		if isReady(pod) && !d.isAvailable(pod) {
			d.wakeAtClusterTime(policy.AvailableAt(pod, d.spec()))
		}
	}
}

// nameUnavailable returns a clause on a pod that is not available, for the end of a message, or "" if all of them are.
func (w *Workload) nameUnavailable(pods []*pb.Object) string {
	inTrouble := func(pod *pb.Object) bool { return !isReady(pod) && pod.GetPod().GetTrouble() != "" }
	if i := slices.IndexFunc(pods, inTrouble); i >= 0 {
		return fmt.Sprintf("; pod %s is not ready (%s)", pods[i].GetRef().GetName(), pods[i].GetPod().GetTrouble())
	}
	if i := slices.IndexFunc(pods, func(pod *pb.Object) bool { return !isReady(pod) }); i >= 0 {
		return fmt.Sprintf("; pod %s is not ready", pods[i].GetRef().GetName())
	}
	if i := slices.IndexFunc(pods, func(pod *pb.Object) bool { return !w.isAvailable(pod) }); i >= 0 {
		return fmt.Sprintf("; pod %s has yet to stay ready for %s (minReadySeconds)", pods[i].GetRef().GetName(), w.minReady())
	}
	return ""
}

// tally says how many pods are available on a push at present, and whether those are all that the workload has and wants.
func (w *Workload) tally(u *use, push *pb.Push) (summary string, complete bool) {
	var on []*pb.Object
	using := make(map[*pb.Object]bool, len(u.pods))
	obstacle := ""
	for _, pod := range u.pods {
		using[pod.Object] = true
		if i := slices.IndexFunc(pod.containers, func(c *pb.Container) bool { return missed(c, push, nil) }); i < 0 {
			on = append(on, pod.Object)
		} else if obstacle == "" {
			obstacle = fmt.Sprintf("; pod %s has %s", pod.GetRef().GetName(), describeRunning(pod.containers[i]))
		}
	}
	for _, pod := range w.Pods {
		switch {
		case using[pod]:
		case len(u.template) == 0: // Admission need not give each pod the container.
			on = append(on, pod)
		case obstacle == "":
			obstacle = fmt.Sprintf("; pod %s is of a revision with another image", pod.GetRef().GetName())
		}
	}
	if unavailable := w.nameUnavailable(on); unavailable != "" {
		obstacle = unavailable
	}
	available, wanted := count(on, w.isAvailable), w.wanted(int32(len(w.Pods)))
	summary = fmt.Sprintf("%d of %d pods are ready on %s%s", available, max(wanted, available), describePush(push), obstacle)
	return summary, obstacle == "" && available >= wanted
}
