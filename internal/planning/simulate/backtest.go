package simulate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// together is how close in time records must be to be decided on at once, as a watcher's batch is.
	together = time.Millisecond
	// maxEntries bounds a backtest's report.
	maxEntries = 50_000
)

// Backtest replays history on a virtual clock. Give it the state, then Scan the history, then Replay it, and Finish.
type Backtest struct {
	stage
	since, kept time.Time
	// begin is when the drafts come into force. It is before since for rules that were in force already.
	begin   time.Time
	started bool
	// present holds the facts of the applied rules that have the drafts' names, by their keys.
	present map[string]*pb.Object
	// seen holds the objects whose first recorded version has been scanned, and lookedUp the pushes that were looked up.
	seen, lookedUp map[string]bool
	guessed        int
	workers
	// gaps holds what each draft has lacked since when, by its key.
	gaps    map[string]gap
	omitted int
	// overtaken counts the objects that went while a draft's delete was waiting.
	overtaken int
}

// NewBacktest returns one from a time on. kept is from when on no history has expired.
func NewBacktest(jobs job.Table, cluster string, drafts []Draft, since, kept time.Time) *Backtest {
	b := &Backtest{
		stage: newStage(jobs, cluster, drafts, since), since: since, kept: kept, workers: newWorkers(),
		present: map[string]*pb.Object{}, seen: map[string]bool{}, lookedUp: map[string]bool{}, gaps: map[string]gap{},
	}
	if b.View.LookUps = true; since.Before(kept) {
		b.note("The log begins at %s, so it lacks the time from %s until then.", clock(kept), clock(since))
		b.since = kept
	}
	return b
}

func (b *Backtest) draftOf(record proto.Message) (Draft, bool) {
	fact, _ := record.(*pb.Object)
	removed, _ := record.(*pb.Removed)
	for _, draft := range b.drafts {
		if fact.GetCluster() == b.cluster.Name && draft.names(fact.GetRef()) {
			return draft, true
		}
		if uid := removed.GetObject().GetUid(); uid != "" && uid == b.present[draft.Key()].GetRef().GetUid() {
			return draft, true
		}
	}
	return Draft{}, false
}

// Load takes a record of the state, and when it was sent. One that is older than all history has held throughout.
func (b *Backtest) Load(record proto.Message, sent time.Time) {
	if draft, is := b.draftOf(record); is {
		b.present[draft.Key()], _ = record.(*pb.Object)
	} else if sent.Before(b.kept) {
		b.View.Apply(record)
	}
}

// Scan takes each record of the history once, before the replay.
func (b *Backtest) Scan(record proto.Message, sent time.Time) {
	switch r := record.(type) {
	case *pb.Tag:
		b.lookedUp[pushes.Key(&pb.Push{Image: r.GetImage(), Received: r.GetLookUp().GetAfter()})] = true
	case *pb.Cluster:
		if cluster := b.View.Cluster(r.GetName()); !b.seen[r.GetName()] && cluster.State == nil && sent.After(b.since) && sent.Sub(b.kept) > time.Minute {
			b.note("The log has no word of cluster %s before %s.", r.GetName(), clock(sent))
		}
		b.seen[r.GetName()] = true
	case *pb.Object:
		// Its version at the start has expired. Its next one is a better guess than that it was not there.
		uid, there := r.GetRef().GetUid(), b.View.Cluster(r.GetCluster())
		if _, is := b.draftOf(r); !is && !b.seen[uid] && there.Object(uid) == nil && r.GetCreated().AsTime().Before(b.kept) && there.Follows(kinds.KeyOf(r.GetRef())) {
			if b.View.Apply(r); sent.After(b.since) {
				b.guessed++
			}
		}
		if r.GetCreated().AsTime().Before(b.kept) {
			b.seen[uid] = true
		}
	}
}

// beginning is earlier than since if every draft was in force by then, so that graces and brakes stand as they did.
func (b *Backtest) beginning() time.Time {
	begin := b.kept
	for _, draft := range b.drafts {
		changed := b.present[draft.Key()].GetOptInChanged().AsTime()
		if !draft.isIn(b.present[draft.Key()]) || changed.After(b.since) {
			return b.since
		}
		if changed.After(begin) {
			begin = changed
		}
	}
	return begin
}

