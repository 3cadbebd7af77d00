// Package planner folds the state stream into a view, runs the policies, and stores and queues what they decide.
//
// One planner is active, and the others keep their views warm. A planner sits out an interruption of the bus that is
// shorter than its lease. After any other failure it drops its view and starts over: since decisions are stored before
// they take effect, a replay carries on where it was.
package planner

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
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

// Run plans, or stands by, until ctx ends.
func (p *Planner) Run(ctx context.Context, state *bus.State) {
	backoff.Supervise(ctx, p.Log, "planning", func(ctx context.Context) error {
		defer state.Set(bus.Starting)
		return p.run(ctx, state)
	})
}

func (p *Planner) run(ctx context.Context, state *bus.State) error {
	if err := p.Bus.Prepare(ctx, p.Layout); err != nil {
		return err
	}
	since, err := p.Bus.Continuity(ctx)
	if err != nil {
		return err
	}
	audit, err := beginAudit(ctx, p.Bus)
	if err != nil {
		return err
	}
	reader, err := p.Bus.ReadState(ctx, bus.Everything)
	if err != nil {
		return err
	}
	defer reader.Close()

	l := &loop{
		Planner: p, state: state, since: since, connections: p.Bus.Connections(), agenda: agenda.New(jobs.All, p.DryRun), audit: audit,
		messages: make(chan bus.Message, 1024), terms: make(chan *bus.Term, 1), beats: make(chan *pb.Instance, 64),
		queries: make(chan bus.ProgressQuery, maxQueries), watchers: map[watcherID]heartbeat{}, prepared: map[string]bool{},
		queuesWanted: make(chan []string, 1), reportDue: map[string]bool{}, reportPace: map[string]*rate.Limiter{},
		tags:     tagAges{byImage: map[string]tagAge{}},
		schedule: schedule{tags: map[string]*watchedTag{}, underWay: map[string]int{}, ended: make(chan lookUpEnd, lookUpsPerHost)},
	}
	l.agenda.View.LookUps = p.Registry != nil
	l.agenda.OnPanic = func(cause any, stack []byte) {
		p.Log.ErrorContext(ctx, "a policy panicked; `sexton dead list` shows what is left undone", "cause", cause, "stack", string(stack))
	}
	if err := reader.CatchUp(ctx, func(message bus.Message) error { return l.apply(ctx, message) }); err != nil {
		return err
	}
	running := ctx
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		for {
			message, err := reader.Next(ctx)
			if err != nil {
				return err
			}
			send(ctx, l.messages, message)
		}
	})
	tasks.Go(func() error { return l.followWatchers(ctx) })
	tasks.Go(func() error {
		return p.Bus.Lead(ctx, "", func() { state.Set(bus.Standby) }, func(ctx context.Context) error {
			term, err := since.BeginTerm(ctx, "", p.DryRun)
			if err != nil {
				return err
			}
			l.terms <- term
			<-ctx.Done()
			return ctx.Err()
		})
	})
	tasks.Go(func() error { return since.Guard(ctx) })
	tasks.Go(func() error { return l.measureQueues(ctx) })
	tasks.Go(func() error { return l.storeCheckpoints(ctx) })
	tasks.Go(func() error { return l.run(ctx) })
	err = tasks.Wait()
	if l.leading && running.Err() != nil {
		l.storeLastCheckpoint(ctx)
	}
	return err
}

func send[T any](ctx context.Context, channel chan<- T, value T) {
	select {
	case channel <- value:
	case <-ctx.Done():
	}
}
