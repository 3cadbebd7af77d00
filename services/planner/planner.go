// Package planner folds the state stream into a view, runs the policies, and stores and queues what they decide.
//
// One planner is active, and the others keep their views warm. A planner sits out an interruption of the bus that is
// shorter than its lease. After any other failure it drops its view and starts over: since decisions are stored before
// they take effect, a replay carries on where it was.
//
// One goroutine, the loop, owns the view (loop.go). It takes in the state stream (apply.go), asks the agenda for each
// cluster's decisions (decide.go), and stores them (store.go). When there is nothing to decide, it answers queries
// (queries.go) and removes unused tags (tags.go). What else may block runs beside the loop, and reaches it through channels:
// the watchers' heartbeats (watchers.go), look-ups in registries (lookups.go), checkpoints (checkpoints.go), the
// commands that wait for room in a queue (dispatch.go), and the measuring of queues (queues.go).
package planner

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// Planner is the planner service.
type Planner struct {
	Bus    *bus.Bus
	Layout bus.Layout
	// TagRetention is how long a tag is kept that is neither pushed nor used. 0 means the layout's retention.
	TagRetention time.Duration
	DryRun       bool
	// Registry is nil if registries are not to be asked.
	Registry *registry.Client
	Log      *slog.Logger
}

// Run decides, or stands by, until ctx ends.
func (p *Planner) Run(ctx context.Context, state *bus.State) {
	backoff.Supervise(ctx, p.Log, "planning", func(ctx context.Context) error {
		defer state.Set(bus.Starting)
		return p.runOnce(ctx, state)
	})
}

// runOnce replays the state into a new view, and then runs every part of the planner until one of them fails.
func (p *Planner) runOnce(ctx context.Context, state *bus.State) error {
	if err := p.Bus.Prepare(ctx, p.Layout); err != nil {
		return err
	}
	continuity, err := p.Bus.Continuity(ctx)
	if err != nil {
		return err
	}
	checkpoints, err := newCheckpointer(ctx, p.Bus)
	if err != nil {
		return err
	}
	reader, err := p.Bus.ReadState(ctx, bus.Everything)
	if err != nil {
		return err
	}
	defer reader.Close()
	l := p.newLoop(ctx, state, continuity, checkpoints)
	if err := reader.CatchUp(ctx, func(message bus.Message) error { return l.apply(ctx, message) }); err != nil {
		return err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.readState(groupCtx, reader) })
	group.Go(func() error { return l.followWatchers(groupCtx) })
	group.Go(func() error { return l.holdLease(groupCtx) })
	group.Go(func() error { return continuity.Guard(groupCtx) })
	group.Go(func() error { return l.dispatcher.run(groupCtx) })
	group.Go(func() error { return l.measureQueues(groupCtx) })
	group.Go(func() error { return l.storeCheckpoints(groupCtx) })
	group.Go(func() error { return l.missNotifier(groupCtx) })
	group.Go(func() error { return l.run(groupCtx) })
	err = group.Wait()
	if l.leading && ctx.Err() != nil {
		l.storeLastCheckpoint(ctx)
	}
	return err
}

// readState passes the state stream on to the loop.
func (l *loop) readState(ctx context.Context, reader *bus.Reader) error {
	for {
		message, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		bus.SendOrDone(ctx, l.messages, message)
	}
}

// holdLease stands by until this planner has the lease. It then hands the loop a new term, and fails if the lease is lost.
func (l *loop) holdLease(ctx context.Context) error {
	standBy := func() { l.state.Set(bus.Standby) }
	return l.Bus.Lead(ctx, "", standBy, func(ctx context.Context) error {
		term, err := l.continuity.BeginTerm(ctx, "", l.DryRun)
		if err != nil {
			return err
		}
		l.terms <- term
		<-ctx.Done()
		return ctx.Err()
	})
}
