package refresh

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// decide makes one decision on a workload.
func decide(in *input) policy.Decision {
	out := newOutput(in)
	memory := load(in, out)

	followCauses(in, out, memory)
	advance(in, out, memory)

	reportNotices(in, out, memory)
	if notice := admissionNotice(in); notice != nil {
		memory.admissionProblem = notice.Message
	}
	memory.caveats = caveatsOf(in, memory.tracks)
	out.Case.Tickets = memory.writes.undoTickets(in)
	consent := newConsent(in, out, memory)
	memory.refused = consent.refusedPushes()
	for _, t := range memory.tracks {
		consent.offerAnswer(t)
	}
	setTimers(in, out, memory.tracks)
	return store(out, memory)
}

// noticesOf says what the workload asks for and does not get.
func noticesOf(in *input, tracks []*track) []*ledger.Verdict {
	if in.isGone() {
		return nil
	}
	if in.unreadable != nil && in.optIn().isPossible() {
		return []*ledger.Verdict{in.unreadable}
	}
	notices := slices.Concat(in.optIn().unsupported(), in.runNotices(), in.optIn().followNotices(tracks))
	if notice := admissionNotice(in); notice != nil {
		notices = append(notices, notice)
	}
	for _, t := range tracks {
		notices = append(notices, t.facts.notices...)
	}
	return notices
}

// reportNotices records each notice once.
func reportNotices(in *input, out *output, m *memory) {
	notices := noticesOf(in, m.tracks)
	if !in.cluster.View.LookUps && slices.ContainsFunc(m.tracks, func(t *track) bool { return t.use.poll > 0 }) {
		notices = append(notices, ledger.Say(ledger.Skipped, ledger.NotWatched,
			"its images are not polled, since the planner runs with --registry-lookups=false"))
	}
	reported := m.notices
	m.notices = nil
	for _, notice := range notices {
		id := ledger.ID(notice.Message)
		m.notices = append(m.notices, id)
		if !slices.Contains(reported, id) {
			out.record(nil, nil, notice)
		}
	}
}

// setTimers asks for further decisions at the times when something changes of which no fact will tell.
func setTimers(in *input, out *output, tracks []*track) {
	for _, t := range tracks {
		if t.state != Idle && !t.state.isSettled() {
			if change := in.NextWindowChange(t.use.commonRules()); !change.IsZero() {
				out.wakeAtClusterTime(change)
			}
		}
		if t.state != Idle && in.minReady() > 0 {
			wakeWhenAvailable(in.Workload, out, in.cluster.Skew)
		}
		if in.spec() == nil && t.use.isBetweenPods() && !t.state.isRunning() {
			out.Wake(t.standingSince().Add(keptWithoutPods))
		}
	}
}

// input is all that a decision reads. Nothing changes it.
type input struct {
	*Workload
	cluster *view.Cluster
	clock   clock
	// stored is the workload's case as it was before the decision, or nil.
	stored *pb.Case
}

func newInput(cluster *view.Cluster, w *Workload, now time.Time) *input {
	return &input{
		Workload: w,
		cluster:  cluster,
		clock:    clock{now: now, cluster: cluster},
		stored:   cluster.Case(caseKey(w.Ref.GetUid())),
	}
}

// output collects what a decision tells others: ledger entries, the tags to look up, and when to decide again.
type output struct {
	policy.Decision
	clock clock
}

func newOutput(in *input) *output {
	decided := &pb.Case{
		Cluster: in.cluster.Name,
		Key:     caseKey(in.Ref.GetUid()).Proto(),
		Subject: in.Ref,
		Serial:  in.stored.GetSerial(),
	}
	return &output{Decision: policy.Decision{Case: decided}, clock: in.clock}
}

// waitsUntil reports whether a time on the planner's clock is still to come. If so, it asks for another decision then.
func (o *output) waitsUntil(until time.Time) bool {
	if !o.clock.now.Before(until) {
		return false
	}
	o.Wake(until)
	return true
}

// wakeAtClusterTime asks for another decision at a time on the cluster's clock.
func (o *output) wakeAtClusterTime(at time.Time) { o.Wake(at.Add(o.clock.cluster.Skew)) }

// watch asks the planner to look a tag up.
func (o *output) watch(watch *pb.TagWatch) { o.Case.Watches = append(o.Case.Watches, watch) }

// report sets a track's standing, and records it in the ledger if that is news.
func (o *output) report(t *track, verdict *ledger.Verdict) {
	if isNews := o.show(t, verdict); isNews {
		t.standing.Id = o.record(t.Push, t.standing.GetRules(), verdict).GetId()
	}
}

// show sets a track's standing without a ledger entry, and reports whether it is news. That suits a verdict that passes
// by itself, or that a worker has recorded.
func (o *output) show(t *track, verdict *ledger.Verdict) (isNews bool) {
	standing := t.standing
	isNews = !saysTheSame(standing, verdict)
	if isNews {
		standing.Since = timestamppb.New(o.clock.now)
		standing.Id = ""
	}
	standing.Cause = t.Push.GetId()
	standing.Result = verdict.Result
	standing.Reason = verdict.Reason
	standing.Message = verdict.Message
	return isNews
}

// record adds a ledger entry on the refresh of the workload as a whole. The cause may be nil.
func (o *output) record(cause *pb.Push, ruleKeys []string, verdict *ledger.Verdict) *pb.Entry {
	return o.recordAction(cause, ruleKeys, ledger.Refresh, o.Case.GetSubject(), verdict)
}

// recordAction adds a ledger entry on one action, whose target is the workload or one of its pods.
func (o *output) recordAction(cause *pb.Push, ruleKeys []string, action string, target *pb.Ref, verdict *ledger.Verdict) *pb.Entry {
	entry := &pb.Entry{
		Id:      o.nextID(pushes.Key(cause), action, verdict.Reason),
		Time:    timestamppb.New(o.clock.now),
		Cluster: o.Case.GetCluster(),
		Action:  action,
		Target:  target,
		Rule:    ledger.LeadRule(ruleKeys),
		Rules:   ruleKeys,
		Cause:   cause.GetId(),
		Sender:  cause.GetSender(),
		Pushed:  wordingOf(cause).pushedAt(cause),
		Result:  verdict.Result,
		Reason:  verdict.Reason,
		Message: verdict.Message,
	}
	if workload := o.Case.GetSubject(); target.GetUid() != workload.GetUid() {
		entry.Workload = workload
	}
	o.Notes = append(o.Notes, policy.Note{Entry: entry, Traceparent: cause.GetTraceparent(), Tracestate: cause.GetTracestate()})
	return entry
}

// nextID returns an id for an entry or a command. A decision that is made again, because its case was not stored, gets
// the same ids.
func (o *output) nextID(parts ...string) string {
	o.Case.Serial++
	serial := strconv.FormatUint(o.Case.GetSerial(), 10)
	return ledger.ID(append(parts, o.Case.GetCluster(), o.Case.GetSubject().GetUid(), serial)...)
}
