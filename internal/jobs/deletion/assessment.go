package deletion

import (
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// Assessment is what a job makes of an object that it might delete. Nil means that the object is fine, or none of its
// business.
type Assessment struct {
	// Verdict is the reason for the delete with the result done, a reason to report and keep the object with skipped,
	// or with waiting why nothing can be said at present.
	*ledger.Verdict
	// Basis identifies the cause of a delete, in terms that a live read can confirm. Epoch changes whenever that cause
	// may have been interrupted. A change of either starts the grace again.
	Basis, Epoch string
	// Doubt, if set, is why the delete needs an approval.
	Doubt *ledger.Verdict
	// Requested is set if an operator asked for the delete, which then has no grace.
	Requested bool
	// Forecast is set for a delete that has its time, which takes the place of the grace.
	Forecast *Forecast
}

// Forecast says when a delete is due, and from when on the object's standing is the warning.
type Forecast struct {
	Due, Announce time.Time
	Warning       *ledger.Verdict
}

// CallsForDelete reports whether the assessment calls for a delete.
func (f *Assessment) CallsForDelete() bool { return f != nil && f.Result == ledger.Done }
