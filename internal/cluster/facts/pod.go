package facts

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func pod(o *corev1.Pod) *pb.Object {
	_, mirror := o.Annotations[corev1.MirrorPodAnnotationKey]
	detail := &pb.Pod{
		Containers:       Containers(&o.Spec),
		Finished:         o.Status.Phase == corev1.PodSucceeded || o.Status.Phase == corev1.PodFailed,
		Pending:          o.Status.Phase == corev1.PodPending,
		Mirror:           mirror,
		RunsToCompletion: o.Spec.RestartPolicy == corev1.RestartPolicyNever || o.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
	}
	fact := metadata(kinds.Known(kinds.Pod), o)
	fact.Detail = &pb.Object_Pod{Pod: detail}
	noteReadiness(fact, &o.Status)
	noteContainerStatuses(detail, &o.Status)
	notePodPins(detail, o.Annotations)
	if controller := fact.GetController(); !kinds.IsEssentialWorkload(controller) { // A workload's fact has the sources of its pods.
		detail.Adopted = controller != nil && o.Annotations[annotation.AdoptedBy] == controller.GetUid()
		detail.Sources = sources(o.Namespace, &o.Spec)
		detail.PullSecrets = pullSecrets(&o.Spec)
	}
	return fact
}

// noteReadiness adds to a pod's fact since when it is ready, or since when it has ceased to be.
func noteReadiness(fact *pb.Object, status *corev1.PodStatus) {
	detail := fact.GetPod()
	for _, condition := range status.Conditions {
		if condition.Type != corev1.PodReady {
			continue
		}
		changed := condition.LastTransitionTime.Time
		detail.Ready = condition.Status == corev1.ConditionTrue
		if detail.Ready && !changed.IsZero() {
			fact.ReadySince = timestamppb.New(changed)
		}
		// A kubelet's first report says not ready, and has the pod's start time. Only a later one shows that it once was ready.
		if !detail.Ready && status.StartTime != nil && changed.After(status.StartTime.Add(time.Second)) {
			detail.LostReadiness = timestamppb.New(changed)
		}
	}
}

// noteContainerStatuses adds the image that each container runs, and why the first of those in trouble does not run.
func noteContainerStatuses(detail *pb.Pod, status *corev1.PodStatus) {
	for _, container := range detail.Containers {
		reports := status.ContainerStatuses
		if container.Init {
			reports = status.InitContainerStatuses
		}
		for _, report := range reports {
			if report.Name == container.Name {
				container.ImageId = report.ImageID
				detail.Trouble = cmp.Or(detail.Trouble, trouble(&report))
			}
		}
	}
}

// trouble returns why a container does not run, unless it is only starting. One that keeps crashing is reported as waiting,
// running and terminated in turn, so its last exit counts in each of those states until it is ready.
func trouble(report *corev1.ContainerStatus) string {
	waiting := report.State.Waiting
	if waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
		return fmt.Sprintf("%.60s", waiting.Reason)
	}
	exit := cmp.Or(report.State.Terminated, report.LastTerminationState.Terminated)
	if report.Ready || exit == nil || exit.ExitCode == 0 {
		return ""
	}
	return fmt.Sprintf("%.60s, exit code %d", cmp.Or(exit.Reason, "Error"), exit.ExitCode)
}
