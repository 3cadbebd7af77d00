package refresh

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file translates between the stored case and what a decision works with. Planners of several releases read each
// other's cases, so the stored form cannot change.

// memory is what a case remembers. A decision changes it, and store makes the next case of it.
type memory struct {
	tracks []*track
	// untracked holds the uses that are not opted in.
	untracked []*use
	// progress is how far the rollout under way has got, or nil if there is none. The stored case calls it the attempt.
	progress *pb.Attempt
	// lastStarted is when the last rollout began.
	lastStarted *timestamppb.Timestamp
	stamps      stamps
	commands    commands
	slots       slots
	writes      writes
	// failed holds the last builds that have stalled or been undone.
	failed []*pb.FailedBuild
	// notices holds the ids of the notices that have been reported.
	notices []string
	// refused holds the refused pushes of images that are no longer opted in.
	refused []*pb.RefusedPush
	// failedProbe is set while the admission policy is not relied on, although it is installed.
	failedProbe *pb.FailedProbe
	// admissionProblem says why the pods may not get their digests at admission, or is "".
	admissionProblem string

	caveats []*pb.Caveat
	// record is a copy of the stored form. It carries along the fields of later releases.
	record *pb.Refresh
}

// isOfLaterRelease reports whether a case has a phase or an action that this release does not know. Such a case is left as
// it is, for a planner that does.
func isOfLaterRelease(stored *pb.Case) bool {
	return slices.ContainsFunc(stored.GetRefresh().GetTracks(), func(t *pb.Track) bool {
		_, knowsPhase := pb.Track_Phase_name[int32(t.GetPhase())]
		runsByUnknownMethod := t.GetPhase() == pb.Track_PHASE_RUNNING && t.GetAction() != "" && methodOf(t.GetAction()) == noMethod
		return !knowsPhase || runsByUnknownMethod
	})
}

// load reads the stored case, which may be nil. The tracks have no uses yet.
func load(in *input, out *output) *memory {
	record := &pb.Refresh{}
	proto.Merge(record, in.stored.GetRefresh())
	m := &memory{
		progress:    record.GetAttempt(),
		lastStarted: in.clock.notAhead(record.GetLastStarted()),
		stamps:      stamps{known: record.GetStamps(), clock: in.clock},
		commands:    commands{in: in, out: out, list: slices.Clone(in.stored.GetCommands()), unconfirmed: record.GetUnconfirmed()},
		slots:       slots{cluster: in.cluster, stored: in.stored, out: out},
		writes:      writes{made: record.GetWrites(), pending: record.GetPendingWrites()},
		failed:      record.GetFailedBuilds(),
		notices:     record.GetNotices(),
		failedProbe: in.admission.failedProbe,
		record:      record,
	}
	if m.progress != nil {
		m.progress.WaitingSince = in.clock.notAhead(m.progress.GetWaitingSince())
		m.progress.TurnChanged = in.clock.notAhead(m.progress.GetTurnChanged())
	}
	for i, stored := range record.GetTracks() {
		standing := &pb.Standing{}
		proto.Merge(standing, standingAt(in.stored, i))
		standing.Since = in.clock.notAhead(standing.GetSince())
		stored.Seen = in.clock.notAhead(stored.GetSeen())
		stored.FirstChange = in.clock.notAhead(stored.GetFirstChange())
		t := &track{Track: stored, state: StateOf(in.stored, i), standing: standing, last: readStanding(standing), wasStored: true}
		m.tracks = append(m.tracks, t)
	}
	return m
}

// store puts the memory into the decision's case. A case that would remember nothing is removed.
func store(out *output, m *memory) policy.Decision {
	if len(m.tracks)+len(m.notices)+len(m.refused) == 0 {
		out.Case = nil
		return out.Decision
	}
	decided, record := out.Case, m.record
	record.Tracks = nil
	for _, t := range m.tracks {
		t.Image = trackName(t.use)
		t.Names = trackNames(t.use)
		t.Phase = phaseOf(t.state)
		record.Tracks = append(record.Tracks, t.Track)
		decided.Standings = append(decided.Standings, t.standing)
	}
	record.Attempt = m.progress
	record.LastStarted = m.lastStarted
	record.Stamps = m.stamps.known
	record.Notices = m.notices
	record.Refused = m.refused
	record.FailedProbe = m.failedProbe
	record.AdmissionProblem = m.admissionProblem
	record.Caveats = m.caveats
	record.FailedBuilds = m.failed
	record.Writes, record.PendingWrites = m.writes.made, m.writes.pending
	record.Unconfirmed = m.commands.unconfirmed
	if !isWritten(m.progress) && m.commands.haveChanged() {
		record.Unconfirmed = m.commands.unconfirmedIfWithdrawn()
	}
	decided.Progress = &pb.Case_Refresh{Refresh: record}
	decided.Commands = m.commands.list
	decided.Occupies = m.slots.occupied
	decided.Awaits = m.slots.awaited
	decided.Parked = m.slots.parked
	return out.Decision
}

