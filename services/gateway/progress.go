package gateway

import (
	"context"
	"slices"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Progress asks the planner how far the workloads have come with a push, in the clusters that the caller may know of.
func (a api) Progress(ctx context.Context, request *pb.ProgressRequest) (*pb.ProgressResponse, error) {
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return nil, err
	}
	// A record is chosen only by the cluster that the caller has been allowed, and never by a name that is given as the image.
	image := pushes.RecordNamed(request.GetImage()).Image
	record := pushes.Record{Image: image, Cluster: request.GetCluster(), Namespace: request.GetNamespace()}
	tag, revision, err := bus.Get(ctx, a.Bus, &pb.Tag{Image: record.Name()})
	if err != nil {
		return nil, err
	}
	push := pushes.Find(tag, request.GetPushId(), request.GetCluster())
	if allowed := callerOf(ctx).token.Clusters; push != nil && len(allowed) > 0 {
		push.Clusters = slices.DeleteFunc(slices.Clone(allowed), func(name string) bool { return !pushes.Covers(push, name) })
		if len(push.Clusters) == 0 {
			push = nil
		}
	}
	if push == nil {
		return nil, notFound("push %s is not among the recent pushes of %s", request.GetPushId(), request.GetImage())
	}
	progress := &pb.ProgressResponse{}
	return progress, a.Bus.AskPlanner(ctx, &pb.PlannerQuery{Push: push, Cluster: request.GetCluster(), Sequence: revision}, progress)
}
