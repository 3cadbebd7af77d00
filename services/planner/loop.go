package planner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	reportEvery = 250 * time.Millisecond
	// Each report is a write to Kubernetes, so counts that keep changing are soon reported less often.
	quickReports, slowestReports = 12, time.Second
	// requeueEvery is how soon a command comes back that a queue has lost.
	requeueEvery = 30 * time.Second
)

// loop owns the view. Everything else reaches it through channels.
type loop struct {
	*Planner
	state  *bus.State
	agenda *agenda.Agenda
	audit  *audit

	messages chan bus.Message
	terms    chan *bus.Term
	beats    chan *pb.Instance
	queries  chan bus.ProgressQuery
	// queuesWanted takes the names of the clusters whose queues are to be measured.
	queuesWanted chan []string

	// position is the sequence of the last message applied, and behind how many were known to follow it.
	position, behind uint64
	term             *bus.Term
	leading          bool
	since            *bus.Continuity
	// connections is how many had been made to NATS when the planner last caught up.
	connections uint64
	// watchers holds each active watcher's last heartbeat.
	watchers map[watcherID]heartbeat
	// prepared holds the clusters whose queues this term has set up and filled since the last requeue.
	prepared map[string]bool
	// reportDue holds those whose rules are reported on once there is nothing to decide.
	reportDue  map[string]bool
	reportPace map[string]*rate.Limiter
	asked      []bus.ProgressQuery
	gauges     gauges
	schedule   schedule
	tags       tagAges
	// wrote is set if decisions have been stored since the planner last had none left to make.
	wrote bool
}

func (l *loop) run(ctx context.Context) error {
	// Having read its own term, the planner has read every decision of its predecessors.
	for l.term == nil || l.position < l.term.Sequence || l.behind > 0 {
		if err := l.receive(ctx, nil); err != nil {
			return err
		}
	}
	if err := l.holdIfDamaged(ctx); err != nil {
		return err
	}
	stopServing, err := l.Bus.ServeProgress(l.queries)
	if err != nil {
		return err
	}
	defer stopServing()
	l.leading, l.tags.swept = true, time.Now()
	l.agenda.Review()
	l.state.Set(bus.Ready)
	l.Log.InfoContext(ctx, "this planner is active", "dry_run", l.DryRun)
	active.Set(1)
	defer active.Set(0)
	defer l.gauges.reset()

	alarm, began, pace := time.NewTimer(0), time.Now(), bus.NewPace()
	for reported, requeued, measured := time.Now(), time.Now(), time.Now(); ; {
		if err := l.catchUp(ctx); err != nil {
			return err
		}
		if time.Since(measured) > queuesEvery {
			measured = time.Now()
			l.askForQueues()
		}
		if time.Since(requeued) > requeueEvery {
			requeued = time.Now()
			clear(l.prepared)
		}
		report := time.Since(reported) >= reportEvery
		if report {
			reported = time.Now()
			l.lookUpAll(ctx)
			l.audit.takeIfDue()
			measureHolds(l.agenda.View.Controls)
		}
		wake, settled := reported.Add(reportEvery), true
		clusters := l.agenda.View.Clusters()
		for _, cluster := range clusters {
			l.agenda.Hear(cluster, l.presence(cluster, began))
		}
		for _, cluster := range clusters {
			more, err := l.plan(ctx, cluster, report)
			if err != nil {
				return err
			}
			if more {
				wake, settled = time.Time{}, false
			}
			if next := l.agenda.NextWake(cluster); l.watched(cluster) && !next.IsZero() && next.Before(wake) {
				wake = next
			}
		}
		if settled {
			l.answerSafely(ctx)
			l.expireTags(ctx)
		}
		if settled && l.wrote && l.behind == 0 && len(l.messages) < cap(l.messages)/2 {
			_ = pace.Wait(ctx) // receive notices the end of ctx
		}
		l.wrote = l.wrote && !settled
		alarm.Reset(max(0, time.Until(wake)))
		if err := l.receive(ctx, alarm.C); err != nil {
			return err
		}
	}
}

// catchUp reads what was stored during an interruption. The heartbeats may be back sooner, and would make an old view
// pass for a present one.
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

