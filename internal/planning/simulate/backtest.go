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
	// sameBatch is how close in time records must be to be decided on at once, as a watcher's batch is.
	sameBatch = time.Millisecond
	// maxEntries bounds a backtest's report.
	maxEntries = 50_000
)

// Backtest replays history on a virtual clock. Load the state, then Scan the history, then Replay it, and Finish.
type Backtest struct {
	simulation
	// since is when the report begins, and kept is from when on no history has expired.
	since, kept time.Time
	// begin is when the drafts come into force. It is before since for rules that were in force already.
	begin   time.Time
	started bool
	// present holds the facts of the applied rules that have the drafts' names, by their keys.
	present map[string]*pb.Object
	// seen holds the clusters and objects whose first recorded version has been scanned.
	seen map[string]bool
	// lookedUp holds the keys of the pushes that were looked up in their registry at the time.
	lookedUp map[string]bool
	effects
	// gaps holds what each draft has lacked since when, by its key.
	gaps map[string]gap

	// guessed counts the objects whose version at the start has expired from the history.
	guessed int
	// omitted counts the entries that the report has no room for.
	omitted int
	// overtaken counts the objects that went while a draft's delete was waiting.
	overtaken int
}

// NewBacktest returns one from a time on. kept is from when on no history has expired.
func NewBacktest(jobs job.Table, cluster string, drafts []Draft, since, kept time.Time) *Backtest {
	b := &Backtest{
		simulation: newSimulation(jobs, cluster, drafts, since),
		since:      since,
		kept:       kept,
		effects:    newEffects(),
		present:    map[string]*pb.Object{},
		seen:       map[string]bool{},
		lookedUp:   map[string]bool{},
		gaps:       map[string]gap{},
	}
	b.View.LookUps = true
	b.View.WasLookedUp = func(record string, received *timestamppb.Timestamp) bool {
		return b.lookedUp[pushes.Key(&pb.Push{Image: record, Received: received})]
	}
	if since.Before(kept) {
		b.note("The log begins at %s, so it lacks the time from %s until then.", formatTime(kept), formatTime(since))
		b.since = kept
	}
	return b
}

