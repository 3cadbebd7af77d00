package facts

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func workload(kind string, o metav1.Object, template *corev1.PodTemplateSpec, selector *metav1.LabelSelector, detail *pb.Workload) *pb.Object {
	detail.Containers = containers(&template.Spec)
	detail.TemplateLabels = template.Labels
	detail.TemplateAnnotations = annotations(annotation.Marks{Annotations: template.Annotations, Labels: template.Labels})
	detail.Sources = sources(o.GetNamespace(), &template.Spec)
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil { // it only narrows a list
		detail.Selector = parsed.String()
	}
	pins := annotation.ParsePins(template.Annotations[annotation.Pinned])
	for _, container := range detail.Containers {
		if pin := pins[container.Name]; container.Digest != "" && container.Image == pin.Pin && pin.Image != "" {
			container.PinnedBySexton, container.Unpinned = true, pin.Image
		}
	}
	fact := metadata(kinds.AppsVersion, kind, o)
	fact.Generation, fact.Detail = o.GetGeneration(), &pb.Object_Workload{Workload: detail}
	return fact
}

func statefulSet(o *appsv1.StatefulSet) *pb.Object {
	detail := &pb.Workload{
		Replicas: replicas(o.Spec.Replicas), ObservedGeneration: o.Status.ObservedGeneration,
		OnDelete: o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType, MinReadySeconds: o.Spec.MinReadySeconds,
	}
	for i := range o.Spec.VolumeClaimTemplates {
		detail.ClaimTemplates = append(detail.ClaimTemplates, o.Spec.VolumeClaimTemplates[i].Name)
	}
	if rolling := o.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		detail.Partition = *rolling.Partition
	}
	return workload(kinds.StatefulSet, o, &o.Spec.Template, o.Spec.Selector, detail)
}

func replicaSet(o *appsv1.ReplicaSet) *pb.Object {
	if link := metadata(kinds.AppsVersion, kinds.ReplicaSet, o); kinds.Workload(link.GetController()) == kinds.Deployment {
		return link
	}
	return workload(kinds.ReplicaSet, o, &o.Spec.Template, o.Spec.Selector, &pb.Workload{
		Replicas: replicas(o.Spec.Replicas), ObservedGeneration: o.Status.ObservedGeneration, MinReadySeconds: o.Spec.MinReadySeconds,
	})
}

func replicas(count *int32) int32 {
	if count == nil {
		return 1
	}
	return *count
}
