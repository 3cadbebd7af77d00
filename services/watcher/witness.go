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

// maxDisplaced is how many displaced watchers a witness names.
const maxDisplaced = 8

// errWentBack ends a term, since what the term knows of the store no longer holds.
var errWentBack = errors.New("the store has gone back to an older copy")

// witnessPhase is how far a term has got with the witness. It only moves forward, and it decides what a difference
// between the store and the witness means.
type witnessPhase int

const (
	// phaseUncompared lasts until the term has compared the two. If the store is behind, it is an old copy, and is repaired.
	phaseUncompared witnessPhase = iota
	// phaseCompared follows. If the store is behind now, it has been replaced during the term, and the term ends.
	phaseCompared
	// phaseWritten begins with the term's first write of the witness. If another watcher writes that witness from then
	// on, a copy of the store is running too.
	phaseWritten
)

// witnessKeeper compares the store with its witness in the cluster, and keeps that witness up to date, for one term.
//
// The store has a mark, whose serial rises whenever the store takes something that cannot be rebuilt from the cluster.
// The witness is a copy of that mark, with the pauses and refusals, in an annotation of Sexton's Lease. The keeper knows
// how to compare and write them, and witnessLoop decides when.
type witnessKeeper struct {
	*Watcher
	term *bus.Term

	// checkMu is held during checkOnce, so that every reflector waits for it. It guards checkPassed.
	checkMu     sync.Mutex
	checkPassed bool

	// The fields below belong to checkOnce until it has passed, and then to the witnessLoop.
	phase witnessPhase
	// mark is the store's mark as of the last comparison.
	mark *pb.Mark
	// initialWitnesses holds the witnesses as of the first comparison. Any that changes later has a watcher that runs.
	initialWitnesses map[string]*pb.Witness
	// displaced holds the last few watchers from which this term has taken its witness back.
	displaced []string
	// rulings is a cache, since reading all rulings is slow. rulingsAreStale has the next comparison read them again.
	rulings         witness.Rulings
	rulingsAreStale bool
	// newestRecord is the sequence of the last record that was seen and that calls for the mark to move.
	newestRecord uint64
}

// checkOnce compares the store with its witness before the term publishes any fact, so that a hold comes before any
// decision. Without the right to read the Lease it lets the term go on uncompared, and the witnessLoop warns of that.
func (k *witnessKeeper) checkOnce(ctx context.Context) error {
	k.checkMu.Lock()
	defer k.checkMu.Unlock()
	if k.checkPassed || k.DryRun {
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
	k.checkPassed = true
	return nil
}

// compare reads the Lease and the store, and deals with any difference between them as the phase calls for.
func (k *witnessKeeper) compare(ctx context.Context) (*coordinationv1.Lease, witness.Store, error) {
	var lease *coordinationv1.Lease
	err := kube.Persist(ctx, func() (err error) {
		lease, err = k.Cluster.GetLease(ctx)
		return err
	})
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
	case k.phase == phaseUncompared:
		k.initialWitnesses = witnesses
		err = k.repair(ctx, &store, own)
	case k.phase == phaseWritten && own != nil && own.GetWriter() != k.Bus.Instance():
		err = k.separateFromCopy(ctx, &store, own)
	case witness.IsBehind(store, own):
		err = errWentBack
	}
	if err != nil {
		return lease, store, err
	}
	k.phase = max(k.phase, phaseCompared)
	k.mark = store.Mark
	return lease, store, nil
}

// separateFromCopy deals with a witness that another watcher has written during this term. No watcher of this store can
// have done that, so a copy of the store is running too, under the same id. The one that ran first keeps the id, by which
// its backups are known: it takes its witness back and names the other as displaced. The other then takes a new id.
func (k *witnessKeeper) separateFromCopy(ctx context.Context, store *witness.Store, theirs *pb.Witness) error {
	if slices.Contains(theirs.GetDisplaced(), k.Bus.Instance()) {
		return k.storeMark(ctx, store, ledger.ID(nuid.Next()), store.Mark.GetSerial())
	}
	if !slices.Contains(k.displaced, theirs.GetWriter()) {
		k.displaced = append(k.displaced, theirs.GetWriter())
		if len(k.displaced) > maxDisplaced {
			k.displaced = k.displaced[1:]
		}
	}
	if witness.IsBehind(*store, theirs) {
		return k.storeMark(ctx, store, store.Mark.GetStore(), theirs.GetMark().GetSerial()+1)
	}
	return nil
}

