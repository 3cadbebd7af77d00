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
	// maxAnnotation is where a value is cut, since it may have 256 KiB. Only lists of names or builds are longer.
	maxAnnotation = 300
	// maxUnknown bounds the unknown keys in a fact. Their values may be secret, so the fact says only whether each is a plain no.
	maxUnknown = 16
)

// annotations returns those that Sexton reads, the keys that are addressed to it and unknown, and what labels imply.
func annotations(marks annotation.Marks) map[string]string {
	kept := map[string]string{}
	for key, value := range marks.Annotations {
		switch {
		case key == annotation.Notify || key == annotation.KeelNotify:
			kept[key] = strings.Join(annotation.Channels(value), ",")
		case compat.ToolOf(key) != "" || key == annotation.RolledBack:
			kept[key] = truncate(value, compat.MaxValue)
		case slices.Contains(annotation.Read, key):
			kept[key] = truncate(value, maxAnnotation)
		}
	}
	for _, key := range []string{annotation.Mode, annotation.Window} {
		if len(marks.Annotations[key]) > maxAnnotation { // Its beginning alone might read as something less strict.
			kept[key] = annotation.TooLarge
		}
	}
	unknown := annotation.Marks{Annotations: marks.Annotations}.Unknown()
	for _, mark := range atMost(unknown, maxUnknown) {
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
	fact.CopiedAnnotations = copiedKeys(fact, o)
	fact.HasOtherOwners = slices.ContainsFunc(o.GetOwnerReferences(), isOther)
}

// copiedKeys returns the annotations of a ReplicaSet or a ControllerRevision that its controller wrote. Kubernetes
// copies them from the workload, and does not take them off when the workload loses them. Distributions give that
// field manager different names, so it is recognised by its having set the owner reference.
func copiedKeys(fact *pb.Object, o metav1.Object) []string {
	if !isRevision(fact) {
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

// isRevision reports whether an object is one in which a workload's controller keeps a version of the template.
func isRevision(fact *pb.Object) bool {
	if !kinds.IsEssentialWorkload(fact.GetController()) {
		return false
	}
	kind := kinds.Of(fact.GetRef())
	isItsBetween := func(row *kinds.WorkloadKind) bool { return row.Between != nil && row.Between.Kind == kind }
	return kind.Key() == kinds.ControllerRevision || slices.ContainsFunc(kinds.Workloads, isItsBetween)
}
