// Package adopter gives children their controller reference, and takes it away.
package adopter

import (
	"context"
	"fmt"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Handle makes one attempt at an adopt or release command.
func Handle(ctx context.Context, attempt worker.Attempt) worker.Result {
	command, owner := attempt.Command, attempt.Command.GetAdoption().GetOwner()
	action := command.GetAction()
	if action != ledger.Adopt && action != ledger.Release || owner == nil {
		return worker.GiveUp(ledger.Internal, fmt.Errorf("this adopter does not know the command %q", action))
	}
	object, err := attempt.Live.Target(ctx, command.GetTarget())
	switch {
	case err != nil:
		return worker.Classify(err)
	case object == nil:
		return attempt.Gone()
	case adoption.TookEffect(command, object.Fact()):
		if action == ledger.Adopt && attempt.Repeated {
			if err := undoIfTooLate(ctx, attempt, owner); err != nil {
				return worker.Classify(err)
			}
		}
		return attempt.Found(adoption.Success(action, owner))
	}
	// Owners are read after the child. An orphan that the garbage collector has just freed then has no live owner.
	child, err := gather(ctx, attempt, object.Fact())
	if err != nil {
		return worker.Classify(err)
	}
	ancestors, err := attempt.Together.Ancestors(ctx, object)
	if err != nil {
		return worker.Classify(err)
	}
	child.Ancestors = func(*pb.Object) []*pb.Object { return ancestors } // The planner has looked at the new owner's.
	if refusal := attempt.Confirm(child.Wish()); refusal != nil {
		return worker.Obey(refusal)
	}
	if action == ledger.Release {
		err = attempt.Release(ctx, object, owner)
	} else if err = attempt.Adopt(ctx, object, owner); err == nil {
		err = undoIfTooLate(ctx, attempt, owner)
	}
	if err != nil {
		return worker.Classify(err)
	}
	return worker.Done(adoption.Success(action, owner))
}

// gather reads the child's controller or, for an orphan, every owner that could want it.
func gather(ctx context.Context, attempt worker.Attempt, object *pb.Object) (adoption.Child, error) {
	owners := map[string][]*pb.Object{} // by rule
	child := adoption.Child{
		Surroundings: attempt.Surroundings, Object: object, Selector: view.ParseSelector,
		Rules:   adoption.RulesFor(adoption.RulesIn(attempt.Rules), object, attempt.Surroundings.Namespace),
		Unready: attempt.Command.GetAdoption().GetUnready(),
		Owners:  func(rule *adoption.Rule) iter.Seq[*pb.Object] { return slices.Values(owners[rule.Key]) },
	}
	owner := attempt.Command.GetAdoption().GetOwner()
	listOwners := object.GetController() == nil && !attempt.Command.GetAdoption().GetCrowded()
	var fields []fieldpath.Field
	for _, rule := range child.Rules {
		if child.IsReady(rule) && rule.Owner.Key() == kinds.KeyOf(owner) {
			fields = append(fields, rule.Selector)
		}
		if !child.IsReady(rule) || !listOwners {
			continue
		}
		var err error
		if owners[rule.Key], err = attempt.Live.ListKind(ctx, rule.Owner, object.GetRef().GetNamespace(), rule.Selector); err != nil && !kube.IsNotServed(err) {
			return child, err
		}
		if rule.Owner.Key() == kinds.KeyOf(object.GetRef()) { // the child has a selector too
			child.Object = withFields(object, owners[rule.Key])
		}
	}
	if listOwners {
		return child, nil
	}
	chosen, err := attempt.Live.Target(ctx, owner, fields...)
	if chosen == nil {
		return child, err
	}
	if object.GetController().GetUid() == owner.GetUid() {
		child.Controller = chosen.Fact()
	}
	for _, rule := range child.Rules {
		owners[rule.Key] = []*pb.Object{chosen.Fact()}
	}
	return child, nil
}

// withFields returns the same version of an object from a list, or else the object.
func withFields(object *pb.Object, listed []*pb.Object) *pb.Object {
	for _, other := range listed {
		if other.GetRef().GetUid() == object.GetRef().GetUid() && other.GetResourceVersion() == object.GetResourceVersion() {
			return other
		}
	}
	return object
}

// undoIfTooLate takes an adoption back if the owner was deleted between the read and the patch, which no precondition
// can cover. The garbage collector would otherwise delete a child that the owner never had.
func undoIfTooLate(ctx context.Context, attempt worker.Attempt, ref *pb.Ref) error {
	owner, err := attempt.Live.Target(ctx, ref)
	if err != nil {
		return unconfirmed(err)
	}
	if fact := owner.Fact(); fact != nil && !fact.GetDeleting() || slices.Contains(fact.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		return nil
	}
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		child, err := attempt.Live.Target(ctx, attempt.Command.GetTarget())
		if err != nil || !adoption.TookEffect(attempt.Command, child.Fact()) {
			return err
		}
		return attempt.Release(ctx, child, ref)
	}); err != nil {
		return unconfirmed(err)
	}
	return ledger.Say(ledger.Skipped, ledger.OwnerGone, "%s was deleted just as it adopted this, so the reference was taken off again", ledger.Describe(ref))
}

// unconfirmed counts as a lost reply whatever the cause, so that the next attempt knows of the patch and checks again.
func unconfirmed(cause error) error {
	return ledger.Say(ledger.Waiting, ledger.ClusterUnavailable, "adopted, but the check that the owner outlived the patch failed: %.500v", cause)
}
