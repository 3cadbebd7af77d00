package deletion

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Only the deleter sees that something mentions an object, and no fact tells when that begins or ends. So the case has
// the deleter look: a few times during the grace, and from time to time while a mention keeps the object. A look deletes
// nothing, and so needs neither budget nor an approval. Once a mention has gone, the grace begins again.

const (
	// looksPerGrace says how long a mention has to last to be sure to start the grace again. A look lists many kinds.
	looksPerGrace = 4
	// The time between two looks is at least shortestRecheck. While a mention keeps the object it is the rule's grace, or
	// else as long as the mention has lasted, up to longestRecheck.
	shortestRecheck = 5 * time.Second
	longestRecheck  = 24 * time.Hour
)

// searches reports whether mentions count for the object. A plan has no deleter to look, and searches afresh.
func (d *pendingDelete) searches() bool {
	searcher, isSearcher := d.assessor.(Searcher)
	if !isSearcher || d.cluster.View.Simulated {
		return false
	}
	_, counts := searcher.Search(d.object.GetRef())
	return counts
}

// isMentioned takes in what the deleter has last found, and reports whether a mention keeps the object. That may be a
// mention of a newer object, whose place among the newest this one then has.
func (d *pendingDelete) isMentioned() bool {
	entry := d.outcomeOf(d.stored).GetEntry()
	isSkipped := entry.GetResult() == ledger.Skipped
	switch {
	case !d.searches():
		d.forgetMention()
	case isSkipped && (entry.GetReason() == ledger.Mentioned || entry.GetReason() == ledger.AmongNewest):
		d.rememberMention(entry)
	case isSkipped:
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

// keepMentioned turns the intent to delete a mentioned object into the intent to look again when that is due.
func (d *pendingDelete) keepMentioned(intent *tracker.Intent, assessment *Assessment) *tracker.Intent {
	kept := d.state.GetKept()
	intent.Command = nil
	intent.Obstructed = true
	intent.Verdict = ledger.Say(kept.GetResult(), kept.GetReason(), "%s; the next search is at %s, or run `sexton plan`",
		kept.GetMessage(), d.state.GetRecheck().AsTime().Format(time.RFC3339))
	intent.Amends = true
	intent.Quiet = !isLook(d.stored) // The deleter has recorded what kept it from a delete.
	return d.lookIfDue(d.unasked(intent), assessment)
}

// lookDuringGrace adds a look to an intent that waits for its grace, each time that a part of the grace has passed. The
// times are the same for all of the rule's objects, so that the deleter can share its lists between them.
func (d *pendingDelete) lookDuringGrace(intent *tracker.Intent, assessment *Assessment) *tracker.Intent {
	isInGrace := !intent.HasCommand() && intent.Verdict.Reason == ledger.Grace && d.state.GetInGrace()
	if !isInGrace || !d.searches() || isSwitchedOff(d.surroundings.Hold(intent.Rules)) {
		return intent
	}
	interval := max(d.rule.Grace/looksPerGrace, shortestRecheck)
	next := d.clusterTime().Truncate(interval).Add(interval)
	if due := d.state.GetRecheck(); due == nil || due.AsTime().After(next) { // The grace may have been made shorter.
		d.state.Recheck = timestamppb.New(next)
	}
	return d.lookIfDue(intent, assessment)
}

// lookIfDue adds a look to an intent once its time has come, unless a pause or the like holds the rule back.
func (d *pendingDelete) lookIfDue(intent *tracker.Intent, assessment *Assessment) *tracker.Intent {
	due := d.state.GetRecheck()
	switch {
	case d.clusterTime().Before(due.AsTime()):
		d.wakeAtClusterTime(due.AsTime())
	case d.surroundings.Hold(intent.Rules) == nil && d.refusal() == nil:
		intent.Look = d.newIntent(assessment).Command
		intent.Look.Would = "look whether something mentions it"
		intent.Look.GetRemoval().Recheck = due
	}
	return intent
}

// isLook reports whether a case's command only looks, and deletes nothing.
func isLook(decided *pb.Case) bool { return ledger.OnlyLooks(tracker.CommandOf(decided)) }
