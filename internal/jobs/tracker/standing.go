package tracker

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A standing is where a case stands: its present verdict, as `sexton why` and `sexton queue` show it. Operators answer
// a standing by its id.

// showCommand gives the case the standing of a command. The command's worker writes the ledger entries for that.
// A look leaves the standing to the intent.
func (u *update) showCommand(command *pb.Command, verdict *ledger.Verdict) {
	if u.Intent.hasLook() && ledger.OnlyLooks(command) {
		u.showIntent()
		return
	}
	ruleKeys := ledger.RuleKeys(command.GetRules())
	standing := u.storedStanding(verdict, ruleKeys)
	if standing == nil {
		standing = u.newStanding(verdict, ruleKeys, command.GetCause())
	}
	u.next.Standings = []*pb.Standing{standing}
}

// showLastResult lets the result of the command that has ended stand, until the view shows its effect.
func (u *update) showLastResult() {
	command := CommandOf(u.stored)
	if command == nil {
		u.next.Standings = u.stored.GetStandings()
		return
	}
	u.showCommand(command, ledger.VerdictOf(u.Cluster.Outcome(command.GetId()).GetEntry()))
}

// showIntent makes the intent's own verdict the standing.
func (u *update) showIntent() {
	isNews := u.Intent.Verdict.Result != ledger.Done && !u.Intent.Quiet
	u.showVerdict(u.Intent.Verdict, isNews)
}

// showVerdict makes a verdict the standing of a case that has no command. If record is set, a change goes into the ledger.
func (u *update) showVerdict(verdict *ledger.Verdict, record bool) {
	if stored := StandingOf(u.stored); u.Intent.Amends && stored != nil && stored.GetReason() == verdict.Reason {
		u.amend(stored, verdict.Message)
		return
	}
	ruleKeys := append(u.Intent.ruleKeys(), u.deletedRules...)
	standing := u.storedStanding(verdict, ruleKeys)
	isNew := standing == nil || u.last.GetAction() != u.Intent.Action || !u.Intent.asksTheSameAs(standing)
	if isNew {
		standing = u.newStanding(verdict, ruleKeys, ledger.FactID(u.Object))
	} else {
		standing = proto.CloneOf(standing)
	}
	standing.ActionTicket = u.Intent.Ticket
	standing.Inventory = u.Intent.Inventory
	u.next.Standings = []*pb.Standing{standing}
	u.last.Action = u.Intent.Action

	canBeAnswered := u.Intent.Ticket != ""
	if isNew && (record || canBeAnswered) {
		u.identify(standing)
	}
	if isNew && record {
		entry := ledger.ForStanding(u.next, standing)
		entry.Owner = u.Intent.Owner
		u.decision.Notes = append(u.decision.Notes, policy.Note{Entry: entry})
	}
}

// amend keeps the stored standing and its id, with another message.
func (u *update) amend(stored *pb.Standing, message string) {
	amended := proto.CloneOf(stored)
	amended.Message = message
	amended.ActionTicket = u.Intent.Ticket
	u.next.Standings = []*pb.Standing{amended}
}

// identify gives a new standing its id, and the question that an answer to that id is about.
func (u *update) identify(standing *pb.Standing) {
	// The message is part of the id because the serial starts again in a case that is made anew. Only the message then
	// tells the new standing from an earlier one that was about another owner, say.
	parts := []string{
		u.Cluster.Name, u.Key.Job, u.Key.UID, u.nextSerial(),
		standing.GetCause(), standing.GetReason(), standing.GetMessage(),
	}
	for _, rule := range u.Intent.Rules {
		parts = append(parts, rule.Ref.GetUid(), strconv.FormatInt(rule.Ref.GetGeneration(), 10))
	}
	standing.Id = ledger.ID(parts...)
	standing.Stuck = u.Intent.Stuck
	standing.Ticket = u.Intent.awaitedTicket()
	standing.Objection = u.Intent.objection
}

// awaitedTicket returns the ticket on which the intent waits for an operator's answer, or "" if it waits for none.
func (i *Intent) awaitedTicket() string {
	if i.asks {
		return i.Ticket
	}
	return ""
}

// asksTheSameAs reports whether the intent puts the same question to operators as a standing does, or neither puts one.
// Another question needs another id, so that an answer to the former does not cover it.
func (i *Intent) asksTheSameAs(standing *pb.Standing) bool {
	if standing.GetTicket() != i.awaitedTicket() || standing.GetObjection() != i.objection {
		return false
	}
	return !i.asks || proto.Equal(standing.GetInventory(), i.Inventory)
}

// storedStanding returns the stored case's standing if it has this verdict under these rules, or else nil.
func (u *update) storedStanding(verdict *ledger.Verdict, ruleKeys []string) *pb.Standing {
	stored := StandingOf(u.stored)
	if stored != nil && *ledger.VerdictOf(stored) == *verdict && slices.Equal(stored.GetRules(), ruleKeys) {
		return stored
	}
	return nil
}

func (u *update) newStanding(verdict *ledger.Verdict, ruleKeys []string, cause string) *pb.Standing {
	return &pb.Standing{
		Rules:   ruleKeys,
		Cause:   cause,
		Result:  verdict.Result,
		Reason:  verdict.Reason,
		Message: verdict.Message,
		Since:   timestamppb.New(u.now),
	}
}
