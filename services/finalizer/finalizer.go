// Package finalizer puts finalizers on owners, deletes their inventories, and takes the finalizers off.
package finalizer

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/worker"
)

// Handle makes one attempt at an addFinalizer or finalize command.
func Handle(ctx context.Context, attempt worker.Attempt) worker.Result {
	command, name := attempt.Command, attempt.Command.GetFinalizer().GetFinalizer()
	action := command.GetAction()
	if action != ledger.AddFinalizer && action != ledger.Finalize || name == "" {
		return worker.GiveUp(ledger.Internal, fmt.Errorf("this finalizer does not know the command %q", action))
	}
	owner := finalizer.Owner{
		Surroundings: attempt.Surroundings, Finalizer: name, Unready: specProblem,
		Rules: finalizer.Naming(finalizer.RulesIn(attempt.Rules), name, command.GetFinalizer().GetFormer()...),
	}
	object, err := attempt.Live.Target(ctx, command.GetTarget(), inventoryFields(attempt, owner.Rules)...)
	switch {
	case err != nil:
		return worker.Classify(err)
	case finalizer.TookEffect(command, object.Fact()) && action == ledger.AddFinalizer:
		return attempt.Found(finalizer.Added(name))
	case finalizer.TookEffect(command, object.Fact()):
		return attempt.Found(ledger.Say(ledger.Done, ledger.AlreadyGone, "the finalizer %s is gone; an attempt that a crash or a lost reply cut short may have removed it", name))
	case object == nil:
		return attempt.Gone()
	}
	owner.Object = proto.CloneOf(object.Fact())
	owner.Object.Orphaning = owner.Object.GetOrphaning() || command.GetFinalizer().GetOrphaning()
	wish := owner.Wish()
	if refusal := attempt.Confirm(wish); refusal != nil {
		return worker.Obey(refusal)
	}
	if approved := command.GetFinalizer().GetApproved(); approved != nil && !policy.CoversInventory(approved, wish.Inventory) {
		return worker.Wait(ledger.Say(ledger.Waiting, ledger.AwaitingApproval, "it would now delete more than was approved"))
	}
	switch kept := owner.KeepsInventory(); {
	case action == ledger.AddFinalizer:
		return outcome(attempt.AddFinalizer(ctx, object, name), finalizer.Added(name))
	case command.GetReason() == ledger.RuleRemoved:
		return release(ctx, attempt, object, ledger.Say(ledger.Done, ledger.RuleRemoved, "no rule uses it for this object any more, so nothing was deleted"))
	case kept != nil:
		return release(ctx, attempt, object, kept)
	default:
		return finalize(ctx, attempt, owner, object)
	}
}

// specProblem is all that a worker can see of a rule's readiness. The planner has seen the rest, for this generation.
func specProblem(rule *rules.Common) *ledger.Verdict {
	if rule.Problem != "" {
		return ledger.Say(ledger.Held, ledger.InvalidSpec, "%s", rule.Problem)
	}
	return nil
}

func inventoryFields(attempt worker.Attempt, naming []*finalizer.Rule) (fields []fieldpath.Field) {
	for _, rule := range naming {
		if rule.Problem == "" && rule.Owner.Key() == kinds.KeyOf(attempt.Command.GetTarget()) && rule.Covers(attempt.Surroundings.Namespace) {
			fields = append(fields, rule.Inventory)
		}
	}
	return fields
}

// release removes the finalizer. why is the verdict if that works.
func release(ctx context.Context, attempt worker.Attempt, owner *live.Object, why *ledger.Verdict) worker.Result {
	name := attempt.Command.GetFinalizer().GetFinalizer()
	return outcome(attempt.RemoveFinalizer(ctx, owner, name), ledger.Say(why.Result, why.Reason, "removed the finalizer %s: %s", name, why.Message))
}

func outcome(err error, success *ledger.Verdict) worker.Result {
	if err != nil {
		return worker.Classify(err)
	}
	return worker.Done(success)
}
