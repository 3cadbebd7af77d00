package refresh

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// keptImageIDs bounds what a track remembers of the old pods.
	keptImageIDs = 16
	// keptWithoutPods is how long a track outlasts the pods of an owner that Sexton does not read. Such an owner may be
	// gone for good, so its verdict stays only long enough to be reported.
	keptWithoutPods = 30 * time.Second
)

// track follows one use of a workload through its causes. It joins what is remembered with what is true now.
type track struct {
	// Track holds the cause, as Push, and what has been learned about it. In this package only stored.go
	// reads or sets its phase.
	*pb.Track
	state State
	use   *use
	// facts is what the trigger has found out about the cause in this decision.
	facts causeFacts
	// standing is the verdict that operators see. last is what it said when the decision began.
	standing *pb.Standing
	last     standingFacts
	// wasStored is set if the track was there before this decision.
	wasStored bool
	// stages holds what the earlier stages say of the cause, once they have been asked in this decision.
	stages *stageWaits
}

func newTrack(u *use) *track {
	return &track{Track: &pb.Track{OptedIn: timestamppb.New(u.since)}, state: Idle, use: u, standing: &pb.Standing{}}
}

// move changes the track's state.
func (t *track) move(on event) { t.state = transition(t.state, on) }

// startOver makes the track follow a new cause, of which nothing has been said yet.
func (t *track) startOver(remembered *pb.Track) {
	t.Track = remembered
	t.standing = &pb.Standing{}
	t.last = standingFacts{}
	t.stages = nil
	t.move(triggered)
}

// needsFinalEntry reports whether the ledger shows the cause as under way, waiting or held.
func (t *track) needsFinalEntry() bool { return t.state.isRunning() || t.last.waits }

// forgetVerdict makes the next verdict count as news, so that it gets its own ledger entry even if it is the same.
func (t *track) forgetVerdict() { t.standing.Reason = "" }

func (t *track) standingSince() time.Time { return t.standing.GetSince().AsTime() }

// seenAt returns when the planner first saw the cause. An earlier release did not store that.
func (t *track) seenAt() time.Time {
	if t.GetSeen() == nil {
		return t.Push.GetReceived().AsTime()
	}
	return t.GetSeen().AsTime()
}

// method returns how a running track is being refreshed.
func (t *track) method() *method { return methodOf(t.GetAction()) }

// pinsDigest reports whether a running track's write pins the digest of its push.
func (t *track) pinsDigest() bool {
	return t.method().pinsDigest || t.method() == bySetImage && t.Push.GetMove().GetPins()
}

func (t *track) describe() string { return describeCause(t.Push) }

func (t *track) stalePods() []podUse {
	return filter(t.use.pods, func(pod podUse) bool { return t.use.trigger.isStale(t, pod) })
}

func (t *track) hasStalePod() bool {
	return slices.ContainsFunc(t.use.pods, func(pod podUse) bool { return t.use.trigger.isStale(t, pod) })
}

// noteOldImages remembers what stale pods run, so that a later pod on the same image is not taken for a newer one.
func (t *track) noteOldImages(stale []podUse) {
	for _, pod := range stale {
		for _, container := range pod.containers {
			id := container.GetImageId()
			if id != "" && !slices.Contains(t.OldImageIds, id) && len(t.OldImageIds) < keptImageIDs {
				t.OldImageIds = append(t.OldImageIds, id)
			}
		}
	}
}

// running returns the tracks that take part in the rollout.
func running(tracks []*track) []*track {
	return filter(tracks, func(t *track) bool { return t.state.isRunning() })
}

// newest returns the track with the latest cause. A command or an entry that is for several tracks names that cause.
func newest(tracks []*track) *track {
	return slices.MaxFunc(tracks, func(a, b *track) int { return a.Push.GetReceived().AsTime().Compare(b.Push.GetReceived().AsTime()) })
}

// rulesOf returns each rule of some tracks once.
func rulesOf(tracks []*track) []*Rule {
	var all []*Rule
	for _, t := range tracks {
		for _, rule := range t.use.rules {
			if !slices.Contains(all, rule) {
				all = append(all, rule)
			}
		}
	}
	return all
}

// followCauses brings the tracks in line with what the workload has opted in for, and has each trigger look for news.
func followCauses(in *input, out *output, m *memory) {
	// Somebody else's write of the template has overtaken the rollout.
	hasNewForeign := m.stamps.note(in.lastStamp(), m.progress, m.lastStarted.AsTime())
	if hasNewForeign {
		for _, t := range running(m.tracks) {
			t.move(takenBack)
		}
	}
	m.tracks, m.untracked = matcher{in, out}.match(m.tracks)
	m.writes.catchUp(in, m.progress)
	takeUndos(in, out, m)
	past := m.history(in)
	past.hasNewForeign = hasNewForeign
	for _, t := range m.tracks {
		dropHealedRollback(in, past, t)
		t.facts = t.use.trigger.follow(in, out, past, t)
		t.standing.Rules = t.use.ruleKeys()
	}
}

