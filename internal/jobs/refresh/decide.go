package refresh

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	open    = pb.Track_PHASE_UNSPECIFIED
	running = pb.Track_PHASE_RUNNING
	settled = pb.Track_PHASE_SETTLED
)

// decision is the working state of one call of Decide.
type decision struct {
	*Workload
	cluster *view.Cluster
	now     time.Time

	// before is the stored case, or nil. The plan's case is a copy of it that is changed as the decision goes on.
	before *pb.Case
	plan   policy.Decision
	memory *pb.Refresh
	tracks []*track
	// untracked holds the uses that are not opted in.
	untracked []*use
}

// track joins what is remembered of an image with what is true of it now.
type track struct {
	*pb.Track
	standing *pb.Standing
	use      *use
	arrival  arrival
	// stored is set if the track was there before this decision.
	stored bool
}

func newDecision(cluster *view.Cluster, w *Workload, now time.Time) *decision {
	key := view.Key{Job: JobName, UID: w.Ref.GetUid()}
	d := &decision{Workload: w, cluster: cluster, now: now, before: cluster.Case(key), memory: &pb.Refresh{}}
	d.plan.Case = &pb.Case{Cluster: cluster.Name, Key: key.Proto(), Subject: w.Ref, Serial: d.before.GetSerial()}
	d.plan.Case.Commands = slices.Clone(d.before.GetCommands())
	proto.Merge(d.memory, d.before.GetRefresh())
	d.memory.LastStarted = d.notAhead(d.memory.GetLastStarted())
	if attempt := d.attempt(); attempt != nil {
		attempt.WaitingSince, attempt.TurnChanged = d.notAhead(attempt.GetWaitingSince()), d.notAhead(attempt.GetTurnChanged())
	}

	d.noteStamp()
	d.followImages()
	return d
}

func decide(cluster *view.Cluster, w *Workload, now time.Time) policy.Decision {
	d := newDecision(cluster, w, now)
	d.noteWrite()
	d.noteRemovals()
	d.reopenOutdated()
	d.reopenTakenBack()
	d.reopenSpared()
	d.dropMovedPins()
	if due := d.assess(); len(due) > 0 {
		d.start(due)
	}
	d.advance()
	d.reportNotices()
	return d.finish()
}

// assess gives each open track its standing, and returns those whose refresh is due.
func (d *decision) assess() (due []*track) {
	for _, t := range d.tracks {
		switch {
		case t.Push == nil || t.Phase == running:
		case t.Phase == settled:
			d.reviewRefreshed(t)
		case optedInAfter(t, t.Push) && !t.arrival.baseline:
			d.standQuietly(t, ledger.Say(ledger.Skipped, ledger.OptedInAfterPush, "the push came before the workload opted in; announce it again with --force"))
			d.askToCompare(t, t.use.pods)
		case d.isDue(t):
			due = append(due, t)
		}
	}
	return due
}

func (d *decision) isDue(t *track) bool {
	stale := t.arrival.stalePods(t.use)
	// A pod from before the push is reason enough. Where only digests speak, the registry has its say first.
	byAge := !t.arrival.isBaseline() && slices.ContainsFunc(stale, func(pod podUse) bool { return olderThan(pod.Object, t.Push) })
	if !byAge && d.askToCompare(t, t.use.pods) {
		return false
	}
	if verdict := d.nothingToDo(t.use, t.arrival); verdict != nil {
		t.Reached = t.GetReached() || verdict.Reason == ledger.AlreadyCurrent
		d.standIdle(t, verdict)
		return false
	}
	if verdict := d.overtaken(t); verdict != nil {
		t.Phase = settled
		d.stand(t, verdict)
		return false
	}
	t.noteOldImages(stale)
	action, skip := d.method(t.use, t.Push)
	if skip != nil {
		if problem := d.cluster.View.Tag(t.Push.GetImage()).GetLookUp().GetProblem(); problem != "" && t.Push.GetDigest() == "" && skip.Reason != ledger.Protected {
			skip = ledger.Say(skip.Result, skip.Reason, "%s (its digest was not found: %s)", skip.Message, problem)
		}
		d.stand(t, skip)
		d.askToCompare(t, t.use.pods)
		return false
	}
	if d.holdIfStalled(t) {
		return false
	}
	if hold := d.hold(t); hold != nil {
		if hold.Result == ledger.DryRun && t.standing.GetResult() != ledger.DryRun {
			d.rehearse(t, action)
		}
		d.stand(t, hold)
		return false
	}
	limits := t.use.limits()
	if until := d.memory.GetLastStarted().AsTime().Add(limits.cooldown); limits.cooldown > 0 && d.now.Before(until) {
		d.plan.Wake(until)
		d.stand(t, ledger.Say(ledger.Waiting, ledger.Cooldown, "the cooldown lasts until %s", until.UTC().Format(time.RFC3339)))
		return false
	}
	if until := d.settlesAt(t); d.now.Before(until) {
		d.plan.Wake(until)
		d.standQuietly(t, ledger.Say(ledger.Waiting, ledger.Debounce, "it waits until %s, in case more follows %s", until.UTC().Format(time.RFC3339), describePush(t.Push)))
		return false
	}
	return true
}

// standIdle keeps a track that needs no action up to date with its pods. The ledger gets the first such verdict, and if
// that was NotReady, the next one too.
func (d *decision) standIdle(t *track, verdict *ledger.Verdict) {
	idleBefore := isNothingToDo(t.standing.GetReason())
	lastRecordedNotReady := t.standing.GetReason() == ledger.NotReady && t.standing.GetId() != ""
	if isNothingToDo(verdict.Reason) && idleBefore && !lastRecordedNotReady {
		d.standQuietly(t, verdict)
		return
	}
	d.stand(t, verdict)
}

