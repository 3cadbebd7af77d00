package simulate

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// effects takes the place of the workers in a backtest. Each command succeeds at once, and its effect is laid over the
// recorded facts, which may or may not show it too.
type effects struct {
	// edits holds the effects by the object's UID. An edit returns false for an object that is gone.
	edits map[string][]func(*pb.Object) bool
	// finalizing holds the objects that have a finalizer only in the backtest.
	finalizing map[string]bool
}

func newEffects() effects {
	return effects{edits: map[string][]func(*pb.Object) bool{}, finalizing: map[string]bool{}}
}

// carryOut reports a batch's ledger entries, and simulates the drafts' commands.
func (b *Backtest) carryOut(batch *agenda.Batch) {
	for _, note := range batch.Notes {
		b.report(note.Entry)
	}
	for _, command := range batch.Commands {
		decided := b.cluster.Case(view.KeyOf(command.GetCaseKey()))
		if !b.includesDraft(ledger.RuleKeys(command.GetRules())) || !agenda.Lists(decided, command.GetId()) {
			continue
		}
		if err := b.simulate(decided, command); err != nil && b.Unready == nil {
			b.Unready = fmt.Errorf("a command cannot be simulated, so the report is incomplete: %w", err)
		}
	}
}

// simulate reports a command, and lets it take effect.
func (b *Backtest) simulate(decided *pb.Case, command *pb.Command) error {
	definition, err := b.jobs.Named(command.GetCaseKey().GetJob())
	if err != nil {
		return err
	}
	effect, err := definition.Simulation.Effect(decided, command)
	if err != nil {
		return err
	}
	b.report(b.intended(decided)...)
	if effect.Case != nil {
		b.Apply(effect.Case)
		return nil
	}
	uid := command.GetTarget().GetUid()
	b.edits[uid] = append(b.edits[uid], effect.Edit)
	b.finalizing[uid] = effect.DelaysDeletion
	b.Apply(&pb.Outcome{Id: command.GetId(), Cluster: b.cluster.Name, CaseKey: command.GetCaseKey(), Entry: &pb.Entry{Result: ledger.Done}})
	if fact := b.cluster.Object(uid); fact != nil {
		b.replay(proto.CloneOf(fact))
	}
	return nil
}

// replay applies a record as it would have been after the commands so far.
func (b *Backtest) replay(record proto.Message) {
	switch r := record.(type) {
	case *pb.Object:
		for _, edit := range b.edits[r.GetRef().GetUid()] {
			if !edit(r) {
				record = &pb.Removed{Cluster: r.GetCluster(), Record: &pb.Removed_Object{Object: r.GetRef()}}
			}
		}
	case *pb.Removed:
		uid := r.GetObject().GetUid()
		b.noteWaiting(uid)
		if fact := b.cluster.Object(uid); fact != nil && b.finalizing[uid] { // The finalizer would have kept it terminating.
			fact = proto.CloneOf(fact)
			fact.Deleting = true
			b.Apply(fact)
			b.decideAllDue(b.carryOut)
		}
		delete(b.edits, uid)
		delete(b.finalizing, uid)
	}
	b.Apply(record)
}
