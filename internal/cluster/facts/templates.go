package facts

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// HasUnwatchedTemplate reports whether objects of a kind have a pod template that only a live read shows.
func HasUnwatchedTemplate(kind kinds.Kind) bool {
	return kind.Templates() != nil && kinds.Workloads.Find(kind) == nil
}

// templateMarks returns a workload that has nothing but the marks of an object's templates.
func templateMarks(kind kinds.Kind, object *unstructured.Unstructured) *pb.Workload {
	marks := annotation.Marks{Annotations: map[string]string{}, Labels: map[string]string{}}
	for _, path := range kind.Templates() {
		found, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...) // The API server has checked the shape.
		template := unstructured.Unstructured{Object: asMap(found)}
		addMarks(marks.Annotations, template.GetAnnotations())
		addMarks(marks.Labels, template.GetLabels())
	}
	return &pb.Workload{TemplateAnnotations: annotations(marks), TemplateLabels: marks.Labels}
}

// addMarks merges the marks of another template. Where both have a key, the value that keeps the object wins.
func addMarks(all, more map[string]string) {
	for key, value := range more {
		if !annotation.Restrains(all[key]) || annotation.IsForever(value) {
			all[key] = value
		}
	}
}
