package chaos_test

import (
	"os"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/chaos"
)

func TestTheGuaranteesHoldInAShortRun(t *testing.T) {
	result, err := chaos.Run(t.Context(), chaos.Options{
		Seed:      1,
		Patience:  3 * time.Minute,
		ExtraTime: 6 * time.Second,
		Progress:  t.Output(),
		Faults: []string{
			chaos.KillUnsent, chaos.LostReplies, chaos.Freeze, chaos.NATSLeader,
			chaos.KillAfterWrite, chaos.WatchExpired, chaos.Failing, chaos.Kill,
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	if result.Effects < 20 || result.Decoys < 20 {
		t.Errorf("the run proves little: %+v", result)
	}
	// A call that times out can take effect without being counted, so these are moves that no timing can leave out.
	for _, move := range []string{
		"pause", "reject", chaos.TakenBack, chaos.RuleChanges, chaos.BudgetsBlocked, chaos.RepeatedPushes, chaos.UsesEnded,
		chaos.Promotions, chaos.StrayVersions, chaos.BrokenRolledBack, chaos.Notifications,
	} {
		if result.Moves[move] == 0 {
			t.Errorf("the run has no %q: %v", move, result.Moves)
		}
	}
	t.Logf("%+v", result)
}

func TestEachMutantStillAppliesToTheCode(t *testing.T) {
	for _, mutant := range chaos.Mutants {
		if _, err := mutant.Sources(os.DirFS("../../..")); err != nil {
			t.Errorf("the build %s: %v", mutant.Name, err)
		}
	}
}