// StateOf returns the state of one of a stored case's tracks.
func StateOf(decided *pb.Case, track int) State {
	stored := decided.GetRefresh().GetTracks()[track]
	reason := standingAt(decided, track).GetReason()
	switch phase := stored.GetPhase(); {
	case stored.GetPush() == nil:
		return Idle
	case phase == pb.Track_PHASE_UNSPECIFIED:
		return Open
	case phase == pb.Track_PHASE_RUNNING:
		return runningState(decided.GetRefresh())
	case len(stored.GetSparedPods()) > 0:
		return Spared
	case policy.IsRefusal(reason):
		return Refused
	case reason == ledger.Refreshed:
		return Refreshed
	case ledger.IsStall(reason):
		return Stalled
	default:
		return Ended
	}
}

// runningState returns the state that all running tracks of a stored case are in.
func runningState(record *pb.Refresh) State {
	needsWrite := func(t *pb.Track) bool {
		return t.GetPhase() == pb.Track_PHASE_RUNNING && methodOf(t.GetAction()).writesTemplate
	}
	switch {
	case isWritten(record.GetAttempt()):
		return Rolling
	case slices.ContainsFunc(record.GetTracks(), needsWrite):
		return Writing
	default:
		return Removing
	}
}

func phaseOf(state State) pb.Track_Phase {
	switch {
	case state.isRunning():
		return pb.Track_PHASE_RUNNING
	case state.isSettled():
		return pb.Track_PHASE_SETTLED
	default:
		return pb.Track_PHASE_UNSPECIFIED
	}
}

// standingAt returns the standing of a case's track, or nil.
func standingAt(decided *pb.Case, track int) *pb.Standing {
	if standings := decided.GetStandings(); track < len(standings) {
		return standings[track]
	}
	return nil
}

// afterSimulatedRollout returns a case as a backtest takes it to be once its rollout has ended.
func afterSimulatedRollout(decided *pb.Case) *pb.Case {
	done := proto.CloneOf(decided)
	done.Commands = nil
	done.Occupies = nil
	done.GetRefresh().Attempt = nil
	for i, t := range done.GetRefresh().GetTracks() {
		if StateOf(decided, i).isRunning() {
			t.Phase = phaseOf(Ended)
			done.Standings[i].Result = ledger.Done
			done.Standings[i].Reason = wordingOf(t.GetPush()).reason()
		}
	}
	return done
}

// standingFacts is what a standing tells besides the track's state. The zero value is for a cause that is new.
type standingFacts struct {
	// assessed is set if there is a verdict at all.
	assessed bool
	// waits is set if the verdict is a wait or a hold, so that the ledger still owes a last word.
	waits bool
	// rehearsed is set if a dry run has recorded the actions that it left undone.
	rehearsed bool
	// refused is set if an operator has rejected or dropped the cause.
	refused bool
	// asksOperator is set if an operator is asked for an approval, and askedByRule if it is a rule's mode that asks.
	asksOperator, askedByRule bool
	// awaitsStage is set if an earlier stage holds the push back and may yet let it go, and stageFailed if it will not.
	awaitsStage, stageFailed bool
	// superseded is set if something later has taken the cause's place, which may have brought the same build in.
	superseded bool
	// heldByRule is set if a rule or a mark holds the track back, or if a hold on the store hides whether one would.
	heldByRule bool
	// noPodStale is set if the verdict only describes pods of which none is stale.
	noPodStale bool
	// recordedUnready is set if the ledger's last word is that those pods are not ready.
	recordedUnready bool
	// precededOptIn is set if the push was skipped because it came before the opt-in.
	precededOptIn bool
	// removedForGood is set if the workload was a pod that Sexton has deleted, and that nothing recreates.
	removedForGood bool
	// protected is set if a protection is in the way.
	protected bool
	// forbidden is set if the API server refuses the worker's call.
	forbidden bool
}

