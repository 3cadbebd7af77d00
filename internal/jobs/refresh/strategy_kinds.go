package refresh

import (
	"cmp"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// forKind is byStrategy, less the methods that do not suit the workload's kind.
func (c methodChoice) forKind() (*method, *ledger.Verdict) {
	w := c.w
	if skip := cmp.Or(w.unreadable, w.whyNotItsOwn(), w.whyUsersLeftAlone(c.use)); skip != nil {
		return noMethod, skip
	}
	chosen, skip := c.byStrategy()
	if w.startsRuns() && chosen != byPin && chosen != bySetImage && chosen != byRollback {
		return noMethod, c.whyNoRestartOfRuns()
	}
	return chosen, skip
}

// whyNotItsOwn says that another workload decides what these pods run, or returns nil.
func (w *Workload) whyNotItsOwn() *ledger.Verdict {
	if !w.usesOthersTemplate() {
		return nil
	}
	status := w.Object.GetWorkload().GetStatus()
	return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable,
		"its pod template is that of %s %s, and it is refreshed only through a %s that opts in itself",
		status.GetTemplateKind(), status.GetTemplateName(), kinds.Workloads.Essential().Rollable().Names())
}
