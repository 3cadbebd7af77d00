package agenda

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// SkewTolerance is how far two clocks may seem to differ before that counts. A heartbeat can be seconds old.
	SkewTolerance = 10 * time.Second
	// longestGap is how long the planner may go between two looks at a cluster and still count that time as seen.
	longestGap = 5 * time.Second
	// While a grace runs, the planner stores marks that say that it sees the cluster. If it dies, the time since the last
	// mark counts as downtime. marksPerGrace is how many it stores during the shortest grace of the cluster's rules.
	marksPerGrace = 20
	// shortestMarkInterval and longestMarkInterval bound the time between two marks.
	shortestMarkInterval = time.Second
	longestMarkInterval  = time.Minute
)

// SetSkew takes how far the planner's clock is ahead of a cluster's, and has every case decided again if that is news.
func (a *Agenda) SetSkew(cluster *view.Cluster, skew time.Duration) {
	if skew.Abs() < SkewTolerance {
		skew = 0
	}
	if (skew - cluster.Skew).Abs() < SkewTolerance {
		return
	}
	cluster.Skew = skew.Round(time.Second)
	a.todo(cluster).windowsKnown = false
	if cluster.State != nil {
		a.Apply(cluster.State)
	}
}

// Observe notes that the planner sees a cluster now. Call it before each Decide, and not while the watcher is silent. A
// gap since the last call, of this planner or an earlier one, is downtime, and so is a jump of the clock.
func (a *Agenda) Observe(cluster *view.Cluster, now time.Time) *Batch {
	todo, batch := a.todo(cluster), &Batch{}
	now = now.Round(0) // The wall clock shows jumps, and the time that a machine spent asleep.
	last := todo.observed
	todo.observed = now
	if !cluster.InGrace() {
		return batch
	}
	total, marked := cluster.Downtime.GetTotal().AsDuration(), cluster.Downtime.GetSeen()
	if last.IsZero() && marked != nil {
		last = marked.AsTime()
	}
	gap := now.Sub(last)
	switch {
	case !last.IsZero() && gap.Abs() > longestGap:
		total += gap
	case marked != nil && now.Sub(marked.AsTime()).Abs() < markEvery(cluster):
		return batch
	}
	a.store(batch, &pb.Downtime{Cluster: cluster.Name, Total: durationpb.New(total), Seen: timestamppb.New(now)})
	return batch
}

// markFirstGrace puts a mark in front of the batch that begins a cluster's only grace. No marks were stored until now, so
// without it a planner that takes over could not tell for how long no planner has run.
func (a *Agenda) markFirstGrace(cluster *view.Cluster, batch *Batch) {
	observed := a.todo(cluster).observed
	if observed.IsZero() { // A simulation has no downtime.
		return
	}
	mark := &pb.Downtime{Cluster: cluster.Name, Total: cluster.Downtime.GetTotal(), Seen: timestamppb.New(observed)}
	a.Apply(mark)
	batch.Records = slices.Insert(batch.Records, 0, proto.Message(mark))
}

func markEvery(cluster *view.Cluster) time.Duration {
	every := longestMarkInterval
	for _, rule := range cluster.Rules.Deleting() {
		if rule.Grace > 0 {
			every = min(every, rule.Grace/marksPerGrace)
		}
	}
	return max(every, shortestMarkInterval)
}
