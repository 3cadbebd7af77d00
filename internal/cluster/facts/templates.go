package facts

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// templatePaths says where the kinds that are watched only by their metadata have the metadata of their templates.
var templatePaths = map[string][][]string{
	kinds.Job:                   {{"spec", "template", "metadata"}},
	kinds.ReplicationController: {{"spec", "template", "metadata"}},
	kinds.CronJob:               {{"spec", "jobTemplate", "metadata"}, {"spec", "jobTemplate", "spec", "template", "metadata"}},
}

// HasUnwatchedTemplate reports whether objects of a kind have a pod template that only a live read shows.
func HasUnwatchedTemplate(kind kinds.Kind) bool { return templatePaths[kind.Key()] != nil }

// templateMarks returns a workload that has nothing but the marks of an object's templates.
func templateMarks(kind kinds.Kind, object *unstructured.Unstructured) *pb.Workload {
	marks := annotation.Marks{Annotations: map[string]string{}, Labels: map[string]string{}}
	for _, path := range templatePaths[kind.Key()] {
		found, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...) // The API server has checked the shape.
		template := unstructured.Unstructured{Object: map[string]any{"metadata": found}}
		addMarks(marks.Annotations, template.GetAnnotations())
		addMarks(marks.Labels, template.GetLabels())
	}
	return &pb.Workload{TemplateAnnotations: annotations(marks), TemplateLabels: marks.Labels}
}

// addMarks lets the value that keeps win, where two templates have the same key.
func addMarks(all, more map[string]string) {
	for key, value := range more {
		if !annotation.Restrains(all[key]) || annotation.IsForever(value) {
			all[key] = value
		}
	}
}
