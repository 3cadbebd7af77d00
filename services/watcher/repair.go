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

// repair holds every write if the store lacks what its witness vouches for, and gives it back its pauses and refusals.
// The mark catches up last, so after a crash the next term finds the same.
func (k *witnessKeeper) repair(ctx context.Context, store *witness.Store, own *pb.Witness) error {
	loss := witness.Compare(*store, k.rulings, own)
	if left := witness.CountRestraints(k.found); store.MarkRevision == 0 && own == nil && left > 0 {
		k.Log.WarnContext(ctx, "this store is new to the cluster, and lacks the pauses and rejections that another store has noted in its Lease; "+
			"if it was to be restored, stop Sexton and restore it now", "lease", k.Cluster.Lease.String(), "pauses_and_rejections", left)
	}
	identity, _, err := bus.Get(ctx, k.Bus, &pb.Identity{Cluster: k.Cluster.Name})
	if err != nil {
		return err
	}
	if identity.GetForgotten().AsTime().After(own.GetTime().AsTime()) { // An operator has had the refusals cleared away.
		loss.Refusals = nil
	}
	if loss.Reason != "" {
		finding := hold.Finding{Reason: loss.Reason, Lost: loss.Message, Since: own.GetTime().AsTime(), Cluster: k.Cluster.Name}
		if err := hold.Raise(ctx, k.Bus, k.Log, finding); err != nil {
			return err
		}
	}
	if err := k.restorePauses(ctx, "Lease "+k.Cluster.Lease.String(), func(controls *pb.Controls) []*pb.Pause {
		return witness.LostPauses(witness.Store{Mark: store.Mark, Controls: controls}, own)
	}); err != nil {
		return err
	}
	if len(loss.Refusals) > 0 {
		answer := &pb.Answer{
			Cluster: k.Cluster.Name, Id: ledger.RecoveredAnswer, Kind: pb.Ruling_KIND_REJECTED, Time: timestamppb.Now(), Rulings: loss.Refusals,
		}
		if err := k.Bus.Put(ctx, bus.Event{Data: answer}); err != nil {
			return err
		}
		if k.rulings, err = witness.ReadRulings(ctx, k.Bus, k.Cluster.Name); err != nil {
			return err
		}
	}
	if witness.IsBehind(*store, own) {
		return k.storeMark(ctx, store, store.Mark.GetStore(), own.GetMark().GetSerial()+1)
	}
	*store, err = witness.ReadStore(ctx, k.Bus, k.Cluster.Name)
	return err
}
