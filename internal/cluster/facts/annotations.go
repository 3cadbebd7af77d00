package facts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxAnnotation cuts values, which may have 256 KiB. Every value that Sexton understands is shorter.
	maxAnnotation = 300
	// maxUnknown bounds the unknown keys in a fact. Of their values it has only whether they are a plain no.
	maxUnknown = 16
)

// annotations returns those that Sexton reads, the keys that are addressed to it and unknown, and what labels imply.
func annotations(marks annotation.Marks) map[string]string {
	kept := map[string]string{}
	for key, value := range marks.Annotations {
		if compat.ToolOf(key) != "" {
			kept[key] = fmt.Sprintf("%.*s", compat.MaxValue, value) // counts characters, so the text stays valid UTF-8
		} else if slices.Contains(annotation.Read, key) {
			kept[key] = fmt.Sprintf("%.*s", maxAnnotation, value)
		}
	}
	unknown := annotation.Marks{Annotations: marks.Annotations}.Unknown()
	for _, mark := range unknown[:min(len(unknown), maxUnknown)] {
		kept[mark.Key] = fmt.Sprint(mark.Restrains())
	}
	maps.Copy(kept, marks.Implied())
	if len(kept) == 0 {
		return nil
	}
	return kept
}

// noteOwners adds what policies must know of an object's owners, besides its controller.
func noteOwners(fact *pb.Object, o metav1.Object) {
	isOther := func(owner metav1.OwnerReference) bool { return string(owner.UID) != fact.GetController().GetUid() }
	fact.CopiedAnnotations, fact.HasOtherOwners = copiedKeys(fact, o), slices.ContainsFunc(o.GetOwnerReferences(), isOther)
}

// copiedKeys returns the annotations of a ReplicaSet or a ControllerRevision that its controller wrote. Kubernetes
// copies them from the workload, and does not take them off when the workload loses them. Distributions give that
// field manager different names, so it is told by having set the owner.
func copiedKeys(fact *pb.Object, o metav1.Object) []string {
	key := kinds.KeyOf(fact.GetRef())
	if key != kinds.ReplicaSet && key != kinds.ControllerRevision || kinds.Workload(fact.GetController()) == "" {
		return nil
	}
	var copied []string
	for _, entry := range o.GetManagedFields() {
		if entry.FieldsV1 == nil || len(fact.GetAnnotations()) == 0 {
			continue
		}
		fields := entry.FieldsV1.GetRawString()
		if !strings.Contains(fields, `"f:ownerReferences"`) {
			continue
		}
		for key := range fact.GetAnnotations() {
			if strings.Contains(fields, `"f:`+key+`"`) {
				copied = append(copied, key)
			}
		}
	}
	slices.Sort(copied)
	return copied
}
