package policy

import (
	"time"

	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// IsRunning reports whether an object is a pod that may be serving, and that a disruption budget can cover.
func IsRunning(object *pb.Object) bool {
	pod := object.GetPod()
	return pod != nil && !pod.GetFinished() && !pod.GetPending()
}

// AvailableAt returns from when on a ready pod counts as available to its workload, on the cluster's clock. It is the
// zero time if that is at once.
func AvailableAt(pod *pb.Object, workload *pb.Workload) time.Time {
	if workload.GetMinReadySeconds() == 0 || pod.GetReadySince() == nil {
		return time.Time{}
	}
	// Kubernetes rounds the time of readiness down to the second, so one second is added.
	return pod.GetReadySince().AsTime().Add(time.Duration(workload.GetMinReadySeconds()+1) * time.Second)
}

// EvictionPrefix and an owner's UID name the limit under which the owner's pods are evicted one at a time. No rule's
// KIND/NAME begins so.
const EvictionPrefix = "pods/"

// EvictionLimit returns the name of that limit for a pod's owner, or "" if the pod has none.
func EvictionLimit(cluster *view.Cluster, pod *pb.Object) string {
	if owner := cluster.WorkloadOf(pod).GetUid(); owner != pod.GetRef().GetUid() {
		return EvictionPrefix + owner
	}
	return ""
}
