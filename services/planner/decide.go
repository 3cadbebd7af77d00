package planner

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Each report is a write to Kubernetes. So after a burst of reportBurst, counts that keep changing are reported only once
// in slowestReports.
const (
	reportBurst    = 12
	slowestReports = time.Second
)

// decideAll makes one batch of decisions for each cluster, so that a burst in one does not keep the others waiting. It
// returns when the next round is due, and whether nothing was left to decide.
func (l *loop) decideAll(ctx context.Context, isTick bool) (wake time.Time, settled bool, err error) {
	clusters := l.agenda.View.Clusters()
	// A decision in one cluster may rest on the records of another, so every watcher's presence is set first.
	for _, cluster := range clusters {
		l.agenda.Hear(cluster, l.presence(cluster))
		cluster.Reached = l.lastHeartbeat(cluster).reached
	}
	wake = l.ticked.Add(tickEvery)
	settled = true
	for _, cluster := range clusters {
		more, err := l.decide(ctx, cluster, isTick)
		if err != nil {
			return time.Time{}, false, err
		}
		if more {
			wake = time.Time{} // The next round is due at once.
			settled = false
		}
		if next := l.agenda.NextWake(cluster); l.isWatched(cluster) && !next.IsZero() && next.Before(wake) {
			wake = next
		}
	}
	return wake, settled, nil
}

// decide makes and stores one batch of decisions for a cluster. It reports whether there may be more.
func (l *loop) decide(ctx context.Context, cluster *view.Cluster, isTick bool) (more bool, err error) {
	if cluster.Identity.GetForgetting() {
		return false, l.forget(ctx, cluster)
	}
	if err := l.prepareQueues(ctx, cluster); err != nil {
		return false, err
	}
	if isTick {
		l.gauges.measure(cluster, l.isWatched(cluster))
		l.reportDue[cluster.Name] = true
	}
	// On a new connection the view may be old, until the next round has caught up.
	if !l.isWatched(cluster) || l.connections != l.Bus.Connections() {
		return false, nil
	}
	now := time.Now()
	l.agenda.MaxRecord = l.Bus.MaxRecord() // NATS may have been given another limit.
	l.agenda.SetSkew(cluster, l.lastHeartbeat(cluster).skewAt(now))
	if err := l.store(ctx, l.agenda.Observe(cluster, now)); err != nil {
		return false, err
	}
	batch := l.agenda.Decide(cluster, now)
	if batch.Empty() {
		return false, l.reportIfDue(ctx, cluster)
	}
	l.hasDecided = true
	l.startLookUpsFor(ctx, batch.Records)
	return true, l.store(ctx, batch)
}

// reportIfDue stores the reports on a cluster's rules that have changed.
func (l *loop) reportIfDue(ctx context.Context, cluster *view.Cluster) error {
	// Reports end up in rule status, and a dry run writes nothing to any cluster.
	if !l.reportDue[cluster.Name] || l.DryRun {
		return nil
	}
	if l.reportPace[cluster.Name] == nil {
		l.reportPace[cluster.Name] = rate.NewLimiter(rate.Every(slowestReports), reportBurst)
	}
	pace := l.reportPace[cluster.Name]
	if pace.Tokens() < 1 {
		return nil
	}
	delete(l.reportDue, cluster.Name)
	batch := l.agenda.Report(cluster, time.Now())
	if !batch.Empty() {
		pace.Allow() // Only a report that is written uses up a token.
	}
	return l.store(ctx, batch)
}

// prepareQueues sees to it that a cluster has its queues, and that they have lost no command, once in checkQueuesEvery.
func (l *loop) prepareQueues(ctx context.Context, cluster *view.Cluster) error {
	if l.prepared[cluster.Name] {
		return nil
	}
	var unfinished []*pb.Command
	if !l.DryRun { // A predecessor may have died between storing a decision and queueing its commands.
		unfinished = agenda.Unfinished(cluster)
	}
	if err := l.dispatcher.prepare(ctx, cluster.Name, unfinished); err != nil {
		return err
	}
	l.prepared[cluster.Name] = true
	return nil
}

// forget removes the queues and the records of a cluster, as an operator has asked.
func (l *loop) forget(ctx context.Context, cluster *view.Cluster) error {
	if err := l.dispatcher.drop(ctx, cluster.Name); err != nil {
		return err
	}
	delete(l.prepared, cluster.Name)
	delete(l.reportPace, cluster.Name)
	l.gauges.drop(cluster.Name)
	l.Log.InfoContext(ctx, "forgetting a cluster", "cluster", cluster.Name)
	return l.store(ctx, l.agenda.Forget(cluster, time.Now()))
}
