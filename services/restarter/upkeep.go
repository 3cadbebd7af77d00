package restarter

import (
	"context"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keepPins makes one attempt at a repin or a disown.
func keepPins(ctx context.Context, attempt worker.Attempt) worker.Result {
	command := attempt.Command
	object, err := attempt.Live.Object(ctx, command.GetTarget())
	switch {
	case err != nil:
		return worker.Classify(err)
	case object == nil:
		return worker.Done(ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is gone", ledger.Describe(command.GetTarget())))
	case command.GetAction() == ledger.Repin:
		err = repin(ctx, attempt, object)
	case object.GetWorkload().GetImagesOwned() != nil:
		err = attempt.Disown(ctx, object)
	case !attempt.Repeated:
		err = ledger.Say(ledger.Skipped, ledger.AlreadyDone, "Sexton no longer owns its images")
	}
	if err != nil {
		return worker.Classify(err)
	}
	return worker.Done(refresh.UpkeepSuccess(command))
}

// repin fails with a verdict if there is no write to make.
func repin(ctx context.Context, attempt worker.Attempt, object *pb.Object) error {
	workload := refresh.Live(attempt.Surroundings, attempt.Rules, object.GetRef(), object, nil)
	count, verdict := workload.ConfirmRepin(attempt.Command, attempt.ClusterTime())
	if verdict != nil {
		return verdict
	}
	return attempt.Repin(ctx, object, attempt.Command.GetRepin().GetDigests(), count)
}