// answerSafely gives up the queries in hand if one of them panics. Their askers time out.
func (l *loop) answerSafely(ctx context.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			l.asked = nil
			l.Log.ErrorContext(ctx, "answering a query panicked", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	l.answerQueries()
}

// receive waits for one piece of news. It takes in all messages that are there, so that a burst is decided once.
func (l *loop) receive(ctx context.Context, alarm <-chan time.Time) error {
	for len(l.beats) > 0 { // a busy planner must not take its watchers for silent
		l.hear(<-l.beats)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-alarm:
	case l.term = <-l.terms:
	case query := <-l.queries:
		l.asked = append(l.asked[max(0, len(l.asked)-maxQueries):], query)
	case ended := <-l.schedule.ended:
		l.endLookUp(ctx, ended)
	case beat := <-l.beats:
		l.hear(beat)
	case message := <-l.messages:
		err := l.apply(ctx, message)
		for more := len(l.messages); more > 0 && err == nil; more-- {
			err = l.apply(ctx, <-l.messages)
		}
		return err
	}
	return nil
}

func (l *loop) apply(ctx context.Context, message bus.Message) error {
	l.position, l.behind = message.Sequence, message.Pending
	l.since.Saw(message.Sequence)
	l.tags.apply(message)
	l.audit.note(message)
	switch {
	case errors.Is(message.Err, bus.ErrUnknownType): // for a later release's services
	case message.Err != nil:
		return bus.Outlast(ctx, func() error { return l.Bus.Bury(ctx, "", message) })
	case !l.leading:
		l.agenda.Load(message.Data)
	case !isPlanners(message): // its own records went into the view when it made them
		l.agenda.Apply(message.Data)
	}
	if term, ok := message.Data.(*pb.Term); ok && term.GetCluster() == "" && l.term != nil && message.Sequence > l.term.Fence() {
		return bus.ErrDeposed
	}
	return nil
}

func isPlanners(message bus.Message) bool {
	switch record := message.Data.(type) {
	case *pb.Case, *pb.RuleReport, *pb.Downtime:
		return true
	case *pb.Ruling:
		return record.GetAction() != "" // One without is from a gateway of an earlier release.
	case *pb.Removed:
		return record.GetObject() == nil && record.GetOutcomeId() == "" && !record.GetClusterState() && record.GetTagImage() == ""
	default:
		return false
	}
}

func (l *loop) forget(ctx context.Context, cluster *view.Cluster) error {
	if err := l.term.Persist(ctx, func() error { return l.Bus.DropCluster(ctx, cluster.Name) }); err != nil {
		return err
	}
	delete(l.prepared, cluster.Name)
	delete(l.reportPace, cluster.Name)
	l.gauges.drop(cluster.Name)
	l.Log.InfoContext(ctx, "forgetting a cluster", "cluster", cluster.Name)
	return l.store(ctx, l.agenda.Forget(cluster, time.Now()), true)
}

// plan makes one batch of decisions, so that a burst in one cluster does not keep the others waiting. It reports
// whether there may be more.
func (l *loop) plan(ctx context.Context, cluster *view.Cluster, report bool) (more bool, err error) {
	if cluster.Identity.GetForgetting() {
		return false, l.forget(ctx, cluster)
	}
	if err := l.prepare(ctx, cluster); err != nil {
		return false, err
	}
	if report {
		l.gauges.measure(cluster, l.watched(cluster))
		l.reportDue[cluster.Name] = true
	}
	if !l.watched(cluster) || l.connections != l.Bus.Connections() {
		return false, nil
	}
	now := time.Now()
	l.agenda.MaxRecord = l.Bus.MaxRecord() // NATS may have been given another limit.
	l.agenda.SetSkew(cluster, l.lastBeat(cluster).skewAt(now))
	if err := l.store(ctx, l.agenda.Observe(cluster, now), true); err != nil {
		return false, err
	}
	if batch := l.agenda.Decide(cluster, now); !batch.Empty() {
		l.wrote = true
		l.lookUpFor(ctx, batch.Records)
		return true, l.store(ctx, batch, true)
	}
	// Reports end up in rule status, and a dry run writes nothing to any cluster.
	if l.reportPace[cluster.Name] == nil {
		l.reportPace[cluster.Name] = rate.NewLimiter(rate.Every(slowestReports), quickReports)
	}
	pace := l.reportPace[cluster.Name]
	if !l.reportDue[cluster.Name] || l.DryRun || pace.Tokens() < 1 {
		return false, nil
	}
	delete(l.reportDue, cluster.Name)
	batch := l.agenda.Report(cluster, time.Now())
	if !batch.Empty() {
		pace.Allow()
	}
	return false, l.store(ctx, batch, true)
}

func (l *loop) prepare(ctx context.Context, cluster *view.Cluster) error {
	if l.prepared[cluster.Name] {
		return nil
	}
	if err := l.term.Persist(ctx, func() error { return l.Bus.PrepareCluster(ctx, cluster.Name) }); err != nil {
		return err
	}
	// A predecessor may have died between storing a decision and queueing its commands.
	if !l.DryRun {
		if err := l.store(ctx, &agenda.Batch{Commands: agenda.Unfinished(cluster)}, false); err != nil {
			return err
		}
	}
	l.prepared[cluster.Name] = true
	return nil
}
