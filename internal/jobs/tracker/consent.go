package tracker

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Consent is what operators have said about an action, and whether they have to be asked.
type Consent struct {
	// Ticket is the key under which they rule on it.
	Ticket string
	// Refusal, if set, says who has rejected or dropped the action.
	Refusal *ledger.Verdict
	// Approval, if set, covers the action as it is now.
	Approval *pb.Ruling
	// Ask, if set, is why the action needs an approval. Objection identifies the harm that it names, if it names one.
	Ask       *ledger.Verdict
	Objection string
}

// IsAnswered reports whether an operator has approved the action or refused it.
func (c Consent) IsAnswered() bool { return c.Refusal != nil || c.Approval != nil }

// Obey keeps the intent's command only if operators allow it. A refusal replaces any other obstacle, since it outlasts them.
func (i *Intent) Obey(consent Consent) *Intent {
	i.Ticket = consent.Ticket
	i.Tickets = append(i.Tickets, consent.Ticket)
	switch {
	case consent.Refusal != nil:
		i.obstruct(consent.Refusal)
		i.refused = true
	case consent.Approval != nil:
		i.approve(consent.Approval)
	case consent.Ask != nil && i.isWorthAsking():
		i.obstruct(consent.Ask)
		i.asks = true
		i.objection = consent.Objection
	}
	return i
}

func (i *Intent) approve(approval *pb.Ruling) {
	if i.Command == nil {
		return
	}
	i.Command.Approved = true
	if i.OnApproval != nil {
		i.OnApproval(approval)
	}
}

// isWorthAsking reports whether an approval would let the command go ahead. One that waits for a window is asked about
// beforehand, so that nobody has to be there when the window opens.
func (i *Intent) isWorthAsking() bool {
	return i.Command != nil || i.Verdict.Reason == ledger.OutsideWindow
}

// consultOperators makes the intent obey operators, unless the job has seen to that, and has the case list its tickets.
func (u *update) consultOperators() {
	if u.Intent == nil {
		return
	}
	if u.Intent.Ticket == "" && u.Intent.callsForAction() {
		u.obeyPausesOfDeletedRules()
		u.Intent.Obey(u.consent())
	}
	u.next.Tickets = u.Intent.Tickets
}

// consent gathers what operators have said about the intent, and whether they have to be asked.
func (t CommandTracker) consent() Consent {
	intent := t.Intent
	ticket := policy.Ticket(intent.Rules, t.Cluster.Name, t.Key.UID, intent.Action, intent.Owner.GetUid())
	action := policy.Action{Case: t.Key, Name: intent.Action, Rules: intent.ruleKeys()}
	consent := Consent{Ticket: ticket, Refusal: action.Refused(t.Cluster), Ask: intent.NeedsApproval()}
	if approval := policy.Approval(t.Cluster, ticket); policy.CoversInventory(approval.GetInventory(), intent.Inventory) {
		consent.Approval = approval
	}
	return consent
}

func (i *Intent) ruleKeys() []string { return ledger.RuleKeys(policy.RuleRefs(i.Rules)) }

// showObjection lets operators answer a command that its worker holds because of a harm, under the id of the worker's
// ledger entry. Without such an objection, the standing of a command asks them nothing.
func (u *update) showObjection(command *pb.Command, outcome *pb.Outcome) {
	standing := proto.CloneOf(u.next.GetStandings()[0])
	standing.Id = ""
	standing.Ticket = ""
	standing.ActionTicket = ""
	standing.Objection = ""
	if u.Intent != nil && ledger.AsksForApproval(outcome) {
		standing.Id = outcome.GetEntry().GetId()
		standing.Ticket = u.Intent.Ticket
		standing.ActionTicket = u.Intent.Ticket
		standing.Inventory = u.Intent.Inventory
		// A new approval takes the place of any earlier one, so it must also accept the harms that the earlier one did.
		standing.Objection = strings.TrimSpace(ledger.WaivedBy(command) + " " + outcome.GetObjection())
	}
	u.next.Standings = []*pb.Standing{standing}
}
