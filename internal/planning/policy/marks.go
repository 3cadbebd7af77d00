package policy

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Marked is an object's own marks, or those of its pod template. A mark is an annotation or a label.
type Marked struct {
	annotation.Marks
	ref      *pb.Ref
	template bool
}

// MarksOf returns an object's marks, and then those of its pod template if it has one.
func MarksOf(object *pb.Object) []Marked {
	all := []Marked{{Marks: annotation.Marks{Annotations: object.GetAnnotations(), Labels: object.GetLabels()}, ref: object.GetRef()}}
	if spec := object.GetWorkload(); spec != nil {
		marks := annotation.Marks{Annotations: spec.GetTemplateAnnotations(), Labels: spec.GetTemplateLabels()}
		all = append(all, Marked{Marks: marks, ref: object.GetRef(), template: true})
	}
	return all
}

// Describe names what has the marks.
func (m Marked) Describe() string {
	if m.template {
		return "the pod template of " + ledger.Describe(m.ref)
	}
	return ledger.Describe(m.ref)
}

// keptBy returns the verdict on an object that a mark keeps. A misspelt mark has a reason of its own, since somebody should
// mend it.
func (m Marked) keptBy(mark annotation.Mark) *ledger.Verdict {
	if _, unknown := annotation.Unknown(mark.Key); unknown {
		return ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s is %s", m.Describe(), mark.Mistake())
	}
	return ledger.Say(ledger.Skipped, ledger.Protected, "%s is %s %s", m.Describe(), mark.How(), mark.Key)
}

// UnknownTo returns the marks that neither Sexton nor one of the rules knows.
func (m Marked) UnknownTo(under []*rules.Common) []annotation.Mark {
	return slices.DeleteFunc(m.Unknown(), func(mark annotation.Mark) bool { return isNamed(under, mark.Key) })
}

// isNamed reports whether one of the rules names a key, as in a selector.
func isNamed(under []*rules.Common, key string) bool {
	return slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.NamesKey(key) })
}

// WithoutCopies returns a fact without the annotations that Kubernetes copied from its parent. The parent speaks for
// itself, and may have lost them since.
func WithoutCopies(object *pb.Object) *pb.Object {
	copied := object.GetCopiedAnnotations()
	if len(copied) == 0 {
		return object
	}
	own := proto.CloneOf(object)
	maps.DeleteFunc(own.Annotations, func(key, _ string) bool { return slices.Contains(copied, key) })
	return own
}
