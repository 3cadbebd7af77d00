package refresh

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// consent reads what operators have said about a workload's tracks: approvals, rejections, drops, pauses and modes.
type consent struct {
	in     *input
	out    *output
	tracks []*track
	// untracked holds the uses that are not opted in.
	untracked []*use
}

func newConsent(in *input, out *output, m *memory) consent {
	return consent{in: in, out: out, tracks: m.tracks, untracked: m.untracked}
}

// hold says why a track may not be written for now.
type hold struct {
	*ledger.Verdict
	// isRefusal is set if an operator has rejected or dropped the cause.
	isRefusal bool
	// asksAnew is set if operators are asked another question than before. It needs a new id, so that an answer to the
	// former question does not cover it.
	asksAnew bool
}

// hold returns nil if a track may be written. A refusal comes first, since it outlasts the rest. An approval is asked for
// before a window opens, so that nobody has to be there when it does.
func (c consent) hold(t *track) *hold {
	if refusal := c.refusal(t); refusal != nil {
		return &hold{Verdict: refusal, isRefusal: true}
	}
	if t.rollsBack() {
		return c.rollbackHold(t)
	}
	if byDeleted := c.deletedRulesHold(t); byDeleted != nil {
		return &hold{Verdict: byDeleted}
	}
	byRules := c.in.Hold(t.use.commonRules())
	if byRules != nil && !isClosedWindow(byRules) {
		return &hold{Verdict: byRules}
	}
	if unapproved := c.missingApproval(t); unapproved != nil {
		return unapproved
	}
	if byRules != nil {
		return &hold{Verdict: byRules}
	}
	return nil
}

// refusal says who has rejected or dropped a track's cause, or returns nil.
func (c consent) refusal(t *track) *ledger.Verdict {
	action := policy.Action{Case: caseKey(c.in.Ref.GetUid()), Name: ledger.Refresh, Push: t.Push}
	// A rollback has the key of its push, and an earlier refusal of that is no reason to stay on it.
	isOfRollback := func(ruling *pb.Ruling) bool { return ruling.GetPush().GetRollback() != nil }
	if t.rollsBack() && !slices.ContainsFunc(action.Refusals(c.in.cluster), isOfRollback) {
		return nil
	}
	return action.Refused(c.in.cluster)
}

// ticket stands for the refresh of this workload for one cause, under these generations of its rules.
func (c consent) ticket(t *track) string {
	return policy.Ticket(t.use.commonRules(), c.in.cluster.Name, c.in.Ref.GetUid(), pushes.Key(t.Push))
}

func (c consent) isApproved(t *track) bool { return policy.Approval(c.in.cluster, c.ticket(t)) != nil }

func (c consent) isRefusalTakenBack(t *track) bool { return c.refusal(t) == nil && c.isApproved(t) }

// clears reports whether the commands for some running tracks need no further word from an operator, whatever mode a
// worker finds. A rollback never does. If the planner has asked, there is an approval, or the rollout would be held.
func (c consent) clears(running []*track) bool {
	isUnanswered := func(t *track) bool { return !t.rollsBack() && !c.isApproved(t) }
	return !slices.ContainsFunc(running, isUnanswered) || c.in.NeedsApproval(rules.Commons(rulesOf(running))) != nil
}

// missingApproval says why a track needs an approval that it does not have, or returns nil.
func (c consent) missingApproval(t *track) *hold {
	// The stage comes first, since an approval would pass it. An operator who wants both answers once it is over.
	ask := joinQuestions(c.stageObjection(t).question(), c.askedByMode(t))
	if pulls := c.objection(t); pulls != nil {
		ask = joinQuestions(ask, pulls.Verdict)
	}
	objections := c.objectionIDs(t)
	if ask == nil || c.isApprovedDespite(t, objections) {
		return nil
	}
	ticket, former := c.ticket(t), t.standing.GetTicket()
	objectionID := strings.Join(objections, " ")
	return &hold{
		Verdict:  ledger.Say(ask.Result, ask.Reason, "would be refreshed for %s, but %s", t.describe(), ask.Message),
		asksAnew: former != "" && (former != ticket || t.standing.GetObjection() != objectionID),
	}
}

// objectionIDs identifies the harms that an approval of a track accepts if it is given now.
func (c consent) objectionIDs(t *track) []string {
	ids := c.stageObjection(t).ids()
	if len(ids) > 0 && c.askedByMode(t) != nil {
		ids = append(ids, policy.StageThenApproval)
	}
	if pulls := c.objection(t); pulls != nil {
		ids = append(ids, pulls.ID)
	}
	return ids
}

// isApprovedDespite reports whether a track has an approval that was shown each of some objections.
func (c consent) isApprovedDespite(t *track, objections []string) bool {
	approval := policy.Approval(c.in.cluster, c.ticket(t))
	isUnshown := func(id string) bool { return !slices.Contains(strings.Fields(approval.GetWaives()), id) }
	return approval != nil && !slices.ContainsFunc(objections, isUnshown)
}

// askedByMode says which rule or mark asks for an approval of a track, or which rule did before it was deleted. Otherwise it
// returns nil.
func (c consent) askedByMode(t *track) *ledger.Verdict {
	if t.rollsBack() {
		return nil
	}
	if deleted := t.GetDeletedRules(); deleted.GetAwaitedApproval() {
		return ledger.Say(ledger.Held, ledger.AwaitingApproval,
			"%s asked about it before it was deleted, so it waits for `sexton approve`", strings.Join(deleted.GetRules(), " and "))
	}
	return c.in.NeedsApproval(t.use.commonRules())
}

