package bustest

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// perNamespace is how many Deployments a generated namespace has.
const perNamespace = 50

// GeneratePods returns the facts of so many pods from a first one on, with their Deployments and namespaces. One Deployment in
// ten is opted in for refreshes.
func GeneratePods(cluster string, replicas, first, pods int) (facts []proto.Message) {
	now := timestamppb.Now()
	object := func(apiVersion, kind, namespace, name string, controller *pb.Object) *pb.Object {
		uid := fmt.Sprintf("%08x-0000-4000-8000-%012x", first, len(facts))
		fact := &pb.Object{
			Cluster: cluster, Ref: &pb.Ref{ApiVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name, Uid: uid},
			ResourceVersion: "123456789", Created: now, OptInChanged: now, Controller: controller.GetRef(),
		}
		facts = append(facts, fact)
		return fact
	}
	for i := first / replicas; i < (first+pods)/replicas; i++ {
		namespace, name := fmt.Sprint("team-", i/perNamespace), fmt.Sprint("service-", i)
		if i%perNamespace == 0 {
			object("v1", kinds.Namespace, "", namespace, nil)
		}
		labels := map[string]string{
			"app.kubernetes.io/name":    name,
			"app.kubernetes.io/part-of": "shop",
			"team":                      namespace,
			"pod-template-hash":         "5d8f7c9b64",
		}
		var containers []*pb.Container
		for _, image := range []string{"registry.example.com/shop/" + name + ":dev", "registry.example.com/mesh/proxy:4.5"} {
			containers = append(containers, &pb.Container{
				Name:       fmt.Sprint("c", len(containers)),
				Image:      image,
				Tag:        image,
				PullPolicy: "Always",
				ImageId:    fmt.Sprintf("%s@sha256:%064x", image, i),
			})
		}
		deployment := object(kinds.AppsVersion, kinds.Deployment, namespace, name, nil)
		workload := &pb.Workload{Containers: containers, TemplateLabels: labels, Replicas: int32(replicas)}
		deployment.Detail = &pb.Object_Workload{Workload: workload}
		if i%10 == 0 {
			deployment.Annotations = map[string]string{"sexton.dev/refresh": "auto"}
		}
		replicaSet := object(kinds.AppsVersion, kinds.ReplicaSet, namespace, name+"-5d8f7c9b64", deployment)
		replicaSet.Labels = labels
		for replica := range replicas {
			pod := object("v1", kinds.Pod, namespace, fmt.Sprintf("%s-5d8f7c9b64-%05d", name, replica), replicaSet)
			pod.Labels = labels
			pod.Detail = &pb.Object_Pod{Pod: &pb.Pod{Containers: containers, Ready: true}}
		}
	}
	return facts
}

// SyncedCluster returns the record of a cluster whose watcher follows every kind that is always needed.
func SyncedCluster(cluster string) *pb.Cluster {
	state := &pb.Cluster{Name: cluster}
	for _, kind := range slices.Concat(kinds.BuiltIn, jobs.RuleKinds.Names()) {
		state.Kinds = append(state.Kinds, &pb.KindState{Kind: kind, Synced: timestamppb.Now()})
	}
	return state
}
