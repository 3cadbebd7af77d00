package gateway

import (
	"context"
	"errors"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Undo asks the worker that has the copy. The gateway itself cannot read copies.
func (a api) Undo(ctx context.Context, request *pb.UndoRequest) (*pb.UndoResponse, error) {
	if request.GetId() == "" {
		return nil, invalid("give the id of a delete")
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
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, notFound("there is no copy under the id %.100q. It must be that of a delete in `sexton log` or `sexton why`. "+
			"No copy is kept of what a controller makes again, or for longer than the retention", request.GetId())
	}
	query := &pb.RestoreQuery{Id: request.GetId(), DryRun: request.GetDryRun(), Sender: by.actor, Note: by.note}
	answer, err := a.Bus.AskService(ctx, keeper, &pb.ServiceQuery{Query: &pb.ServiceQuery_Restore{Restore: query}})
	if refusal, is := errors.AsType[bus.Refusal](err); is {
		return nil, refused("%w", refusal)
	}
	return &pb.UndoResponse{Restoration: answer.GetRestore()}, err
}
