package policy

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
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
	Find   func() *Finding
	// Turn is set once all of the rule's other targets are known. Only then are the brake and the owner's pods asked.
	Turn bool
}

// sentence is one decision on a removal.
type sentence struct {
	removal
	place  Surroundings
	now    time.Time
	before *pb.Case
	doom   *pb.Doom
	// timer collects the times at which to decide again.
	timer Decision
	// awaits is the limit on evictions that the delete waits for, if any.
	awaits string
}

// decide returns what the case should be now.
func (r removal) decide(now time.Time) Decision {
	s := &sentence{removal: r, now: now, before: r.Cluster.Case(r.Key), doom: &pb.Doom{}}
	proto.Merge(s.doom, s.before.GetDoom())
	if until := s.doom.GetSpentUntil(); until != nil && !s.clusterTime().Before(until.AsTime()) {
		s.doom.Spent, s.doom.SpentUntil = false, nil
	}
	wish, known := s.wish()
	if !known {
		return s.unchanged()
	}
	plan := Errand{Cluster: r.Cluster, Key: r.Key, Object: r.Object, Intent: wish, Spare: r.mayHaveDeleted}.Pursue(now)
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
func (s *sentence) wish() (wish *Intent, known bool) {
	if s.Rule == nil {
		return s.shelve(), true
	}
	if s.Object == nil || s.Object.GetDeleting() {
		if s.Object == nil && s.isHeld() && Unready(s.Cluster, &s.Rule.Common) != nil {
			return s.shelve(), true
		}
		return s.leaveScope(), true
	}
	unready := Unready(s.Cluster, &s.Rule.Common)
	s.place, known = Place(s.Cluster, s.Object.GetRef())
	if unready == Pending || !known && unready == nil {
		return nil, false
	}
	if unready != nil {
		return s.suspend(unready.WithResult(ledger.Waiting)), true
	}
	if !s.Rule.Covers(s.place.Namespace) {
		return s.leaveScope(), true
	}
	switch finding := s.Find(); {
	case finding == nil:
		return s.leaveScope(), true
	case finding.Verdict == Pending:
		return nil, false
	case finding.Result == ledger.Waiting:
		return s.suspend(finding.Verdict), true
	case finding.Result == ledger.Skipped:
		return s.acquit(finding.Verdict), true
	case finding.Forecast != nil:
		return s.await(finding), true
	default:
		return s.condemn(finding), true
	}
}

// await makes an object a target shortly before it is due, so that the brake sees those that are due together as one.
// A grace does the same, and must not begin before the object is due.
func (s *sentence) await(finding *Finding) *Intent {
	forecast, now := finding.Forecast, s.slowerClock()
	if !now.Before(forecast.Due) {
		return s.condemn(finding)
	}
	hold := s.place.Hold(s.under())
	idle := hold != nil && (hold.Result == ledger.DryRun || hold.Reason == ledger.RuleSuspended)
	known := forecast.Due
	if s.Rule.Grace == 0 && (!idle || s.wasBraked()) {
		known = known.Add(-min(time.Minute, s.Rule.Per/10))
	}
	if !now.Before(known) {
		s.wakeAt(forecast.Due)
		wish := s.condemn(finding)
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
	case s.awaitsOperator() && s.doom.GetCause() == causeOf(finding) && s.protection() == nil:
		return s.suspend(forecast.Warning)
	case idle: // Nobody is warned of what will not happen.
		return s.acquit(nil)
	case !s.now.Before(forecast.Due):
		return s.announce(ledger.Say(ledger.Waiting, ledger.ClockSkew,
			"%s, which has come on Sexton's clock; it is kept, since the cluster's clock is %s behind that",
			forecast.Warning.Message, DescribeSkew(s.Cluster.Skew)))
	case now.Before(forecast.Announce):
		s.wakeAt(forecast.Announce)
		return s.acquit(nil)
	default:
		return s.announce(forecast.Warning)
	}
}

// DescribeSkew says how far two clocks are apart. It rounds, since a Date header that is a second off would turn 2d into 47h.
func DescribeSkew(skew time.Duration) string {
	if skew = skew.Abs(); skew > 10*time.Minute {
		skew = skew.Round(time.Minute)
	}
	return duration.HumanDuration(skew)
}

// announce warns of a delete that is yet to come, which an operator can reject already.
func (s *sentence) announce(warning *ledger.Verdict) *Intent {
	if protection := s.protection(); protection != nil {
		return s.acquit(protection)
	}
	wish, action := s.acquit(warning), Action{Case: s.Key, Name: ledger.Delete, Rules: []string{s.Rule.Key}}
	wish.Would = "delete it when its time is up"
	return wish.seek(word{ticket: DeleteTicket(&s.Rule.Common, s.Object.GetRef().GetUid()), refusal: action.Refused(s.Cluster)})
}

// leaveScope acquits what is no target any more. If that came with an edit of the rule, the brake's hold is remembered,
// so that an edit which is undone does not lift it.
func (s *sentence) leaveScope() *Intent {
	edited := s.doom.GetStage() == pb.Doom_STAGE_BRAKED && !proto.Equal(s.doom.GetRule(), s.Rule.Ref)
	isGone := s.Object.GetDeleting() || s.Object == nil && s.Rule.Rank(s.before.GetSubject()) >= 0
	if isGone || !s.wasBraked() || !edited && s.doom.GetStage() != pb.Doom_STAGE_OUT_OF_SCOPE {
		return s.acquit(nil)
	}
	s.doom.Stage = pb.Doom_STAGE_OUT_OF_SCOPE
	return s.shelve()
}

func (s *sentence) under() []*rules.Common { return []*rules.Common{&s.Rule.Common} }

func (s *sentence) protection() *ledger.Verdict { return Kept(s.Cluster, s.place, s.under(), s.Object) }

// acquit ends the grace and any hold, and returns the wish for a verdict if there is one.
func (s *sentence) acquit(verdict *ledger.Verdict) *Intent {
	s.endGrace()
	s.doom.Stage, s.doom.ClusterReplaced = pb.Doom_STAGE_UNSPECIFIED, false
	if verdict == nil {
		return nil
	}
	return &Intent{Action: ledger.Delete, Rules: s.under(), Verdict: verdict}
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
func (s *sentence) shelve() *Intent {
	since := s.doom.GetHiddenSince()
	if since == nil || s.doom.GetCause() != "" { // With a cause, it is when the grace stopped.
		since = timestamppb.New(s.clusterTime())
	}
	left := absenceLimit - s.clusterTime().Sub(since.AsTime())
	if !s.isHeld() || left <= 0 {
		return s.acquit(nil)
	}
	s.endGrace()
	s.doom.HiddenSince = since
	s.timer.Wake(s.now.Add(left))
	return nil
}

// suspend makes a target wait while its cause cannot be seen. Its grace stands still, and its rulings and holds stay.
func (s *sentence) suspend(why *ledger.Verdict) *Intent {
	if s.doom.GetCause() == "" {
		return nil
	}
	s.stopGrace()
	if !s.wasBraked() {
		s.doom.Stage = pb.Doom_STAGE_UNSPECIFIED
	}
	return &Intent{
		Action: ledger.Delete, Rules: s.under(), Verdict: why, obstructed: true,
		tickets: s.before.GetTickets(), ticket: DeleteTicket(&s.Rule.Common, s.Object.GetRef().GetUid()),
	}
}

// condemn returns the wish for a delete, or for what stands in its way.
func (s *sentence) condemn(finding *Finding) *Intent {
	order := &pb.RemovalOrder{Basis: finding.Basis, Requested: finding.Requested}
	if s.Object.GetPod() != nil && ownersLimit(s.Cluster, s.Object) != "" {
		order.Workload = s.Cluster.WorkloadOf(s.Object)
	}
	wish := &Intent{
		Action: ledger.Delete, Rules: s.under(), Would: "delete it, since " + finding.Message,
		Command: &pb.Command{Reason: finding.Reason, Order: &pb.Command_Removal{Removal: order}},
	}
	if protection := s.protection(); protection != nil {
		return s.acquit(wish.but(protection))
	}
	if finding.Requested {
		wish.tickets = []string{RequestTicket(&s.Rule.Common, s.Object.GetRef().GetUid())}
	}
	wasBraked, grace := s.wasBraked(), s.grace(finding)
	s.doom.Rule, s.doom.Brake, s.doom.Stage = s.Rule.Ref, brakeOf(s.Rule), pb.Doom_STAGE_UNSPECIFIED
	word := s.operatorsWord(finding)
	order.Waives = word.approval.GetWaives()
	answered := word.refusal != nil || word.approval != nil
	if wasBraked && !answered {
		s.doom.Stage = pb.Doom_STAGE_BRAKED
	}

	hold := s.place.Hold(wish.Rules)
	if hold != nil && !ledger.IsPause(hold.Reason) && hold.Reason != ledger.OutsideWindow { // It uses up no budget.
		if hold.Result == ledger.DryRun {
			wish.Unless(grace)
		}
		return wish.Unless(hold).seek(word)
	}
	budgeted := word.ask == nil && !answered && s.Rule.Deletes > 0 && !s.hasPassedBrake()
	if budgeted && (wasBraked || s.brakeHolds()) {
		s.doom.Stage, word.ask = pb.Doom_STAGE_BRAKED, s.heldByBrake()
	}
	if wish.seek(word).Command == nil {
		return wish
	}
	wish.amends = grace != nil && finding.Forecast == nil && s.isSameGrace()
	if wish.Unless(cmp.Or(grace, hold)).Command != nil {
		s.awaitTurn(wish)
	}
	if budgeted {
		s.approachBrake(wish)
	}
	return wish
}

// operatorsWord gathers what operators have said about the delete, and whether they have to be asked.
func (s *sentence) operatorsWord(finding *Finding) word {
	ticket := DeleteTicket(&s.Rule.Common, s.Object.GetRef().GetUid())
	action := Action{Case: s.Key, Name: ledger.Delete, Rules: []string{s.Rule.Key}}
	w := word{ticket: ticket, refusal: action.Refused(s.Cluster), approval: Approval(s.Cluster, ticket)}
	if w.approval.GetCause() != s.doom.GetCause() {
		w.approval = nil
	}
	w.ask = cmp.Or(NeedsApproval(s.under()), s.clusterInDoubt(), finding.Doubt)
	if objection := cmp.Or(s.replacementObjection(), s.refusedContents()); objection != nil {
		w.ask, w.objection = objection.Verdict, objection.ID
		if !objection.IsWaived(w.approval.GetWaives()) {
			w.approval = nil
		}
	}
	return w
}

// clusterInDoubt says why the rule is held as a whole, or why this target was before the rule was applied anew.
func (s *sentence) clusterInDoubt() *ledger.Verdict {
	ticket, hold := probation(s.Cluster, s.Rule)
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
