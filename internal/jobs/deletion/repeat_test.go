package deletion_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestARepeatedDeleteSaysWhetherAnEarlierOneWasDone(t *testing.T) {
	for name, c := range map[string]struct {
		result, reason string
		want           bool
	}{
		"deleted":               {ledger.Done, ledger.Expired, true},
		"found gone":            {ledger.Skipped, ledger.AlreadyGone, true},
		"kept by the live read": {ledger.Skipped, ledger.NoLongerWanted, false},
	} {
		for when, isEdited := range map[string]bool{"after its delay": false, "under an edited rule": true} {
			t.Run(name+", "+when, func(t *testing.T) {
				w := newExpiring(t, "")
				w.overdue("a")
				first := w.Commands()[0]
				entry := ledger.ForCommand(first, &ledger.Verdict{Result: c.result, Reason: c.reason})
				w.Apply(&pb.Outcome{Id: first.GetId(), Cluster: first.GetCluster(), CaseKey: first.GetCaseKey(), Entry: entry})
				if isEdited {
					w.edit("brake: {deletes: 7}")
				}
				w.Pass(time.Minute)
				w.Expect("delete a")
				if second := w.Commands()[0]; first.GetRepeatsDoneDelete() || second.GetRepeatsDoneDelete() != c.want {
					t.Errorf("the commands are %v and %v", first, second)
				}
			})
		}
	}
}
