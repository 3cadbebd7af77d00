package facts

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func pod(o *corev1.Pod) *pb.Object {
	_, mirror := o.Annotations[corev1.MirrorPodAnnotationKey]
	detail := &pb.Pod{
		Containers:       containers(&o.Spec),
		Finished:         o.Status.Phase == corev1.PodSucceeded || o.Status.Phase == corev1.PodFailed,
		Pending:          o.Status.Phase == corev1.PodPending,
		Mirror:           mirror,
		RunsToCompletion: o.Spec.RestartPolicy == corev1.RestartPolicyNever || o.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
	}
	fact := metadata("v1", kinds.Pod, o)
	for _, condition := range o.Status.Conditions {
		if condition.Type == corev1.PodReady {
			detail.Ready = condition.Status == corev1.ConditionTrue
			if detail.Ready && !condition.LastTransitionTime.IsZero() {
				fact.ReadySince = timestamppb.New(condition.LastTransitionTime.Time)
			}
			// A kubelet's first report is not ready, and is dated when it takes the pod on.
			if started := o.Status.StartTime; !detail.Ready && started != nil && condition.LastTransitionTime.After(started.Add(time.Second)) {
				detail.LostReadiness = timestamppb.New(condition.LastTransitionTime.Time)
			}
		}
	}
	pins := annotation.ParsePins(o.Annotations[annotation.Pinned])
	for _, container := range detail.Containers {
		// By the digest alone, since admission may have moved the pod's image to a mirror.
		container.PinnedBySexton = container.Digest != "" && container.Digest == imagename.RunningDigest(pins[container.Name].Pin)
		statuses := o.Status.ContainerStatuses
		if container.Init {
			statuses = o.Status.InitContainerStatuses
		}
		for _, status := range statuses {
			if status.Name == container.Name {
				container.ImageId = status.ImageID
				detail.Trouble = cmp.Or(detail.Trouble, trouble(status.State.Waiting))
			}
		}
	}
	if controller := fact.GetController(); kinds.Workload(controller) == "" {
		detail.Adopted = controller != nil && o.Annotations[annotation.AdoptedBy] == controller.GetUid()
		detail.Sources = sources(o.Namespace, &o.Spec)
	}
	fact.Detail = &pb.Object_Pod{Pod: detail}
	return fact
}

// trouble returns why a container waits, unless it is only starting.
func trouble(waiting *corev1.ContainerStateWaiting) string {
	if waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
		return ""
	}
	return fmt.Sprintf("%.60s", waiting.Reason)
}

func containers(spec *corev1.PodSpec) []*pb.Container {
	var all []*pb.Container
	add := func(list []corev1.Container, init bool) {
		for i := range list {
			container := &list[i]
			slimmed := &pb.Container{Name: container.Name, PullPolicy: string(container.ImagePullPolicy), Init: init}
			// Kubernetes takes any text as an image. One that does not parse matches no push.
			if name, err := imagename.Parse(container.Image); err == nil {
				slimmed.Image, slimmed.Tag, slimmed.Digest = container.Image, name.Tag, name.Digest
			}
			all = append(all, slimmed)
		}
	}
	add(spec.InitContainers, true)
	add(spec.Containers, false)
	return all
}
