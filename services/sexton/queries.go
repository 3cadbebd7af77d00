package main

import (
	"context"
	"fmt"

	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/deleter"
	"github.com/sexton-dev/sexton/services/finalizer"
	"github.com/sexton-dev/sexton/services/watcher"
)

// answer hands a question of the gateway's to the part of a watcher or a worker that it is for.
func (i *instance) answer(ctx context.Context, query *pb.ServiceQuery) (answer *pb.ServiceAnswer, err error) {
	switch answer = (&pb.ServiceAnswer{}); {
	case query.GetAccess() != nil:
		access := query.GetAccess()
		if !i.dryRun && len(access.GetRights()) > 0 { // Only the service knows which Lease it was given.
			access.Rights = append(access.Rights, doctor.LeaseRight(i.Service, i.cluster.Lease))
		}
		answer.Access, err = doctor.Examine(ctx, i.cluster, access)
	case query.GetKind() != "" && i.Service == services.Watcher:
		answer.Kind, err = watcher.ResolveKind(ctx, i.cluster, query.GetKind())
	case query.GetSurvey() != nil && i.Service == services.Watcher:
		answer.Survey, err = watcher.Survey(ctx, i.cluster, query.GetSurvey())
	case query.GetInventory() != nil && i.Service == services.Finalizer:
		answer.Inventory, err = finalizer.Preview(ctx, i.cluster, query.GetInventory())
	case query.GetRemoval() != nil && i.Service == services.Deleter:
		answer.Removal, err = deleter.Preview(ctx, i.cluster, query.GetRemoval())
	case query.GetRestore() != nil && i.worker != nil:
		answer.Restore, err = i.worker.Restore(ctx, query.GetRestore())
	default:
		err = fmt.Errorf("this %s does not know the question; upgrade it", i.Service)
	}
	return answer, err
}
