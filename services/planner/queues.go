package planner

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// queuesEvery is how often the queues are measured.
const queuesEvery = 5 * time.Second

// The planner reports these, so that they are there even while no worker runs.
var (
	queueLag = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_queue_lag_seconds", Help: "How long the oldest command has waited that no worker has taken yet.",
	}, []string{"cluster", "worker"})
	queueLength = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_queue_commands", Help: "Commands that workers have not finished.",
	}, []string{"cluster", "worker"})
)

// requestQueueMetrics measures the oldest commands in the view, and leaves the queues to measureQueues, so that the loop
// never waits for the bus.
func (l *loop) requestQueueMetrics() {
	var names []string
	for _, cluster := range l.agenda.View.Clusters() {
		names = append(names, cluster.Name)
		if l.gauges.has(cluster.Name) {
			oldestCommand.WithLabelValues(cluster.Name).Set(oldestCommandAge(cluster, time.Now()).Seconds())
		}
	}
	select {
	case l.queuesWanted <- names:
	default:
	}
}

// measureQueues measures the queues of the clusters that the loop names, until ctx ends.
func (l *loop) measureQueues(ctx context.Context) error {
	defer queueLag.Reset()
	defer queueLength.Reset()
	var previous []string
	for {
		select {
		case <-ctx.Done():
			return nil
		case clusters := <-l.queuesWanted:
			for _, cluster := range previous {
				if !slices.Contains(clusters, cluster) { // The cluster has been forgotten.
					queueLag.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
					queueLength.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
				}
			}
			for _, cluster := range clusters {
				l.measureQueuesOf(ctx, cluster)
			}
			previous = clusters
		}
	}
}

func (l *loop) measureQueuesOf(ctx context.Context, cluster string) {
	// An error can be ignored, since an outage of the bus ends the planner's term, and these series with it.
	backlogs, _ := l.Bus.Backlogs(ctx, cluster)
	for _, backlog := range backlogs {
		queueLag.WithLabelValues(cluster, backlog.Worker).Set(backlog.Lag.Seconds())
		queueLength.WithLabelValues(cluster, backlog.Worker).Set(float64(backlog.Unfinished))
	}
}
