package planner

import (
	"context"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const missNotifierEvery = 10 * time.Second

// missNotifier notices that channels have consumers and no notifier. An installation need not have one, so its absence alone
// says nothing, and of the other services only the planner may list consumers.
func (l *loop) missNotifier(ctx context.Context) error {
	isNotifier := func(instance *pb.Instance) bool { return instance.GetService() == services.Notifier }
	for backoff.Sleep(ctx, missNotifierEvery) {
		// After an error the last answer stands. The other parts of the planner report an outage.
		hasChannels, err := l.Bus.HasChannels(ctx)
		var instances []*pb.Instance
		if hasChannels {
			instances, err = l.Bus.Instances(ctx)
		}
		if err == nil {
			l.lacksNotifier.Store(hasChannels && !slices.ContainsFunc(instances, isNotifier))
		}
	}
	return ctx.Err()
}

func (l *loop) notifierTroubles() []*pb.Finding {
	if !l.lacksNotifier.Load() {
		return nil
	}
	return []*pb.Finding{{
		Check: "channels", Subject: services.Notifier, Result: "warning",
		Message: "no notifier is running, so the messages for its channels wait; to do without it, run it once with `channels: []`",
	}}
}
