package gateway

import (
	"context"
	"errors"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Progress asks the planner how far the workloads have come with a push, in the clusters that the caller may know of.
func (a api) Progress(ctx context.Context, request *pb.ProgressRequest) (*pb.ProgressResponse, error) {
	if err := a.checkPlaces(ctx, request.GetCluster(), request.GetOnlyNamespaces()); err != nil {
		return nil, err
	}
	// A record is chosen only by the cluster that the caller has been allowed, and never by a name that is given as the image.
	image := pushes.RecordNamed(request.GetImage()).Image
	record := pushes.Record{Image: image, Cluster: request.GetCluster(), Namespace: request.GetNamespace()}
	push, revision, err := a.findPush(ctx, record, request.GetPushId())
	if err != nil {
		return nil, err
	}
	if allowed := callerOf(ctx).token.Clusters; push != nil && len(allowed) > 0 {
		push.Clusters = slices.DeleteFunc(slices.Clone(allowed), func(name string) bool { return !pushes.Covers(push, name) })
		if len(push.Clusters) == 0 {
			push = nil
		}
	}
	unknown := notFound("push %s is not among the recent pushes of %s", request.GetPushId(), request.GetImage())
	if push == nil || !teamOf(ctx).Reaches(push) {
		return nil, unknown
	}
	progress, err := a.askProgress(ctx, &pb.PlannerQuery{
		Push: push, Cluster: request.GetCluster(), OnlyNamespaces: request.GetOnlyNamespaces(), Sequence: revision,
	})
	// A team is not to learn of another's push of an image that it does not use.
	if err == nil && len(progress.GetWorkloads()) == 0 && !teamOf(ctx).IsJustFor(push) {
		return nil, unknown
	}
	return progress, err
}

// Readiness asks the planner how far the workloads are from being ready on a tag, in the clusters that the caller may know of.
func (a api) Readiness(ctx context.Context, request *pb.ReadinessRequest) (*pb.ReadinessResponse, error) {
	delivery, err := pushes.Request{Image: request.GetImage(), Digest: request.GetDigest()}.Check()
	if err != nil {
		return nil, invalid("%w", err)
	}
	awaited := delivery.Push
	if awaited.GetImage() != request.GetImage() { // The token has been checked against the name as it was given.
		return nil, invalid("image: must be fully qualified and without a digest, as in %s", awaited.GetImage())
	}
	if err := a.checkPlaces(ctx, request.GetCluster(), request.GetOnlyNamespaces()); err != nil {
		return nil, err
	}
	awaited.Clusters = callerOf(ctx).token.Clusters
	if request.GetCluster() != "" {
		awaited.Clusters = []string{request.GetCluster()}
	}
	// The planner is to have read any push of the tag that was announced before.
	revision, err := a.tagRevision(ctx, awaited.GetImage())
	if err != nil {
		return nil, err
	}
	progress, err := a.askProgress(ctx, &pb.PlannerQuery{Awaited: awaited, OnlyNamespaces: request.GetOnlyNamespaces(), Sequence: revision})
	return &pb.ReadinessResponse{Progress: progress}, err
}

func (a api) checkPlaces(ctx context.Context, cluster string, namespaces []string) error {
	if err := pushes.CheckNamespaces(namespaces); err != nil {
		return invalid("%w", err)
	}
	return a.checkCluster(ctx, cluster)
}

// askProgress refuses the answer of a planner that has not understood all of the query, since that is about other workloads.
func (a api) askProgress(ctx context.Context, query *pb.PlannerQuery) (*pb.ProgressResponse, error) {
	progress := &pb.ProgressResponse{}
	namesNone := len(query.GetOnlyNamespaces()) == 0
	if namesNone {
		query.OnlyNamespaces = teamOf(ctx).Namespaces
	}
	if err := a.Bus.AskPlanner(ctx, query, progress); err != nil {
		return nil, err
	}
	if progress.GetAwaited() != query.GetAwaited().GetImage() || !slices.Equal(progress.GetOnlyNamespaces(), query.GetOnlyNamespaces()) {
		return nil, errOlderPlanner
	}
	if namesNone {
		progress.OnlyNamespaces, progress.UnmatchedNamespaces = nil, nil
	}
	return progress, nil
}

var errOlderPlanner = errors.New("the planner is of an earlier release, which cannot answer this; upgrade it")
