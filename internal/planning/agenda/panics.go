package agenda

import (
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// recovering runs work, and returns what it panicked with, or nil. With isNews, it also tells OnPanic of a panic.
func (a *Agenda) recovering(isNews bool, work func()) (cause any) {
	if a.OnPanic != nil {
		defer func() {
			if cause = recover(); cause != nil && isNews {
				a.OnPanic(cause, debug.Stack())
			}
		}()
	}
	work()
	return nil
}

// contain runs work that belongs to no single case, and reports whether it came to its end. A panic becomes a dead
// letter of the cluster with the next batch. There is one for each task, however often that panics.
func (a *Agenda) contain(cluster *view.Cluster, task string, work func()) bool {
	todo := a.todo(cluster)
	cause := a.recovering(!todo.panicked[task], work)
	if cause == nil {
		return true
	}
	todo.panicked[task] = true
	if id := ledger.ID(ledger.Decide, cluster.Name, task); cluster.Outcome(id) == nil {
		todo.faults[id] = ledger.Say(ledger.Failed, ledger.Internal,
			"the planner panicked while %s (%.300v), which is a bug, and left that undone; its log has the stack", task, cause)
	}
	return false
}

// reportFaults adds those dead letters to a batch.
func (a *Agenda) reportFaults(cluster *view.Cluster, now time.Time, batch *Batch) {
	todo := a.todo(cluster)
	for _, id := range slices.Sorted(maps.Keys(todo.faults)) {
		fault := todo.faults[id]
		entry := &pb.Entry{
			Id: ledger.ID(id, now.UTC().Format(time.RFC3339Nano)), Time: timestamppb.New(now), Cluster: cluster.Name,
			Action: ledger.Decide, Target: &pb.Ref{}, Attempts: 1, Result: fault.Result, Reason: fault.Reason, Message: fault.Message,
		}
		if cluster.Outcome(id) == nil { // A standby may have read its predecessor's letter since.
			batch.Notes = append(batch.Notes, policy.Note{Entry: proto.CloneOf(entry)})
			a.store(batch, &pb.Outcome{Id: id, Cluster: cluster.Name, Entry: entry})
		}
		delete(todo.faults, id)
	}
}
