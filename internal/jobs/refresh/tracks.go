package refresh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// followImages brings the tracks in line with the images in use and their current pushes. A track that is dropped
// forgets that its push is used up, so one is kept for as long as its image may still be the workload's.
func (d *decision) followImages() {
	var uses []*use
	if d.Namespace != nil {
		uses = d.uses()
	}
	for i, stored := range d.memory.GetTracks() {
		t := &track{Track: stored, standing: &pb.Standing{}, stored: true}
		if standings := d.before.GetStandings(); i < len(standings) {
			proto.Merge(t.standing, standings[i])
		}
		t.Seen, t.FirstChange, t.standing.Since = d.notAhead(t.GetSeen()), d.notAhead(t.GetFirstChange()), d.notAhead(t.standing.GetSince())
		if t.use = useOf(uses, stored); t.use == nil {
			t.use = d.useBetweenPods(t)
		}
		d.noteDeletedRules(t)
		if t.use != nil && !t.use.optedIn && d.awaitsDeletedRules(t) {
			t.use.optedIn, t.use.strategy = true, Auto
		}
		if t.use != nil && t.use.optedIn {
			d.keep(t)
		} else if t.unfinished() {
			d.stand(t, ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "the workload is gone, no longer uses %s, or is no longer opted in", t.Push.GetImage()))
		}
	}
	for _, u := range uses {
		if u.optedIn {
			d.keep(&track{Track: &pb.Track{OptedIn: timestamppb.New(u.since)}, standing: &pb.Standing{}, use: u})
		} else {
			d.untracked = append(d.untracked, u)
		}
	}
	slices.SortFunc(d.tracks, func(a, b *track) int { return cmp.Compare(a.GetImage(), b.GetImage()) })
	for _, t := range d.tracks {
		if t.use.isConfig() {
			d.followChanges(t)
		} else {
			d.followPush(t)
		}
	}
}

// useOf finds a track's image under any of its names, since aliases come and go.
func useOf(uses []*use, t *pb.Track) *use {
	for _, name := range append([]string{t.GetImage()}, t.GetNames()...) {
		if u := useNamed(uses, name); u != nil {
			return u
		}
	}
	return nil
}

func useNamed(uses []*use, name string) *use {
	if i := slices.IndexFunc(uses, func(u *use) bool { return hasName(u.names, name) }); i >= 0 {
		return uses[i]
	}
	return nil
}

// keep adds a track. Of two for the same use, the one with the newer push stays.
func (d *decision) keep(t *track) {
	t.Image = t.use.image()
	if i := slices.IndexFunc(d.tracks, func(other *track) bool { return other.use == t.use }); i < 0 {
		d.tracks = append(d.tracks, t)
	} else if t.Push != nil && newer(t.Push, d.tracks[i].Push) {
		d.tracks[i] = t
	}
}

// useBetweenPods stands in for an image that only the pods name, such as an injected sidecar or any image of an
// owner that Sexton does not read, while there are none. It returns nil if the track has no future.
func (d *decision) useBetweenPods(t *track) *use {
	if len(d.Pods) > 0 || d.Namespace == nil || len(t.GetNames()) == 0 {
		return nil
	}
	u := &use{names: t.GetNames()}
	if d.spec() != nil {
		u.terms = d.termsFor(d.rulesInScope(), u.names)
		return u
	}
	// Such an owner may be gone for good. Its verdict stays only long enough to be reported.
	if until := t.standing.GetSince().AsTime().Add(linger); t.Phase != running && !d.now.Before(until) {
		return nil
	}
	u.optedIn = true
	for _, rule := range d.Rules {
		if slices.Contains(t.standing.GetRules(), rule.Key) {
			u.rules = append(u.rules, rule)
		}
	}
	return u
}

// betweenPods reports whether the use is one from useBetweenPods.
func (u *use) betweenPods() bool { return len(u.template)+len(u.pods) == 0 }

