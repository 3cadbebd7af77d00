package planner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/store/checkpoint"
	"github.com/sexton-dev/sexton/internal/store/hold"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// extentsEvery is how soon a checkpoint follows when only history, the ledger or the copies have changed.
	extentsEvery          = 5 * time.Second
	lastCheckpointTimeout = 2 * time.Second
	// patientCheckpoints is how many in a row must fail before users are told.
	patientCheckpoints = 3
)

// audit finds what the store has lost since its last checkpoint, and takes new ones.
type audit struct {
	census  *checkpoint.Census
	earlier *pb.Checkpoint
	// extents are from when the earlier checkpoint was read, since each later message can hide the loss of another.
	extents []*pb.Extent

	damageFound *timestamppb.Timestamp
	// due is set if a record that cannot be rebuilt has changed since taken.
	due   bool
	taken time.Time
	// toStore holds the one checkpoint that awaits its turn.
	toStore chan *pb.Checkpoint
}

// beginAudit must precede the reading of the state.
func beginAudit(ctx context.Context, b *bus.Bus) (*audit, error) {
	earlier, err := b.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	extents, err := b.Extents(ctx)
	census := checkpoint.NewCensus(earlier, mayHaveExpired(earlier.GetLatest().AsTime()))
	return &audit{census: census, earlier: earlier, extents: extents, toStore: make(chan *pb.Checkpoint, 1)}, err
}

func mayHaveExpired(stored time.Time) bool { return time.Since(stored) > bus.MaxLag }

func (a *audit) note(message bus.Message) {
	_, isRemoval := message.Data.(*pb.Removed)
	isBuried := message.Err != nil && !errors.Is(message.Err, bus.ErrUnknownType)
	if a.census.Note(checkpoint.Message{
		Sort: message.Sort(), Subject: message.Subject, Sequence: message.Sequence, Stored: message.Stored(),
		Removal: isRemoval || isBuried, MayHaveExpired: mayHaveExpired(message.Stored()),
	}) {
		a.due = true
	}
}

// holdIfDamaged runs once the planner has read its own term, and before it decides anything.
func (l *loop) holdIfDamaged(ctx context.Context) error {
	latest, err := l.Bus.Checkpoint(ctx)
	if err != nil {
		return err
	}
	l.audit.damageFound = latest.GetDamageFound()
	lost := l.audit.census.Losses(l.audit.extents)
	isKnown := !proto.Equal(latest.GetDamageFound(), l.audit.earlier.GetDamageFound()) // Another planner found it while this one stood by.
	if lost == "" || isKnown {
		return nil
	}
	finding := hold.Finding{Reason: ledger.StoreDamaged, Lost: lost, Since: l.audit.earlier.GetLatest().AsTime()}
	if err := hold.Raise(ctx, l.Bus, l.Log, finding); err != nil {
		return err
	}
	controls, _, err := bus.Get(ctx, l.Bus, &pb.Controls{})
	if err != nil {
		return err
	}
	l.agenda.Load(controls)
	// At once, so that a restart does not hold for the same damage after an operator has resumed.
	l.audit.damageFound = timestamppb.Now()
	_, err = l.storeCheckpoint(ctx, l.audit.checkpoint(), nil)
	return err
}

func (a *audit) checkpoint() *pb.Checkpoint {
	taken := a.census.Checkpoint()
	taken.DamageFound = a.damageFound
	return taken
}

// takeIfDue hands a checkpoint to storeCheckpoints, in the place of one that is still waiting.
func (a *audit) takeIfDue() {
	if !a.due && time.Since(a.taken) < extentsEvery {
		return
	}
	a.due, a.taken = false, time.Now()
	select {
	case <-a.toStore:
	default:
	}
	a.toStore <- a.checkpoint()
}

// storeCheckpoints runs beside the loop, so that no decision waits for it.
func (l *loop) storeCheckpoints(ctx context.Context) error {
	defer l.state.SetWarnings(nil)
	stored, failures, prepared := l.audit.earlier, 0, false
	for {
		var taken *pb.Checkpoint
		select {
		case <-ctx.Done():
			return ctx.Err()
		case taken = <-l.audit.toStore:
		}
		var err error
		if !prepared {
			err = l.Bus.PrepareCheckpoint(ctx, l.Layout)
		}
		if err == nil {
			taken, err = l.storeCheckpoint(ctx, taken, stored)
		}
		if prepared = err == nil; prepared {
			stored, failures = taken, 0
			l.state.SetWarnings(nil)
		} else if failures++; failures == patientCheckpoints { // An older checkpoint only proves less.
			warning := fmt.Sprintf("the planner cannot store checkpoints, so damage to the store may go unnoticed; with a NATS of your own, "+
				"allow it one more stream, and apply the output of `sexton nats-users` again: %.300v", err)
			l.Log.WarnContext(ctx, warning)
			l.state.SetWarnings([]string{warning})
		}
	}
}

// storeLastCheckpoint runs when the process stops, so that the checkpoint covers all that the planner has read.
func (l *loop) storeLastCheckpoint(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpointTimeout)
	defer cancel()
	for len(l.messages) > 0 {
		l.audit.note(<-l.messages)
	}
	_, _ = l.storeCheckpoint(ctx, l.audit.checkpoint(), nil) // The one before it still stands.
}

// storeCheckpoint stores nothing if the store holds what it did at the checkpoint before. It returns the one that stands.
func (l *loop) storeCheckpoint(ctx context.Context, taken, before *pb.Checkpoint) (_ *pb.Checkpoint, err error) {
	if taken.Extents, err = l.Bus.Extents(ctx); err != nil {
		return nil, err
	}
	if checkpoint.Same(taken, before) {
		return before, nil
	}
	// Extents of a store that has been changed under this planner would vouch for the damage.
	if err := l.since.Check(ctx); err != nil {
		return nil, err
	}
	return taken, l.Bus.Put(ctx, bus.Event{Data: taken})
}
