package facts_test

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

func TestAPinIsSextonsOnlyWhileItEqualsTheRecord(t *testing.T) {
	ours, theirs := "@sha256:"+strings.Repeat("1", 64), "@sha256:"+strings.Repeat("2", 64)
	record := annotation.Pins{"app": {Image: "web", Pin: "web:latest" + ours}}.String()
	for _, c := range []struct {
		container, image, record string
		template, pod            bool
	}{
		{"app", "web:latest" + ours, record, true, true},
		{"app", "mirror.test/web:latest" + ours, record, false, true}, // Admission has moved the pod's image.
		{"app", "web:latest" + theirs, record, false, false},
		{"app", "web:latest", record, false, false},
		{"other", "web:latest" + ours, record, false, false},
		{"app", "web:latest" + ours, "", false, false},
		{"app", "web:latest" + ours, record[1:], false, false},
	} {
		template := corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{annotation.Pinned: c.record}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: c.container, Image: c.image}}},
		}
		deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: template}}
		workload, _ := facts.Lens{Kind: kinds.Known(kinds.Deployment)}.Fact(deployment)
		pod, _ := facts.Lens{}.Fact(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
		inTemplate := workload.GetWorkload().GetContainers()[0].GetPinnedBySexton()
		inPod := pod.GetPod().GetContainers()[0].GetPinnedBySexton()
		if inTemplate != c.template || inPod != c.pod {
			t.Errorf("%+v gave %v and %v", c, workload, pod)
		}
	}
}

func TestOnlyAPodThatWasReadyHasLostReadiness(t *testing.T) {
	started := metav1.NewTime(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	for after, want := range map[time.Duration]bool{0: false, time.Second: false, time.Minute: true} {
		fact, err := facts.Lens{}.Fact(&corev1.Pod{Status: corev1.PodStatus{StartTime: &started, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(started.Add(after))},
		}}})
		if err != nil || (fact.GetPod().GetLostReadiness() != nil) != want {
			t.Errorf("unready since %s after its start: %v, %v", after, fact, err)
		}
	}
}

func TestACrashingContainerHasAReasonInEachOfItsStates(t *testing.T) {
	type state = corev1.ContainerState
	waits := func(reason string) state { return state{Waiting: &corev1.ContainerStateWaiting{Reason: reason}} }
	exited := func(reason string, code int32) state {
		return state{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, Message: "may be secret"}}
	}
	runs := state{Running: &corev1.ContainerStateRunning{}}
	for _, c := range []struct {
		now, last state
		isReady   bool
		want      string
	}{
		{waits("ContainerCreating"), state{}, false, ""},
		{waits("CrashLoopBackOff"), exited("Error", 3), false, "CrashLoopBackOff"},
		{exited("Error", 3), state{}, false, "Error, exit code 3"},
		{runs, exited("OOMKilled", 137), false, "OOMKilled, exit code 137"},
		{runs, exited("OOMKilled", 137), true, ""},
		{exited("Completed", 0), exited("Error", 3), false, ""},
	} {
		report := corev1.ContainerStatus{Name: "app", State: c.now, LastTerminationState: c.last, Ready: c.isReady}
		fact, err := facts.Lens{}.Fact(&corev1.Pod{
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "web"}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{report}},
		})
		if got := fact.GetPod().GetTrouble(); err != nil || got != c.want {
			t.Errorf("%v: got %q and %v, want %q", &report, got, err, c.want)
		}
	}
}
