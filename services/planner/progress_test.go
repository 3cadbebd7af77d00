package planner

import (
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestProgressIsNarrowedByNamesAndGlobs(t *testing.T) {
	explanation := job.Explanation{Progress: func(*view.Cluster, *pb.Push) (all []*pb.WorkloadProgress) {
		for _, namespace := range []string{"team-a-web", "shop", "team-b-web", "shop-old"} {
			all = append(all, &pb.WorkloadProgress{Workload: &pb.Ref{Namespace: namespace}, State: pushes.Ready})
		}
		return all
	}}
	only := []string{"shop", "team-a-*", "team-c-*"}
	response := &pb.ProgressResponse{OnlyNamespaces: only, Workloads: askJob(explanation, nil, &pb.PlannerQuery{OnlyNamespaces: only})}
	countStates(response)
	noteUnmatched(response)
	if response.GetReady() != 2 || !slices.Equal(response.GetUnmatchedNamespaces(), only[2:]) {
		t.Errorf("got %v", response)
	}
}
