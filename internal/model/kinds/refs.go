package kinds

import pb "github.com/sexton-dev/sexton/proto/sexton/v1"

// Of returns the kind of the object that ref names.
func Of(ref *pb.Ref) Kind { return Kind{APIVersion: ref.GetApiVersion(), Name: ref.GetKind()} }

// KeyOf returns the key of the kind that ref names.
func KeyOf(ref *pb.Ref) string { return Of(ref).Key() }

// Home returns the namespace that an object is inside, or "" for none. A Namespace is inside itself.
func Home(ref *pb.Ref) string {
	if KeyOf(ref) == Namespace {
		return ref.GetName()
	}
	return ref.GetNamespace()
}

// IsPod reports whether ref names a pod, and not a custom resource that is also called Pod.
func IsPod(ref *pb.Ref) bool { return ref.GetKind() == Pod && ref.GetApiVersion() == "v1" }

// WorkloadOf returns the row of Workloads for the kind that ref names, or nil.
func WorkloadOf(ref *pb.Ref) *WorkloadKind { return Workloads.Find(Of(ref)) }

// IsWorkload reports whether the kind that ref names is in Workloads.
func IsWorkload(ref *pb.Ref) bool { return WorkloadOf(ref) != nil }

// IsEssentialWorkload reports whether the kind that ref names is in Workloads, and not Dispensable.
func IsEssentialWorkload(ref *pb.Ref) bool {
	row := WorkloadOf(ref)
	return row != nil && !row.Dispensable
}

// IsDispensable reports whether a key is that of a Dispensable row of Workloads.
func IsDispensable(key string) bool {
	row := Workloads.WithKey(key)
	return row != nil && row.Dispensable
}

// RunsContainers reports whether ref names a pod or a workload.
func RunsContainers(ref *pb.Ref) bool { return IsPod(ref) || IsWorkload(ref) }

// IsBetween reports whether an object only stands between its controller and that workload's pods, as the ReplicaSet of a
// Deployment does. One under a Dispensable kind does more: it may be all that Sexton can read of the workload.
func IsBetween(object *pb.Object) bool {
	return LinksPods(object) && IsEssentialWorkload(object.GetController())
}

// LinksPods reports whether an object's pods belong to the workload that controls it.
func LinksPods(object *pb.Object) bool {
	above := WorkloadOf(object.GetController())
	return above != nil && above.Between != nil && above.Between.Kind == Of(object.GetRef())
}

// RolloutOf returns how the workload that ref names is rolled out, or nil if Sexton never writes its template.
func RolloutOf(ref *pb.Ref) *Rollout {
	if row := WorkloadOf(ref); row != nil {
		return row.Rollout
	}
	return nil
}

// IsRolloutComplete reports whether the pods of what ref names have been replaced. Where the table has no rollout for the
// kind, Sexton removes the pods itself, and that is complete when all of their replacements are available.
func IsRolloutComplete(ref *pb.Ref, progress RolloutProgress) bool {
	if rollout := RolloutOf(ref); rollout != nil {
		return rollout.IsComplete(progress)
	}
	return allPodsReplaced(progress)
}

// ReplacesPods reports whether ref names a controller that is known to make another pod for each that goes.
func ReplacesPods(ref *pb.Ref) bool {
	return IsEssentialWorkload(ref) || KeyOf(ref) == ReplicationController
}
