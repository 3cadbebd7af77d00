package view

import (
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// SetAside returns the dead letter by which a case is set aside, or nil.
func (c *Cluster) SetAside(key Key) *pb.Outcome { return c.deadLetters[key] }

// Standings returns where a case, which may be nil, stands. The standings of one that is set aside are only its
// policy's memory, so its dead letter takes their place.
func (c *Cluster) Standings(decided *pb.Case) []*pb.Standing {
	letter := c.SetAside(KeyOf(decided.GetKey()))
	if letter == nil {
		return decided.GetStandings()
	}
	entry := letter.GetEntry()
	verdict := ledger.Say(ledger.Failed, entry.GetReason(), "dead letter %s: %s", letter.GetId(), entry.GetMessage())
	if letter.GetResolution() == pb.Outcome_RESOLUTION_DROP {
		verdict = ledger.Say(ledger.Skipped, ledger.Dropped, "dead letter %s was dropped: %s", letter.GetId(), entry.GetMessage())
	}
	return []*pb.Standing{{
		Id: letter.GetId(), Since: entry.GetTime(), Rules: entry.GetRules(),
		Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message,
	}}
}

// setOutcome takes nil for an outcome that has been removed.
func (d *decisions) setOutcome(id string, outcome *pb.Outcome) {
	old := d.outcomes[id]
	if ledger.SetsAside(old) {
		delete(d.deadLetters, KeyOf(old.GetCaseKey()))
	}
	if key := KeyOf(old.GetCaseKey()); d.succeeded[key] == id {
		delete(d.succeeded, key)
	}
	if outcome == nil {
		delete(d.outcomes, id)
		return
	}
	d.outcomes[id] = outcome
	if entry := outcome.GetEntry(); entry.GetResult() == ledger.Done && entry.GetAction() == ledger.Delete {
		d.succeeded[KeyOf(outcome.GetCaseKey())] = id
	}
	if ledger.SetsAside(outcome) {
		d.deadLetters[KeyOf(outcome.GetCaseKey())] = outcome
	}
}
