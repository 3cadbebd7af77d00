package finalizer

import (
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// AwaitTurn says why a running pod that has a controller may not be evicted yet, or returns nil. pods holds at least
// the pods of that controller. They go one at a time, and where they are replaced, each once the others are available.
func AwaitTurn(pod *pb.Object, ancestors, pods []*pb.Object, now time.Time) *ledger.Verdict {
	if !pod.GetPod().GetReady() { // A pod that is not ready is no loss.
		return nil
	}
	var workload *pb.Workload
	if i := slices.IndexFunc(ancestors, func(parent *pb.Object) bool { return parent.GetWorkload() != nil }); i >= 0 {
		workload = ancestors[i].GetWorkload()
	}
	areReplaced := !slices.ContainsFunc(ancestors, (*pb.Object).GetDeleting)
	available := int32(0)
	for _, sibling := range pods {
		if sibling.GetController().GetUid() != pod.GetController().GetUid() || sibling.GetPod().GetFinished() {
			continue
		}
		isAvailable := sibling.GetPod().GetReady() && !now.Before(policy.AvailableAt(sibling, workload))
		if sibling.GetDeleting() || (areReplaced && !isAvailable) {
			return OneAtATime(pod)
		}
		available++
	}
	if areReplaced && available < workload.GetReplicas() {
		return OneAtATime(pod)
	}
	return nil
}

// OneAtATime is the verdict on a pod that waits for its turn.
func OneAtATime(pod *pb.Object) *ledger.Verdict {
	return ledger.Say(ledger.Waiting, ledger.AwaitingTurn,
		"the pods of %s are evicted one at a time, each once all the others are available", ledger.Describe(pod.GetController()))
}
