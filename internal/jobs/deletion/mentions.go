package deletion

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Only the deleter sees that something mentions an object, and no fact tells when that ends. So the case remembers the
// mention, and from time to time has the deleter look again. That recheck deletes nothing, and so needs neither budget nor
// an approval. Once it finds no mention, the grace begins again.

const (
	// The time until a recheck is the rule's grace, or else as long as the mention has lasted, within these bounds.
	shortestRecheck = 5 * time.Second
	longestRecheck  = 24 * time.Hour
)

// isMentioned takes in what the deleter has last found, and reports whether a mention keeps the object.
func (d *pendingDelete) isMentioned() bool {
	entry := d.outcomeOf(d.stored).GetEntry()
	switch {
	case d.cluster.View.Simulated: // A plan searches afresh.
		d.forgetMention()
	case entry.GetResult() == ledger.Skipped && entry.GetReason() == ledger.Mentioned:
		d.rememberMention(entry)
	case entry.GetResult() == ledger.Skipped:
		d.forgetMention()
	}
	return d.state.GetKept() != nil
}

func (d *pendingDelete) rememberMention(entry *pb.Entry) {
	now := d.clusterTime()
	since := d.state.GetKept().GetSince()
	if since == nil {
		since = timestamppb.New(now)
	}
	d.state.Kept = &pb.Standing{Result: entry.GetResult(), Reason: entry.GetReason(), Message: entry.GetMessage(), Since: since}
	lasted := min(now.Sub(since.AsTime()), longestRecheck)
	d.state.Recheck = timestamppb.New(now.Add(max(d.rule.Grace, lasted, shortestRecheck)))
}

func (d *pendingDelete) forgetMention() {
	d.state.Kept = nil
	d.state.Recheck = nil
}

// recheck turns the intent to delete a mentioned object into the intent to look again when that is due.
func (d *pendingDelete) recheck(intent *tracker.Intent) *tracker.Intent {
	due := d.state.GetRecheck()
	isEarly := d.clusterTime().Before(due.AsTime())
	if isEarly {
		d.wakeAtClusterTime(due.AsTime())
	}
	if isEarly || d.surroundings.Hold(intent.Rules) != nil {
		intent.Command = nil
		kept := d.state.GetKept()
		intent.Verdict = ledger.Say(kept.GetResult(), kept.GetReason(), "%s; the next search is at %s, or run `sexton plan`",
			kept.GetMessage(), due.AsTime().Format(time.RFC3339))
		intent.Quiet = true // The deleter has recorded it.
		return d.unasked(intent)
	}
	intent.Would = "look whether it is still mentioned"
	intent.Command.GetRemoval().Recheck = due
	return d.unasked(intent)
}

// isRecheck reports whether a case's command only looks, and deletes nothing.
func isRecheck(decided *pb.Case) bool {
	return tracker.CommandOf(decided).GetRemoval().GetRecheck() != nil
}
