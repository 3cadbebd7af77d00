package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Status fails if the state cannot be read, since a part of it would look like a Sexton without pauses or rules.
func (a api) Status(ctx context.Context, request *pb.StatusRequest) (*pb.StatusResponse, error) {
	status, err := a.status(ctx, request.GetCluster())
	if err != nil {
		return nil, a.withProblem(err)
	}
	// A test of the bus is a write, and the console asks often. So it takes a sign of trouble.
	suspect := a.Bus.Problem() != "" ||
		slices.ContainsFunc(status.GetServices(), func(i *pb.Instance) bool { return i.GetProblem() != "" }) ||
		!slices.ContainsFunc(status.GetServices(), func(i *pb.Instance) bool { return i.GetService() == services.Planner })
	status.Troubles = append(doctor.JudgeStorage(a.inspect(ctx, suspect)), status.GetTroubles()...)
	status.Troubles = append(status.Troubles, doctor.JudgeInstances(status.GetServices(), status.GetTroubles())...)
	return status, nil
}

// withProblem adds what is known to be wrong with the bus to a failed read.
func (a api) withProblem(err error) error {
	_, classified := errors.AsType[*connect.Error](err)
	if problem := a.Bus.Problem(); problem != "" && !classified && !strings.Contains(err.Error(), problem) {
		return fmt.Errorf("%s: %w", problem, err)
	}
	return err
}

func (a api) inspect(ctx context.Context, tryWrite bool) (bus.Condition, error) {
	condition, err := a.Bus.Inspect(ctx)
	if err == nil && tryWrite && isReadable(condition) {
		condition.Unwritable = a.Bus.TryWrite(ctx)
	}
	return condition, err
}

func isReadable(condition bus.Condition) bool {
	return !slices.ContainsFunc(condition.Streams, func(stream bus.StreamCondition) bool { return stream.Err != nil })
}
