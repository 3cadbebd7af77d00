package jobtest

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The methods in this file do what the planner's loop does.

// lookEvery is how often the planner looks at a cluster in which a grace is running. A longer gap would be downtime.
const lookEvery = 5 * time.Second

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

// record takes each id once, as the ledger does.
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
	w.agenda, w.stopped = agenda.New(jobs.All, false), false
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

// Compacted returns a log as the state stream keeps it once removals have expired: the last record of each key.
func Compacted(log []proto.Message) (kept []proto.Message) {
	seen := map[stateKey]bool{}
	for _, record := range slices.Backward(log) {
		key := keyOf(record)
		if _, isRemoval := record.(*pb.Removed); !seen[key] && !isRemoval {
			kept = append(kept, record)
		}
		seen[key] = true
	}
	slices.Reverse(kept)
	return kept
}

// stateKey is what a record replaces or removes in the state.
type stateKey struct {
	kind, cluster, id string
}

func keyOf(record proto.Message) stateKey {
	switch r := record.(type) {
	case *pb.Object:
		return stateKey{"object", r.GetCluster(), r.GetRef().GetUid()}
	case *pb.Cluster:
		return stateKey{"cluster", r.GetName(), ""}
	case *pb.Identity:
		return stateKey{"identity", r.GetCluster(), ""}
	case *pb.Term:
		return stateKey{"term", r.GetCluster(), r.GetService()}
	case *pb.Tag:
		return stateKey{"tag", "", r.GetImage()}
	case *pb.Case:
		return stateKey{"case", r.GetCluster(), r.GetKey().GetJob() + " " + r.GetKey().GetUid()}
	case *pb.Outcome:
		return stateKey{"outcome", r.GetCluster(), r.GetId()}
	case *pb.Answer:
		return stateKey{"answer", r.GetCluster(), r.GetId()}
	case *pb.Ruling:
		return stateKey{"ruling", r.GetCluster(), r.GetTicket()}
	case *pb.RuleReport:
		return stateKey{"report", r.GetCluster(), r.GetRule().GetUid()}
	case *pb.Downtime:
		return stateKey{"downtime", r.GetCluster(), ""}
	case *pb.Removed:
		return keyOf(removedBy(r))
	default:
		return stateKey{kind: string(proto.MessageName(record))}
	}
}

// removedBy returns a record with just the key of what was removed.
func removedBy(removal *pb.Removed) proto.Message {
	cluster := removal.GetCluster()
	switch r := removal.GetRecord().(type) {
	case *pb.Removed_Object:
		return &pb.Object{Cluster: cluster, Ref: r.Object}
	case *pb.Removed_CaseKey:
		return &pb.Case{Cluster: cluster, Key: r.CaseKey}
	case *pb.Removed_OutcomeId:
		return &pb.Outcome{Cluster: cluster, Id: r.OutcomeId}
	case *pb.Removed_AnswerId:
		return &pb.Answer{Cluster: cluster, Id: r.AnswerId}
	case *pb.Removed_RulingTicket:
		return &pb.Ruling{Cluster: cluster, Ticket: r.RulingTicket}
	case *pb.Removed_ReportRuleUid:
		return &pb.RuleReport{Cluster: cluster, Rule: &pb.RuleRef{Uid: r.ReportRuleUid}}
	case *pb.Removed_Downtime:
		return &pb.Downtime{Cluster: cluster}
	default:
		return &pb.Cluster{Name: cluster}
	}
}
