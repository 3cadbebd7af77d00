package refresh

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxSources bounds what a track remembers, and namedChanges how many of them a message names.
	maxSources   = 500
	namedChanges = 5
)

// change is news of one source.
type change struct {
	source, hash string
	// at is when the watcher saw it, and made when it was made.
	at, made time.Time
}

// followChanges is followPush for the config track. A refresh that has just begun is not superseded, so that a source
// which flaps cannot keep it from being written.
func (d *decision) followChanges(t *track) {
	limits := t.use.limits()
	if until := d.memory.GetLastStarted().AsTime().Add(max(limits.cooldown, limits.debounce)); t.Phase == running && d.now.Before(until) {
		d.plan.Wake(until)
	} else if d.spec() != nil || len(d.Pods) > 0 {
		for _, news := range d.readSources(t) {
			d.takeChange(t, news)
		}
	}
	t.Names, t.arrival, t.standing.Rules = t.use.names, arrival{Push: t.Push}, t.use.ruleKeys()
}

// followedSources returns those that the pods read, and those that Reloader's annotations name.
func (d *decision) followedSources() []string {
	all, reloader, namespace := slices.Clone(d.sources()), d.reloader(), d.Ref.GetNamespace()
	for _, kind := range []string{kinds.ConfigMap.Name, kinds.Secret} {
		if !reloader.NamesAny(kind) {
			continue
		}
		for fact := range d.cluster.OfKindIn(kind, namespace) {
			if name := fact.GetRef().GetName(); reloader.Names(kind, name) {
				all = append(all, kinds.Source(kind, namespace, name))
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// readSources brings a track's memory up to date, and returns what has changed, oldest first. One that is missing is
// remembered as it was, so it counts as changed if it comes back with other contents.
func (d *decision) readSources(t *track) (changes []change) {
	followed, reloader, before := d.followedSources(), d.reloader(), t.GetSources()
	t.Sources = map[string]*pb.Contents{}
	for _, source := range followed[:min(len(followed), maxSources)] {
		fact := d.cluster.Named(kinds.SplitSource(source))
		now, former := fact.GetContents(), before[source]
		if now == nil {
			continue
		}
		if t.Sources[source] = now; !d.reloadsFor(fact) {
			continue
		}
		switch changed := now.GetChanged().AsTime(); {
		case former == nil && d.isAfterOptIn(t, now), former != nil && now.GetChanged() != nil && !changed.Equal(former.GetChanged().AsTime()):
			changes = append(changes, d.dateByStamp(change{source, now.GetHash(), changed, now.GetDated().AsTime()}, former.GetChanged()))
		case former != nil && former.GetKeyId() == now.GetKeyId() && former.GetHash() != now.GetHash():
			remade := later(fact.GetOptInChanged().AsTime(), now.GetDated().AsTime())
			changes = append(changes, d.dateByStamp(change{source, now.GetHash(), remade, remade}, former.GetChanged()))
		}
	}
	for _, source := range slices.Sorted(maps.Keys(before)) {
		kind, _, name := kinds.SplitSource(source)
		if t.Sources[source] == nil && len(t.Sources) < maxSources && (slices.Contains(followed, source) || reloader.Names(kind, name)) {
			t.Sources[source] = before[source]
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })
	return changes
}

// isAfterOptIn reports whether a source that a track has not seen before has changed since the opt-in. A date that is
// still to come is from a clock that has been put back since.
func (d *decision) isAfterOptIn(t *track, contents *pb.Contents) bool {
	dated := contents.GetDated().AsTime()
	return dated.After(t.use.since) && (!d.isToCome(dated) || d.isToCome(t.use.since))
}

// takeChange makes a change the track's push. It joins one that still waits, and so adds nothing to the ledger.
func (d *decision) takeChange(t *track, news change) {
	at := later(news.at, t.Push.GetReceived().AsTime().Add(time.Microsecond))
	push := &pb.Push{
		Id: d.changeID(news), Image: news.source,
		Received: timestamppb.New(at), Dated: timestamppb.New(later(news.made, earlier(t.Push.GetDated().AsTime(), news.at))),
		ClusterTime: timestamppb.New(later(d.onClusterClock(news.made), earlier(madeAt(t.Push), d.clusterNow()))),
	}
	related := t.standing.GetReason() == "" || t.unfinished() || d.now.Before(t.seenAt().Add(t.use.limits().debounce))
	if t.Push != nil && t.Phase == open && related {
		push.Changes = slices.DeleteFunc(slices.Clone(t.Push.GetChanges()), func(source string) bool { return source == news.source })
	} else {
		if t.unfinished() {
			d.stand(t, ledger.Say(ledger.Skipped, ledger.Superseded, "%s changed before this refresh was finished", news.source))
		}
		streak := t.GetStreak() + 1
		if !d.now.Before(d.memory.GetLastStarted().AsTime().Add(2 * max(t.use.limits().cooldown, t.use.limits().debounce))) {
			streak = 0
		}
		t.Track = &pb.Track{
			Image: configTrack, OptedIn: t.GetOptedIn(), Sources: t.GetSources(), FirstChange: timestamppb.New(d.now), Streak: streak,
		}
		t.standing = &pb.Standing{}
	}
	push.Changes = append(push.Changes[max(0, len(push.Changes)+1-namedChanges):], news.source)
	t.Push, t.Seen = push, timestamppb.New(d.now)
}

// settlesAt returns until when a push or a change waits for a further one. Changes that keep coming are not waited for
// longer than a cooldown.
func (d *decision) settlesAt(t *track) time.Time {
	limits := t.use.limits()
	quiet, first := t.seenAt().Add(limits.debounce), t.GetFirstChange().AsTime()
	switch latest := first.Add(max(limits.cooldown, 2*limits.debounce)); {
	case t.Push.GetDigest() != "":
		return time.Time{}
	case !isChange(t.Push):
		return quiet
	case latest.Before(quiet):
		quiet = latest
	}
	return later(quiet, first.Add(d.reloader().Pause))
}
