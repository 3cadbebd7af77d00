package reap_test

import (
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/planning/answers"
)

func TestAChildStaysWithAParentThatIsTakenOverOrRejected(t *testing.T) {
	w := newWorld(t, "grace: 0s, mode: Approve")
	adopted := w.stamped("Service", "adopted", "old")
	refused := w.stamped("Service", "refused", "old")
	first := w.stamped("Pod", "first", "old")
	second := w.stamped("Pod", "second", "old")
	first.Controller, second.Controller = adopted.GetRef(), refused.GetRef()
	w.Put(first, second)
	w.stamp(adopted, "new")
	w.Settle()
	questions := w.Questions()
	i := slices.IndexFunc(questions, func(q answers.Question) bool { return q.Shown.GetTarget().GetName() == "refused" })
	w.Decide(answers.Request{IDs: []string{questions[i].Shown.GetId()}})
	if held := w.RuleOnAll(approved); held != 0 {
		t.Errorf("%d deletes still wait for approval; the ledger has %q", held, w.Ledger)
	}
	w.Expect()
}
