package backup

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/store/hold"
)

// Options are what an operator chooses about a restore.
type Options struct {
	// Replicas of 0 means 3 on a NATS cluster and otherwise 1.
	Replicas int
	// Actor and Note are for the ledger.
	Actor, Note string
}

// Lost says what a bus lacks after it has been restored from this backup.
func (m Manifest) Lost() string {
	return fmt.Sprintf("`sexton restore` loaded a backup of %s, which has no later pushes, answers, ledger entries or copies; "+
		"its approvals are void, and its graces begin again", m.Time.UTC().Format(time.RFC3339))
}

// Restore loads the backup into an empty bus, and holds that bus's writes. It can be repeated after a failure.
func (f *File) Restore(ctx context.Context, b *bus.Bus, options Options) error {
	restore, err := b.BeginRestore(ctx, f.Streams, options.Replicas)
	if err != nil {
		return err
	}
	if err := f.load(ctx, restore); err != nil {
		if here := b.ServerVersion(); here != f.NATS {
			err = fmt.Errorf("%w (the backup is from NATS %.20s, which an older one may not read, and this is %s)", err, f.NATS, here)
		}
		return unfinished(err)
	}
	if err := f.holdWrites(ctx, b, options); err != nil {
		return unfinished(fmt.Errorf("storing the hold: %w", err))
	}
	if err := restore.Finish(ctx); err != nil {
		return unfinished(err)
	}
	return nil
}

func (f *File) holdWrites(ctx context.Context, b *bus.Bus, options Options) error {
	loss := hold.Loss{Reason: ledger.StoreRestored, Lost: f.Lost(), Since: time.Now(), Actor: options.Actor, Note: options.Note}
	return hold.Raise(ctx, b, slog.New(slog.DiscardHandler), loss)
}

func unfinished(cause error) error {
	return fmt.Errorf("%w. The restore is unfinished, and Sexton uses nothing that it has loaded; run it again", cause)
}

func (f *File) load(ctx context.Context, restore *bus.Restore) error {
	for _, snapshot := range restore.Order(f.Streams) {
		tail := tailName(snapshot.Config.Name)
		err := f.read(snapshotName(snapshot.Config.Name), func(part io.Reader) error {
			return restore.Load(ctx, snapshot, part, f.sizeOf(tail))
		})
		if err == nil && snapshot.NeedsTail() {
			err = f.read(tail, func(part io.Reader) error { return restore.LoadTail(ctx, part) })
		}
		if err != nil {
			return err
		}
	}
	return restore.EndTerms(ctx)
}
