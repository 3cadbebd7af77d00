package worker

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Confirm compares the command with what its policy wishes on live reads. It returns nil if they agree. A skip is
// safe, since the planner issues the command again if it still wants it.
func (a Attempt) Confirm(wish *tracker.Intent) *ledger.Verdict {
	command := a.Command
	switch {
	case wish == nil || wish.Action != command.GetAction() || wish.Owner.GetUid() != ledger.OwnerOf(command).GetUid():
		return ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "by a live read, this %s is no longer called for", command.GetAction())
	case wish.Command == nil && wish.Verdict.Result == ledger.Skipped:
		return wish.Verdict.WithResult(ledger.Waiting) // the planner records the skip
	case wish.Command == nil:
		return wish.Verdict
	}
	decided := slices.DeleteFunc(slices.Clone(command.GetRules()), func(rule *pb.RuleRef) bool { return rule.GetUid() == "" })
	if wish.Command.GetReason() != command.GetReason() ||
		!slices.EqualFunc(policy.RuleRefs(wish.Rules), decided, func(a, b *pb.RuleRef) bool { return proto.Equal(a, b) }) {
		return ledger.Say(ledger.Waiting, ledger.RuleChanged, "the rules that apply have changed since this was decided")
	}
	return nil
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
	return Done(ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is gone, or another object has its name", ledger.Describe(a.Command.GetTarget())))
}
