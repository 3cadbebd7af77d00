package telemetry_test

import (
	"log/slog"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestOnlyWhatIsDoneCountsAsAnAction(t *testing.T) {
	for result, want := range map[string]uint64{
		ledger.Done: 1, ledger.DryRun: 0, ledger.Waiting: 0, ledger.Held: 0, ledger.Skipped: 0, ledger.Failed: 0,
	} {
		before := telemetry.ActionsDone()
		telemetry.Explain(t.Context(), slog.New(slog.DiscardHandler), &pb.Entry{Action: ledger.Delete, Result: result})
		if got := telemetry.ActionsDone() - before; got != want {
			t.Errorf("an entry with the result %s counts as %d actions; want %d", result, got, want)
		}
	}
}
