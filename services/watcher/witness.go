package watcher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/store/witness"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const leaseDescription = "Sexton notes here how far its store has got, to notice an old copy of the store or a second installation."

const maxDisplaced = 8

// errWentBack ends a term, since what the term knows of the store no longer holds.
var errWentBack = errors.New("the store has gone back to an older copy")

// witnessKeeper compares the store with its witness in the cluster, and keeps that witness up to date, for one term.
type witnessKeeper struct {
	*Watcher
	term *bus.Term

	// checking is held for the first comparison, which every follower waits for.
	checking sync.Mutex
	checked  bool

	// The fields below belong to check until it has passed, and then to run.
	// compared is set once the store has been compared with the Lease, and written once this term has written there.
	compared, written bool
	mark              *pb.Mark
	// found holds the witnesses as they were before this term wrote. Whichever changes from then on has a writer that runs.
	found map[string]*pb.Witness
	// displaced holds the last few watchers from which this term has taken its witness back.
	displaced       []string
	rulings         witness.Rulings
	rulingsAreStale bool
	// newest is the sequence of the last record that was seen and that calls for the mark to move.
	newest uint64
}

// check compares the store with its witness before the term publishes anything, so that a hold comes before any
// decision. Without the right to read the Lease it lets the term go on, and run warns of that.
func (k *witnessKeeper) check(ctx context.Context) error {
	k.checking.Lock()
	defer k.checking.Unlock()
	if k.checked || k.DryRun {
		return nil
	}
	err := kube.Persist(ctx, func() error {
		_, _, err := k.compare(ctx)
		return err
	})
	if errors.Is(err, bus.ErrDeposed) {
		return busError{err}
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("comparing the store with Lease %s: %w", k.Cluster.Lease, err)
	}
	k.checked = true
	return nil
}

// compare reads the Lease and the store, and gives the store back what it has lost.
func (k *witnessKeeper) compare(ctx context.Context) (*coordinationv1.Lease, witness.Store, error) {
	lease, err := k.Cluster.GetLease(ctx)
	if err != nil {
		return nil, witness.Store{}, err
	}
	store, err := k.readStore(ctx)
	if err != nil {
		return nil, store, err
	}
	witnesses := witness.In(lease.Annotations)
	own := witnesses[witness.Key(store.Mark)]
	switch {
	case k.written && own != nil && own.GetWriter() != k.Bus.Instance():
		err = k.partFromCopy(ctx, &store, own)
	case k.compared && witness.IsBehind(store, own):
		err = errWentBack
	case !k.compared:
		k.found = witnesses
		err = k.repair(ctx, &store, own)
	}
	if err == nil {
		k.compared, k.mark = true, store.Mark
	}
	return lease, store, err
}

// partFromCopy deals with a witness that another watcher has written during this term. No watcher of this store can have,
// so a copy of the store is running too. Whichever ran first keeps the store's name, by which its backups are known.
func (k *witnessKeeper) partFromCopy(ctx context.Context, store *witness.Store, theirs *pb.Witness) error {
	if slices.Contains(theirs.GetDisplaced(), k.Bus.Instance()) {
		return k.storeMark(ctx, store, ledger.ID(nuid.Next()), store.Mark.GetSerial())
	}
	if !slices.Contains(k.displaced, theirs.GetWriter()) {
		k.displaced = append(k.displaced[max(0, len(k.displaced)+1-maxDisplaced):], theirs.GetWriter())
	}
	if witness.IsBehind(*store, theirs) {
		return k.storeMark(ctx, store, store.Mark.GetStore(), theirs.GetMark().GetSerial()+1)
	}
	return nil
}

// readStore fails if the term has ended. A watcher whose Lease was read before that cannot overwrite its successor's.
func (k *witnessKeeper) readStore(ctx context.Context) (witness.Store, error) {
	term, _, err := bus.Get(ctx, k.Bus, &pb.Term{Service: services.Watcher, Cluster: k.Cluster.Name})
	if err != nil {
		return witness.Store{}, err
	}
	if term.GetHolder() != k.Bus.Instance() {
		return witness.Store{}, bus.ErrDeposed
	}
	if k.rulingsAreStale || !k.compared {
		if k.rulings, err = witness.ReadRulings(ctx, k.Bus, k.Cluster.Name); err != nil {
			return witness.Store{}, err
		}
		k.rulingsAreStale = false
	}
	return witness.ReadStore(ctx, k.Bus, k.Cluster.Name)
}

// storeMark replaces the mark that was read, and reads the store again.
func (k *witnessKeeper) storeMark(ctx context.Context, store *witness.Store, id string, serial uint64) error {
	mark := &pb.Mark{Cluster: k.Cluster.Name, Store: id, Serial: serial, Time: timestamppb.Now()}
	if err := bus.Update(ctx, k.Bus, mark, func(stored *pb.Mark) proto.Message {
		if stored != nil && !proto.Equal(stored, store.Mark) { // A successor has moved it.
			return nil
		}
		return mark
	}); err != nil {
		return markError{err}
	}
	now, err := witness.ReadStore(ctx, k.Bus, k.Cluster.Name)
	if err == nil {
		*store = now
	}
	return err
}

// markError means that the bus did not take the mark, as when its permissions are those of an earlier release.
type markError struct{ error }

func (e markError) Unwrap() error { return e.error }

// upkeep says what a write of the witness is for, besides bringing it up to date.
type upkeep struct {
	// announce has it written even if nothing has changed, and stop says that it is the last write of the term.
	announce, stop bool
}

// update brings the mark and then the witness up to date. Every installation writes the one Lease, so it tries again
// after a conflict.
func (k *witnessKeeper) update(ctx context.Context, purpose upkeep) error {
	for conflicts := 1; ; conflicts++ {
		err := k.updateOnce(ctx, purpose)
		isConflict := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if !isConflict || !backoff.Sleep(ctx, backoff.Delay(conflicts, 5*time.Millisecond, 200*time.Millisecond)) {
			return err
		}
	}
}

func (k *witnessKeeper) updateOnce(ctx context.Context, purpose upkeep) error {
	lease, store, err := k.compare(ctx)
	if err != nil {
		return err
	}
	var unmarked error // The pauses are worth keeping even then.
	if store.MarkRevision == 0 {
		unmarked = k.storeMark(ctx, &store, store.Mark.GetStore(), 0)
	} else if max(k.newest, store.ControlsRevision, k.rulings.Revision) > store.MarkRevision {
		unmarked = k.storeMark(ctx, &store, store.Mark.GetStore(), store.Mark.GetSerial()+1)
	}
	restraints, err := witness.Pack(witness.RestraintsOf(store, k.rulings))
	if err != nil {
		return err
	}
	before := witness.In(lease.Annotations)[witness.Key(store.Mark)]
	isCurrent := before.GetWriter() == k.Bus.Instance() && proto.Equal(before.GetMark(), store.Mark) && bytes.Equal(before.GetRestraints(), restraints)
	if k.written && isCurrent && !purpose.announce {
		return unmarked
	}
	lease.Annotations, err = witness.With(lease.Annotations, &pb.Witness{
		Mark: store.Mark, Writer: k.Bus.Instance(), Time: timestamppb.Now(), Stopped: purpose.stop, Restraints: restraints,
		Displaced: k.displaced,
	})
	if err != nil {
		return err
	}
	lease.Annotations[annotation.Protect], lease.Annotations["kubernetes.io/description"] = "true", leaseDescription
	if err := k.Cluster.PutLease(ctx, lease); err != nil {
		return err
	}
	k.written = true
	return unmarked
}
