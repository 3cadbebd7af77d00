package refresh

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A rule that is applied anew is gone for a moment. What it held back must not go ahead then, nor be forgotten.

// noteDeletedRules has a stored track remember the rules that were holding it back when they were deleted.
func (d *decision) noteDeletedRules(t *track) {
	missing := func(keys []string) []string {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
			return slices.ContainsFunc(d.Rules, func(rule *Rule) bool { return rule.Key == key })
		})
	}
	heldByRule := []string{
		ledger.AwaitingApproval, ledger.Paused, ledger.RuleSuspended, ledger.OutsideWindow, ledger.DryRunMode,
		ledger.StoreRestored, ledger.StoreDamaged, // These hide whether a rule would hold it back.
	}
	deleted := missing(t.standing.GetRules())
	switch {
	case t.GetDeletedRules() != nil && len(missing(t.GetDeletedRules().GetRules())) == 0:
		t.DeletedRules = nil
	case len(deleted) > 0 && slices.Contains(heldByRule, t.standing.GetReason()):
		t.DeletedRules = &pb.DeletedRules{
			Rules: deleted, Time: timestamppb.New(d.now), AwaitedApproval: t.standing.GetReason() == ledger.AwaitingApproval,
		}
	}
}

// awaitsDeletedRules reports whether the rules that held a track back may be about to be applied anew.
func (d *decision) awaitsDeletedRules(t *track) bool {
	until := d.notAhead(t.GetDeletedRules().GetTime()).AsTime().Add(policy.ReapplyTime)
	if t.GetDeletedRules() == nil || !d.now.Before(until) {
		return false
	}
	d.plan.Wake(until)
	return true
}

// deletedRulesHold says why rules that are gone still hold a track back, or returns nil. Their pause lasts until it is lifted.
func (d *decision) deletedRulesHold(t *track) *ledger.Verdict {
	deleted := t.GetDeletedRules().GetRules()
	if len(deleted) == 0 {
		return nil
	}
	if pause := d.Pause(deleted); pause != nil {
		return pause
	}
	if d.awaitsDeletedRules(t) {
		return ledger.Say(ledger.Waiting, ledger.RuleChanged, "%s held it back and was deleted, so it waits a minute for that to be applied anew",
			strings.Join(deleted, " and "))
	}
	return nil
}

// needsApproval says which rule asks about a track, or did before it was deleted. Otherwise it returns nil.
func (t *track) needsApproval() *ledger.Verdict {
	if deleted := t.GetDeletedRules(); deleted.GetAwaitedApproval() {
		return ledger.Say(ledger.Held, ledger.AwaitingApproval, "%s asked about it before it was deleted, so it waits for `sexton approve`",
			strings.Join(deleted.GetRules(), " and "))
	}
	return policy.NeedsApproval(t.use.common())
}
