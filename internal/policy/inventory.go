package policy

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// CoversInventory reports whether the approval of a finalization that was shown with one inventory holds for another.
// An inventory may shrink, as when its controller takes off what is gone, but it may not grow. Of a long one, operators
// are shown only the count and the last few entries, so only the count is compared.
func CoversInventory(shown, present *pb.Field) bool {
	if present.GetEntries() > shown.GetEntries() {
		return false
	}
	isNew := func(entry *pb.Ref) bool {
		return !slices.ContainsFunc(shown.GetSample(), func(other *pb.Ref) bool { return proto.Equal(entry, other) })
	}
	return int(shown.GetEntries()) > len(shown.GetSample()) || !slices.ContainsFunc(present.GetSample(), isNew)
}