// readStore fails if the term has ended. The Lease is read before this and written only if it has not changed, so a
// deposed watcher cannot overwrite its successor's witness.
func (k *witnessKeeper) readStore(ctx context.Context) (witness.Store, error) {
	term, _, err := bus.Get(ctx, k.Bus, &pb.Term{Service: services.Watcher, Cluster: k.Cluster.Name})
	if err != nil {
		return witness.Store{}, err
	}
	if term.GetHolder() != k.Bus.Instance() {
		return witness.Store{}, bus.ErrDeposed
	}
	if k.rulingsAreStale || k.phase == phaseUncompared {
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
		if stored != nil && !proto.Equal(stored, store.Mark) { // A successor has moved the mark.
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

// updateOptions says what a write of the witness is for, besides bringing it up to date.
type updateOptions struct {
	// announce has the witness written even if nothing has changed, for other installations to see.
	announce bool
	// stopped tells other installations that this is the last write of the term.
	stopped bool
}

// update brings the mark and then the witness up to date. Every installation writes the one Lease, so it tries again
// after a conflict.
func (k *witnessKeeper) update(ctx context.Context, options updateOptions) error {
	for conflicts := 1; ; conflicts++ {
		err := k.updateOnce(ctx, options)
		isConflict := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if !isConflict || !backoff.Sleep(ctx, backoff.Delay(conflicts, 5*time.Millisecond, 200*time.Millisecond)) {
			return err
		}
	}
}

func (k *witnessKeeper) updateOnce(ctx context.Context, options updateOptions) error {
	lease, store, err := k.compare(ctx)
	if err != nil {
		return err
	}
	// The pauses are worth keeping in the Lease even if the mark could not be moved.
	markErr := k.advanceMark(ctx, &store)
	if err := k.writeWitness(ctx, lease, store, options); err != nil {
		return err
	}
	return markErr
}

// advanceMark stores the first mark, or raises its serial if the store has taken something since it was stored.
func (k *witnessKeeper) advanceMark(ctx context.Context, store *witness.Store) error {
	if store.MarkRevision == 0 {
		return k.storeMark(ctx, store, store.Mark.GetStore(), 0)
	}
	if max(k.newestRecord, store.ControlsRevision, k.rulings.Revision) > store.MarkRevision {
		return k.storeMark(ctx, store, store.Mark.GetStore(), store.Mark.GetSerial()+1)
	}
	return nil
}

// writeWitness puts the store's mark, pauses and refusals into the Lease, unless this term has put the same ones there.
func (k *witnessKeeper) writeWitness(ctx context.Context, lease *coordinationv1.Lease, store witness.Store, options updateOptions) error {
	restraints, err := witness.Pack(witness.RestraintsOf(store, k.rulings))
	if err != nil {
		return err
	}
	before := witness.In(lease.Annotations)[witness.Key(store.Mark)]
	isOfThisTerm := k.phase == phaseWritten && before.GetWriter() == k.Bus.Instance()
	isCurrent := proto.Equal(before.GetMark(), store.Mark) && bytes.Equal(before.GetRestraints(), restraints)
	if isOfThisTerm && isCurrent && !options.announce {
		return nil
	}
	lease.Annotations, err = witness.With(lease.Annotations, &pb.Witness{
		Mark:       store.Mark,
		Writer:     k.Bus.Instance(),
		Time:       timestamppb.Now(),
		Stopped:    options.stopped,
		Restraints: restraints,
		Displaced:  k.displaced,
	})
	if err != nil {
		return err
	}
	lease.Annotations[annotation.Protect] = "true"
	lease.Annotations["kubernetes.io/description"] = leaseDescription
	if err := kube.Persist(ctx, func() error { return k.Cluster.PutLease(ctx, lease) }); err != nil {
		return err
	}
	k.phase = phaseWritten
	return nil
}
