package watcher

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/store/hold"
	"github.com/sexton-dev/sexton/internal/store/witness"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// repair holds every write if the store lacks what its witness records, and gives the store back its pauses and refusals.
// The mark catches up last, so that after a crash the next term finds the same loss.
func (k *witnessKeeper) repair(ctx context.Context, store *witness.Store, own *pb.Witness) error {
	loss := witness.Compare(*store, k.rulings, own)
	if store.MarkRevision == 0 && own == nil {
		k.warnOfOtherStoresRestraints(ctx)
	}
	identity, _, err := bus.Get(ctx, k.Bus, &pb.Identity{Cluster: k.Cluster.Name})
	if err != nil {
		return err
	}
	// Refusals from before an operator had the cluster forgotten were cleared away on purpose.
	if identity.GetForgotten().AsTime().After(own.GetTime().AsTime()) {
		loss.Refusals = nil
	}
	if loss.Reason != "" {
		cause := hold.Loss{Reason: loss.Reason, Lost: loss.Message, Since: own.GetTime().AsTime(), Cluster: k.Cluster.Name}
		if err := hold.Raise(ctx, k.Bus, k.Log, cause); err != nil {
			return err
		}
	}
	if err := k.restorePauses(ctx, "Lease "+k.Cluster.Lease.String(), func(controls *pb.Controls) []*pb.Pause {
		return witness.LostPauses(witness.Store{Mark: store.Mark, Controls: controls}, own)
	}); err != nil {
		return err
	}
	if err := k.restoreRefusals(ctx, loss.Refusals); err != nil {
		return err
	}
	if witness.IsBehind(*store, own) {
		return k.storeMark(ctx, store, store.Mark.GetStore(), own.GetMark().GetSerial()+1)
	}
	*store, err = witness.ReadStore(ctx, k.Bus, k.Cluster.Name)
	return err
}

// warnOfOtherStoresRestraints tells the operator of a new store that the Lease has pauses or refusals of another one.
func (k *witnessKeeper) warnOfOtherStoresRestraints(ctx context.Context) {
	count := witness.CountRestraints(k.initialWitnesses)
	if count == 0 {
		return
	}
	const warning = "this store is new to the cluster, and lacks the pauses and rejections that another store has noted in its Lease; " +
		"if it was to be restored, stop Sexton and restore it now"
	k.Log.WarnContext(ctx, warning, "lease", k.Cluster.Lease.String(), "pauses_and_rejections", count)
}

// restoreRefusals stores lost refusals as an answer, since only the planner may write rulings.
func (k *witnessKeeper) restoreRefusals(ctx context.Context, refusals []*pb.Ruling) error {
	if len(refusals) == 0 {
		return nil
	}
	answer := &pb.Answer{
		Cluster: k.Cluster.Name,
		Id:      ledger.RecoveredAnswer,
		Kind:    pb.Ruling_KIND_REJECTED,
		Time:    timestamppb.Now(),
		Rulings: refusals,
	}
	if err := k.Bus.Put(ctx, bus.Event{Data: answer}); err != nil {
		return err
	}
	var err error
	k.rulings, err = witness.ReadRulings(ctx, k.Bus, k.Cluster.Name)
	return err
}
