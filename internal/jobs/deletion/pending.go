package deletion

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// removal is a case about one rule's delete of one object: its grace, its approval and its part in the brake.
type removal struct {
	Cluster *view.Cluster
	Key     view.Key
	// Object and Rule are nil if they are gone.
	Object *pb.Object
	Rule   *rules.Deleting
	Find   func() *Assessment
	// Turn is set once all of the rule's other targets are known. Only then are the brake and the owner's pods asked.
	Turn bool
}

// sentence is one decision on a removal.
type sentence struct {
	removal
	place  policy.Surroundings
	now    time.Time
	before *pb.Case
	doom   *pb.Doom
	// timer collects the times at which to decide again.
	timer policy.Decision
	// awaits is the limit on evictions that the delete waits for, if any.
	awaits string
}

// decide returns what the case should be now.
func (r removal) decide(now time.Time) policy.Decision {
	s := &sentence{removal: r, now: now, before: r.Cluster.Case(r.Key), doom: &pb.Doom{}}
	proto.Merge(s.doom, s.before.GetDoom())
	if until := s.doom.GetSpentUntil(); until != nil && !s.clusterTime().Before(until.AsTime()) {
		s.doom.Spent, s.doom.SpentUntil = false, nil
	}
	wish, known := s.wish()
	if !known {
		return s.unchanged()
	}
	plan := tracker.Tracker{Cluster: r.Cluster, Key: r.Key, Object: r.Object, Intent: wish, Spare: r.mayHaveDeleted}.Decide(now)
	wanted := wish != nil && wish.Command != nil
	occupies := s.occupies(plan.Case, wanted)
	plan.Case = s.account(plan.Case, wanted, len(occupies) > 0)
	if plan.Case != nil {
		plan.Case.Occupies, plan.Case.Awaits = occupies, s.awaits
	}
	if !s.timer.WakeAt.IsZero() {
		plan.Wake(s.timer.WakeAt)
	}
	return plan
}

// mayHaveDeleted reports whether a command may be why its target is gone. A target also leaves the view with its rule,
// but its worker then finds it, and would wait for ever.
func (r removal) mayHaveDeleted(command *pb.Command) bool {
	isGone := r.Object == nil || r.Object.GetDeleting()
	return isGone && r.Cluster.Outcome(command.GetId()).GetEntry().GetReason() != ledger.RuleChanged
}

// clusterTime is what lengths of time go by, so that mending the planner's clock cuts none of them short.
func (s *sentence) clusterTime() time.Time { return s.Cluster.ClusterTime(s.now) }

func (s *sentence) wakeAtClusterTime(at time.Time) { s.timer.Wake(at.Add(s.Cluster.Skew)) }

// slowerClock returns the earlier of the planner's time and the cluster's, so that neither clock alone makes anything due.
func (s *sentence) slowerClock() time.Time { return s.now.Add(-max(s.Cluster.Skew, 0)) }

// wakeAt takes a time on the slower clock.
func (s *sentence) wakeAt(at time.Time) { s.timer.Wake(at.Add(max(s.Cluster.Skew, 0))) }

// wish is not known while the view is incomplete.
func (s *sentence) wish() (wish *tracker.Intent, known bool) {
	if s.Rule == nil {
		return s.shelve(), true
	}
	if s.Object == nil || s.Object.GetDeleting() {
		if s.Object == nil && s.isHeld() && policy.Unready(s.Cluster, &s.Rule.Common) != nil {
			return s.shelve(), true
		}
		return s.leaveScope(), true
	}
	unready := policy.Unready(s.Cluster, &s.Rule.Common)
	s.place, known = policy.Place(s.Cluster, s.Object.GetRef())
	if unready == policy.Pending || !known && unready == nil {
		return nil, false
	}
	if unready != nil {
		return s.suspend(unready.WithResult(ledger.Waiting)), true
	}
	if !s.Rule.Covers(s.place.Namespace) {
		return s.leaveScope(), true
	}
	switch assessment := s.Find(); {
	case assessment == nil:
		return s.leaveScope(), true
	case assessment.Verdict == policy.Pending:
		return nil, false
	case assessment.Result == ledger.Waiting:
		return s.suspend(assessment.Verdict), true
	case assessment.Result == ledger.Skipped:
		return s.acquit(assessment.Verdict), true
	case assessment.Forecast != nil:
		return s.await(assessment), true
	default:
		return s.condemn(assessment), true
	}
}

