// Package adopter gives children their controller reference, and takes it away.
//
// It writes only what the adoption policy still wants on live reads of the child and its owners. An adoption whose owner
// turns out to have been deleted meanwhile is taken back.
package adopter

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Handle makes one attempt at an adopt or release command.
func Handle(ctx context.Context, attempt worker.Attempt) worker.Result {
	command := attempt.Command
	action := command.GetAction()
	isKnown := action == ledger.Adopt || action == ledger.Release
	if !isKnown || command.GetAdoption().GetOwner() == nil {
		return worker.GiveUp(ledger.Internal, fmt.Errorf("this adopter does not know the command %q", action))
	}
	object, err := attempt.Live.Target(ctx, command.GetTarget())
	switch {
	case err != nil:
		return worker.Classify(err)
	case object == nil:
		return attempt.Gone()
	case adoption.TookEffect(command, object.Fact()):
		return alreadyDone(ctx, attempt)
	default:
		return confirmAndWrite(ctx, attempt, object)
	}
}

// alreadyDone ends a command whose effect the child shows. An earlier attempt may have adopted it and then been cut short,
// so the check that follows an adoption is made now.
func alreadyDone(ctx context.Context, attempt worker.Attempt) worker.Result {
	action := attempt.Command.GetAction()
	owner := attempt.Command.GetAdoption().GetOwner()
	if action == ledger.Adopt && attempt.Repeated {
		if err := undoIfTooLate(ctx, attempt, owner); err != nil {
			return worker.Classify(err)
		}
	}
	return attempt.Found(adoption.Success(action, owner))
}

// confirmAndWrite asks the policy again on live reads, and makes the change if the policy still wants it.
func confirmAndWrite(ctx context.Context, attempt worker.Attempt, object *live.Object) worker.Result {
	// The owners are read after the child. So if the garbage collector has just made the child an orphan, its former owner is
	// seen to be gone, and does not adopt it again.
	child, err := readChild(ctx, attempt, object.Fact())
	if err != nil {
		return worker.Classify(err)
	}
	ancestors, err := attempt.Shared.Ancestors(ctx, object)
	if err != nil {
		return worker.Classify(err)
	}
	// Only the child's ancestors are read. The planner has looked at those of a new owner.
	child.Ancestors = func(*pb.Object) []*pb.Object { return ancestors }
	if refusal := attempt.Confirm(child.Intent()); refusal != nil {
		return worker.Obey(refusal)
	}
	owner := attempt.Command.GetAdoption().GetOwner()
	if err := write(ctx, attempt, object, owner); err != nil {
		return worker.Classify(err)
	}
	return worker.Done(adoption.Success(attempt.Command.GetAction(), owner))
}

// write takes the owner's reference off the child, or puts it on.
func write(ctx context.Context, attempt worker.Attempt, child *live.Object, owner *pb.Ref) error {
	if attempt.Command.GetAction() == ledger.Release {
		return attempt.Release(ctx, child, owner)
	}
	if err := attempt.Adopt(ctx, child, owner); err != nil {
		return err
	}
	return undoIfTooLate(ctx, attempt, owner)
}

// undoIfTooLate takes an adoption back if the owner was deleted between the read and the patch, which no precondition
// can cover. The garbage collector would otherwise delete a child that the owner never had.
func undoIfTooLate(ctx context.Context, attempt worker.Attempt, ref *pb.Ref) error {
	owner, err := attempt.Live.Target(ctx, ref)
	if err != nil {
		return unconfirmed(err)
	}
	fact := owner.Fact()
	isAlive := fact != nil && !fact.GetDeleting()
	// An owner that is deleted in the foreground is still there, and is meant to take what it selects along.
	deletesDependents := slices.Contains(fact.GetFinalizers(), metav1.FinalizerDeleteDependents)
	if isAlive || deletesDependents {
		return nil
	}
	release := func() error {
		child, err := attempt.Live.Target(ctx, attempt.Command.GetTarget())
		if err != nil || !adoption.TookEffect(attempt.Command, child.Fact()) {
			return err
		}
		return attempt.Release(ctx, child, ref)
	}
	if err := retry.RetryOnConflict(retry.DefaultRetry, release); err != nil {
		return unconfirmed(err)
	}
	return ledger.Say(ledger.Skipped, ledger.OwnerGone,
		"%s was deleted just as it adopted this, so the reference was taken off again", ledger.Describe(ref))
}

// unconfirmed reports any failure of that check as a lost reply. The next attempt then knows that the patch may have been
// made, and checks again.
func unconfirmed(cause error) error {
	return ledger.Say(ledger.Waiting, ledger.ClusterUnavailable,
		"adopted, but the check that the owner outlived the patch failed: %.500v", cause)
}
