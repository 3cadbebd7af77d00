package planner

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// tickEvery is how often the loop looks for due look-ups, checkpoints and reports. It never sleeps for longer.
	tickEvery = 250 * time.Millisecond
	// checkQueuesEvery is how soon a command comes back that a queue has lost.
	checkQueuesEvery = 30 * time.Second
)

// loop owns the view. Everything else reaches it through channels.
type loop struct {
	*Planner
	state       *bus.State
	agenda      *agenda.Agenda
	checkpoints *checkpointer
	dispatcher  *dispatcher
	// continuity notices if the store is no longer the one from which the view was read.
	continuity *bus.Continuity

	messages   chan bus.Message
	terms      chan *bus.Term
	heartbeats chan *pb.Instance
	queries    chan bus.ProgressQuery
	// queuesWanted takes the names of the clusters whose queues are to be measured.
	queuesWanted chan []string

	// position is the sequence of the last message applied, and behind is how many were known to follow it.
	position, behind uint64
	// connections is how many connections had been made to NATS when the planner last caught up.
	connections uint64

	// term is nil until this planner has the lease. leading is set once it has also read that term's own message.
	term         *bus.Term
	leading      bool
	leadingSince time.Time
	// ticked, queuesChecked and queuesMeasured are when each periodic piece of work was last done.
	ticked, queuesChecked, queuesMeasured time.Time
	// hasDecided is set if decisions have been stored since the planner last had none left to make.
	hasDecided bool
	// hasNews is set if anything but the aftermath of commands has come since the last round.
	hasNews bool

	// watchers holds each active watcher's last heartbeat.
	watchers map[watcherID]heartbeat
	// prepared holds the clusters whose queues this term has set up, or found whole, since the last check.
	prepared map[string]bool
	// reportDue holds the clusters whose rules are reported on once there is nothing to decide.
	reportDue  map[string]bool
	reportPace map[string]*rate.Limiter
	// unanswered holds the queries that wait for the planner to have decided what they ask about.
	unanswered []bus.ProgressQuery
	gauges     gauges
	lookUps    lookUpSchedule
	tagAges    tagAges
	// lacksNotifier is written beside the loop.
	lacksNotifier atomic.Bool
}

func (p *Planner) newLoop(ctx context.Context, state *bus.State, continuity *bus.Continuity, checkpoints *checkpointer) *loop {
	l := &loop{
		Planner:      p,
		state:        state,
		agenda:       agenda.New(jobs.All, p.DryRun),
		checkpoints:  checkpoints,
		dispatcher:   newDispatcher(p.Bus, p.Log),
		continuity:   continuity,
		messages:     make(chan bus.Message, 1024),
		terms:        make(chan *bus.Term, 1),
		heartbeats:   make(chan *pb.Instance, 64),
		queries:      make(chan bus.ProgressQuery, maxQueries),
		queuesWanted: make(chan []string, 1),
		connections:  p.Bus.Connections(),
		watchers:     map[watcherID]heartbeat{},
		prepared:     map[string]bool{},
		reportDue:    map[string]bool{},
		reportPace:   map[string]*rate.Limiter{},
		lookUps:      newLookUpSchedule(),
		tagAges:      tagAges{byImage: map[string]tagAge{}},
	}
	l.agenda.View.LookUps = p.Registry != nil
	l.agenda.OnPanic = func(cause any, stack []byte) {
		p.Log.ErrorContext(ctx, "a policy panicked; `sexton dead list` shows what is left undone", "cause", cause, "stack", string(stack))
	}
	return l
}

// run keeps the view warm until this planner has a term, and then leads until ctx ends or something fails.
func (l *loop) run(ctx context.Context) error {
	// Having read its own term, the planner has read every decision of its predecessors.
	for l.term == nil || l.position < l.term.Sequence || l.behind > 0 {
		if err := l.receive(ctx, nil); err != nil {
			return err
		}
	}
	l.dispatcher.begin(l.term)
	if err := l.holdIfDamaged(ctx); err != nil {
		return err
	}
	stopServing, err := l.Bus.ServeProgress(l.queries)
	if err != nil {
		return err
	}
	defer stopServing()
	l.leading = true
	l.tagAges.swept = time.Now()
	l.agenda.Review()
	l.state.Set(bus.Ready)
	l.Log.InfoContext(ctx, "this planner is active", "dry_run", l.DryRun)
	activeGauge.Set(1)
	defer activeGauge.Set(0)
	defer l.gauges.reset()
	defer l.state.SetTroubles(nil)
	return l.lead(ctx)
}

// lead makes one round of decisions after another, and waits for news whenever there are none left to make.
func (l *loop) lead(ctx context.Context) error {
	now := time.Now()
	l.leadingSince = now
	l.ticked, l.queuesChecked, l.queuesMeasured = now, now, now
	alarm := time.NewTimer(0)
	pace := bus.NewPace()
	for {
		if err := l.catchUp(ctx); err != nil {
			return err
		}
		isTick := l.doPeriodicWork(ctx)
		wake, settled, err := l.decideAll(ctx, isTick)
		if err != nil {
			return err
		}
		isPaced := settled && l.hasDecided
		if settled {
			l.hasDecided = false
			l.answerQueries(ctx)
			l.expireTags(ctx)
		}
		l.hasNews = false
		alarm.Reset(max(0, time.Until(wake)))
		if err = l.receive(ctx, alarm.C); err == nil && isPaced {
			err = l.awaitPace(ctx, pace, wake)
		}
		if err != nil {
			return err
		}
	}
}

// awaitPace takes in what comes until the pace allows another round, so that a flood is decided in few large batches.
// wake is when a case is next due.
func (l *loop) awaitPace(ctx context.Context, pace *bus.Pace, wake time.Time) error {
	for {
		untilWake := time.Until(wake)
		wait := pace.Take(l.hasNews || untilWake <= 0)
		if wait == 0 {
			return nil
		}
		if untilWake > 0 {
			wait = min(wait, untilWake)
		}
		if err := l.receive(ctx, time.After(wait)); err != nil {
			return err
		}
	}
}

// catchUp reads what was stored during an interruption of the bus. The heartbeats may be back sooner, and would make an
// old view pass for a present one.
func (l *loop) catchUp(ctx context.Context) error {
	if l.Bus.Connected() && l.connections == l.Bus.Connections() {
		return nil
	}
	if err := l.term.Renew(ctx); err != nil {
		return err
	}
	l.connections = l.Bus.Connections()
	ctx, cancel := context.WithTimeout(ctx, bus.MaxLag)
	defer cancel()
	for l.position < l.term.Fence() {
		if err := l.receive(ctx, nil); err != nil {
			return fmt.Errorf("catching up after an interruption: %w", err)
		}
	}
	return nil
}

// doPeriodicWork does what is due by the clock. It reports whether this round is a tick, of which there is one in tickEvery.
func (l *loop) doPeriodicWork(ctx context.Context) (isTick bool) {
	if time.Since(l.queuesMeasured) > queuesEvery {
		l.queuesMeasured = time.Now()
		l.requestQueueMetrics()
	}
	if time.Since(l.queuesChecked) > checkQueuesEvery {
		l.queuesChecked = time.Now()
		clear(l.prepared)
	}
	if time.Since(l.ticked) < tickEvery {
		return false
	}
	l.ticked = time.Now()
	l.startDueLookUps(ctx)
	l.reportTroubles()
	l.checkpoints.takeIfDue()
	measureHolds(l.agenda.View.Controls)
	return true
}
