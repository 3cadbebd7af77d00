package gateway

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// entryTimeout is how long the ledger is searched for an id, which no index has.
	entryTimeout = 10 * time.Second
	// rollbackTimeout is how long an operator waits to hear of the write. The request stands after that.
	rollbackTimeout = 8 * time.Second
)

// rollBack is Undo for a write to a workload. It only stores the request, and the planner and the restarter do the rest.
func (a api) rollBack(ctx context.Context, request *pb.UndoRequest, by attribution) (*pb.UndoResponse, error) {
	undone, err := a.findWorkloadEntry(ctx, request.GetCluster(), request.GetId())
	if err != nil {
		return nil, err
	}
	how := &pb.UndoAnswer{}
	switch err := a.Bus.AskPlanner(ctx, &pb.PlannerQuery{Undo: undone}, how); {
	case err != nil:
		return nil, err
	case how.GetRefusal() != "":
		return nil, refused("%s in cluster %s is left as it is: %s",
			ledger.Describe(undone.GetTarget()), undone.GetCluster(), how.GetRefusal())
	case how.GetRequest() == nil:
		return nil, errOlderPlanner
	}
	last := &pb.Entry{
		Time: by.time, Cluster: undone.GetCluster(), Target: undone.GetTarget(), Actor: by.actor, Note: by.note,
		Action: ledger.Rollback, Result: ledger.DryRun, Reason: ledger.Requested, Message: "would " + how.GetPlan(),
	}
	if !request.GetDryRun() {
		if last, err = a.requestRollback(ctx, how, by); err != nil {
			return nil, err
		}
	}
	if last.GetResult() == ledger.Skipped || last.GetResult() == ledger.Failed {
		return nil, refused("the undo is on record, but %s has not been rolled back: %s: %s",
			ledger.Describe(undone.GetTarget()), last.GetReason(), teamOf(ctx).Entry(last).GetMessage())
	}
	restoration := &pb.Restoration{Entry: last}
	if !request.GetDryRun() {
		restoration.Caveats = []string{afterRollback(last)}
	}
	return &pb.UndoResponse{Restoration: restoration, Plan: how.GetPlan()}, nil
}

// afterRollback says what is still to come after the last entry about a rollback.
func afterRollback(last *pb.Entry) string {
	if last.GetResult() == ledger.Done {
		return "The template is written. `sexton why` shows how far its pods are."
	}
	return fmt.Sprintf("It has not been rolled back yet (%s %s). The request stands, and `sexton why` shows what comes of it.",
		last.GetResult(), last.GetReason())
}

// findWorkloadEntry returns the entry with an id. It reads only those about workloads, and so none of a flood of deleted pods.
func (a api) findWorkloadEntry(ctx context.Context, cluster, id string) (*pb.Entry, error) {
	if err := a.limits.listings.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.limits.listings.Release(1)
	searchCtx, stop := context.WithTimeout(ctx, entryTimeout)
	defer stop()
	page := bus.Page{Size: 1, Match: func(event bus.Event) bool {
		entry, _ := event.Data.(*pb.Entry)
		return entry.GetId() == id && teamOf(ctx).Entry(entry) != nil
	}}
	rows := kinds.Workloads.Rollable()
	entries, failures := make([]*pb.Entry, len(rows)), make([]error, len(rows))
	var searching sync.WaitGroup
	for i, row := range rows {
		searching.Go(func() {
			var found bus.Found
			found, failures[i] = a.Bus.NewestEntries(searchCtx, bus.LedgerFilter{Cluster: cluster, Kind: row.Name}, page)
			if len(found.Events) > 0 {
				entries[i] = entriesIn(found)[0]
				stop()
			}
		})
	}
	searching.Wait()
	switch entry := cmp.Or(entries...); {
	case entry != nil:
		return entry, nil
	case cmp.Or(failures...) == nil:
		return nil, notFound("there is no copy under the id %.100q, and no write to a workload. It must be that of a delete, a pin or a "+
			"setImage in `sexton log` or `sexton why`. "+
			"No copy is kept of what a controller makes again, or for longer than the retention", id)
	case searchCtx.Err() != nil:
		return nil, fmt.Errorf("there is no copy under the id %.100q, and a search of the ledger for %s did not find it; "+
			"check the id, and narrow the search with --cluster", id, entryTimeout)
	default:
		return nil, cmp.Or(failures...)
	}
}

// requestRollback stores an operator's request, and returns the last entry that tells of it within rollbackTimeout.
func (a api) requestRollback(ctx context.Context, how *pb.UndoAnswer, by attribution) (*pb.Entry, error) {
	ruling := how.GetRequest()
	target := ruling.GetTarget()
	filter := bus.LedgerFilter{
		Cluster: ruling.GetCluster(), Namespace: target.GetNamespace(), Kind: target.GetKind(), Name: target.GetName(),
	}
	before, err := a.Bus.NewestEntries(ctx, filter, bus.Page{Size: 1})
	if err != nil {
		return nil, err
	}
	answer := by.answer(pb.Ruling_KIND_REQUESTED)
	answer.TakesBack = true // The request overrides an earlier rejection of the same rollback.
	state, parts := jobs.All.NewView(), answers.Split(answer, []*pb.Ruling{ruling})
	if err := a.storeAnswer(ctx, state, parts); err != nil {
		return nil, err
	}
	a.Gateway.Log.InfoContext(ctx, "asked for a rollback", "cluster", ruling.GetCluster(), "target", ledger.Describe(target),
		"actor", by.actor, "note", by.note)
	_, recorded := answers.Fold(state.Cluster(ruling.GetCluster()), parts[0])
	return a.awaitRollback(ctx, filter, before.End, recorded[0]), nil
}

// awaitRollback follows a workload's entries from a sequence on, until one says that the rollback is written or what keeps it
// from that. A failure to read them is no error, since the request is stored.
func (a api) awaitRollback(ctx context.Context, filter bus.LedgerFilter, after uint64, request *pb.Entry) (last *pb.Entry) {
	ctx, cancel := context.WithTimeout(ctx, rollbackTimeout)
	defer cancel()
	reader, err := a.Bus.ReadLedger(ctx, filter, after, time.Time{})
	if err != nil {
		return request
	}
	defer reader.Close()
	for last = request; last.GetResult() == ledger.Waiting; {
		message, err := reader.Next(ctx)
		if err != nil {
			break
		}
		if entry, _ := message.Data.(*pb.Entry); entry.GetId() != request.GetId() && tellsOfRollback(entry, request) {
			last = entry
		}
	}
	return last
}

// tellsOfRollback reports whether an entry is the restarter's word on a rollback, or the planner's on why it has not begun.
// A refresh that is done or has failed may still be the one that is to be taken back.
func tellsOfRollback(entry, request *pb.Entry) bool {
	hasEnded := entry.GetResult() == ledger.Done || entry.GetResult() == ledger.Failed
	isVerdict := entry.GetAction() == ledger.Refresh && entry.GetCause() == request.GetCause()
	return entry.GetAction() == ledger.Rollback || isVerdict && !hasEnded
}