// draftOf returns the draft that takes the place of the rule which a record is about, if there is one.
func (b *Backtest) draftOf(record proto.Message) (Draft, bool) {
	fact, _ := record.(*pb.Object)
	removed, _ := record.(*pb.Removed)
	for _, draft := range b.drafts {
		if fact.GetCluster() == b.cluster.Name && draft.hasName(fact.GetRef()) {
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
	if draft, isDraft := b.draftOf(record); isDraft {
		b.present[draft.Key()], _ = record.(*pb.Object)
	} else if sent.Before(b.kept) {
		b.View.Apply(record)
	}
}

// Scan takes each record of the history once, before the replay.
func (b *Backtest) Scan(record proto.Message, sent time.Time) {
	switch record := record.(type) {
	case *pb.Tag:
		b.lookedUp[pushes.Key(&pb.Push{Image: record.GetImage(), Received: record.GetLookUp().GetAfter()})] = true
	case *pb.Cluster:
		b.scanCluster(record.GetName(), sent)
	case *pb.Object:
		b.scanObject(record, sent)
	}
}

// scanCluster notes a cluster of which nothing is known until well after the start.
func (b *Backtest) scanCluster(name string, sent time.Time) {
	isFirstWord := b.View.Cluster(name).State == nil && !b.seen[name]
	if isFirstWord && sent.After(b.since) && sent.Sub(b.kept) > time.Minute {
		b.note("The log has no word of cluster %s before %s.", name, formatTime(sent))
	}
	b.seen[name] = true
}

// scanObject deals with an object that is older than the history, and whose version at the start has expired. Its next
// version is a better guess for that than that the object was not there.
func (b *Backtest) scanObject(fact *pb.Object, sent time.Time) {
	uid := fact.GetRef().GetUid()
	cluster := b.View.Cluster(fact.GetCluster())
	if b.seen[uid] || !fact.GetCreated().AsTime().Before(b.kept) {
		return
	}
	b.seen[uid] = true
	_, isDraft := b.draftOf(fact)
	if isDraft || cluster.Object(uid) != nil || !cluster.Follows(kinds.KeyOf(fact.GetRef())) {
		return
	}
	b.View.Apply(fact)
	if sent.After(b.since) {
		b.guessed++
	}
}

// beginning returns when the drafts come into force. If they were all applied before the report begins, it is when the
// last of them was, so that graces and brakes stand as they really did.
func (b *Backtest) beginning() time.Time {
	begin := b.kept
	for _, draft := range b.drafts {
		changed := b.present[draft.Key()].GetOptInChanged().AsTime()
		if !draft.hasSpecOf(b.present[draft.Key()]) || changed.After(b.since) {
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
	if _, isDraft := b.draftOf(record); isDraft {
		return
	}
	if tag, ok := record.(*pb.Tag); ok && !b.View.WasLookedUp(tag.GetImage(), pushes.Newest(tag)) {
		tag.LookUp = pushes.NeverLookedUp(tag)
	}
	if !sent.After(b.begin) {
		b.View.Apply(record)
		return
	}
	b.advance(sent)
	b.replay(record)
}

// start applies the drafts.
func (b *Backtest) start() {
	b.started = true
	b.now = b.begin
	for _, draft := range b.drafts {
		fact := draft.fact(b.cluster.Name, b.present[draft.Key()], b.now)
		if inForce := fact.GetOptInChanged().AsTime(); inForce.After(b.now) {
			b.note("%s has been in force since %s. This takes it to be from the start.", draft.Key(), formatTime(inForce))
			fact.OptInChanged = timestamppb.New(b.now)
		}
		b.View.Apply(fact)
	}
	b.Review()
}

// advance decides all that is due before a time.
func (b *Backtest) advance(to time.Time) {
	if !b.started {
		b.start()
	}
	if to.Sub(b.now) < sameBatch {
		return
	}
	for {
		b.decideAllDue(b.carryOut)
		b.trackGaps(false)
		next := b.NextWake(b.cluster)
		if next.IsZero() || next.After(to) {
			break
		}
		b.now = next
	}
	b.now = to
}

// report adds those of some entries that are about a draft, and that are no mere wait.
func (b *Backtest) report(entries ...*pb.Entry) {
	for _, entry := range entries {
		if b.now.Before(b.since) || !b.includesDraft(entry.GetRules()) || entry.GetResult() == ledger.Waiting {
			continue
		}
		if len(b.Entries) == maxEntries {
			b.omitted++
			continue
		}
		entry.Id, entry.Time = "", timestamppb.New(b.now)
		b.Entries = append(b.Entries, entry)
	}
}

// noteWaiting counts an object that has gone while a draft's delete of it was waiting.
func (b *Backtest) noteWaiting(uid string) {
	for _, draft := range b.drafts {
		key := view.Key{Job: draft.Job.Name, UID: view.CaseID(uid, draft.Name)}
		if !b.now.Before(b.since) && b.cluster.Case(key).GetDoom().GetStage() == pb.Doom_STAGE_PENDING {
			b.overtaken++
		}
	}
}

// reportWaiting lists what would be waiting at the end.
func (b *Backtest) reportWaiting() {
	for decided := range b.cluster.Cases() {
		for _, standing := range decided.GetStandings() {
			if standing.GetResult() == ledger.Waiting && b.includesDraft(standing.GetRules()) && len(b.Entries) < maxEntries {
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
	b.advance(now.Add(sameBatch))
	b.trackGaps(true)
	b.reportWaiting()
	if b.overtaken > 0 {
		b.note("%d objects were removed while their delete would still have waited, "+
			"so the log cannot show what would have become of them.", b.overtaken)
	}
	for _, draft := range b.drafts {
		if slices.ContainsFunc(b.rule(draft).Needs, readsReferences) {
			b.note("The log lacks what mentions an object, so %s may have kept some of these. `sexton plan` searches for that.",
				draft.Key())
		}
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
