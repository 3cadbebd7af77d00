package facts

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// workload returns the fact of an object whose kind is in the table of workloads.
func workload(row *kinds.WorkloadKind, object runtime.Object) (*pb.Object, error) {
	o, hasMetadata := object.(metav1.Object)
	if !hasMetadata {
		return nil, unexpected(object)
	}
	fact := metadata(row.Kind, o)
	if kinds.IsBetween(fact) { // It only links pods to the workload, whose own fact has the template.
		return fact, nil
	}
	// A CRD's schema may allow what the row cannot read. One such object must not stop the list of its kind.
	spec, malformed := row.Read(object)
	if malformed != nil {
		protect(fact, annotation.Malformed)
	} else if spec.Template != nil {
		fact.Generation = o.GetGeneration()
		fact.Detail = &pb.Object_Workload{Workload: workloadDetail(o.GetNamespace(), spec)}
		fact.GetWorkload().ImagesOwned = imagesOwned(o)
		noteRollbacks(fact.GetWorkload(), o)
	}
	noteReloadersPause(fact, o)
	return fact, nil
}

// noteReloadersPause keeps the annotation by which Reloader marks a pause as its own, for as long as the workload is paused.
func noteReloadersPause(fact *pb.Object, o metav1.Object) {
	pausedAt := o.GetAnnotations()[compat.ReloaderPausedAt]
	if pausedAt == "" || !fact.GetWorkload().GetPaused() {
		return
	}
	if fact.Annotations == nil {
		fact.Annotations = map[string]string{}
	}
	fact.Annotations[compat.ReloaderPausedAt] = truncate(pausedAt, maxAnnotation)
}

// workloadDetail adds what the template and the selector say to what a row has read.
func workloadDetail(namespace string, spec kinds.WorkloadSpec) *pb.Workload {
	detail, template := spec.Fact, spec.Template
	detail.PullSecrets = pullSecrets(&template.Spec)
	detail.Containers = Containers(&template.Spec)
	detail.TemplateLabels = template.Labels
	detail.TemplateAnnotations = annotations(annotation.Marks{Annotations: template.Annotations, Labels: template.Labels})
	detail.Sources = sources(namespace, &template.Spec)
	// The selector only narrows the lists of pods, so one that does not parse can be left out.
	if selector, err := metav1.LabelSelectorAsSelector(spec.Selector); err == nil {
		detail.Selector = selector.String()
	}
	noteTemplatePins(detail, template.Annotations)
	return detail
}
