// Package kinds names the Kubernetes kinds that Sexton knows by heart.
package kinds

import pb "github.com/sexton-dev/sexton/proto/sexton/v1"

// The kinds.
const (
	Namespace   = "Namespace"
	Pod         = "Pod"
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
	ReplicaSet  = "ReplicaSet"
)

// AppsVersion is the API version of the workload kinds.
const AppsVersion = "apps/v1"

// IsPod reports whether ref names a pod, and not a custom resource that is also called Pod.
func IsPod(ref *pb.Ref) bool { return ref.GetKind() == Pod && ref.GetApiVersion() == "v1" }

// Workload returns the kind of a built-in workload, or "" for anything else, such as a custom resource that is also
// called StatefulSet.
func Workload(ref *pb.Ref) string {
	switch kind := ref.GetKind(); kind {
	case Deployment, StatefulSet, DaemonSet, ReplicaSet:
		if ref.GetApiVersion() == AppsVersion {
			return kind
		}
	}
	return ""
}
