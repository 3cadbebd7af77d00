package kinds

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var argoRollout = WorkloadKind{
	Kind:            Kind{APIVersion: "argoproj.io/v1alpha1", Name: "Rollout"},
	Plural:          "rollouts",
	ShortNames:      []string{"ro"},
	Optional:        true,
	Dispensable:     true,
	Template:        []string{"spec", "template"},
	Read:            readAs(readArgoRollout),
	Between:         &replicaSet,
	PodNameSuffixes: 2,
	Rollout:         &Rollout{Patch: types.MergePatchType, IsComplete: allPodsReplaced, RevisionLabel: "rollouts-pod-template-hash"},
}

// argoObject has the fields of an Argo Rollout that Sexton reads.
type argoObject struct {
	Spec struct {
		Replicas        *int32                 `json:"replicas"`
		MinReadySeconds int32                  `json:"minReadySeconds"`
		Paused          bool                   `json:"paused"`
		Selector        *metav1.LabelSelector  `json:"selector"`
		Template        corev1.PodTemplateSpec `json:"template"`
		WorkloadRef     *struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			Name       string `json:"name"`
		} `json:"workloadRef"`
	} `json:"spec"`
	Status argoStatus `json:"status"`
}

type argoStatus struct {
	// ObservedGeneration is a number in a string.
	ObservedGeneration string `json:"observedGeneration"`
	Phase              string `json:"phase"`
	Message            string `json:"message"`
	Abort              bool   `json:"abort"`
	CurrentPodHash     string `json:"currentPodHash"`
	StableRS           string `json:"stableRS"`
	PauseConditions    []struct {
		Reason string `json:"reason"`
	} `json:"pauseConditions"`
	Canary struct {
		Analysis   argoAnalysis `json:"currentStepAnalysisRunStatus"`
		Experiment string       `json:"currentExperiment"`
		Plugins    []argoPlugin `json:"stepPluginStatuses"`
	} `json:"canary"`
	BlueGreen struct {
		Before argoAnalysis `json:"prePromotionAnalysisRunStatus"`
		After  argoAnalysis `json:"postPromotionAnalysisRunStatus"`
	} `json:"blueGreen"`
}

type argoAnalysis struct {
	Name   string `json:"name"`
	Status string `json:"status"`
}

// isRunning is also true of a run that has only just been made, and has no status yet.
func (a argoAnalysis) isRunning() bool {
	return a.Name != "" && slices.Contains([]string{"", "Pending", "Running"}, a.Status)
}

type argoPlugin struct {
	Phase string `json:"phase"`
}

func readArgoRollout(object *argoObject) WorkloadSpec {
	spec, said := &object.Spec, &object.Status
	observed, _ := strconv.ParseInt(said.ObservedGeneration, 10, 64) // What is no number counts as not observed.
	status := &pb.ControllerStatus{
		Revision: fmt.Sprintf("%.63s", said.CurrentPodHash), StableRevision: fmt.Sprintf("%.63s", said.StableRS),
	}
	status.Stage, status.Detail = said.stage(spec.Paused)
	template := &spec.Template
	if ref := spec.WorkloadRef; ref != nil {
		// Clients that write the whole object leave an empty template beside the reference.
		template = &corev1.PodTemplateSpec{}
		status.TemplateKind = fmt.Sprintf("%.253s", Kind{APIVersion: ref.APIVersion, Name: ref.Kind}.Key())
		status.TemplateName = fmt.Sprintf("%.253s", ref.Name)
	}
	defaultPullPolicies(template.Spec.InitContainers)
	defaultPullPolicies(template.Spec.Containers)
	return WorkloadSpec{Template: template, Selector: spec.Selector, Fact: &pb.Workload{
		Replicas:           ptr.Deref(spec.Replicas, 1),
		ObservedGeneration: observed,
		MinReadySeconds:    spec.MinReadySeconds,
		Paused:             spec.Paused,
		Status:             status,
	}}
}

// stage goes in the order in which Argo works out its phase: a failure hides a pause.
func (s *argoStatus) stage(isPaused bool) (stage pb.ControllerStatus_Stage, detail string) {
	isPromoted := s.StableRS != "" && s.StableRS == s.CurrentPodHash
	switch wait := s.waitsFor(); {
	case s.Abort && !isPromoted:
		return pb.ControllerStatus_STAGE_ABORTED, "has been aborted"
	case s.Phase == "Degraded":
		// The message is a reason, a colon, and text that may quote the spec or a metric provider's answer.
		if reason, _, found := strings.Cut(s.Message, ":"); found && !strings.Contains(reason, " ") {
			return pb.ControllerStatus_STAGE_DEGRADED, fmt.Sprintf("is degraded (%.60s)", reason)
		}
		return pb.ControllerStatus_STAGE_DEGRADED, "is degraded"
	case isPaused:
		return pb.ControllerStatus_STAGE_WAITING, "is paused"
	case s.Phase == "Healthy" && isPromoted:
		return pb.ControllerStatus_STAGE_HEALTHY, "is healthy"
	case wait != "" && !isPromoted:
		return pb.ControllerStatus_STAGE_WAITING, "waits " + wait
	default:
		return pb.ControllerStatus_STAGE_UNSPECIFIED, "is progressing"
	}
}

// argoPauses has words for the reasons of a pause condition.
var argoPauses = map[string]string{
	"CanaryPauseStep":         "at a pause step of its canary",
	"BlueGreenPause":          "for its preview to be promoted",
	"InconclusiveAnalysisRun": "for a decision after an inconclusive analysis",
	"InconclusiveExperiment":  "for a decision after an inconclusive experiment",
}

// waitsFor says what keeps an update from going on, or returns "". Argo calls an update that waits for an analysis
// Progressing. A background analysis keeps nothing waiting.
func (s *argoStatus) waitsFor() string {
	switch {
	case len(s.PauseConditions) > 0:
		if words, known := argoPauses[s.PauseConditions[0].Reason]; known {
			return words
		}
		return "to be promoted"
	case s.Canary.Analysis.isRunning() || s.BlueGreen.Before.isRunning() || s.BlueGreen.After.isRunning():
		return "for an analysis"
	case s.Canary.Experiment != "":
		return "for an experiment"
	case slices.Contains(s.Canary.Plugins, argoPlugin{Phase: "Running"}):
		return "for a step plugin"
	default:
		return ""
	}
}

// defaultPullPolicies fills in what the API server will give the pods. It does that for no template in a custom resource.
func defaultPullPolicies(containers []corev1.Container) {
	for i := range containers {
		container := &containers[i]
		if container.ImagePullPolicy != "" {
			continue
		}
		name, _, hasDigest := strings.Cut(container.Image, "@")
		_, tag, hasTag := strings.Cut(path.Base(name), ":")
		container.ImagePullPolicy = corev1.PullIfNotPresent
		if tag == "latest" || !hasTag && !hasDigest {
			container.ImagePullPolicy = corev1.PullAlways
		}
	}
}
