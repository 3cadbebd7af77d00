package witness

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Store is the part of the bus's state that a witness is compared with. Read the Lease first: a mark is stored before its
// witness is written, so in that order a sound store is never behind.
type Store struct {
	// Mark is never nil. MarkRevision is 0 if it has not been stored yet.
	Mark         *pb.Mark
	MarkRevision uint64

	Controls         *pb.Controls
	ControlsRevision uint64
}

// ReadStore reads the mark of one cluster, and the controls.
func ReadStore(ctx context.Context, b *bus.Bus, cluster string) (store Store, err error) {
	if store.Mark, store.MarkRevision, err = bus.Get(ctx, b, &pb.Mark{Cluster: cluster}); err != nil {
		return Store{}, err
	}
	if store.Mark == nil {
		// The store's name is derived from when its ledger was created. So a copy from before the first mark arrives at the
		// same name, and so does a store that has lost its state.
		created, err := b.LedgerCreated(ctx)
		if err != nil {
			return Store{}, err
		}
		store.Mark = &pb.Mark{Cluster: cluster, Store: ledger.ID(created.UTC().Format(time.RFC3339Nano)), Time: timestamppb.New(created)}
	}
	store.Controls, store.ControlsRevision, err = bus.Get(ctx, b, &pb.Controls{})
	return store, err
}

// Rulings is what operators have ruled in a cluster, answers that the planner has yet to deal with included.
type Rulings struct {
	// ByTicket has nil for a ruling that was removed lately.
	ByTicket map[string]*pb.Ruling
	// Revision is the sequence of the last change.
	Revision uint64
}

// ReadRulings reads a cluster's rulings.
func ReadRulings(ctx context.Context, b *bus.Bus, cluster string) (Rulings, error) {
	rulings := Rulings{ByTicket: map[string]*pb.Ruling{}}
	// An answer is removed only after its rulings are stored, and one reader sees both in that order.
	err := b.EachInState(ctx, []bus.Filter{bus.Answers(cluster), bus.Rulings(cluster)}, rulings.apply)
	return rulings, err
}

func (r *Rulings) apply(event bus.Event) {
	if removed, ok := event.Data.(*pb.Removed); ok && removed.GetRulingTicket() == "" {
		return
	}
	r.Revision = event.Sequence
	switch record := event.Data.(type) {
	case *pb.Ruling:
		r.ByTicket[record.GetTicket()] = record
	case *pb.Removed:
		r.ByTicket[record.GetRulingTicket()] = nil
	case *pb.Answer:
		if view.IsRefusal(record.GetKind()) {
			r.applyAnswer(record)
		}
	}
}

// applyAnswer adds the rulings that the planner will make of an answer.
func (r *Rulings) applyAnswer(answer *pb.Answer) {
	for _, item := range answer.GetRulings() {
		ruling := proto.CloneOf(item)
		// The rulings that a watcher has recovered from its witness keep their own kind, actor, note and time.
		if answer.GetId() != ledger.RecoveredAnswer {
			ruling.Kind = answer.GetKind()
			ruling.Actor = answer.GetActor()
			ruling.Note = answer.GetNote()
			ruling.Time = answer.GetTime()
		}
		r.ByTicket[ruling.GetTicket()] = ruling
	}
}
