package refresh

import (
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxSources bounds how many sources a track remembers.
	maxSources = sourcekeys.MaxSources
	// namedChanges bounds how many changed sources a message names.
	namedChanges = 5
	// contentsIDLength is how much of a change's id identifies the contents.
	contentsIDLength = 10
)

var sourceKinds = []string{kinds.ConfigMap.Name, kinds.Secret}

func (changeTrigger) follow(in *input, out *output, past history, t *track) causeFacts {
	f := changeFollower{in: in, out: out, past: past, track: t, limits: t.use.limits(), keys: in.optIn().keyChoice(t.use.rules)}
	followed := followedSources(in)
	// A refresh that has just begun is not superseded, so that a source which flaps cannot keep it from being written.
	hasJustBegun := t.state.isRunning() && out.waitsUntil(past.lastStarted.Add(f.pace()))
	if knowsSources := in.spec() != nil || len(in.Pods) > 0; knowsSources && !hasJustBegun {
		for _, news := range f.readSources(followed) {
			f.take(news)
		}
	}
	facts := causeFacts{notices: append(reloadNotices(in, t, followed), f.keys.notices()...)}
	if t.state != Idle {
		facts.overtaken = f.overtaken()
		facts.quietAt = f.quietAt()
	}
	return facts
}

// followedSources returns the sources that the pods read, and those that Reloader's annotations name, sorted.
func followedSources(in *input) []string {
	all := slices.Clone(in.sources())
	reloader := in.optIn().reloader()
	namespace := in.Ref.GetNamespace()
	for _, kind := range sourceKinds {
		if !reloader.NamesAny(kind) {
			continue
		}
		for fact := range in.cluster.OfKindIn(kind, namespace) {
			if name := fact.GetRef().GetName(); reloader.Names(kind, name) {
				all = append(all, kinds.Source(kind, namespace, name))
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// change is news of one source.
type change struct {
	source, hash string
	// seen is when the watcher saw it, and made when it was made.
	seen, made time.Time
}

// changeFollower compares a workload's sources with what its track remembers of them.
type changeFollower struct {
	in     *input
	out    *output
	past   history
	track  *track
	limits limits
	keys   keyChoice
}

// pace is the least time between two reloads.
func (f changeFollower) pace() time.Duration { return max(f.limits.cooldown, f.limits.debounce) }

// readSources brings the track's memory up to date, and returns what has changed, oldest first.
func (f changeFollower) readSources(followed []string) (changes []change) {
	before := f.track.GetSources()
	f.track.Sources = map[string]*pb.Contents{}
	for _, source := range followed[:min(len(followed), maxSources)] {
		fact := f.in.cluster.Named(kinds.SplitSource(source))
		if fact.GetContents() == nil {
			continue
		}
		found := f.look(source, fact, before[source])
		f.track.Sources[source] = found.contents
		if found.hasChanged && f.in.optIn().reloadsFor(fact) {
			changes = append(changes, f.dateByStamp(found.news, before[source]))
		}
	}
	f.rememberMissing(before, followed)
	slices.SortStableFunc(changes, func(a, b change) int { return a.seen.Compare(b.seen) })
	return changes
}

// compare tells whether a source has changed. The former contents are nil if the track has not seen the source before.
func (f changeFollower) compare(source string, fact *pb.Object, former *pb.Contents) (news change, hasChanged bool) {
	now := fact.GetContents()
	news = change{source: source, hash: now.GetHash(), seen: now.GetChanged().AsTime(), made: now.GetDated().AsTime()}
	switch {
	case former == nil:
		return news, f.isAfter(news.made, f.track.use.since)
	case now.GetChanged() != nil && !news.seen.Equal(former.GetChanged().AsTime()):
		return news, true
	}
	// The watcher has seen no edit, but the source may have been made again. Hashes compare only under the same key.
	news.seen = later(fact.GetOptInChanged().AsTime(), news.made)
	news.made = news.seen
	return news, former.GetKeyId() == now.GetKeyId() && former.GetHash() != now.GetHash()
}

// isAfter reports whether a source's date is after that of an opt-in. A date that is still to come is from a clock that
// has been put back since, so it counts only if the opt-in's date is from that clock too.
func (f changeFollower) isAfter(dated, optedIn time.Time) bool {
	return dated.After(optedIn) && (!f.in.clock.isToCome(dated) || f.in.clock.isToCome(optedIn))
}

// rememberMissing keeps what a missing source held, so that it counts as changed if it comes back with other contents.
func (f changeFollower) rememberMissing(before map[string]*pb.Contents, followed []string) {
	remembered := f.track.Sources
	for _, source := range slices.Sorted(maps.Keys(before)) {
		if remembered[source] != nil || len(remembered) >= maxSources {
			continue
		}
		kind, _, name := kinds.SplitSource(source)
		if slices.Contains(followed, source) || f.in.optIn().reloader().Names(kind, name) {
			remembered[source] = before[source]
		}
	}
}

// take makes a change the track's cause. It joins a cause that still waits, and then adds nothing to the ledger.
func (f changeFollower) take(news change) {
	t, now := f.track, f.in.clock.now
	cause := f.asCause(news)
	isRecent := now.Before(t.seenAt().Add(f.limits.debounce))
	if t.state == Open && (!t.last.assessed || t.last.waits || isRecent) {
		cause.Changes = filter(t.Push.GetChanges(), func(source string) bool { return source != news.source })
	} else {
		f.startOver(news)
	}
	tooMany := max(0, len(cause.Changes)+1-namedChanges)
	cause.Changes = append(cause.Changes[tooMany:], news.source)
	t.Push = cause
	t.Seen = timestamppb.New(now)
}

// startOver gives the track's cause its last word, and counts how many changes in a row have come right after a reload.
func (f changeFollower) startOver(news change) {
	t, now := f.track, f.in.clock.now
	if t.needsFinalEntry() {
		f.out.report(t, ledger.Say(ledger.Skipped, ledger.Superseded, "%s changed before this refresh was finished", news.source))
	}
	streak := int32(0)
	if now.Before(f.past.lastStarted.Add(2 * f.pace())) {
		streak = t.GetStreak() + 1
	}
	t.startOver(&pb.Track{OptedIn: t.GetOptedIn(), Sources: t.GetSources(), FirstChange: timestamppb.New(now), Streak: streak})
}

// asCause returns a change in the form in which a track stores it. Its dates come after those of the former cause,
// unless those are still to come.
func (f changeFollower) asCause(news change) *pb.Push {
	former, clock := f.track.Push, f.in.clock
	received := later(news.seen, former.GetReceived().AsTime().Add(time.Microsecond))
	dated := later(news.made, earlier(former.GetDated().AsTime(), news.seen))
	inCluster := later(clock.onClusterClock(news.made), earlier(madeAt(former), clock.clusterNow()))
	return &pb.Push{
		Id:          f.changeID(news),
		Image:       news.source,
		Received:    timestamppb.New(received),
		Dated:       timestamppb.New(dated),
		ClusterTime: timestamppb.New(inCluster),
	}
}

// changeID begins with what identifies the contents, so that a stamp tells which contents it was for.
func (f changeFollower) changeID(news change) string {
	unique := ledger.ID(f.in.cluster.Name, news.source, news.hash, news.seen.Format(time.RFC3339Nano))
	return f.contentsID(news) + unique[contentsIDLength:]
}

func (f changeFollower) contentsID(news change) string {
	return ledger.ID(f.in.cluster.Name, news.source, news.hash)[:contentsIDLength]
}

// dateByStamp dates a change by the foreign refresh that was made for it, if there is one. The watcher takes an edit for
// new if it has not seen it and the API server has no date for it, as after the removal of a key.
func (f changeFollower) dateByStamp(news change, former *pb.Contents) change {
	stamps := f.past.stamps
	wasRefreshedFor := strings.HasPrefix(stamps.foreignCause(), f.contentsID(news))
	if wasRefreshedFor && former.GetChanged().AsTime().Before(stamps.foreignTime()) {
		news.made = earlier(news.made, stamps.foreignTime())
	}
	return news
}

// overtaken says that a foreign refresh came after the track's change, or returns nil.
func (f changeFollower) overtaken() *ledger.Verdict {
	stamps := f.past.stamps
	if !stamps.hasForeign() || f.track.Push.GetDated().AsTime().After(stamps.foreignTime()) {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.Superseded, "a refresh of %s, which this store has no record of, has covered %s",
		stamps.describeForeign(), f.track.describe())
}

// quietAt returns until when the track's change waits for a further one. Changes that keep coming are not waited for
// longer than a cooldown, but Reloader's pause always holds.
func (f changeFollower) quietAt() time.Time {
	first := f.track.GetFirstChange().AsTime()
	afterLast := f.track.seenAt().Add(f.limits.debounce)
	atLatest := first.Add(max(f.limits.cooldown, 2*f.limits.debounce))
	return later(earlier(afterLast, atLatest), first.Add(f.in.optIn().reloader().Pause))
}