func readStanding(standing *pb.Standing) standingFacts {
	result, reason := standing.GetResult(), standing.GetReason()
	facts := standingFacts{
		assessed:        reason != "",
		waits:           result == ledger.Held || result == ledger.Waiting,
		rehearsed:       result == ledger.DryRun,
		refused:         policy.IsRefusal(reason),
		asksOperator:    reason == ledger.AwaitingApproval || reason == ledger.WouldPullHeldImage || reason == ledger.AwaitingStage,
		awaitsStage:     policy.AwaitsStage(standing),
		stageFailed:     reason == ledger.AwaitingStage && !policy.AwaitsStage(standing),
		superseded:      reason == ledger.Superseded,
		askedByRule:     reason == ledger.AwaitingApproval,
		recordedUnready: reason == ledger.NotReady && standing.GetId() != "",
		precededOptIn:   reason == ledger.OptedInAfterPush,
		removedForGood:  reason == ledger.PodRemoved,
		protected:       isMarkedToStay(reason),
		forbidden:       reason == ledger.Forbidden,
	}
	switch reason {
	case ledger.AwaitingApproval, ledger.Paused, ledger.RuleSuspended, ledger.OutsideWindow, ledger.DryRunMode,
		ledger.StoreRestored, ledger.StoreDamaged, ledger.AwaitingStage:
		facts.heldByRule = true
	case ledger.InvalidAnnotation:
		facts.heldByRule = result == ledger.Held
	case ledger.NoPods, ledger.NewerThanPush, ledger.NewerThanChange, ledger.AlreadyCurrent, ledger.Baseline, ledger.NotReady,
		ledger.NextRun:
		facts.noPodStale = true
	}
	return facts
}

// saysTheSame reports whether a verdict would change no more than a standing's message.
func saysTheSame(standing *pb.Standing, verdict *ledger.Verdict) bool {
	return standing.GetResult() == verdict.Result && standing.GetReason() == verdict.Reason
}

// sourcesTrack is the name under which the track of a workload's sources is stored, in the place of an image's name.
const sourcesTrack = "config"

// trackName returns the name under which a use's track is stored, in cases and in commands. Tracks are sorted by it.
func trackName(u *use) string {
	switch u.useKind {
	case ofSources:
		return sourcesTrack
	case ofVersions:
		return imagename.Repository(u.image())
	default:
		return u.image()
	}
}

// compareUses orders uses as their tracks are stored. Two uses of versions can have one name.
func compareUses(a, b *use) int {
	return cmp.Or(cmp.Compare(trackName(a), trackName(b)), slices.Compare(a.names, b.names))
}

func trackNames(u *use) []string {
	switch u.useKind {
	case ofSources:
		return []string{sourcesTrack}
	case ofVersions:
		return u.repositories()
	default:
		return u.names
	}
}

// formerUse returns what a stored track tells of its use: the kind, and the names of an image.
func formerUse(stored *pb.Track) *use {
	if stored.GetImage() == sourcesTrack {
		return &use{useKind: ofSources}
	}
	if stored.GetFollowing() != nil {
		return &use{useKind: ofVersions}
	}
	return &use{useKind: ofImage, names: stored.GetNames()}
}

// useOf returns the use of a stored track, or nil. It finds an image under any of its names, since aliases come and go.
func useOf(uses []*use, stored *pb.Track) *use {
	if stored.GetImage() == sourcesTrack {
		return firstOf(uses, func(u *use) bool { return u.useKind == ofSources })
	}
	if stored.GetFollowing() != nil {
		return firstOf(uses, func(u *use) bool { return u.useKind == ofVersions && u.continues(stored) })
	}
	for _, name := range append([]string{stored.GetImage()}, stored.GetNames()...) {
		if u := useNamed(uses, name); u != nil {
			return u
		}
	}
	return nil
}

// wordingOf returns the wording for a stored cause. Every cause is stored as a push, with a mark if it is anything else.
func wordingOf(cause *pb.Push) wording {
	switch {
	case len(cause.GetChanges()) > 0:
		return changeTrigger{}
	case cause.GetRollback() != nil:
		return rollbackWording{}
	case cause.GetMove() != nil:
		return versionTrigger{}
	default:
		return pushTrigger{}
	}
}

// madeAt returns when a track's cause was made, on the cluster's clock. An earlier release did not store that, so the
// nearest date has to do for its causes.
func madeAt(cause *pb.Push) time.Time {
	switch {
	case cause.GetClusterTime() != nil:
		return cause.GetClusterTime().AsTime()
	case len(cause.GetChanges()) > 0:
		return cause.GetDated().AsTime()
	default:
		return cause.GetReceived().AsTime()
	}
}