// holdIfStalled holds a track whose push has stalled elsewhere. It is settled, so that the hold outlasts the workload
// that stalled.
func (d *decision) holdIfStalled(t *track) bool {
	var first *pb.Ref
	for stalled := range d.cluster.Stalled(t.Push) {
		if first == nil || stalled.GetSubject().GetUid() < first.GetUid() {
			first = stalled.GetSubject()
		}
	}
	if first != nil {
		t.Phase = settled
		d.stand(t, ledger.Say(ledger.Held, ledger.PushStalled, "the refresh for %s stalled in %s; a newer push or change, or a forced push, ends the hold",
			describePush(t.Push), ledger.Describe(first)))
	}
	return first != nil
}

// rehearse records the actions that a dry run leaves undone.
func (d *decision) rehearse(t *track, action string) {
	verdict := wouldBe(action, t.Push)
	if writesTemplate(action) {
		d.record(t, action, d.Ref, verdict)
		return
	}
	for _, pod := range t.arrival.stalePods(t.use) {
		if d.podLeftAlone(t.use, pod.Object) == nil {
			d.record(t, action, pod.GetRef(), verdict)
		}
	}
}

// reviewRefreshed keeps the verdict on a finished refresh true to the pods. It reports, once, pods that went back to an
// old image, and does not fight them.
func (d *decision) reviewRefreshed(t *track) {
	if t.standing.GetReason() != ledger.Refreshed || t.use.betweenPods() || d.askToCompare(t, t.use.pods) {
		return
	}
	if d.overtaken(t) != nil { // What the pods run now is another refresh's doing.
		return
	}
	for _, pod := range t.use.pods {
		for _, c := range pod.containers {
			// An unknown image in a pod that pulls is more likely a push that has yet to be announced.
			old := !resolvesTag(c) || t.arrival.isKnownAsOld(c)
			if pinnable(t.Push) && old && missed(c, t.Push, t.GetOldImageIds()) {
				d.stand(t, ledger.Say(ledger.Failed, ledger.Reverted, "pod %s is back on %s%s",
					pod.GetRef().GetName(), describeRunning(c), explainMiss(c, t.Push)))
				return
			}
		}
	}
	summary, complete := d.tally(t.use, t.Push)
	if !complete {
		summary = "it was refreshed, but now " + summary
	}
	t.standing.Message = summary
}

// stand sets a track's standing, and records it in the ledger if that is a change.
func (d *decision) stand(t *track, verdict *ledger.Verdict) {
	if d.standQuietly(t, verdict) {
		d.record(t, ledger.Refresh, d.Ref, verdict)
		t.standing.Id = d.plan.Notes[len(d.plan.Notes)-1].Entry.GetId()
	}
}

// standQuietly sets a standing that passes by itself, or that a worker has recorded.
func (d *decision) standQuietly(t *track, verdict *ledger.Verdict) (changed bool) {
	s := t.standing
	if changed = s.GetResult() != verdict.Result || s.GetReason() != verdict.Reason; changed {
		s.Since, s.Id = timestamppb.New(d.now), ""
	}
	s.Cause, s.Result, s.Reason, s.Message = t.Push.GetId(), verdict.Result, verdict.Reason, verdict.Message
	return changed
}

func (d *decision) record(t *track, action string, target *pb.Ref, verdict *ledger.Verdict) {
	entry := &pb.Entry{
		Id:   d.nextID(pushes.Key(t.Push), action, verdict.Reason),
		Time: timestamppb.New(d.now), Cluster: d.cluster.Name, Action: action, Target: target,
		Rule: ledger.LeadRule(t.standing.GetRules()), Rules: t.standing.GetRules(), Cause: t.Push.GetId(), Sender: t.Push.GetSender(), Pushed: pushedAt(t.Push),
		Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message,
	}
	if target.GetUid() != d.Ref.GetUid() {
		entry.Workload = d.Ref
	}
	d.plan.Notes = append(d.plan.Notes, policy.Note{Entry: entry, Traceparent: t.Push.GetTraceparent(), Tracestate: t.Push.GetTracestate()})
}

// nextID gives the same id to a decision that is made again because its case was not stored.
func (d *decision) nextID(parts ...string) string {
	d.plan.Case.Serial++
	return ledger.ID(append(parts, d.cluster.Name, d.Ref.GetUid(), strconv.FormatUint(d.plan.Case.GetSerial(), 10))...)
}

func (d *decision) finish() policy.Decision {
	d.memory.Refused = nil
	for _, held := range d.refusedUntracked() { // Workers read no rulings, so the case tells them.
		d.memory.Refused = append(d.memory.Refused, &pb.RefusedPush{Push: held.Track.GetPush(), Reason: held.Reason})
	}
	if len(d.tracks)+len(d.memory.GetNotices())+len(d.memory.GetRefused()) == 0 {
		d.plan.Case = nil
		return d.plan
	}
	if !d.written() && !equalAll(d.plan.Case.GetCommands(), d.before.GetCommands()) {
		d.memory.Unconfirmed = d.unconfirmed()
	}
	d.memory.Tracks = nil
	for _, t := range d.tracks {
		d.memory.Tracks = append(d.memory.Tracks, t.Track)
		d.plan.Case.Standings = append(d.plan.Case.Standings, t.standing)
		d.offerAnswer(t)
		if t.Push != nil && d.minReady() > 0 {
			d.wakeWhenAvailable()
		}
		if d.spec() == nil && t.use.betweenPods() && t.Phase != running { // nothing else will lead back to this case
			d.plan.Wake(t.standing.GetSince().AsTime().Add(linger))
		}
	}
	d.plan.Case.Progress = &pb.Case_Refresh{Refresh: d.memory}
	return d.plan
}
