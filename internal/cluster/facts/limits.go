package facts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Kubernetes allows objects that no NATS message can hold, and one of them must not stop the watcher. So facts have limits.
const (
	maxFact       = 256 << 10
	maxContainers = 100
	maxFinalizers = 100
	// maxShrunkField bounds a field of a fact that has passed one of those limits.
	maxShrunkField = 1 << 10
)

func isTooLarge(fact *pb.Object) bool {
	containers := len(fact.GetPod().GetContainers()) + len(fact.GetWorkload().GetContainers())
	return proto.Size(fact) > maxFact || containers > maxContainers
}

// shrink drops the parts of a fact that can be large. It marks the object as protected, because what is dropped may have been a
// reason to keep it. A rule loses its spec, and so is not ready.
func shrink(fact *pb.Object) {
	isCompat := func(key, _ string) bool { return compat.ToolOf(key) != "" }
	fact.Labels = nil
	dropKeys(fact)
	maps.DeleteFunc(fact.Annotations, isCompat)
	protect(fact, annotation.TooLarge)
	fact.Finalizers = atMost(fact.Finalizers, maxFinalizers)
	for key, field := range fact.Fields {
		fact.Fields[key] = shrinkField(field, fact.GetRef())
	}
	switch detail := fact.GetDetail().(type) {
	case *pb.Object_Pod:
		detail.Pod.Sources = nil
		detail.Pod.Containers = atMost(detail.Pod.Containers, maxContainers)
	case *pb.Object_Workload:
		spec := detail.Workload
		maps.DeleteFunc(spec.TemplateAnnotations, isCompat)
		spec.Sources = nil
		spec.TemplateLabels = nil
		spec.Selector = ""
		spec.Containers = atMost(spec.Containers, maxContainers)
	case *pb.Object_Rule:
		detail.Rule.SpecJson = ""
	}
}

// shrinkField is shrink for a field. References keep other objects, so they stay, or else stand for all that they may be to.
func shrinkField(field *pb.Field, of *pb.Ref) *pb.Field {
	switch {
	case len(field.GetReferences()) == 0:
		return &pb.Field{Problem: "the object is larger than Sexton reads"}
	case proto.Size(field) > maxShrunkField:
		return unknownReferences(kinds.Of(of), of.GetNamespace())
	default:
		return field
	}
}

// protect makes a fact say that its object is protected, with the cause as the annotation's value.
func protect(fact *pb.Object, cause string) {
	if fact.Annotations == nil {
		fact.Annotations = map[string]string{}
	}
	fact.Annotations[annotation.Protect] = cause
}

// Outline reduces a fact that no message can hold to a few kilobytes of valid text: the object exists, and is to be
// left alone. Kubernetes does not bound the names in an owner reference, and NATS may be set to allow little.
func Outline(fact *pb.Object) {
	shrink(fact)
	fact.Annotations = map[string]string{annotation.Protect: annotation.TooLarge}
	fact.CopiedAnnotations = nil
	fact.Remaining = nil
	fact.Finalizers = slices.DeleteFunc(slices.Clone(fact.Finalizers), func(name string) bool { return !rules.IsOwnFinalizer(name) })
	if owner := fact.GetController(); owner != nil {
		owner.ApiVersion = clip(owner.ApiVersion)
		owner.Kind = clip(owner.Kind)
		owner.Name = clip(owner.Name)
		owner.Uid = clip(owner.Uid)
	}
	switch detail := fact.GetDetail().(type) {
	case *pb.Object_Pod:
		detail.Pod.Containers = nil
		detail.Pod.Trouble = ""
	case *pb.Object_Workload:
		detail.Workload = &pb.Workload{Replicas: detail.Workload.GetReplicas()}
	case *pb.Object_Rule:
		detail.Rule.Problem = clip(detail.Rule.GetProblem())
	}
}

// clip makes any text short and valid.
func clip(text string) string { return truncate(strings.ToValidUTF8(text, "?"), maxText) }

// truncate counts characters and not bytes, so that valid UTF-8 stays valid.
func truncate(text string, characters int) string { return fmt.Sprintf("%.*s", characters, text) }

func atMost[T any](list []T, limit int) []T { return list[:min(len(list), limit)] }
