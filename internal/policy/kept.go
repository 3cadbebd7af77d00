package policy

import (
	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/rules"
	"github.com/sexton-dev/sexton/internal/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Kept says why an object must not be deleted under these rules, as far as the view shows, or returns nil.
func Kept(_ *view.Cluster, place Surroundings, under []*rules.Common, object *pb.Object) *ledger.Verdict {
	return place.Protection(under, object)
}
