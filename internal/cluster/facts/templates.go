package facts

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// HasUnwatchedTemplate reports whether objects of a kind have a pod template that only a live read is sure to show.
func HasUnwatchedTemplate(kind kinds.Kind) bool {
	return kind.Templates() != nil && (kinds.Workloads.Find(kind) == nil || kinds.IsDispensable(kind.Key()))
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
		if annotation.Tightens(key) {
			all[key] = annotation.Both(all[key], value)
		} else if !annotation.Restrains(all[key]) || annotation.IsForever(value) {
			all[key] = value
		}
	}
}

// workloadWithOuterMarks returns the fact of a workload, in which the marks of an outer template count as the pod template's.
func workloadWithOuterMarks(row *kinds.WorkloadKind, object runtime.Object) (*pb.Object, error) {
	fact, err := workload(row, object)
	detail := fact.GetWorkload()
	if row.OuterTemplate == nil || detail == nil {
		return fact, err
	}
	spec, err := row.Read(object)
	if err != nil {
		return nil, err
	}
	outer := annotation.Marks{Annotations: spec.Outer.Annotations, Labels: spec.Outer.Labels}
	detail.TemplateAnnotations = withOuter(detail.GetTemplateAnnotations(), annotations(outer), false)
	// A rule's selector is on the labels of the pods, so only those that are addressed to Sexton are taken.
	labels := maps.Clone(outer.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		_, isUnknown := annotation.Unknown(key)
		return !isUnknown && !slices.Contains(annotation.Read, key) && compat.ToolOf(key) != compat.Janitor
	})
	detail.TemplateLabels = withOuter(detail.GetTemplateLabels(), labels, true)
	return fact, nil
}

// withOuter returns the annotations or the labels of a pod template with those of the template around it. Where both have
// a key, the nearer opt-in wins, and otherwise the value that keeps the object.
func withOuter(own, outer map[string]string, areLabels bool) map[string]string {
	all := map[string]string{}
	maps.Copy(all, own)
	keeps := func(value string) bool { return annotation.Mark{Value: value, Label: areLabels}.Restrains() }
	for key, value := range outer {
		if tool := compat.ToolOf(key); tool == compat.Keel || tool == compat.Reloader {
			continue // Neither tool reads an outer template.
		}
		nearer, isSet := own[key]
		isOptIn := slices.Contains(annotation.Choices, key)
		keepsMore := !keeps(nearer) || annotation.IsForever(value)
		if annotation.Tightens(key) {
			all[key] = annotation.Both(nearer, value)
		} else if !isSet || !isOptIn && keepsMore {
			all[key] = value
		}
	}
	return all
}
