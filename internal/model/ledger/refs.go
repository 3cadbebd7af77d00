package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Describe names an object for people: "Deployment shop/web".
func Describe(ref *pb.Ref) string {
	if ref.GetNamespace() == "" {
		return strings.TrimSpace(ref.GetKind() + " " + ref.GetName())
	}
	return ref.GetKind() + " " + ref.GetNamespace() + "/" + ref.GetName()
}

// RefsOf returns the reference to each object.
func RefsOf(objects []*pb.Object) (refs []*pb.Ref) {
	for _, object := range objects {
		refs = append(refs, object.GetRef())
	}
	return refs
}

// SortRefs sorts references by their descriptions, and returns them.
func SortRefs(refs []*pb.Ref) []*pb.Ref {
	slices.SortFunc(refs, func(a, b *pb.Ref) int { return cmp.Compare(Describe(a), Describe(b)) })
	return refs
}

// DescribeSome names the first of some objects, and counts the rest.
func DescribeSome(refs []*pb.Ref) string {
	first := Describe(SortRefs(refs)[0])
	if len(refs) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(refs)-1)
}

// MayName reports whether ref may be the object with a name. A reference to an owner has its child's namespace, even if
// the owner has none.
func MayName(ref, named *pb.Ref) bool {
	sameNamespace := named.GetNamespace() == "" || ref.GetNamespace() == named.GetNamespace()
	return ref.GetName() == named.GetName() && kinds.KeyOf(ref) == kinds.KeyOf(named) && sameNamespace
}
