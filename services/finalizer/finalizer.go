// Package finalizer puts finalizers on owners, deletes their inventories, and takes the finalizers off.
//
// A finalizer comes off only once each entry of the inventory is gone or has been skipped, or if the inventory is to stay.
// One attempt works through a part of an inventory, and stores how far it has come. An entry that fails holds the owner,
// and does not keep the others from being deleted.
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
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Handle makes one attempt at an addFinalizer or finalize command.
func Handle(ctx context.Context, attempt worker.Attempt) worker.Result {
	command := attempt.Command
	order := command.GetFinalizer()
	isKnown := command.GetAction() == ledger.AddFinalizer || command.GetAction() == ledger.Finalize
	if !isKnown || order.GetFinalizer() == "" {
		return worker.GiveUp(ledger.Internal, fmt.Errorf("this finalizer does not know the command %q", command.GetAction()))
	}
	owner := finalizer.Owner{
		Surroundings: attempt.Surroundings,
		Finalizer:    order.GetFinalizer(),
		Rules:        finalizer.Naming(finalizer.RulesIn(attempt.Rules), order.GetFinalizer(), order.GetFormer()...),
		Unready:      specProblem,
	}
	object, err := attempt.Live.Target(ctx, command.GetTarget(), inventoryFields(attempt, owner.Rules)...)
	switch {
	case err != nil:
		return worker.Classify(err)
	case finalizer.TookEffect(command, object.Fact()):
		return attempt.Found(alreadyDone(command))
	case object == nil:
		return attempt.Gone()
	}
	owner.Object = proto.CloneOf(object.Fact())
	// The garbage collector soon takes its orphan finalizer off, so a live read may no longer show what the planner saw.
	owner.Object.Orphaning = owner.Object.GetOrphaning() || order.GetOrphaning()

	if attempt.Withdrawn && command.GetAction() == ledger.Finalize {
		return recordUntoldDeletes(ctx, attempt, owner, object)
	}
	intent := owner.Intent()
	if refusal := attempt.Confirm(intent); refusal != nil {
		return worker.Obey(refusal)
	}
	if approved := order.GetApproved(); approved != nil && !policy.CoversInventory(approved, intent.Inventory) {
		return worker.Wait(ledger.Say(ledger.Waiting, ledger.AwaitingApproval, "it would now delete more than was approved"))
	}
	return carryOut(ctx, attempt, owner, object)
}

// alreadyDone is the verdict on a command whose effect its owner shows.
func alreadyDone(command *pb.Command) *ledger.Verdict {
	name := command.GetFinalizer().GetFinalizer()
	if command.GetAction() == ledger.AddFinalizer {
		return finalizer.Added(name)
	}
	return ledger.Say(ledger.Done, ledger.AlreadyGone,
		"the finalizer %s is gone; an attempt that a crash or a lost reply cut short may have removed it", name)
}

// carryOut does what a command that has been confirmed asks for.
func carryOut(ctx context.Context, attempt worker.Attempt, owner finalizer.Owner, object *live.Object) worker.Result {
	if attempt.Command.GetAction() == ledger.AddFinalizer {
		if err := attempt.AddFinalizer(ctx, object, owner.Finalizer); err != nil {
			return worker.Classify(err)
		}
		return worker.Done(finalizer.Added(owner.Finalizer))
	}
	if attempt.Command.GetReason() == ledger.RuleRemoved {
		unclaimed := ledger.Say(ledger.Done, ledger.RuleRemoved, "no rule uses it for this object any more, so nothing was deleted")
		return removeFinalizer(ctx, attempt, object, unclaimed)
	}
	if kept := owner.KeepsInventory(); kept != nil {
		return removeFinalizer(ctx, attempt, object, kept)
	}
	return finalize(ctx, attempt, owner, object)
}

// specProblem is all that a worker can see of a rule's readiness. The planner has seen the rest, for this generation.
func specProblem(rule *rules.Common) *ledger.Verdict {
	if rule.Problem != "" {
		return ledger.Say(ledger.Held, ledger.InvalidSpec, "%s", rule.Problem)
	}
	return nil
}

// inventoryFields returns the inventories to read from the command's owner: those of the valid rules for its kind and namespace.
func inventoryFields(attempt worker.Attempt, naming []*finalizer.Rule) (fields []fieldpath.Field) {
	kind := kinds.KeyOf(attempt.Command.GetTarget())
	for _, rule := range naming {
		if rule.Problem == "" && rule.Owner.Key() == kind && rule.Covers(attempt.Surroundings.Namespace) {
			fields = append(fields, rule.Inventory)
		}
	}
	return fields
}

// removeFinalizer takes the command's finalizer off its owner. why is the verdict if that works.
func removeFinalizer(ctx context.Context, attempt worker.Attempt, owner *live.Object, why *ledger.Verdict) worker.Result {
	name := attempt.Command.GetFinalizer().GetFinalizer()
	if err := attempt.RemoveFinalizer(ctx, owner, name); err != nil {
		return worker.Classify(err)
	}
	return worker.Done(ledger.Say(why.Result, why.Reason, "removed the finalizer %s: %s", name, why.Message))
}
