package facts

import (
	"maps"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// conditionField evaluates a rule's expressions. It returns nil if the condition is false, which it is of most objects.
func conditionField(field fieldpath.Field, kind kinds.Kind, object runtime.Object) *pb.Field {
	seen := seenByExpressions(kind, object)
	if field.When != nil {
		holds, err := field.When.Holds(seen)
		if err != nil {
			return &pb.Field{Problem: clip(err.Error())}
		}
		if !holds {
			return nil
		}
	}
	if field.Since == nil {
		return &pb.Field{Holds: true}
	}
	since, err := field.Since.Time(seen)
	if err != nil {
		return &pb.Field{Problem: clip(err.Error())}
	}
	return &pb.Field{Holds: true, Time: timestamppb.New(since)}
}

// seenByExpressions returns an object as expressions see it.
func seenByExpressions(kind kinds.Kind, object runtime.Object) runtime.Object {
	secret, isUntyped := object.(*unstructured.Unstructured)
	if !isUntyped { // An object that came as protobuf does not say which kind it is.
		object.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Name))
		return object
	}
	if kind.Key() != kinds.Secret {
		return object
	}
	seen := &unstructured.Unstructured{Object: map[string]any{}}
	for _, name := range fieldpath.SeenOfSecret {
		seen.Object[name] = secret.Object[name]
	}
	// kubectl's record of the file has the data too. Its key stays, so that no expression takes it for absent.
	if annotations := secret.GetAnnotations(); annotations[rules.LastApplied] != "" {
		annotations[rules.LastApplied] = ""
		seen.Object["metadata"] = maps.Clone(asMap(secret.Object["metadata"]))
		seen.SetAnnotations(annotations)
	}
	return seen
}