// await makes an object a target shortly before it is due, so that the brake sees those that are due together as one.
// A grace does the same, and must not begin before the object is due.
func (s *sentence) await(assessment *Assessment) *tracker.Intent {
	forecast, now := assessment.Forecast, s.slowerClock()
	if !now.Before(forecast.Due) {
		return s.condemn(assessment)
	}
	hold := s.place.Hold(s.under())
	idle := hold != nil && (hold.Result == ledger.DryRun || hold.Reason == ledger.RuleSuspended)
	known := forecast.Due
	if s.Rule.Grace == 0 && (!idle || s.wasBraked()) {
		known = known.Add(-min(time.Minute, s.Rule.BrakePer/10))
	}
	if !now.Before(known) {
		s.wakeAt(forecast.Due)
		wish := s.condemn(assessment)
		if wish.Command == nil && wish.Verdict.Reason == ledger.Grace {
			wish.Verdict = forecast.Warning
		}
		return wish
	}
	s.wakeAt(known)
	if s.now.Before(forecast.Due) && s.Cluster.Skew > 0 {
		s.timer.Wake(forecast.Due)
	}
	switch {
	// Its time is the same, so a clock has gone back or the rule has been given a grace. Neither answers for an operator.
	case s.awaitsOperator() && s.doom.GetCause() == causeOf(assessment) && s.protection() == nil:
		return s.suspend(forecast.Warning)
	case idle: // Nobody is warned of what will not happen.
		return s.acquit(nil)
	case !s.now.Before(forecast.Due):
		return s.announce(ledger.Say(ledger.Waiting, ledger.ClockSkew,
			"%s, which has come on Sexton's clock; it is kept, since the cluster's clock is %s behind that",
			forecast.Warning.Message, policy.DescribeSkew(s.Cluster.Skew)))
	case now.Before(forecast.Announce):
		s.wakeAt(forecast.Announce)
		return s.acquit(nil)
	default:
		return s.announce(forecast.Warning)
	}
}

// announce warns of a delete that is yet to come, which an operator can reject already.
func (s *sentence) announce(warning *ledger.Verdict) *tracker.Intent {
	if protection := s.protection(); protection != nil {
		return s.acquit(protection)
	}
	wish, action := s.acquit(warning), policy.Action{Case: s.Key, Name: ledger.Delete, Rules: []string{s.Rule.Key}}
	wish.Would = "delete it when its time is up"
	return wish.Obey(tracker.Consent{Ticket: policy.DeleteTicket(&s.Rule.Common, s.Object.GetRef().GetUid()), Refusal: action.Refused(s.Cluster)})
}

// leaveScope acquits what is no target any more. If that came with an edit of the rule, the brake's hold is remembered,
// so that an edit which is undone does not lift it.
func (s *sentence) leaveScope() *tracker.Intent {
	edited := s.doom.GetStage() == pb.Doom_STAGE_BRAKED && !proto.Equal(s.doom.GetRule(), s.Rule.Ref)
	isGone := s.Object.GetDeleting() || s.Object == nil && s.Rule.Rank(s.before.GetSubject()) >= 0
	if isGone || !s.wasBraked() || !edited && s.doom.GetStage() != pb.Doom_STAGE_OUT_OF_SCOPE {
		return s.acquit(nil)
	}
	s.doom.Stage = pb.Doom_STAGE_OUT_OF_SCOPE
	return s.shelve()
}

func (s *sentence) under() []*rules.Common { return []*rules.Common{&s.Rule.Common} }

func (s *sentence) protection() *ledger.Verdict {
	return policy.Kept(s.Cluster, s.place, s.under(), s.Object)
}

// acquit ends the grace and any hold, and returns the wish for a verdict if there is one.
func (s *sentence) acquit(verdict *ledger.Verdict) *tracker.Intent {
	s.endGrace()
	s.doom.Stage, s.doom.ClusterReplaced = pb.Doom_STAGE_UNSPECIFIED, false
	if verdict == nil {
		return nil
	}
	return &tracker.Intent{Action: ledger.Delete, Rules: s.under(), Verdict: verdict}
}

// isHeld reports whether the case has a hold that only an operator can end.
func (s *sentence) isHeld() bool {
	return isBraked(s.doom) || s.doom.GetClusterReplaced()
}

// awaitsOperator reports whether the case has such a hold, or a dead letter.
func (s *sentence) awaitsOperator() bool {
	isDead := func(command *pb.Command) bool { return ledger.Dead(s.Cluster.Outcome(command.GetId())) }
	return s.isHeld() || slices.ContainsFunc(s.before.GetCommands(), isDead)
}

// shelve keeps a hold while its rule is away, so that applying the rule anew does not lift it. The object may be out
// of the view meanwhile, since only rules have their kinds watched.
func (s *sentence) shelve() *tracker.Intent {
	since := s.doom.GetHiddenSince()
	if since == nil || s.doom.GetCause() != "" { // With a cause, it is when the grace stopped.
		since = timestamppb.New(s.clusterTime())
	}
	left := policy.AbsenceLimit - s.clusterTime().Sub(since.AsTime())
	if !s.isHeld() || left <= 0 {
		return s.acquit(nil)
	}
	s.endGrace()
	s.doom.HiddenSince = since
	s.timer.Wake(s.now.Add(left))
	return nil
}

