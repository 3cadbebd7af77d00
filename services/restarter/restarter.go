// Package restarter rolls, pins and moves workloads. It writes a pod template only if the refresh policy, asked again about the
// live workload, still wants that write, and it writes nothing for a command that has been carried out or overtaken.
package restarter

import (
	"context"
	"fmt"

	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// checkTimeout bounds the checks of all of a command's pins, so that its attempt has time left for the write.
const checkTimeout = registry.LoginTimeout + registry.Timeout

// Restarter is the handler of all that writes a pod template.
type Restarter struct {
	// Registry is nil if registries are not to be asked.
	Registry *registry.Client
	// Watcher looks tags up with pull secrets, which the restarter then need not be allowed to read.
	Watcher registry.AskWatcher
}

// Handle makes one attempt at a command.
func (r Restarter) Handle(ctx context.Context, attempt worker.Attempt) worker.Result {
	command := attempt.Command
	action := command.GetAction()
	if action == ledger.Repin || action == ledger.Disown {
		return keepPins(ctx, attempt)
	}
	if !refresh.WritesTemplate(action) || command.GetRefresh() == nil {
		return worker.GiveUp(ledger.Internal, fmt.Errorf("this restarter does not know the command %q", action))
	}
	read, err := attempt.ReadWorkload(ctx)
	if err != nil {
		return worker.Classify(err)
	}
	if read == nil {
		return worker.Done(ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is gone", ledger.Describe(command.GetTarget())))
	}
	workload := refresh.Live(attempt.Surroundings, attempt.Rules, command.GetSubject(), read.Object, read.Pods)
	// This write replaces the stamp of an earlier one whose reply was lost, so that one goes into the ledger first.
	if withdrawn := workload.WithdrawnButWritten(command); withdrawn != nil {
		if err := attempt.RecordWithdrawn(ctx, withdrawn, refresh.Success(withdrawn)); err != nil {
			return worker.Classify(err)
		}
	}
	change, verdict := workload.ConfirmRestart(command)
	if verdict == nil {
		verdict = r.checkPins(ctx, attempt)
	}
	if verdict != nil {
		return atGeneration(verdict, workload.Object.GetGeneration())
	}
	generation, err := attempt.Restart(ctx, workload.Object, change)
	if err != nil {
		return worker.Classify(err)
	}
	return atGeneration(refresh.Success(command), generation)
}

// atGeneration returns a result with the workload's generation, by which the planner tells when its view shows the write.
func atGeneration(verdict *ledger.Verdict, generation int64) worker.Result {
	result := worker.Obey(verdict)
	result.Generation = generation
	return result
}

// checkPins holds back a pin or a move whose tag has moved or gone since the planner asked, which may be days ago. The planner
// then asks again, and has the last word. A registry that does not answer holds nothing back.
func (r Restarter) checkPins(ctx context.Context, attempt worker.Attempt) *ledger.Verdict {
	if r.Registry == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	command := attempt.Command
	for _, track := range command.GetRefresh().GetTracks() {
		push := track.GetPush()
		if track.GetAction() != ledger.Pin && track.GetAction() != ledger.SetImage || push.GetLocal() {
			continue
		}
		found := r.Registry.Ask(ctx, r.Watcher, &pb.RegistryQuery{
			Image: push.GetImage(), PullSecrets: command.GetRefresh().GetPullSecrets(),
			Cluster: command.GetCluster(), Namespace: command.GetTarget().GetNamespace(),
		}, attempt.Began)
		if found.GetMissing() && track.GetAction() == ledger.SetImage {
			return refresh.TagNotFound(push).WithResult(ledger.Waiting)
		}
		if found.GetProblem() == "" && push.GetDigest() != "" && found.GetDigest() != push.GetDigest() {
			return refresh.TagMoved(push, found.GetDigest()).WithResult(ledger.Waiting)
		}
	}
	return nil
}
