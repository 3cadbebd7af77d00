// Package deleter evicts and deletes pods for a refresh, and makes the deletes of every rule that has a brake. It
// removes an object only if the job's policy, asked again about live reads, still wants it gone.
package deleter

import (
	"context"
	"fmt"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// podRemovals has the gate's call for each action of a refresh.
var podRemovals = map[string]func(*gate.Pass, context.Context, *pb.Object) error{
	ledger.Evict:  (*gate.Pass).Evict,
	ledger.Delete: (*gate.Pass).Delete,
}

// Handle makes one attempt at an evict or delete command.
func Handle(ctx context.Context, attempt worker.Attempt) worker.Result {
	command := attempt.Command
	if command.GetRemoval() != nil && command.GetAction() == ledger.Delete {
		return handleRemoval(ctx, attempt)
	}
	return handleRefresh(ctx, attempt)
}

// handleRefresh removes one stale pod of a workload.
func handleRefresh(ctx context.Context, attempt worker.Attempt) worker.Result {
	command := attempt.Command
	removePod := podRemovals[command.GetAction()]
	if removePod == nil || command.GetRefresh() == nil {
		return worker.GiveUp(ledger.Internal, fmt.Errorf("this deleter does not know the command %q", command.GetAction()))
	}
	read, err := attempt.ReadWorkload(ctx)
	if err != nil {
		return worker.Classify(err)
	}
	if read == nil {
		workloadGone := ledger.Say(ledger.Waiting, ledger.NoLongerWanted, "%s is gone", ledger.Describe(command.GetSubject()))
		return explain(ctx, attempt, workloadGone)
	}
	workload := refresh.Live(attempt.Surroundings, attempt.Rules, command.GetSubject(), read.Object, read.Pods)
	pod, refusal := workload.ConfirmRemoval(command)
	if refusal != nil {
		return explain(ctx, attempt, refusal)
	}
	if err := removePod(attempt.Pass, ctx, pod); err != nil {
		return worker.Classify(err)
	}
	return worker.Done(refresh.Success(command))
}

// explain passes on a refusal to remove a pod. If the pod is gone anyway it says that instead, which ends the command.
func explain(ctx context.Context, attempt worker.Attempt, refusal *ledger.Verdict) worker.Result {
	pod, err := attempt.Live.Object(ctx, attempt.Command.GetTarget())
	switch {
	case err != nil:
		return worker.Classify(err)
	case pod != nil && !pod.GetDeleting():
		return worker.Obey(refusal)
	default:
		return alreadyGone(attempt, "the pod")
	}
}

// alreadyGone is the result for a target that is gone. That counts as done only if an earlier attempt may have removed it.
func alreadyGone(attempt worker.Attempt, what string) worker.Result {
	if attempt.Repeated {
		return worker.Done(ledger.Say(ledger.Done, ledger.AlreadyGone,
			"%s is gone; an attempt that a crash or a lost reply cut short may have removed it", what))
	}
	return worker.Done(ledger.Say(ledger.Skipped, ledger.AlreadyGone, "%s was gone already", what))
}
