package facts

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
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
		switch pin := inTemplate[container.Name]; {
		case pin.Image == "":
		case container.Digest != "" && container.Image == pin.Pin:
			container.PinnedBySexton = true
			container.Unpinned = pin.Image
		case container.Digest == "" && container.Image == pin.Image:
			container.LostPin = truncate(imagename.RunningDigest(pin.Pin), imagename.MaxLength)
		}
	}
}

// imagesOwned returns when Sexton last wrote a workload, if that has left it a manager of the template's images.
func imagesOwned(o metav1.Object) *timestamppb.Timestamp {
	entries := o.GetManagedFields()
	i := slices.IndexFunc(entries, OwnsImages)
	// The last entry cannot go: the next apply would give every field to a manager called before-first-apply.
	if i < 0 || len(entries) == 1 {
		return nil
	}
	if written := entries[i].Time; written != nil {
		return timestamppb.New(written.Time)
	}
	return timestamppb.New(o.GetCreationTimestamp().Time)
}

// OwnsImages reports whether an entry of a workload's managedFields is one that a pin or an unpin has left. A custom
// resource may have its lists of containers owned whole, so the lists are looked for and not the images in them.
func OwnsImages(entry metav1.ManagedFieldsEntry) bool {
	if entry.Manager != kube.FieldManager || entry.Subresource != "" || entry.FieldsV1 == nil {
		return false
	}
	fields := entry.FieldsV1.GetRawString()
	has := func(name string) bool { return strings.Contains(fields, `"f:`+name+`"`) }
	isOnlyOfUndo := has(annotation.RestoredFrom) && !has(annotation.Pinned)
	return !isOnlyOfUndo && (has("containers") || has("initContainers") || has("volumes"))
}
