package worker

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Confirm compares the command with what its policy intends on live reads. It returns nil if they agree. A skip is
// safe, since the planner issues the command again if it still wants it.
func (a Attempt) Confirm(intent *tracker.Intent) *ledger.Verdict {
	command := a.Command
	if intent == nil || intent.Action != command.GetAction() || intent.Owner.GetUid() != ledger.OwnerOf(command).GetUid() {
		return ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "by a live read, this %s is no longer called for", command.GetAction())
	}
	if intent.Command == nil {
		if intent.Verdict.Result == ledger.Skipped {
			// The planner will come to the same skip and record it, so the worker only waits.
			return intent.Verdict.WithResult(ledger.Waiting)
		}
		return intent.Verdict
	}
	if intent.Command.GetReason() != command.GetReason() || !hasSameRules(intent, command) {
		return ledger.Say(ledger.Waiting, ledger.RuleChanged, "the rules that apply have changed since this was decided")
	}
	if command.GetApproved() {
		return nil
	}
	return intent.NeedsApproval()
}

// hasSameRules reports whether an intent rests on the rules that a command names. A reference without a UID stands for
// no rule object, so it is left out.
func hasSameRules(intent *tracker.Intent, command *pb.Command) bool {
	decided := slices.DeleteFunc(slices.Clone(command.GetRules()), func(rule *pb.RuleRef) bool { return rule.GetUid() == "" })
	return slices.EqualFunc(policy.RuleRefs(intent.Rules), decided, func(a, b *pb.RuleRef) bool { return proto.Equal(a, b) })
}

// Found ends a command whose effect is there already. success is its verdict if an earlier attempt may be the cause.
func (a Attempt) Found(success *ledger.Verdict) Result {
	if a.Repeated {
		return Done(success)
	}
	return Done(ledger.Say(ledger.Skipped, ledger.AlreadyDone, "something else did this first"))
}

// Gone ends a command whose target no longer exists.
func (a Attempt) Gone() Result {
	target := ledger.Describe(a.Command.GetTarget())
	return Done(ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is gone, or another object has its name", target))
}
