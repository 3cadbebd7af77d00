package gateway

import (
	"context"
	"fmt"

	"github.com/nats-io/nuid"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// immediateEntries is how many of an answer's entries the gateway puts into the ledger itself, so that they are there at
// once, and while no planner runs. The planner records them all, under the same ids.
const immediateEntries = 100

// readDecisions returns a view of the cases and what operators have said of them, with every answer folded in.
func (a api) readDecisions(ctx context.Context, cluster string) (*view.View, error) {
	state := jobs.All.NewView()
	// The planner removes an answer only after it has stored its rulings, so reading in this order misses nothing.
	inOrder := []bus.Filter{bus.Answers(cluster), bus.Rulings(cluster), bus.Cases(cluster), bus.Outcomes(cluster), bus.Reports(cluster)}
	for _, filter := range inOrder {
		if err := a.Bus.EachInState(ctx, []bus.Filter{filter}, func(event bus.Event) { state.Apply(event.Data) }); err != nil {
			return nil, err
		}
	}
	for _, cluster := range state.Clusters() {
		for _, answer := range cluster.Answers() {
			records, _ := answers.Fold(cluster, answer)
			for _, record := range records {
				state.Apply(record)
			}
		}
	}
	return state, nil
}

// answer returns an answer of the caller's, without its rulings.
func (by attribution) answer(kind pb.Ruling_Kind) *pb.Answer {
	return &pb.Answer{Id: ledger.ID(nuid.Next()), Kind: kind, Actor: by.actor, Note: by.note, Time: by.time}
}

// storeAnswer stores all parts of an answer, or none. state holds the rulings that it may take back.
func (a api) storeAnswer(ctx context.Context, state *view.View, parts []*pb.Answer) error {
	controls, _, err := bus.Get(ctx, a.Bus, &pb.Controls{})
	if err != nil {
		return err
	}
	// A caller that has given up assumes that nothing was stored. After this check, hanging up no longer stops the answer.
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	var records, entries []bus.Event
	for _, part := range parts {
		part.Time = policy.DateAfterHolds(controls, part.GetTime().AsTime())
		records = append(records, bus.Event{Data: part})
		if len(entries)+len(part.GetRulings()) <= immediateEntries {
			_, some := answers.Fold(state.Cluster(part.GetCluster()), part)
			for _, entry := range some {
				entries = append(entries, bus.Event{Data: entry, Cause: entry.GetCause()})
			}
		}
	}
	if err := a.Bus.PutAtomically(ctx, records); err != nil {
		return fmt.Errorf("the answer is stored either whole or not at all, and `sexton queue` shows which: %w", err)
	}
	if err := a.Bus.PutAll(ctx, entries); err != nil {
		a.Gateway.Log.WarnContext(ctx, "an answer is stored, and will be in the ledger once the planner has seen it", "error", err)
	}
	var refusedIn []string
	for _, part := range parts {
		if view.IsRefusal(part.GetKind()) {
			refusedIn = append(refusedIn, part.GetCluster())
		}
	}
	if len(refusedIn) > 0 {
		a.noteInLeases(ctx, refusedIn...)
	}
	return nil
}
