package tracker

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// Some tools apply a rule anew by deleting it and creating it again. That must not undo what operators have said about
// the rule, or answer in their place.

// keepForReappliedRule leaves a case that waits for an operator as it is, for policy.ReapplyTime after its rules were
// deleted. It reports whether it does.
func (u *update) keepForReappliedRule() (kept bool) {
	deletedAt := cmp.Or(u.last.GetRuleDeleted(), timestamppb.New(u.now))
	u.last.RuleDeleted = nil
	isRecent := u.now.Sub(deletedAt.AsTime()).Abs() < policy.ReapplyTime
	if !isRecent || !u.awaitsOperator() || u.hasStoredRule() {
		return false
	}
	u.last.RuleDeleted = deletedAt
	u.next.Commands = u.stored.GetCommands()
	u.next.Standings = u.stored.GetStandings()
	u.next.Tickets = u.stored.GetTickets()
	u.decision.Wake(deletedAt.AsTime().Add(policy.ReapplyTime))
	return true
}

// awaitsOperator reports whether the stored case has a dead letter, or an object whose deletion waits for an approval.
func (u *update) awaitsOperator() bool {
	standing := StandingOf(u.stored)
	if standing == nil {
		return false
	}
	command := CommandOf(u.stored)
	hasDeadLetter := command != nil && !command.GetPersists() && ledger.Dead(u.Cluster.Outcome(command.GetId()))
	awaitsApproval := standing.GetStuck() && standing.GetTicket() != "" && u.Object != nil
	return hasDeadLetter || awaitsApproval
}

// hasStoredRule reports whether one of the rules that the stored case stands under exists.
func (u *update) hasStoredRule() bool {
	return slices.ContainsFunc(StandingOf(u.stored).GetRules(), func(key string) bool { return u.Cluster.Rules.WithKey(key) != nil })
}

// obeyPausesOfDeletedRules keeps an intent that clears up after deleted rules under those rules' pauses. Otherwise,
// applying a paused rule anew would take its finalizers off.
func (u *update) obeyPausesOfDeletedRules() {
	if len(u.Intent.Rules) > 0 {
		return
	}
	u.deletedRules = StandingOf(u.stored).GetRules()
	u.Intent.Unless(policy.SurroundingsIn(u.Cluster, kinds.Home(u.Object.GetRef())).Pause(u.deletedRules))
}
