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
	// slowCheckpointEvery is how soon a checkpoint follows when only history, the ledger or the copies have changed.
	slowCheckpointEvery   = 5 * time.Second
	lastCheckpointTimeout = 2 * time.Second
	// checkpointFailuresToWarn is how many checkpoints in a row must fail before users are told.
	checkpointFailuresToWarn = 3
)

// checkpointer finds what the store has lost since its last checkpoint, and takes new ones. A checkpoint says how much
// the store held, so that a later planner can tell if records are missing.
type checkpointer struct {
	// counts is of the messages that this planner has read.
	counts *checkpoint.Counter
	// initial is the checkpoint that was stored when this planner began to read the state.
	initial *pb.Checkpoint
	// initialExtents are from the same moment, since each later message can hide the loss of another.
	initialExtents []*pb.Extent

	// damageFound is when a planner last held the store for damage. Each checkpoint passes it on.
	damageFound *timestamppb.Timestamp
	// due is set if a record that cannot be rebuilt has changed since lastTaken.
	due       bool
	lastTaken time.Time
	// toStore holds the one checkpoint that awaits its turn.
	toStore chan *pb.Checkpoint
}

// newCheckpointer must be called before the state is read.
func newCheckpointer(ctx context.Context, b *bus.Bus) (*checkpointer, error) {
	initial, err := b.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	extents, err := b.Extents(ctx)
	if err != nil {
		return nil, err
	}
	return &checkpointer{
		counts:         checkpoint.NewCounter(initial, mayHaveExpired(initial.GetLatest().AsTime())),
		initial:        initial,
		initialExtents: extents,
		toStore:        make(chan *pb.Checkpoint, 1),
	}, nil
}

// mayHaveExpired reports whether a removal that was stored at this time may be gone from the stream by now.
func mayHaveExpired(stored time.Time) bool { return time.Since(stored) > bus.MaxLag }

// note counts one message of the state stream.
func (c *checkpointer) note(message bus.Message) {
	_, isRemoval := message.Data.(*pb.Removed)
	isUndecodable := message.Err != nil && !errors.Is(message.Err, bus.ErrUnknownType)
	needsCheckpoint := c.counts.Count(checkpoint.Message{
		Sort:           message.Sort(),
		Subject:        message.Subject,
		Sequence:       message.Sequence,
		Stored:         message.Stored(),
		Removal:        isRemoval || isUndecodable,
		MayHaveExpired: mayHaveExpired(message.Stored()),
	})
	if needsCheckpoint {
		c.due = true
	}
}

// take returns a checkpoint of what has been read so far.
func (c *checkpointer) take() *pb.Checkpoint {
	taken := c.counts.Checkpoint()
	taken.DamageFound = c.damageFound
	return taken
}

// takeIfDue hands a checkpoint to storeCheckpoints, in the place of one that is still waiting.
func (c *checkpointer) takeIfDue() {
	if !c.due && time.Since(c.lastTaken) < slowCheckpointEvery {
		return
	}
	c.due = false
	c.lastTaken = time.Now()
	select {
	case <-c.toStore:
	default:
	}
	c.toStore <- c.take()
}

// holdIfDamaged holds every write if the store lacks records that its checkpoint counts. It runs once the planner has
// read its own term, and before it decides anything.
func (l *loop) holdIfDamaged(ctx context.Context) error {
	c := l.checkpoints
	latest, err := l.Bus.Checkpoint(ctx)
	if err != nil {
		return err
	}
	c.damageFound = latest.GetDamageFound()
	lost := c.counts.Losses(c.initialExtents)
	// Another planner may have held for the damage while this one stood by.
	alreadyHeld := !proto.Equal(latest.GetDamageFound(), c.initial.GetDamageFound())
	if lost == "" || alreadyHeld {
		return nil
	}
	cause := hold.Loss{Reason: ledger.StoreDamaged, Lost: lost, Since: c.initial.GetLatest().AsTime()}
	if err := hold.Raise(ctx, l.Bus, l.Log, cause); err != nil {
		return err
	}
	// The first decision must see the hold, so the view cannot wait for it to come through the stream.
	controls, _, err := bus.Get(ctx, l.Bus, &pb.Controls{})
	if err != nil {
		return err
	}
	l.agenda.Load(controls)
	// A checkpoint follows at once, so that a restart does not hold for the same damage after an operator has resumed.
	c.damageFound = timestamppb.Now()
	_, err = l.storeCheckpoint(ctx, c.take(), nil)
	return err
}

// storeCheckpoints runs beside the loop, so that no decision waits for it. A failure only leads to a warning, since an
// older checkpoint is still true, and merely proves less.
func (l *loop) storeCheckpoints(ctx context.Context) error {
	defer l.state.SetWarnings(nil)
	stored := l.checkpoints.initial
	failures := 0
	streamIsReady := false
	for {
		var taken *pb.Checkpoint
		select {
		case <-ctx.Done():
			return ctx.Err()
		case taken = <-l.checkpoints.toStore:
		}
		var err error
		if !streamIsReady {
			err = l.Bus.PrepareCheckpoint(ctx, l.Layout)
		}
		if err == nil {
			taken, err = l.storeCheckpoint(ctx, taken, stored)
		}
		streamIsReady = err == nil
		if err == nil {
			stored = taken
			failures = 0
			l.state.SetWarnings(nil)
			continue
		}
		failures++
		if failures == checkpointFailuresToWarn {
			l.warnOfCheckpoints(ctx, err)
		}
	}
}

func (l *loop) warnOfCheckpoints(ctx context.Context, cause error) {
	warning := fmt.Sprintf("the planner cannot store checkpoints, so damage to the store may go unnoticed; with a NATS of your own, "+
		"allow it one more stream, and apply the output of `sexton nats-users` again: %.300v", cause)
	l.Log.WarnContext(ctx, warning)
	l.state.SetWarnings([]string{warning})
}

// storeLastCheckpoint runs when the process stops, so that the checkpoint covers all that the planner has read.
func (l *loop) storeLastCheckpoint(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpointTimeout)
	defer cancel()
	for len(l.messages) > 0 {
		l.checkpoints.note(<-l.messages)
	}
	_, _ = l.storeCheckpoint(ctx, l.checkpoints.take(), nil) // If this fails, the checkpoint before it still stands.
}

// storeCheckpoint stores a checkpoint, unless it says the same as the one before. It returns the one that then stands.
func (l *loop) storeCheckpoint(ctx context.Context, taken, before *pb.Checkpoint) (*pb.Checkpoint, error) {
	extents, err := l.Bus.Extents(ctx)
	if err != nil {
		return nil, err
	}
	taken.Extents = extents
	if checkpoint.Same(taken, before) {
		return before, nil
	}
	// If the store has been changed under this planner, its extents would make the damage pass for normal.
	if err := l.continuity.Check(ctx); err != nil {
		return nil, err
	}
	return taken, l.Bus.Put(ctx, bus.Event{Data: taken})
}
