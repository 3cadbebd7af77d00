package ledger_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestOnlyARefreshsStandingIsShownAsARefresh(t *testing.T) {
	for want, decided := range map[string]*pb.Case{
		ledger.Refresh: {Progress: &pb.Case_Refresh{Refresh: &pb.Refresh{}}},
		ledger.Adopt:   {Progress: &pb.Case_Errand{Errand: &pb.Errand{Action: ledger.Adopt}}},
		ledger.Decide:  {},
	} {
		if got := ledger.ForStanding(decided, &pb.Standing{}).GetAction(); got != want {
			t.Errorf("a standing of %v has the action %s, and not %s", decided, got, want)
		}
	}
}
