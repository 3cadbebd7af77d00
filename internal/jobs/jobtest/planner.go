package jobtest

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
)

// The methods in this file do what the planner's loop does.

// lookEvery is how often the planner looks at a cluster in which a grace is running. A longer gap would be downtime.
const lookEvery = 5 * time.Second

func newAgenda() *agenda.Agenda {
	a := agenda.New(jobs.All, false)
	a.ChecksSettled = true
	return a
}

// Hear tells the planner, and those after it, whether the cluster's watcher is alive.
func (c *Cluster) Hear(presence view.Presence) {
	c.presence = presence
	c.agenda.Hear(c.agenda.View.Cluster(c.Name), presence)
}

// SetSkew has the heartbeats show that the planner's clock is so far ahead of the cluster's.
func (c *Cluster) SetSkew(skew time.Duration) { c.skew = skew }

// ClusterTime returns the time on the cluster's clock.
func (c *Cluster) ClusterTime() time.Time { return c.Now.Add(-c.skew) }

// Jump moves the planner's clock, while those of the clusters stay as they are.
func (w *World) Jump(by time.Duration) {
	w.Now = w.Now.Add(by)
	for _, cluster := range w.clusters {
		cluster.skew += by
	}
}

// watched returns the clusters that the planner decides for.
func (w *World) watched() []*view.Cluster {
	return slices.DeleteFunc(w.agenda.View.Clusters(), func(cluster *view.Cluster) bool {
		return w.stopped || cluster.Presence != view.Heard
	})
}

// decide makes one batch of decisions in a cluster, and stores nothing.
func (w *World) decide(cluster *view.Cluster) (observed, decided *agenda.Batch) {
	if known := w.clusters[cluster.Name]; known != nil {
		w.agenda.SetSkew(cluster, known.skew)
	}
	observed = w.agenda.Observe(cluster, w.Now)
	return observed, w.agenda.Decide(cluster, w.Now)
}

// Step makes and stores one batch of decisions in each cluster, and reports whether there may be more.
func (w *World) Step() (busy bool) {
	w.t.Helper()
	for _, cluster := range w.watched() {
		observed, batch := w.decide(cluster)
		if batch.Empty() {
			if wake := w.agenda.NextWake(cluster); !wake.IsZero() && !wake.After(w.Now) {
				w.t.Fatalf("a case asks to be woken in the past")
			}
			batch = w.agenda.Report(cluster, w.Now)
		}
		w.store(observed.Records...)
		w.record(batch.Notes)
		w.store(batch.Records...)
		busy = busy || !batch.Empty()
	}
	return busy
}

// Settle decides until there is nothing left to decide, which must be soon.
func (w *World) Settle() {
	w.t.Helper()
	for rounds := 0; w.Step(); rounds++ {
		if rounds > 100 {
			w.t.Fatalf("the planner does not come to rest")
		}
	}
}

// record adds notes to the ledger. Like the real one, that takes each id once.
func (w *World) record(notes []policy.Note) {
	for _, note := range notes {
		entry := note.Entry
		if w.recorded[entry.GetId()] {
			continue
		}
		w.recorded[entry.GetId()] = true
		w.Entries = append(w.Entries, entry)
		w.Ledger = append(w.Ledger, entry.GetAction()+" "+entry.GetTarget().GetName()+" "+entry.GetResult()+" "+entry.GetReason())
	}
}

// Pass lets time go by, with a decision whenever one is due.
func (w *World) Pass(d time.Duration) {
	w.t.Helper()
	for end := w.Now.Add(d); w.Now.Before(end); {
		w.Settle()
		next := end
		for _, cluster := range w.watched() {
			if wake := w.agenda.NextWake(cluster); !wake.IsZero() && wake.Before(next) {
				next = wake
			}
			if look := w.Now.Add(lookEvery); cluster.InGrace() && look.Before(next) {
				next = look
			}
		}
		w.Now = next
	}
	w.Settle()
}

// Stop leaves the world without a planner until the next failover.
func (w *World) Stop() { w.stopped = true }

// Failover replaces the planner with one that has read the log.
func (w *World) Failover() { w.FailoverReading(w.log) }

// FailoverReading replaces the planner with one that has read these records.
func (w *World) FailoverReading(records []proto.Message) {
	w.agenda = newAgenda()
	w.stopped = false
	for _, record := range records {
		w.agenda.View.Apply(record)
	}
	w.agenda.Review()
	for _, cluster := range w.clusters {
		cluster.Hear(cluster.presence)
	}
}

// Crash has the planner make one batch of decisions in each cluster, die when it has stored just so many of each
// batch's records, and be replaced.
func (w *World) Crash(stored int) {
	for _, cluster := range w.watched() {
		observed, batch := w.decide(cluster)
		if stored > 0 {
			w.store(observed.Records...)
			w.record(batch.Notes)
			w.store(batch.Records[:min(stored, len(batch.Records))]...)
		}
	}
	w.Failover()
}