func (m *memory) history(in *input) history {
	outcome := m.commands.writeOutcome()
	return history{
		lastStarted:     m.lastStarted.AsTime(),
		stamps:          m.stamps,
		tracks:          m.tracks,
		writes:          m.writes,
		showsWrite:      m.progress != nil && (isWritten(m.progress) || in.hasStamp(m.progress.GetStamp())),
		mayShowWrite:    m.commands.write() != nil && (outcome.Outcome == nil || outcome.isDone()),
		pinContradicted: outcome.foundTagMoved(),
	}
}

// matcher gives each stored track its use, and each use that is opted in a track.
type matcher struct {
	in  *input
	out *output
}

// match returns the tracks in their stored order, and the uses that have none. A track that is dropped forgets that its
// cause is used up, so one is kept for as long as its image may still be the workload's.
func (m matcher) match(stored []*track) (tracks []*track, untracked []*use) {
	var uses []*use
	if !m.in.isGone() {
		uses = m.in.optIn().uses()
	}
	for _, t := range stored {
		m.findUse(t, uses)
		if t.use != nil && t.use.optedIn {
			tracks = addTrack(tracks, t)
		} else if t.needsFinalEntry() {
			m.out.report(t, ledger.Say(ledger.Skipped, ledger.NoLongerWanted,
				"the workload is gone, no longer uses %s, or is no longer opted in", t.Push.GetImage()))
		}
	}
	for _, u := range uses {
		hasTrack := slices.ContainsFunc(tracks, func(t *track) bool { return t.use == u })
		if !u.optedIn {
			untracked = append(untracked, u)
		} else if !hasTrack {
			tracks = append(tracks, newTrack(u))
		}
	}
	slices.SortFunc(tracks, func(a, b *track) int { return compareUses(a.use, b.use) })
	return tracks, untracked
}

// findUse leaves a track without a use if the workload no longer has its image or its sources.
func (m matcher) findUse(t *track, uses []*use) {
	t.use = useOf(uses, t.Track)
	noteDeletedRules(m.in, t)
	switch {
	case t.use != nil:
	case t.GetFollowing() == nil:
		t.use = m.useBetweenPods(t)
	case awaitsDeletedRules(m.out, t):
		t.use = formerVersionUse(uses, t.Track)
	}
	if t.use != nil && !t.use.optedIn && awaitsDeletedRules(m.out, t) {
		t.use.optedIn = true
		t.use.strategy = Auto
	}
}

// useBetweenPods stands in for a use that only the pods show, while there are none. That is an injected sidecar, or
// anything of an owner that Sexton does not read. It returns nil if the track is to be dropped.
func (m matcher) useBetweenPods(t *track) *use {
	if len(m.in.Pods) > 0 || m.in.isGone() || m.in.startsRuns() || len(t.GetNames()) == 0 {
		return nil
	}
	u := formerUse(t.Track)
	// The template has moved on from that tag. Without this, one that is scaled to zero would gain a track with each move.
	hasMovedOn := func(c *pb.Container) bool { return len(u.names) > 0 && u.isOfRepository(c.GetTag()) }
	if slices.ContainsFunc(m.in.spec().GetContainers(), hasMovedOn) {
		return nil
	}
	if m.in.spec() != nil {
		// The template lists every source, so only an image can come back with the next pod.
		if len(u.names) > 0 {
			optIn := m.in.optIn()
			u.terms = optIn.imageTerms(optIn.rulesInScope(), u.names)
		}
		return u
	}
	if !t.state.isRunning() && !m.in.clock.now.Before(t.standingSince().Add(keptWithoutPods)) {
		return nil
	}
	u.optedIn = true
	u.rules = filter(m.in.Rules, func(rule *Rule) bool { return slices.Contains(t.standing.GetRules(), rule.Key) })
	return u
}

// addTrack adds a track. A new alias can give two tracks the same use, and then the one with the newer push stays.
func addTrack(tracks []*track, t *track) []*track {
	i := slices.IndexFunc(tracks, func(other *track) bool { return other.use == t.use })
	if i < 0 {
		return append(tracks, t)
	}
	if t.Push != nil && newer(t.Push, tracks[i].Push) {
		tracks[i] = t
	}
	return tracks
}
