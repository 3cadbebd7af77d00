package kinds_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func readRollout(t *testing.T, members string) kinds.WorkloadSpec {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{apiVersion: argoproj.io/v1alpha1, kind: Rollout, "+members+"}"), object); err != nil {
		t.Fatal(err)
	}
	spec, err := kinds.Workloads.Called("ro").Read(object)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestWhatTheStatusOfARolloutMeans(t *testing.T) {
	const promoted, updating = "status: {currentPodHash: b, stableRS: b, ", "status: {currentPodHash: b, stableRS: a, "
	const progressing, running = "UNSPECIFIED is progressing", "{name: run, status: Running}}}"
	for _, c := range []struct{ members, want string }{
		{"spec: {}", progressing},
		{promoted + "phase: Healthy}", "HEALTHY is healthy"},
		{promoted + "phase: Progressing}", progressing},
		{promoted + "phase: Healthy, abort: true}", "HEALTHY is healthy"},
		{promoted + "phase: Healthy}, spec: {paused: true}", "WAITING is paused"},
		{updating + "phase: Healthy}", progressing},
		{updating + "phase: Paused, pauseConditions: [{reason: CanaryPauseStep}]}", "WAITING waits at a pause step of its canary"},
		{updating + "phase: Paused, pauseConditions: [{reason: BlueGreenPause}]}", "WAITING waits for its preview to be promoted"},
		{updating + "phase: Paused, pauseConditions: [{reason: Novel}]}", "WAITING waits to be promoted"},
		{updating + "phase: Paused, controllerPause: true}", progressing},
		{updating + "canary: {currentStepAnalysisRunStatus: " + running, "WAITING waits for an analysis"},
		{updating + "canary: {currentStepAnalysisRunStatus: {name: run, status: Successful}}}", progressing},
		{updating + "canary: {currentBackgroundAnalysisRunStatus: " + running, progressing},
		{updating + "blueGreen: {prePromotionAnalysisRunStatus: {name: run, status: ''}}}", "WAITING waits for an analysis"},
		{updating + "blueGreen: {postPromotionAnalysisRunStatus: " + running, "WAITING waits for an analysis"},
		{updating + "canary: {currentExperiment: trial}}", "WAITING waits for an experiment"},
		{updating + "canary: {stepPluginStatuses: [{index: 1, phase: Running}]}}", "WAITING waits for a step plugin"},
		{updating + "abort: true, phase: Paused, pauseConditions: [{reason: CanaryPauseStep}]}", "ABORTED has been aborted"},
		{updating + "phase: Degraded, message: 'InvalidSpec: env hunter2'}", "DEGRADED is degraded (InvalidSpec)"},
		{updating + "phase: Degraded, message: 'the password is: hunter2'}", "DEGRADED is degraded"},
	} {
		status := readRollout(t, c.members).Fact.GetStatus()
		if got := status.GetStage().String() + " " + status.GetDetail(); got != "STAGE_"+c.want {
			t.Errorf("%s: got %s, want %s", c.members, got, c.want)
		}
	}
}

func TestTheSpecOfARollout(t *testing.T) {
	spec := readRollout(t, "status: {observedGeneration: '12'}, spec: {minReadySeconds: 5, template: {spec: {containers: ["+
		"{image: 'host:5000/a'}, {image: 'a:latest@sha256:1'}, {image: 'a:dev'}, {image: 'a@sha256:1'}, "+
		"{image: a, imagePullPolicy: Never}]}}}")
	if fact := spec.Fact; fact.GetObservedGeneration() != 12 || fact.GetReplicas() != 1 || fact.GetMinReadySeconds() != 5 {
		t.Errorf("got %v", fact)
	}
	for i, want := range []string{"Always", "Always", "IfNotPresent", "IfNotPresent", "Never"} {
		if container := spec.Template.Spec.Containers[i]; string(container.ImagePullPolicy) != want {
			t.Errorf("%s has the pull policy %s, want %s", container.Image, container.ImagePullPolicy, want)
		}
	}

	spec = readRollout(t, "spec: {template: {spec: {containers: null}}, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}}")
	if status := spec.Fact.GetStatus(); status.GetTemplateKind() != kinds.Deployment || status.GetTemplateName() != "web" {
		t.Errorf("got %v", status)
	}
}

func TestTheReplicaSetOfARolloutLinksPodsAndStaysAnObjectOfItsOwn(t *testing.T) {
	set := &pb.Object{
		Ref:        &pb.Ref{ApiVersion: kinds.AppsVersion, Kind: kinds.ReplicaSet},
		Controller: &pb.Ref{ApiVersion: "argoproj.io/v1alpha1", Kind: "Rollout"},
	}
	if !kinds.LinksPods(set) || kinds.IsBetween(set) {
		t.Errorf("it links pods: %t; it only stands between: %t", kinds.LinksPods(set), kinds.IsBetween(set))
	}
}