// joinQuestions adds one question to another. Either may be nil.
func joinQuestions(first, second *ledger.Verdict) *ledger.Verdict {
	if first == nil || second == nil {
		return cmp.Or(first, second)
	}
	return ledger.Say(first.Result, first.Reason, "%s, and %s", first.Message, second.Message)
}

// objection objects to restarting the pods for one track, if they would then run what operators keep out in another.
func (c consent) objection(t *track) *policy.Objection {
	var leaking []policy.HeldImage
	for _, other := range c.tracks {
		// A pod that is made again keeps its tag, and a move of the same containers leaves the other track's tag.
		staysOut := other.rollsBack() || other.changesTag() || t.takesOver(other)
		if other == t || other.state == Idle || staysOut {
			continue
		}
		if why, isRejected := c.keptOut(other); why != "" && other.use.trigger.arrivesWithRestart(other, isRejected) {
			leaking = append(leaking, policy.HeldImage{Track: other.Track, Reason: why})
		}
	}
	return policy.ObjectToPulls(append(leaking, c.refusedUntracked()...))
}

// keptOut returns the ledger's reason for which operators keep a track's cause out of the workload, or "".
func (c consent) keptOut(t *track) (reason string, isRejected bool) {
	if refusal := c.refusal(t); refusal != nil {
		return refusal.Reason, isRejection(refusal)
	}
	isPastHolding := t.state.isSettled() || t.state == Rolling
	switch {
	case isPastHolding || t.facts.precedesOptIn || c.in.whyNeedless(t) != nil:
		return "", false
	case c.askedByMode(t) != nil && !c.isApproved(t):
		return ledger.AwaitingApproval, false
	case c.isHeldByStage(t):
		return ledger.AwaitingStage, false
	case c.in.Pause(append(t.use.ruleKeys(), t.GetDeletedRules().GetRules()...)) != nil:
		return ledger.Paused, false
	default:
		return "", false
	}
}

// refusedUntracked returns the refused images that a new pod would pull although they are no longer opted in.
func (c consent) refusedUntracked() []policy.HeldImage {
	return filter(policy.RefusedImages(c.in.cluster, caseKey(c.in.Ref.GetUid())), func(image policy.HeldImage) bool {
		push := image.Track.GetPush()
		u := useNamed(c.untracked, push.GetImage())
		return u != nil && newPodWouldPull(u, push)
	})
}

// refusedPushes returns those images for the case. Workers read no rulings, so only the case can tell them.
func (c consent) refusedPushes() (refused []*pb.RefusedPush) {
	for _, image := range c.refusedUntracked() {
		refused = append(refused, &pb.RefusedPush{Push: image.Track.GetPush(), Reason: image.Reason})
	}
	return refused
}

// offerAnswer notes in a track's standing how operators can answer what it now shows, and in the case that their ruling
// on it still counts.
func (c consent) offerAnswer(t *track) {
	standing := t.standing
	standing.Ticket, standing.ActionTicket, standing.Objection = "", "", ""
	shown := readStanding(standing)
	if t.state == Idle || t.state.isSettled() && !shown.refused {
		return
	}
	ticket := c.ticket(t)
	if shown.asksOperator {
		standing.Ticket = ticket
		standing.Objection = strings.Join(c.objectionIDs(t), " ")
	}
	// Operators answer by the id of a ledger entry, so a wait that has none cannot be rejected.
	if shown.refused || shown.waits && standing.GetId() != "" {
		standing.ActionTicket = ticket
	}
	if shown.asksOperator || c.in.cluster.Ruling(ticket) != nil {
		c.out.Case.Tickets = append(c.out.Case.Tickets, ticket)
	}
}

// A rule that is applied anew is gone for a moment. What it held back must not go ahead then, nor be forgotten.

// noteDeletedRules has a stored track remember the rules that were holding it back when they were deleted.
func noteDeletedRules(in *input, t *track) {
	isMissing := func(key string) bool {
		return !slices.ContainsFunc(in.Rules, func(rule *Rule) bool { return rule.Key == key })
	}
	if t.GetDeletedRules() != nil && !slices.ContainsFunc(t.GetDeletedRules().GetRules(), isMissing) {
		t.DeletedRules = nil
		return
	}
	if deleted := filter(t.standing.GetRules(), isMissing); len(deleted) > 0 && t.last.heldByRule {
		t.DeletedRules = &pb.DeletedRules{Rules: deleted, Time: timestamppb.New(in.clock.now), AwaitedApproval: t.last.askedByRule}
	}
}

// awaitsDeletedRules reports whether the rules that held a track back may be about to be applied anew.
func awaitsDeletedRules(out *output, t *track) bool {
	deleted := t.GetDeletedRules()
	return deleted != nil && out.waitsUntil(out.clock.notAhead(deleted.GetTime()).AsTime().Add(policy.ReapplyTime))
}

// deletedRulesHold says why rules that are gone still hold a track back, or returns nil. Their pause lasts until it is lifted.
func (c consent) deletedRulesHold(t *track) *ledger.Verdict {
	deleted := t.GetDeletedRules().GetRules()
	if len(deleted) == 0 {
		return nil
	}
	if pause := c.in.Pause(deleted); pause != nil {
		return pause
	}
	if awaitsDeletedRules(c.out, t) {
		return ledger.Say(ledger.Waiting, ledger.RuleChanged,
			"%s held it back and was deleted, so it waits a minute for that to be applied anew", strings.Join(deleted, " and "))
	}
	return nil
}
