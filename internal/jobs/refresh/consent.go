package refresh

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file holds what operators have to say about a refresh: approvals, rejections and drops.

// hold says why a track may not be written for now, or returns nil. A refusal comes first, since it outlasts the rest.
// An approval is asked for before the window opens.
func (d *decision) hold(t *track) *ledger.Verdict {
	if refusal := d.refusal(t); refusal != nil {
		return refusal
	}
	hold := cmp.Or(d.deletedRulesHold(t), d.Hold(t.use.common()))
	if hold != nil && hold.Reason != ledger.OutsideWindow {
		return hold
	}
	return cmp.Or(d.consent(t), hold)
}

// refusal says who has rejected or dropped a track's push, or returns nil.
func (d *decision) refusal(t *track) *ledger.Verdict {
	return policy.Action{Case: view.KeyOf(d.plan.Case.GetKey()), Name: ledger.Refresh, Push: t.Push}.Refused(d.cluster)
}

// ticket stands for the refresh of this workload for one push, under these generations of its rules.
func (d *decision) ticket(t *track) string {
	return policy.Ticket(t.use.common(), d.cluster.Name, d.Ref.GetUid(), pushes.Key(t.Push))
}

// consent says why a track needs an approval that it does not have, or returns nil.
func (d *decision) consent(t *track) *ledger.Verdict {
	ask, objectionID := t.needsApproval(), ""
	objection := d.objection(t)
	switch {
	case objection != nil && ask != nil:
		ask, objectionID = ledger.Say(ask.Result, ask.Reason, "%s, and %s", ask.Message, objection.Verdict.Message), objection.ID
	case objection != nil:
		ask, objectionID = objection.Verdict, objection.ID
	case ask == nil:
		return nil
	}
	ticket := d.ticket(t)
	if approval := policy.Approval(d.cluster, ticket); approval != nil && (objection == nil || approval.GetWaives() == objectionID) {
		return nil
	}
	if former := t.standing.GetTicket(); former != "" && (former != ticket || t.standing.GetObjection() != objectionID) {
		t.standing.Reason = "" // It is asked about anew, under another id.
	}
	return ledger.Say(ask.Result, ask.Reason, "would be refreshed for %s, but %s", describePush(t.Push), ask.Message)
}

// objection objects to restarting the pods for one track, if they would then run what operators keep out in another.
func (d *decision) objection(t *track) *policy.Objection {
	var pulled []policy.HeldImage
	for _, other := range d.tracks {
		if other == t || other.Push == nil {
			continue
		}
		held := policy.HeldImage{Track: other.Track, Reason: d.withheld(other)}
		if other.use.isConfig() { // A change is in the cluster already, so only a rejection keeps restarts from it.
			if held.Reason == ledger.RejectedByOperator && len(other.arrival.stalePods(other.use)) > 0 {
				pulled = append(pulled, held)
			}
		} else if held.Reason != "" && other.wouldEnter() {
			pulled = append(pulled, held)
		}
	}
	return policy.ObjectToPulls(append(pulled, d.refusedUntracked()...))
}

// refusedUntracked returns the refused images that a new pod would pull although they are no longer opted in.
func (d *decision) refusedUntracked() (pulled []policy.HeldImage) {
	for _, refused := range policy.RefusedImages(d.cluster, view.Key{Job: JobName, UID: d.Ref.GetUid()}) {
		u := useNamed(d.untracked, refused.Track.GetPush().GetImage())
		if u != nil && (&track{Track: refused.Track, use: u}).wouldEnter() {
			pulled = append(pulled, refused)
		}
	}
	return pulled
}

// wouldEnter reports whether a pod that is made again would get a track's push, although one lacks it now.
func (t *track) wouldEnter() bool {
	return !t.use.pinned() && slices.ContainsFunc(t.use.pods, func(pod podUse) bool {
		return slices.ContainsFunc(pod.containers, func(c *pb.Container) bool {
			// A push to a registry reaches a container whose tag is resolved there, and one to the node any other.
			return resolvesTag(c) != t.Push.GetLocal() && !isCurrent(c, t.Push)
		})
	})
}

// withheld returns the reason for which operators keep a track's push out, or "".
func (d *decision) withheld(t *track) string {
	if refusal := d.refusal(t); refusal != nil {
		return refusal.Reason
	}
	underWay := t.Phase == running && d.written()
	if t.Phase == settled || underWay || optedInAfter(t, t.Push) || d.nothingToDo(t.use, t.arrival) != nil {
		return ""
	}
	if t.needsApproval() != nil && policy.Approval(d.cluster, d.ticket(t)) == nil {
		return ledger.AwaitingApproval
	}
	if d.Pause(append(t.use.ruleKeys(), t.GetDeletedRules().GetRules()...)) != nil {
		return ledger.Paused
	}
	return ""
}

// settleRefused ends an attempt that an operator has turned down. Tracks that only ran along with the refused ones
// are decided afresh. If no refusal names a track, all of them get the verdict.
func (d *decision) settleRefused(verdict *ledger.Verdict) {
	refused := func(t *track) bool { return d.refusal(t) != nil }
	if running := d.running(); slices.ContainsFunc(running, refused) {
		for _, t := range slices.DeleteFunc(running, refused) {
			t.Phase = open
		}
	}
	d.settle(func(t *track) *ledger.Verdict { return cmp.Or(d.refusal(t), verdict) })
}

// reopenTakenBack opens the tracks that a rejection or a drop has settled, and that an operator has approved since.
func (d *decision) reopenTakenBack() {
	for _, t := range d.tracks {
		refused := t.Phase == settled && policy.IsRefusal(t.standing.GetReason())
		if refused && d.refusal(t) == nil && policy.Approval(d.cluster, d.ticket(t)) != nil {
			t.Phase = open
		}
	}
}

// offerAnswer notes in a track's standing how operators can answer it, and in the case that their approval still counts.
func (d *decision) offerAnswer(t *track) {
	standing := t.standing
	standing.Ticket, standing.ActionTicket, standing.Objection = "", "", ""
	if t.Push == nil || t.Phase == settled && !policy.IsRefusal(standing.GetReason()) {
		return
	}
	ticket := d.ticket(t)
	asks := standing.GetReason() == ledger.AwaitingApproval || standing.GetReason() == ledger.WouldPullHeldImage
	if asks {
		standing.Ticket = ticket
		if objection := d.objection(t); objection != nil {
			standing.Objection = objection.ID
		}
	}
	waits := standing.GetResult() == ledger.Held || standing.GetResult() == ledger.Waiting
	if standing.GetId() != "" && waits || policy.IsRefusal(standing.GetReason()) {
		standing.ActionTicket = ticket
	}
	if asks || d.cluster.Ruling(ticket) != nil {
		d.plan.Case.Tickets = append(d.plan.Case.Tickets, ticket)
	}
}