// suspend makes a target wait while its cause cannot be seen. Its grace stands still, and its rulings and holds stay.
func (s *sentence) suspend(why *ledger.Verdict) *tracker.Intent {
	if s.doom.GetCause() == "" {
		return nil
	}
	s.stopGrace()
	if !s.wasBraked() {
		s.doom.Stage = pb.Doom_STAGE_UNSPECIFIED
	}
	return &tracker.Intent{
		Action: ledger.Delete, Rules: s.under(), Verdict: why, Obstructed: true,
		Tickets: s.before.GetTickets(), Ticket: policy.DeleteTicket(&s.Rule.Common, s.Object.GetRef().GetUid()),
	}
}

// condemn returns the wish for a delete, or for what stands in its way.
func (s *sentence) condemn(assessment *Assessment) *tracker.Intent {
	order := &pb.RemovalOrder{Basis: assessment.Basis, Requested: assessment.Requested}
	if s.Object.GetPod() != nil && policy.EvictionLimit(s.Cluster, s.Object) != "" {
		order.Workload = s.Cluster.WorkloadOf(s.Object)
	}
	wish := &tracker.Intent{
		Action: ledger.Delete, Rules: s.under(), Would: "delete it, since " + assessment.Message,
		Command: &pb.Command{Reason: assessment.Reason, Order: &pb.Command_Removal{Removal: order}},
	}
	if protection := s.protection(); protection != nil {
		return s.acquit(wish.But(protection))
	}
	if assessment.Requested {
		wish.Tickets = []string{policy.RequestTicket(&s.Rule.Common, s.Object.GetRef().GetUid())}
	}
	wasBraked, grace := s.wasBraked(), s.grace(assessment)
	s.doom.Rule, s.doom.Brake, s.doom.Stage = s.Rule.Ref, brakeOf(s.Rule), pb.Doom_STAGE_UNSPECIFIED
	word := s.operatorsWord(assessment)
	order.Waives = word.Approval.GetWaives()
	answered := word.Refusal != nil || word.Approval != nil
	if wasBraked && !answered {
		s.doom.Stage = pb.Doom_STAGE_BRAKED
	}

	hold := s.place.Hold(wish.Rules)
	if hold != nil && !ledger.IsPause(hold.Reason) && hold.Reason != ledger.OutsideWindow { // It uses up no budget.
		if hold.Result == ledger.DryRun {
			wish.Unless(grace)
		}
		return wish.Unless(hold).Obey(word)
	}
	budgeted := word.Ask == nil && !answered && s.Rule.BrakeDeletes > 0 && !s.hasPassedBrake()
	if budgeted && (wasBraked || s.brakeHolds()) {
		s.doom.Stage, word.Ask = pb.Doom_STAGE_BRAKED, s.heldByBrake()
	}
	if wish.Obey(word).Command == nil {
		return wish
	}
	wish.Amends = grace != nil && assessment.Forecast == nil && s.isSameGrace()
	if wish.Unless(cmp.Or(grace, hold)).Command != nil {
		s.awaitTurn(wish)
	}
	if budgeted {
		s.approachBrake(wish)
	}
	return wish
}

// operatorsWord gathers what operators have said about the delete, and whether they have to be asked.
func (s *sentence) operatorsWord(assessment *Assessment) tracker.Consent {
	ticket := policy.DeleteTicket(&s.Rule.Common, s.Object.GetRef().GetUid())
	action := policy.Action{Case: s.Key, Name: ledger.Delete, Rules: []string{s.Rule.Key}}
	w := tracker.Consent{Ticket: ticket, Refusal: action.Refused(s.Cluster), Approval: policy.Approval(s.Cluster, ticket)}
	if w.Approval.GetCause() != s.doom.GetCause() {
		w.Approval = nil
	}
	w.Ask = cmp.Or(policy.NeedsApproval(s.under()), s.clusterInDoubt(), assessment.Doubt)
	if objection := cmp.Or(s.replacementObjection(), s.refusedContents()); objection != nil {
		w.Ask, w.Objection = objection.Verdict, objection.ID
		if !objection.IsWaived(w.Approval.GetWaives()) {
			w.Approval = nil
		}
	}
	return w
}

// clusterInDoubt says why the rule is held as a whole, or why this target was before the rule was applied anew.
func (s *sentence) clusterInDoubt() *ledger.Verdict {
	ticket, hold := policy.WholeRuleHold(s.Cluster, s.Rule)
	switch {
	case hold != nil:
		s.doom.ClusterReplaced = s.doom.GetClusterReplaced() || hold.Reason == ledger.ClusterReplaced
		return hold
	case s.doom.GetClusterReplaced() && s.Cluster.Ruling(ticket) == nil:
		return ledger.Say(ledger.Held, ledger.ClusterReplaced, "a cluster was forgotten and has come back, so it waits for `sexton approve`")
	default:
		s.doom.ClusterReplaced = false
		return nil
	}
}
