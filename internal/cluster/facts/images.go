package facts

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Containers returns the facts of all that names an image in a pod: its init containers, its containers and its image volumes.
func Containers(spec *corev1.PodSpec) (all []*pb.Container) {
	for i := range spec.InitContainers {
		init := &spec.InitContainers[i]
		all = append(all, withImage(&pb.Container{Name: init.Name, Init: true}, init.Image, init.ImagePullPolicy))
	}
	for i := range spec.Containers {
		main := &spec.Containers[i]
		all = append(all, withImage(&pb.Container{Name: main.Name}, main.Image, main.ImagePullPolicy))
	}
	for i := range spec.Volumes {
		if volume := &spec.Volumes[i]; volume.Image != nil {
			fact := &pb.Container{Name: kinds.VolumePrefix + volume.Name}
			all = append(all, withImage(fact, volume.Image.Reference, volume.Image.PullPolicy))
		}
	}
	return all
}

func withImage(fact *pb.Container, image string, pullPolicy corev1.PullPolicy) *pb.Container {
	fact.PullPolicy = string(pullPolicy)
	// Kubernetes takes any text as an image. One that does not parse matches no push.
	if name, err := imagename.Parse(image); err == nil {
		fact.Image, fact.Tag, fact.Digest = image, name.Tag, name.Digest
	}
	return fact
}

// notePodPins marks the digests of a pod that are Sexton's. Only the digests are compared, since admission may have moved
// the pod's images to a mirror.
func notePodPins(detail *pb.Pod, annotations map[string]string) {
	inTemplate := annotation.ParsePins(annotations[annotation.Pinned])
	atAdmission := slices.Collect(maps.Values(annotation.ParseAdmissionPins(annotations[annotation.Digests])))
	for _, container := range detail.Containers {
		isFromTemplate := container.Digest != "" && container.Digest == imagename.RunningDigest(inTemplate[container.Name].Pin)
		container.PinnedBySexton = isFromTemplate || slices.Contains(atAdmission, container.Digest)
	}
}

// noteTemplatePins adds to a template's containers what Sexton's annotations say of their images.
func noteTemplatePins(detail *pb.Workload, annotations map[string]string) {
	inTemplate := annotation.ParsePins(annotations[annotation.Pinned])
	atAdmission := annotation.ParseAdmissionPins(annotations[annotation.Digests])
	_, detail.HasAdmissionPins = annotations[annotation.Digests]
	for _, container := range detail.Containers {
		container.AdmissionDigest = atAdmission[container.Image]
		if container.Digest == "" {
			container.LostPin = truncate(imagename.RunningDigest(inTemplate.Of(container.Name, container.Image).Pin), imagename.MaxLength)
		} else if pin := inTemplate[container.Name]; pin.Image != "" && container.Image == pin.Pin {
			container.PinnedBySexton = true
			container.Unpinned = pin.Image
		}
	}
}
