package planner

import (
	"context"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

type watcherID struct {
	cluster, instance string
}

type heartbeat struct {
	heard time.Time
	// reached is when the watcher had last had an answer from its cluster.
	reached time.Time
	// skew is how far the planner's clock was then ahead of that of the watcher's cluster.
	skew time.Duration
}

// skewAt returns the skew, plus any jump that the planner's clock has made since the heartbeat. A jump is time that has
// passed on the wall clock but not on the monotonic one.
func (h heartbeat) skewAt(now time.Time) time.Duration {
	byWallClock := now.Round(0).Sub(h.heard.Round(0))
	byMonotonicClock := now.Sub(h.heard)
	return h.skew + byWallClock - byMonotonicClock
}

// followWatchers passes the watchers' heartbeats on to the loop. It starts over on each new connection, since the client
// takes longer to notice that a watch has broken than a heartbeat lasts.
func (l *loop) followWatchers(ctx context.Context) error {
	for ctx.Err() == nil {
		watchCtx, stop := context.WithCancel(ctx)
		connections := l.Bus.Connections()
		go func() {
			l.awaitReconnect(watchCtx, connections)
			stop()
		}()
		err := bus.RetryInterrupted(watchCtx, func() error { return l.readHeartbeats(watchCtx) })
		failed := watchCtx.Err() == nil
		stop()
		if failed {
			return err
		}
	}
	return ctx.Err()
}

// awaitReconnect returns once the bus has made more than this many connections, or ctx has ended.
func (l *loop) awaitReconnect(ctx context.Context, connections uint64) {
	for backoff.Sleep(ctx, tickEvery) {
		if l.Bus.Connections() != connections {
			return
		}
	}
}

// readHeartbeats leaves out those of other services. A watcher's heartbeat that waited behind them would be heard late,
// which looks like a skew of the clocks.
func (l *loop) readHeartbeats(ctx context.Context) error {
	return l.Bus.WatchInstances(ctx, func(instance *pb.Instance) {
		if instance.GetService() == services.Watcher {
			bus.SendOrDone(ctx, l.heartbeats, instance)
		}
	})
}

// noteHeartbeat keeps the heartbeat of an active watcher, and forgets the watchers that stand by or have fallen silent.
func (l *loop) noteHeartbeat(instance *pb.Instance) {
	sender := watcherID{cluster: instance.GetCluster(), instance: instance.GetId()}
	if instance.GetService() == services.Watcher && bus.IsActive(instance.GetState()) {
		now := time.Now()
		reached := now.Add(-instance.GetUnansweredFor().AsDuration())
		l.watchers[sender] = heartbeat{heard: now, reached: reached, skew: bus.ClusterSkew(instance, now)}
	} else {
		delete(l.watchers, sender)
	}
	for id, last := range l.watchers {
		if time.Since(last.heard) > bus.LeaseTTL {
			delete(l.watchers, id)
		}
	}
}

// isWatched reports whether the watcher behind a cluster's facts is still alive. Without it the view is a picture of
// the past, from which no timeout may be concluded and no work begun.
func (l *loop) isWatched(cluster *view.Cluster) bool {
	return time.Since(l.lastHeartbeat(cluster).heard) <= bus.LeaseTTL
}

func (l *loop) lastHeartbeat(cluster *view.Cluster) heartbeat {
	return l.watchers[watcherID{cluster: cluster.Name, instance: cluster.State.GetWatcher()}]
}

// presence says whether a cluster's watcher is heard. It is not called silent while it begins a term, or before a new
// leader could have had its heartbeat.
func (l *loop) presence(cluster *view.Cluster) view.Presence {
	if l.isWatched(cluster) {
		return view.Heard
	}
	for id := range l.watchers {
		if id.cluster == cluster.Name && cluster.State == nil {
			return view.Awaited
		}
	}
	if time.Since(l.leadingSince) < bus.LeaseTTL {
		return view.Awaited
	}
	return view.Silent
}
