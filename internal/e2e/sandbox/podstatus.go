package sandbox

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These annotations steer a pod on the simulated node.
const (
	// UnreadyAnnotation keeps a pod from being Ready while it is "true".
	UnreadyAnnotation = "sandbox.sexton.dev/unready"
	// PhaseAnnotation finishes a pod once its containers have started. Its
	// value is "Succeeded" or "Failed".
	PhaseAnnotation = "sandbox.sexton.dev/phase"
)

// report fills pod.Status with the state of the run at the time now.
func (r *podRun) report(pod *corev1.Pod, now time.Time) {
	status := &pod.Status
	if status.StartTime == nil { // A test may have backdated it.
		status.StartTime = new(apiTime(r.accepted))
	}
	status.Phase = r.phase(pod)
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil

	initialized := true
	ready := true
	for _, container := range pod.Spec.InitContainers {
		s := r.containerStatus(pod, container, now)
		if s.State.Waiting == nil && !isSidecar(container) {
			terminate(&s, 0, r.started[container.Name].at)
			s.Ready = true // a kubelet calls a finished init container ready
		}
		initialized = initialized && s.State.Waiting == nil
		ready = ready && s.Ready
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for _, container := range pod.Spec.Containers {
		s := r.containerStatus(pod, container, now)
		ready = ready && s.Ready
		status.ContainerStatuses = append(status.ContainerStatuses, s)
	}
	setCondition(status, corev1.PodInitialized, initialized, now)
	setCondition(status, corev1.ContainersReady, ready, now)
	setCondition(status, corev1.PodReady, ready, now)
}

func (r *podRun) phase(pod *corev1.Pod) corev1.PodPhase {
	if len(r.blocked) > 0 {
		return corev1.PodPending
	}
	if asked := corev1.PodPhase(pod.Annotations[PhaseAnnotation]); isFinal(asked) {
		return asked
	}
	return corev1.PodRunning
}

// containerStatus returns the status of one container. pod.Status.Phase must be up to date.
func (r *podRun) containerStatus(pod *corev1.Pod, container corev1.Container, now time.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Started: new(false)}
	started, ok := r.started[container.Name]
	if !ok {
		status.State.Waiting = r.blocked[container.Name]
		if status.State.Waiting == nil {
			status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}
		}
		return status
	}

	status.ImageID = started.image.id
	status.ContainerID = "simulated://" + string(r.uid) + "-" + container.Name
	status.Started = new(true)
	status.State.Running = &corev1.ContainerStateRunning{StartedAt: apiTime(started.at)}
	status.Ready = now.Sub(started.at) >= startUpTime &&
		!started.image.build.NeverReady &&
		pod.Annotations[UnreadyAnnotation] != "true"
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		terminate(&status, 0, now)
	case corev1.PodFailed:
		terminate(&status, 1, now)
	}
	return status
}

func terminate(status *corev1.ContainerStatus, exitCode int32, at time.Time) {
	terminated := &corev1.ContainerStateTerminated{ExitCode: exitCode, Reason: "Completed", FinishedAt: apiTime(at)}
	if exitCode != 0 {
		terminated.Reason = "Error"
	}
	if running := status.State.Running; running != nil {
		terminated.StartedAt = running.StartedAt
	} else {
		terminated.StartedAt = status.State.Terminated.StartedAt
	}
	status.State = corev1.ContainerState{Terminated: terminated}
	status.Started = new(false)
	status.Ready = false
}

// setCondition keeps the transition time of a condition that has not changed.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, now time.Time) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: apiTime(now)}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	for i, old := range status.Conditions {
		if old.Type == kind {
			if old.Status != condition.Status {
				status.Conditions[i] = condition
			}
			return
		}
	}
	status.Conditions = append(status.Conditions, condition)
}

func isSidecar(initContainer corev1.Container) bool {
	policy := initContainer.RestartPolicy
	return policy != nil && *policy == corev1.ContainerRestartPolicyAlways
}

func isFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// apiTime keeps whole seconds, as the API server does, so that a status equals
// its stored copy.
func apiTime(t time.Time) metav1.Time {
	return metav1.NewTime(t.Truncate(time.Second))
}
