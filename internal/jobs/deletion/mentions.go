package deletion

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"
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
	// The time between two looks is at least shortestRecheck. While a mention keeps the object it is the rule's grace, and
	// doubles as the mention lasts, up to longestRecheck.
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
	switch reason := entry.GetReason(); {
	case !d.searches():
		d.forgetMention()
	case entry.GetResult() != ledger.Skipped: // Nothing new is known.
	case reason == ledger.Mentioned || reason == ledger.AmongNewest:
		since := cmp.Or(d.state.GetKept().GetSince(), timestamppb.New(d.clusterTime()))
		d.state.Kept = &pb.Standing{Result: entry.GetResult(), Reason: reason, Message: entry.GetMessage(), Since: since}
		d.state.Recheck = nil
	case reason == ledger.SearchFailed: // What kept the object may still do so.
		d.state.Recheck = nil
	default:
		d.forgetMention()
	}
	return d.state.GetKept() != nil
}

func (d *pendingDelete) forgetMention() {
	d.state.Kept = nil
	d.state.Recheck = nil
}

// keepMentioned turns the intent to delete a mentioned object into the intent to look again when that is due.
func (d *pendingDelete) keepMentioned(intent *tracker.Intent, assessment *Assessment) *tracker.Intent {
	kept := d.state.GetKept()
	interval := max(d.rule.Grace, shortestRecheck)
	for lasted := d.clusterTime().Sub(kept.GetSince().AsTime()); 2*interval <= min(lasted, longestRecheck); {
		interval *= 2
	}
	d.scheduleLook(interval)
	if !proto.Equal(d.state.GetRule(), d.rule.Ref) { // The edit may have changed what is searched.
		d.state.Recheck = timestamppb.New(d.clusterTime())
	}
	intent.Command = nil
	intent.Verdict = ledger.Say(kept.GetResult(), kept.GetReason(), "%s; the next search for mentions is due at %s, or run `sexton plan`",
		kept.GetMessage(), d.state.GetRecheck().AsTime().Format(time.RFC3339))
	intent.Amends = true
	intent.Quiet = !isLook(d.stored) // The deleter has recorded what kept it from a delete.
	return d.lookIfDue(d.unasked(intent), assessment)
}

// lookDuringGrace adds a look to an intent each time that a part of its grace has passed.
func (d *pendingDelete) lookDuringGrace(intent *tracker.Intent, assessment *Assessment) *tracker.Intent {
	if !d.state.GetInGrace() || !d.searches() || d.isSwitchedOff() {
		return intent
	}
	d.scheduleLook(max(d.rule.Grace/looksPerGrace, shortestRecheck))
	return d.lookIfDue(intent, assessment)
}

// scheduleLook sets the next look for the next multiple of an interval, unless one comes sooner. All of a rule's objects
// then have the same times. So the deleter shares its lists between them, and mentions that end together reach the brake
// as one burst.
func (d *pendingDelete) scheduleLook(interval time.Duration) {
	next := d.clusterTime().Truncate(interval).Add(interval)
	if due := d.state.GetRecheck(); due == nil || due.AsTime().After(next) {
		d.state.Recheck = timestamppb.New(next)
	}
}

// lookIfDue adds a look to an intent once its time has come. A closed window does not hold it back, since it writes
// nothing. Nor does a wait for an approval.
func (d *pendingDelete) lookIfDue(intent *tracker.Intent, assessment *Assessment) *tracker.Intent {
	due := d.state.GetRecheck()
	isStopped := d.isSwitchedOff() || d.surroundings.Pause([]string{d.rule.Key}) != nil
	switch {
	case d.clusterTime().Before(due.AsTime()):
		d.wakeAtClusterTime(due.AsTime())
	case !isStopped && d.refusal() == nil:
		intent.Look = d.newIntent(assessment).Command
		intent.Look.Would = "look whether something mentions it"
		intent.Look.GetRemoval().Recheck = due
	}
	return intent
}

// isSwitchedOff reports whether the delete is not going to be made as things are.
func (d *pendingDelete) isSwitchedOff() bool { return isSwitchedOff(d.surroundings.Hold(d.under())) }

// isLook reports whether a case's command only looks, and deletes nothing.
func isLook(decided *pb.Case) bool { return ledger.OnlyLooks(tracker.CommandOf(decided)) }
