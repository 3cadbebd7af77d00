package tracker

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keepOrEndCommand keeps the stored case's command if that should stay, and reports whether it does. Otherwise it notes
// how the command has ended.
func (u *update) keepOrEndCommand(wanted *pb.Command) (kept bool) {
	command := CommandOf(u.stored)
	if command == nil {
		return false
	}
	outcome := u.Cluster.Outcome(command.GetId())
	if u.shouldKeep(command, outcome, wanted) {
		u.next.Commands = []*pb.Command{command}
		u.showCommand(command, verdictOf(outcome))
		if !ledger.OnlyLooks(command) {
			u.showObjection(command, outcome)
		}
		return true
	}
	if result := outcome.GetEntry().GetResult(); result == ledger.Done || result == ledger.Skipped {
		u.last.Ended = timestamppb.New(u.now)
		u.last.DeleteDone = u.last.GetDeleteDone() || showsTargetDeleted(outcome.GetEntry())
	} else {
		// The command is withdrawn, or an operator has answered its dead letter. The next one is no repeat, and need not wait.
		u.last.forget()
	}
	return false
}

func showsTargetDeleted(entry *pb.Entry) bool {
	return entry.GetAction() == ledger.Delete && (entry.GetResult() == ledger.Done || entry.GetReason() == ledger.AlreadyGone)
}

// shouldKeep reports whether a command stays in its case, either as work for a worker or as a dead letter.
func (u *update) shouldKeep(command *pb.Command, outcome *pb.Outcome, wanted *pb.Command) bool {
	isWanted := Fingerprint(wanted) == u.last.fingerprint()
	if ledger.Final(outcome) {
		return ledger.Dead(outcome) && (isWanted || u.stillCallsFor(command))
	}
	leftToWorker := u.LeaveToWorker != nil && u.LeaveToWorker(command)
	if policy.Outdated(u.Cluster.View.Controls, command) != nil {
		// The command was decided before the store was found old or damaged, so no worker carries it out, and it has to be
		// decided afresh. Its worker may still have an earlier write to record, unless it has put the command back as paused.
		return leftToWorker && !ledger.IsPause(outcome.GetEntry().GetReason())
	}
	return isWanted || leftToWorker
}

// stillCallsFor reports whether the intent is for the same action as a dead letter, if only once a pause or the like has
// ended. The dead letter then stays, since only an operator may have it tried again.
func (u *update) stillCallsFor(command *pb.Command) bool {
	intent := u.Intent
	switch {
	case command.GetPersists(): // Workers keep trying such a command anyway.
		return false
	case intent == nil:
		return u.hasUnreadyRule(command)
	case intent.refused || !intent.callsForAction():
		return false
	default:
		return intent.Action == command.GetAction() && intent.Owner.GetUid() == ledger.OwnerOf(command).GetUid()
	}
}

// hasUnreadyRule reports whether one of a command's rules cannot say at present whether it still calls for the command.
func (u *update) hasUnreadyRule(command *pb.Command) bool {
	keys := ledger.RuleKeys(command.GetRules())
	return slices.ContainsFunc(u.Cluster.Rules.All(), func(rule *rules.Common) bool {
		return slices.Contains(keys, rule.Key) && policy.Unready(u.Cluster, rule) != nil
	})
}

// issueWhenDue issues a new command at once, and a repeat of the last one once its delay is over.
func (u *update) issueWhenDue(command *pb.Command) {
	fingerprint := Fingerprint(command)
	if fingerprint != u.last.fingerprint() {
		u.issue(command, fingerprint, 0)
		return
	}
	due := u.last.repeatAt()
	if !u.now.Before(due) {
		u.issue(command, fingerprint, u.last.GetRepeats()+1)
		return
	}
	u.decision.Wake(due)
	if !u.last.GetInterrupted() {
		u.showLastResult()
		return
	}
	contested := ledger.Say(ledger.Waiting, ledger.Contested,
		"something keeps undoing this %s, so Sexton repeats it ever more slowly", command.GetAction())
	u.showVerdict(contested, true)
}

// issue gives a command its id, and makes it the case's command.
func (u *update) issue(command *pb.Command, fingerprint string, repeats int32) {
	command.Id = ledger.ID(u.Cluster.Name, u.Key.Job, u.Key.UID, u.nextSerial(), u.now.UTC().Format(time.RFC3339Nano))
	command.Cluster = u.Cluster.Name
	command.CaseKey = u.Key.Proto()
	command.Cause = ledger.FactID(u.Object)
	command.Decided = policy.DateAfterHolds(u.Cluster.View.Controls, u.now)
	command.Would = cmp.Or(command.GetWould(), u.Intent.Would)
	command.RepeatsDoneDelete = u.last.GetDeleteDone()

	u.next.Commands = []*pb.Command{command}
	u.last.remember(fingerprint, command.GetAction(), repeats)
	u.showCommand(command, verdictOf(nil))
}

// verdictOf returns where a command stands. Its outcome is nil until a worker has made an attempt.
func verdictOf(outcome *pb.Outcome) *ledger.Verdict {
	if outcome == nil {
		return ledger.Say(ledger.Waiting, ledger.Queued, "waiting for a worker")
	}
	return ledger.VerdictOf(outcome.GetEntry())
}
