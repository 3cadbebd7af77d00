package kinds

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// AppsVersion is the API version of the kinds in this file.
const AppsVersion = "apps/v1"

// The names of the kinds of the apps group, which are also their keys. They are for tests: other code asks Workloads.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
	ReplicaSet  = "ReplicaSet"
)

var deployment = WorkloadKind{
	Kind:            Kind{APIVersion: AppsVersion, Name: Deployment},
	Plural:          "deployments",
	ShortNames:      []string{"deploy"},
	Template:        []string{"spec", "template"},
	Read:            readAs(readDeployment),
	Between:         &replicaSet,
	PodNameSuffixes: 2,
	Rollout:         &Rollout{Patch: types.StrategicMergePatchType, IsComplete: allPodsReplaced},
}

func readDeployment(object *appsv1.Deployment) WorkloadSpec {
	return WorkloadSpec{Template: &object.Spec.Template, Selector: object.Spec.Selector, Fact: &pb.Workload{
		Replicas:           ptr.Deref(object.Spec.Replicas, 1),
		ObservedGeneration: object.Status.ObservedGeneration,
		MinReadySeconds:    object.Spec.MinReadySeconds,
		Paused:             object.Spec.Paused,
	}}
}

var statefulSet = WorkloadKind{
	Kind:            Kind{APIVersion: AppsVersion, Name: StatefulSet},
	Plural:          "statefulsets",
	ShortNames:      []string{"sts"},
	Template:        []string{"spec", "template"},
	Read:            readAs(readStatefulSet),
	PodNameSuffixes: 1,
	MakesClaims:     true,
	Rollout:         &Rollout{Patch: types.StrategicMergePatchType, IsComplete: allPodsReplaced, StallsOnBrokenPod: true},
}

func readStatefulSet(object *appsv1.StatefulSet) WorkloadSpec {
	fact := &pb.Workload{
		Replicas:           ptr.Deref(object.Spec.Replicas, 1),
		ObservedGeneration: object.Status.ObservedGeneration,
		MinReadySeconds:    object.Spec.MinReadySeconds,
		OnDelete:           object.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
	}
	for i := range object.Spec.VolumeClaimTemplates {
		fact.ClaimTemplates = append(fact.ClaimTemplates, object.Spec.VolumeClaimTemplates[i].Name)
	}
	if rolling := object.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		fact.Partition = ptr.Deref(rolling.Partition, 0)
	}
	return WorkloadSpec{
		Template: &object.Spec.Template, Selector: object.Spec.Selector,
		Claims: object.Spec.VolumeClaimTemplates, Service: object.Spec.ServiceName, Fact: fact,
	}
}

var daemonSet = WorkloadKind{
	Kind:            Kind{APIVersion: AppsVersion, Name: DaemonSet},
	Plural:          "daemonsets",
	ShortNames:      []string{"ds"},
	Template:        []string{"spec", "template"},
	Read:            readAs(readDaemonSet),
	PodNameSuffixes: 1,
	Rollout:         &Rollout{Patch: types.StrategicMergePatchType, IsComplete: allPodsReplaced},
}

func readDaemonSet(object *appsv1.DaemonSet) WorkloadSpec {
	return WorkloadSpec{Template: &object.Spec.Template, Selector: object.Spec.Selector, Fact: &pb.Workload{
		Replicas:           object.Status.DesiredNumberScheduled,
		ObservedGeneration: object.Status.ObservedGeneration,
		MinReadySeconds:    object.Spec.MinReadySeconds,
		OnDelete:           object.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType,
	}}
}

var replicaSet = WorkloadKind{
	Kind:             Kind{APIVersion: AppsVersion, Name: ReplicaSet},
	Plural:           "replicasets",
	ShortNames:       []string{"rs"},
	Template:         []string{"spec", "template"},
	Read:             readAs(readReplicaSet),
	PodNameSuffixes:  1,
	AdoptsBySelector: true,
}

func readReplicaSet(object *appsv1.ReplicaSet) WorkloadSpec {
	return WorkloadSpec{Template: &object.Spec.Template, Selector: object.Spec.Selector, Fact: &pb.Workload{
		Replicas:           ptr.Deref(object.Spec.Replicas, 1),
		ObservedGeneration: object.Status.ObservedGeneration,
		MinReadySeconds:    object.Spec.MinReadySeconds,
	}}
}

// LabelsOfOnePod holds the keys of the labels by which a StatefulSet's controller tells its pods apart.
var LabelsOfOnePod = []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel}
