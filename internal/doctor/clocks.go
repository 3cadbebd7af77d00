package doctor

import (
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// skewTolerance is twice what the age of a heartbeat can add to a difference of clocks.
const skewTolerance = 2 * bus.LeaseTTL

// JudgeClocks compares each service's clock with that of each cluster that it works for.
func JudgeClocks(instances []*pb.Instance) []*pb.Finding {
	clocks := report{check: "clocks"}
	judge := func(instance *pb.Instance, cluster string, skew time.Duration) {
		if skew.Abs() < skewTolerance {
			return
		}
		direction := "ahead of"
		if skew < 0 {
			direction = "behind"
		}
		clocks.addIn(cluster, Problem, instance.GetService(),
			"clock skew: its clock is %s %s the API server's; nothing expires until both clocks say so, so set the wrong one right",
			policy.DescribeSkew(skew), direction)
	}
	watchers := slices.DeleteFunc(slices.Clone(instances), func(i *pb.Instance) bool {
		return i.GetService() != services.Watcher || !bus.IsActive(i.GetState())
	})
	for _, instance := range instances {
		// A service that talks to an API server measures its own skew. Any other is compared through each cluster's watcher.
		if instance.GetClockSkew() != nil {
			judge(instance, instance.GetCluster(), instance.GetClockSkew().AsDuration())
		} else if instance.GetTime() != nil {
			for _, watcher := range watchers {
				judge(instance, watcher.GetCluster(), bus.ClusterSkew(watcher, instance.GetTime().AsTime()))
			}
		}
	}
	return clocks.orOK("", "the services agree with the API servers")
}
