package gateway

import (
	"context"
	"errors"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Undo asks the worker that has the copy of a deleted object, since the gateway itself cannot read copies. An id that no
// copy has may be that of a write to a workload.
func (a api) Undo(ctx context.Context, request *pb.UndoRequest) (*pb.UndoResponse, error) {
	if request.GetId() == "" {
		return nil, invalid("give the id of a delete, a pin or a setImage")
	}
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	clusters, err := a.clustersMeant(ctx, request.GetCluster())
	if err != nil {
		return nil, err
	}
	keeper, found, err := a.Bus.FindCopy(ctx, request.GetId(), clusters)
	if err == nil && found && teamOf(ctx).IsTeam() {
		found, err = a.isOwnCopy(ctx, keeper, request.GetId())
	}
	if err != nil {
		return nil, err
	}
	if !found {
		return a.rollBack(ctx, request, by)
	}
	query := &pb.RestoreQuery{Id: request.GetId(), DryRun: request.GetDryRun(), Sender: by.actor, Note: by.note}
	answer, err := a.Bus.AskService(ctx, keeper, &pb.ServiceQuery{Query: &pb.ServiceQuery_Restore{Restore: query}})
	if refusal, is := errors.AsType[bus.Refusal](err); is {
		return nil, refused("%w", refusal)
	}
	return &pb.UndoResponse{Restoration: answer.GetRestore()}, err
}

// isOwnCopy asks a worker what a copy is of. It is a question of its own, since a worker of an earlier release would pass over
// a limit in the request, and restore the object.
func (a api) isOwnCopy(ctx context.Context, keeper bus.User, id string) (bool, error) {
	answer, err := a.Bus.AskService(ctx, keeper, &pb.ServiceQuery{Query: &pb.ServiceQuery_Copied{Copied: id}})
	return teamOf(ctx).Namespaces.HasObject(answer.GetCopied()), err
}
