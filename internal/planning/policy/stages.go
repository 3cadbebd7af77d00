package policy

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The ids of the objections to a push that an earlier stage holds. There are two, since an approval that is given while the
// stage is at work does not cover its failing afterwards.
const (
	StageAwaited = "stage"
	StageFailed  = "stage-failed"
)

// AwaitsStage reports whether a standing is held by an earlier stage that may yet let it go without anybody's help.
func AwaitsStage(standing *pb.Standing) bool {
	return standing.GetReason() == ledger.AwaitingStage && !slices.Contains(strings.Fields(standing.GetObjection()), StageFailed)
}

// StageThenApproval goes with those ids if the push needs an approval after its stage too, by a rule's mode or an annotation's.
const StageThenApproval = "stage-then-approval"
