package gateway

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// leaseTimeout is how long an operator waits for the watchers to write their Leases. The change is in force already.
const leaseTimeout = 2 * time.Second

// noteInLeases has the watchers of some clusters, or with "" of all, copy a new pause or refusal into their Leases. It then
// outlasts a loss of the store from the moment that the operator is answered. It returns what those watchers warn of.
func (a api) noteInLeases(ctx context.Context, clusters ...string) (warnings []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTimeout)
	defer cancel()
	instances, err := a.Bus.Instances(ctx)
	if err != nil {
		a.Gateway.Log.WarnContext(ctx,
			"the watchers could not be asked to note a change in their Leases; they will by themselves", "error", err)
	}
	watchers := slices.DeleteFunc(instances, func(instance *pb.Instance) bool {
		isConcerned := slices.Contains(clusters, "") || slices.Contains(clusters, instance.GetCluster())
		return !isActiveWatcher(instance) || !isConcerned
	})
	var asking sync.WaitGroup
	for _, watcher := range watchers {
		asking.Go(func() {
			if err := a.Bus.AskWitness(ctx, watcher.GetCluster()); err != nil {
				a.Gateway.Log.DebugContext(ctx, "a watcher has yet to note a change in its Lease",
					"cluster", watcher.GetCluster(), "error", err)
			}
		})
		if callerOf(ctx).token.NeedCluster(watcher.GetCluster()) != nil {
			continue
		}
		for _, warning := range watcher.GetWarnings() {
			warnings = append(warnings, fmt.Sprintf("in cluster %s, %s", watcher.GetCluster(), warning))
		}
	}
	asking.Wait()
	return slices.Compact(slices.Sorted(slices.Values(warnings)))
}

func watcherOf(cluster string) bus.User { return bus.User{Service: services.Watcher, Cluster: cluster} }

func isActiveWatcher(instance *pb.Instance) bool {
	return instance.GetService() == services.Watcher && bus.IsActive(instance.GetState())
}
