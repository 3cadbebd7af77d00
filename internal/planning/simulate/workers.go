package simulate

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// workers stand in for the real ones in a backtest. Each command succeeds at once, and its effect is laid over the
// recorded facts, which may or may not show it too.
type workers struct {
	// edits holds the effects by the object's UID. An edit returns false for an object that is gone.
	edits map[string][]func(*pb.Object) bool
	// finalizing holds the owners that have a finalizer only here.
	finalizing map[string]bool
}

func newWorkers() workers {
	return workers{edits: map[string][]func(*pb.Object) bool{}, finalizing: map[string]bool{}}
}

func editFor(command *pb.Command) func(*pb.Object) bool {
	owner, finalizer := command.GetAdoption().GetOwner(), command.GetFinalizer().GetFinalizer()
	return func(fact *pb.Object) (exists bool) {
		switch command.GetAction() {
		case ledger.Adopt:
			fact.Controller = cmp.Or(fact.GetController(), owner)
		case ledger.Release:
			if fact.GetController().GetUid() == owner.GetUid() {
				fact.Controller = nil
			}
		case ledger.AddFinalizer:
			fact.Finalizers = append(slices.DeleteFunc(fact.Finalizers, func(other string) bool { return other == finalizer }), finalizer)
		case ledger.Finalize:
			fact.Finalizers = slices.DeleteFunc(fact.Finalizers, func(other string) bool { return other == finalizer })
		default:
			return false
		}
		return true
	}
}

func (b *Backtest) carryOut(batch *agenda.Batch) {
	for _, note := range batch.Notes {
		b.report(note.Entry)
	}
	for _, command := range batch.Commands {
		key, uid := view.KeyOf(command.GetCaseKey()), command.GetTarget().GetUid()
		switch decided := b.cluster.Case(key); {
		case !b.concerns(ledger.RuleKeys(command.GetRules())) || !agenda.Lists(decided, command.GetId()):
		case command.GetRefresh() != nil:
			b.report(refresh.Intended(b.cluster, key.UID)...)
			b.Apply(refresh.Finished(decided))
		default:
			b.report(intent(command))
			b.edits[uid], b.finalizing[uid] = append(b.edits[uid], editFor(command)), command.GetAction() == ledger.AddFinalizer
			b.Apply(&pb.Outcome{Id: command.GetId(), Cluster: b.cluster.Name, CaseKey: command.GetCaseKey(), Entry: &pb.Entry{Result: ledger.Done}})
			if fact := b.cluster.Object(uid); fact != nil {
				b.replay(proto.CloneOf(fact))
			}
		}
	}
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
		if fact := b.cluster.Object(uid); fact != nil && b.finalizing[uid] { // the finalizer would have held it
			fact = proto.CloneOf(fact)
			fact.Deleting = true
			b.Apply(fact)
			b.settle(b.carryOut)
		}
		delete(b.edits, uid)
		delete(b.finalizing, uid)
	}
	b.Apply(record)
}
