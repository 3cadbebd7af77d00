package reap_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestTheBrakeHoldsAllOfABurstBeforeTheFirstDelete(t *testing.T) {
	w := newWorld(t, "grace: 1m, brake: {deletes: 10, per: 10m}")
	w.pods(6, "old")
	w.Pass(59 * time.Second)
	w.pods(5, "old") // These are still in their grace when the first are due.
	w.Pass(24 * time.Hour)
	w.Failover()
	w.Expect()
	if w.report().GetHeldReason() != ledger.Brake || w.report().GetAwaitingApproval() != 11 {
		t.Fatalf("the report is %v", w.report())
	}
	w.RuleOnAll(approved)
	late := w.pods(1, "old")
	w.Pass(time.Minute)
	if w.work() != 11 || w.report().GetDone() != 11 {
		t.Fatal("the approval did not release just what was held")
	}
	w.Pass(time.Hour)
	w.Expect() // The approved deletes had used the budget up, and a hold does not wear off.
	w.Remove(late...)
	w.Settle()
	w.pods(10, "old")
	w.Pass(time.Minute)
	if w.work() != 10 {
		t.Fatal("a full budget was not allowed")
	}
	w.Pass(time.Hour)
	if w.Cases() != 0 || len(slices.Collect(w.View().Rulings())) != 0 {
		t.Error("cases or rulings have outlived their objects")
	}
}

func TestABurstLargerThanABatchIsHeldWhole(t *testing.T) {
	w := newWorld(t, "grace: 0s, brake: {deletes: 600}")
	w.pods(601, "new")
	w.setCurrent("newer")
	w.Expect()
	w.edit("grace: 0s, brake: {deletes: 601}")
	if w.work() != 601 {
		t.Error("a wider brake did not let them go")
	}
}

func TestWhatOncePassedTheBrakeDoesNotPassItAgainUnasked(t *testing.T) {
	const spec = "grace: 0s, brake: {deletes: 10, per: 10m}"
	approve := func(w *world) []*pb.Object {
		pods := w.pods(30, "old")
		w.RuleOnAll(approved)
		if len(w.Commands()) != 30 {
			t.Fatal("they were not approved")
		}
		return pods
	}
	for name, arrange := range map[string]func(*world){
		"approved, and the rule is edited": func(w *world) {
			approve(w)
			w.edit(spec)
		},
		"approved, and there is another cause": func(w *world) {
			for _, pod := range approve(w) {
				w.stamp(pod, "new")
			}
			w.Pass(time.Minute)
			w.setCurrent("typo")
		},
		"skipped, and there is another cause": func(w *world) {
			w.pods(30, "new")
			w.pods(10, "old")
			for _, command := range w.Commands() {
				w.Answer(command, ledger.Skipped, pb.Outcome_RESOLUTION_UNSPECIFIED)
			}
			w.setCurrent("typo")
		},
		"dropped, and the rule is edited": func(w *world) {
			for range 3 {
				w.pods(10, "old")
				for _, command := range w.Commands() {
					w.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_DROP)
				}
				w.Pass(time.Hour)
			}
			if w.report().GetSkipped() != 30 {
				t.Fatalf("the report is %v", w.report())
			}
			w.edit(spec)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, spec)
			arrange(w)
			w.Pass(time.Minute)
			w.Expect()
		})
	}
}

func TestANamespaceCountsAsTwenty(t *testing.T) {
	w := newWorld(t, "grace: 0s, brake: {deletes: 41}")
	w.stamped("Namespace", "gone-1", "old")
	w.stamped("Namespace", "gone-2", "old")
	w.pods(1, "old")
	w.work()
	w.pods(1, "old")
	w.Expect()
	if w.report().GetHeld() != 1 || w.report().GetDone() != 3 {
		t.Errorf("the report is %v", w.report())
	}
}

func TestADeleteThatIsDoneAsAPauseWithdrawsItCountsAsDone(t *testing.T) {
	w := newWorld(t, "grace: 0s")
	pods := w.pods(3, "old")
	w.Expect("delete pod0", "delete pod1", "delete pod2")
	commands := w.Commands()
	w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
	w.Expect()
	w.Remove(pods[0], pods[2]) // Somebody else has deleted the last.
	w.Settle()
	w.Finish(commands[0], commands[1])
	w.Settle()
	w.Remove(pods[1])

	var done []string
	for decided := range w.View().Cases() {
		if tracker.StandingOf(decided).GetResult() == ledger.Done {
			done = append(done, decided.GetSubject().GetName())
		}
	}
	slices.Sort(done)
	if !slices.Equal(done, []string{"pod0", "pod1"}) {
		t.Errorf("the deletes of %q count as done", done)
	}
	w.Pass(policy.OutcomeRetention)
	if left := slices.Collect(w.View().Outcomes()); len(left) > 0 {
		t.Errorf("outcomes are left: %v", left)
	}
}

func TestDryRunsAndPausesUseNoBudgetAndQueuedDeletesDo(t *testing.T) {
	w := newWorld(t, "grace: 0s, mode: DryRun, brake: {deletes: 2, per: 1m}")
	w.pods(2, "old")
	w.Pass(time.Second)
	w.edit("grace: 0s, brake: {deletes: 2, per: 1m}")
	w.Expect("delete pod0", "delete pod1")
	w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
	w.Expect()
	w.Apply(&pb.Controls{})
	w.Pass(time.Hour) // No deleter is running.
	w.pods(1, "old")
	w.Expect("delete pod0", "delete pod1")
}
