package facts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Outline reduces a fact that no message can hold to a few kilobytes of valid text: the object exists, and is to be
// left alone. Kubernetes does not bound the names in an owner reference, and NATS may be set to allow little.
func Outline(fact *pb.Object) {
	shrink(fact)
	fact.Annotations, fact.CopiedAnnotations, fact.Remaining = map[string]string{annotation.Protect: annotation.TooLarge}, nil, nil
	fact.Finalizers = slices.DeleteFunc(slices.Clone(fact.Finalizers), func(name string) bool { return !rules.IsOwnFinalizer(name) })
	if owner := fact.GetController(); owner != nil {
		owner.ApiVersion, owner.Kind, owner.Name, owner.Uid = clip(owner.ApiVersion), clip(owner.Kind), clip(owner.Name), clip(owner.Uid)
	}
	switch detail := fact.GetDetail().(type) {
	case *pb.Object_Pod:
		detail.Pod.Containers, detail.Pod.Trouble = nil, ""
	case *pb.Object_Workload:
		detail.Workload = &pb.Workload{Replicas: detail.Workload.GetReplicas()}
	case *pb.Object_Rule:
		detail.Rule.Problem = clip(detail.Rule.GetProblem())
	}
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, strings.ToValidUTF8(text, "?")) }
