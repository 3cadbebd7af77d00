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
	// skew is how far the planner's clock was then ahead of the watcher's cluster.
	skew time.Duration
}

// skewAt adds any jump that the planner's clock has made since: that is what its wall clock shows and its monotonic one does not.
func (h heartbeat) skewAt(now time.Time) time.Duration {
	return h.skew + now.Round(0).Sub(h.heard.Round(0)) - now.Sub(h.heard)
}

// followWatchers passes on the watchers' heartbeats. It starts over on a new connection, since the client takes longer
// to notice that a watch has broken than a heartbeat lasts.
func (l *loop) followWatchers(ctx context.Context) error {
	for ctx.Err() == nil {
		watching, stop := context.WithCancel(ctx)
		go func(connections uint64) {
			for backoff.Sleep(watching, reportEvery) && l.Bus.Connections() == connections {
				continue
			}
			stop()
		}(l.Bus.Connections())
		err := bus.Outlast(watching, func() error {
			return l.Bus.WatchInstances(watching, func(instance *pb.Instance) {
				if instance.GetService() == services.Watcher { // A heartbeat that waited behind others would show a skew of the clocks.
					send(watching, l.beats, instance)
				}
			})
		})
		failed := watching.Err() == nil
		stop()
		if failed {
			return err
		}
	}
	return ctx.Err()
}

func (l *loop) hear(beat *pb.Instance) {
	if beat.GetService() == services.Watcher && bus.IsActive(beat.GetState()) {
		now := time.Now()
		l.watchers[watcherID{beat.GetCluster(), beat.GetId()}] = heartbeat{heard: now, skew: bus.ClusterSkew(beat, now)}
	} else {
		delete(l.watchers, watcherID{beat.GetCluster(), beat.GetId()})
	}
	for id, last := range l.watchers {
		if time.Since(last.heard) > bus.LeaseTTL {
			delete(l.watchers, id)
		}
	}
}

// watched reports whether the watcher behind a cluster's facts is still alive. Without it the view is a picture of
// the past, from which no timeout may be concluded and no refresh begun.
func (l *loop) watched(cluster *view.Cluster) bool {
	return time.Since(l.lastBeat(cluster).heard) <= bus.LeaseTTL
}

func (l *loop) lastBeat(cluster *view.Cluster) heartbeat {
	return l.watchers[watcherID{cluster.Name, cluster.State.GetWatcher()}]
}

// presence does not call a watcher silent before its heartbeat is due, or while it begins a term.
func (l *loop) presence(cluster *view.Cluster, leadingSince time.Time) view.Presence {
	if l.watched(cluster) {
		return view.Heard
	}
	for id := range l.watchers {
		if id.cluster == cluster.Name && cluster.State == nil {
			return view.Awaited
		}
	}
	if time.Since(leadingSince) < bus.LeaseTTL {
		return view.Awaited
	}
	return view.Silent
}