// Replay takes each record of the history in turn.
func (b *Backtest) Replay(record proto.Message, sent time.Time) {
	if b.begin.IsZero() {
		b.begin = b.beginning()
	}
	if _, is := b.draftOf(record); is {
		return
	}
	if tag, ok := record.(*pb.Tag); ok && !b.lookedUp[pushes.Key(&pb.Push{Image: tag.GetImage(), Received: pushes.Newest(tag)})] {
		tag.LookUp = &pb.LookUp{After: pushes.Newest(tag), Problem: "it was not looked up at the time"}
	}
	if !sent.After(b.begin) {
		b.View.Apply(record)
		return
	}
	b.advance(sent)
	b.replay(record)
}

// advance decides all that is due before a time.
func (b *Backtest) advance(to time.Time) {
	if !b.started {
		b.started, b.now = true, b.begin
		for _, draft := range b.drafts {
			fact := draft.fact(b.cluster.Name, b.present[draft.Key()], b.now)
			if fact.GetOptInChanged().AsTime().After(b.now) {
				b.note("%s has been in force since %s. This takes it to be from the start.", draft.Key(), clock(fact.GetOptInChanged().AsTime()))
				fact.OptInChanged = timestamppb.New(b.now)
			}
			b.View.Apply(fact)
		}
		b.Review()
	}
	if to.Sub(b.now) < together {
		return
	}
	for ; ; b.now = b.NextWake(b.cluster) {
		b.settle(b.carryOut)
		b.trackGaps(false)
		if next := b.NextWake(b.cluster); next.IsZero() || next.After(to) {
			break
		}
	}
	b.now = to
}

func (b *Backtest) report(entries ...*pb.Entry) {
	for _, entry := range entries {
		switch {
		case b.now.Before(b.since) || !b.concerns(entry.GetRules()) || entry.GetResult() == ledger.Waiting:
		case len(b.Entries) == maxEntries:
			b.omitted++
		default:
			entry.Id, entry.Time, b.Entries = "", timestamppb.New(b.now), append(b.Entries, entry)
		}
	}
}

// noteWaiting counts an object that has gone while a draft's delete of it was waiting.
func (b *Backtest) noteWaiting(uid string) {
	for _, draft := range b.drafts {
		key := view.Key{Job: draft.job.Name, UID: uid + "/" + draft.Name}
		if !b.now.Before(b.since) && b.cluster.Case(key).GetDoom().GetStage() == pb.Doom_STAGE_PENDING {
			b.overtaken++
		}
	}
}

// reportWaiting lists what would be waiting at the end.
func (b *Backtest) reportWaiting() {
	for decided := range b.cluster.Cases() {
		for _, standing := range decided.GetStandings() {
			if standing.GetResult() == ledger.Waiting && b.concerns(standing.GetRules()) && len(b.Entries) < maxEntries {
				b.Entries = append(b.Entries, ledger.ForStanding(decided, standing))
			}
		}
	}
}

// Finish lets the clock run on to a time.
func (b *Backtest) Finish(now time.Time) Report {
	if b.begin.IsZero() {
		b.begin = b.beginning()
	}
	b.advance(now.Add(together))
	b.trackGaps(true)
	if b.reportWaiting(); b.overtaken > 0 {
		b.note("%d objects were removed while their delete would still have waited, so the log cannot show what would have become of them.", b.overtaken)
	}
	for _, draft := range b.drafts {
		if problem := b.rule(draft).Problem; problem != "" {
			b.Unready = errors.Join(b.Unready, fmt.Errorf("%s would not be ready, and so do nothing: %s", draft.Key(), problem))
		}
	}
	if b.guessed > 0 {
		b.note("The log lacks how %d objects began this time, so their next versions were taken for that.", b.guessed)
	}
	if b.omitted > 0 {
		b.note("%d further entries are left out; choose a shorter time.", b.omitted)
	}
	if slices.ContainsFunc(b.Entries, func(entry *pb.Entry) bool { return entry.GetAction() == ledger.Finalize }) {
		b.note("The log lacks whole inventories and the objects in them, so their deletes are not listed one by one.")
	}
	return b.finish()
}