func (d *decision) followPush(t *track) {
	current := currentPushes(d.cluster, t.use.names)
	news, afterOptIn := t.lastNews(current), false
	if news != nil {
		afterOptIn = d.dateOptIn(t, news)
		news = d.vet(t, news)
	}
	if news != nil && t.isNews(news) {
		if t.unfinished() {
			d.stand(t, ledger.Say(ledger.Skipped, ledger.Superseded, "push %s came before this one was finished", news.GetId()))
		}
		push := proto.CloneOf(news)
		push.ClusterTime = timestamppb.New(d.datePush(push, afterOptIn))
		t.Track = &pb.Track{
			Image: t.GetImage(), OptedIn: t.GetOptedIn(), Push: push, Seen: timestamppb.New(d.now),
			Refused: t.GetRefused(), PollTypo: t.GetPollTypo(),
		}
		t.standing = &pb.Standing{}
		t.noteEarlier(current)
	} else {
		t.noteEarlier(slices.DeleteFunc(current, t.isNews))
	}
	t.Names = t.use.names
	t.arrival = arrival{superseded: pushedDigests(d.cluster, t.use.names)}
	d.consult(t)
	t.arrival.Push, t.arrival.oldImageIDs = t.Push, t.GetOldImageIds()
	if !pinnable(t.Push) {
		t.arrival.superseded = nil // the tag may have come back to any of them
	}
	// The registry can refute an old push before it is pinned. Without it, a build that came after the push must not be undone.
	lookUp := d.cluster.View.Tag(t.Push.GetImage()).GetLookUp()
	t.arrival.mayBeOvertaken = t.GetReached() && (!d.cluster.View.LookUps || lookUp.GetDigest() == "")
	t.standing.Rules = t.use.ruleKeys()
}

func (t *track) isNews(push *pb.Push) bool { return pushes.CompareToTrack(push, t.Track) > 0 }

// lastNews returns the last of the pushes that came after the track's own, or nil.
func (t *track) lastNews(current []*pb.Push) (last *pb.Push) {
	for _, push := range current {
		if t.isNews(push) && (last == nil || pushes.TakenAt(push).After(pushes.TakenAt(last))) {
			last = push
		}
	}
	return last
}

// noteEarlier records that these pushes did not come after the track's own, whatever their dates say.
func (t *track) noteEarlier(earlier []*pb.Push) {
	if t.Push == nil {
		return
	}
	received := map[string]*timestamppb.Timestamp{}
	maps.Copy(received, t.GetEarlierPushes().GetReceived())
	for _, push := range earlier {
		name := push.GetImage()
		if name != t.Push.GetImage() && push.GetReceived().AsTime().After(received[name].AsTime()) {
			received[name] = push.GetReceived()
		}
	}
	t.EarlierPushes = &pb.EarlierPushes{Received: received}
}

// dateOptIn reports whether the planner knew of a track's opt-in before it knew of a push. That order then holds, whatever
// their dates say.
func (d *decision) dateOptIn(t *track, push *pb.Push) (before bool) {
	switch {
	case !t.stored:
		return false
	case !hasName(t.Names, push.GetImage()): // A new alias is an opt-in to that name.
		t.OptedIn = timestamppb.New(later(t.GetOptedIn().AsTime(), d.aliasesChanged()))
		return false
	default:
		t.OptedIn = timestamppb.New(earlier(t.GetOptedIn().AsTime(), pushes.TakenAt(push)))
		return true
	}
}

func (w *Workload) aliasesChanged() (last time.Time) {
	for _, rule := range w.rulesInScope() {
		if len(rule.Aliases) > 0 {
			last = later(last, rule.Changed)
		}
	}
	return last
}

// unfinished reports whether the ledger has left this push waiting for a last word.
func (t *track) unfinished() bool {
	return t.Phase == running || t.standing.GetResult() == ledger.Held || t.standing.GetResult() == ledger.Waiting
}
