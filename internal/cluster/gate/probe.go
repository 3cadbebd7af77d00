package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// That the admission policy exists proves little: its plugin may be off, its binding may leave a namespace out, and it fails
// open. So Sexton has the API server admit a pod in a dry run, which stores nothing, and looks at that pod's images.

// requireAdmission fails with a verdict unless a pod from a workload's template, with these pins, would get their digests.
func (p *Pass) requireAdmission(ctx context.Context, workload *pb.Object, pins pinning) error {
	template, err := p.readTemplate(ctx, workload.GetRef())
	if err != nil {
		return err
	}
	spec, _ := template["spec"].(map[string]any)
	replacedImages(spec, pins.images)
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(template, &pod); err != nil {
		return err
	}
	problem, err := p.probe(ctx, workload.GetRef().GetNamespace(), &pod, pins.atAdmission)
	if problem != "" {
		return ledger.Say(ledger.Waiting, ledger.AdmissionNotInForce, "%s", problem)
	}
	return err
}

// ProbeAdmission says why the admission policy is not found in force for a plain pod in a namespace, or returns "".
func (g *Gate) ProbeAdmission(ctx context.Context, namespace string) (problem string, err error) {
	const image = "sexton.invalid/probe:1"
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: image}}}}
	return g.probe(ctx, namespace, pod, annotation.AdmissionPins{image: digest.FromString(image).String()})
}

const addsNoDigest = "the admission policy is installed, but in a dry run it did not give a pod its digest"

func (g *Gate) probe(ctx context.Context, namespace string, pod *corev1.Pod, pins annotation.AdmissionPins) (problem string, err error) {
	makeProbe(pod, namespace)
	admitted, refusal := g.dryRunPod(ctx, pod, pins)
	switch {
	case refusal == nil && getsDigests(pod, admitted, pins):
		return "", nil
	case refusal == nil:
		return addsNoDigest, nil
	case !isRefusal(refusal):
		return "", refusal
	}

	// A full quota or a validating policy refuses a pod after it has been mutated, and does not show it. The API server's own
	// validation comes before those, and quotes an image that begins with a space.
	image := " " + pod.Spec.Containers[0].Image
	image, _, _ = strings.Cut(image, "@")
	marker := digest.FromString(image).String()
	pod.Spec.Containers[0].Image = image
	switch _, err := g.dryRunPod(ctx, pod, annotation.AdmissionPins{image: marker}); {
	case apierrors.IsInvalid(err) && strings.Contains(err.Error(), fmt.Sprintf("%q", image+"@"+marker)):
		return "", nil
	case apierrors.IsInvalid(err) && strings.Contains(err.Error(), fmt.Sprintf("%q", image)):
		return addsNoDigest, nil
	default:
		return fmt.Sprintf("the admission policy is installed, but the dry run of a pod that checks it was refused: %.500v", refusal), nil
	}
}

// makeProbe turns a template into a pod that can stand alone. It loses its volumes, some of which only its controller would
// add, and all that may hold a secret, since a refusal may quote any field.
func makeProbe(pod *corev1.Pod, namespace string) {
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: kinds.Pod}
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: "sexton-probe", Labels: pod.Labels, Annotations: pod.Annotations}
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			container := &list[i]
			container.Command, container.Args, container.Env = nil, nil, nil
			container.VolumeMounts, container.VolumeDevices = nil, nil
		}
	}
	var images []corev1.Volume
	for _, volume := range pod.Spec.Volumes {
		if volume.Image != nil {
			images = append(images, volume)
		}
	}
	pod.Spec.Volumes = images
}

// dryRunPod returns a pod with these pins as the API server would store it.
func (g *Gate) dryRunPod(ctx context.Context, pod *corev1.Pod, pins annotation.AdmissionPins) (*corev1.Pod, error) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotation.Digests, pins.String())
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		return nil, err
	}
	admitted, err := g.cluster.Create(ctx, kube.Known(kinds.Pod), &unstructured.Unstructured{Object: content}, true)
	if err != nil {
		return nil, err
	}
	return kinds.As[corev1.Pod](admitted)
}

// getsDigests reports whether each pinned image of a pod has its digest after admission, which may also have moved it to a mirror.
func getsDigests(sent, admitted *corev1.Pod, pins annotation.AdmissionPins) bool {
	got := map[string]string{}
	for _, container := range facts.Containers(&admitted.Spec) {
		got[container.GetName()] = container.GetDigest()
	}
	for _, container := range facts.Containers(&sent.Spec) {
		if want := pins[container.GetImage()]; want != "" && got[container.GetName()] != want {
			return false
		}
	}
	return true
}

// isRefusal tells an answer about the request from a trouble that passes.
func isRefusal(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && status.ErrStatus.Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err)
}
