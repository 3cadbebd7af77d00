package notifier

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/telemetry"
)

const (
	sendTimeout = 15 * time.Second
	// A message that fails is given up at this age. One that the channel finds fault with goes sooner, since it holds up all
	// that comes after it.
	giveUpAge, giveUpAgeIfFaulted = 72 * time.Hour, time.Hour
	// settling is how long NATS may take from dating an entry to having it ready for a consumer.
	settling = 500 * time.Millisecond
	// longestPast is how far back a channel without a consumer begins at most, as after a restore.
	longestPast = time.Minute
)

// feed takes the ledger to one channel.
type feed struct {
	notifier *Notifier
	channel  *channel
	log      *slog.Logger
	stop     func()
	stopped  chan struct{}
	// sent holds the ids of the messages since the last acknowledgement, so that an outage of NATS does not repeat them.
	sent []string

	mu     sync.Mutex
	health health
}

// health is how a channel fares.
type health struct {
	// problem is nil unless the last try has failed, as all have since failingSince.
	problem      error
	failingSince time.Time
}

func (n *Notifier) startFeed(ctx context.Context, c *channel, since time.Time) *feed {
	f := &feed{notifier: n, channel: c, log: n.Log.With("channel", c.name), stopped: make(chan struct{})}
	ctx, f.stop = context.WithCancel(ctx)
	startMetrics(c.name)
	go func() {
		defer close(f.stopped)
		defer dropMetrics(c.name)
		backoff.Supervise(ctx, f.log, "reading the ledger", func(ctx context.Context) error { return f.run(ctx, since) })
	}()
	return f
}

// run sends batch after batch, until the subscription breaks or ctx ends.
func (f *feed) run(ctx context.Context, since time.Time) error {
	subscription, err := f.notifier.Bus.Subscribe(ctx, f.channel.name, time.Now().Add(-min(time.Since(since), longestPast)))
	if err != nil {
		f.setHealth(ctx, consumerError{err})
		return err
	}
	if _, wasUnread := errors.AsType[consumerError](f.currentHealth().problem); wasUnread {
		f.setHealth(ctx, nil)
	}
	reading := &reading{feed: f, batch: newBatch(f.channel, f.notifier.pace)}
	for {
		deliveries, drained, err := subscription.Fetch(ctx)
		if err != nil {
			return err
		}
		if err := reading.take(ctx, deliveries, drained); err != nil {
			return err
		}
	}
}

// consumerError means that a channel gets nothing because of NATS.
type consumerError struct{ error }

// reading is a feed's place in one subscription.
type reading struct {
	*feed
	batch *batch
	// last is the last message that was read, or nil if that has been acknowledged.
	last *bus.Delivery
}

// take deals with the results of a fetch.
func (r *reading) take(ctx context.Context, deliveries []bus.Delivery, drained time.Time) error {
	for _, delivery := range deliveries {
		if r.batch.hasEndedBy(delivery.Stored()) {
			if err := r.finishBatch(ctx); err != nil {
				return err
			}
		}
		r.batch.add(delivery.Event, delivery.Stored())
		r.last = &delivery
	}
	if r.last != nil && (!r.batch.isOpen() || r.batch.hasEndedBy(drained.Add(-settling))) {
		return r.finishBatch(ctx)
	}
	return nil
}

func (r *reading) finishBatch(ctx context.Context) error {
	for _, g := range r.batch.groups {
		m := compose(r.channel.name, g, r.notifier.console)
		if slices.Contains(r.sent, m.id) {
			continue
		}
		if err := r.deliver(g.trace.Continue(ctx), m); err != nil {
			return err
		}
		r.sent = append(r.sent, m.id)
	}
	// What has been sent is acknowledged even during a shutdown, which would otherwise repeat it.
	if err := r.last.Acknowledge(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if len(r.batch.groups) > 0 {
		r.sent = nil
	}
	r.batch, r.last = newBatch(r.channel, r.notifier.pace), nil
	return nil
}

// deliver sends a message until the channel takes it, or it is given up. It fails only if ctx ends.
func (f *feed) deliver(ctx context.Context, m *message) error {
	for failures := 1; ; failures++ {
		failure := f.try(ctx, m)
		if failure == nil {
			notifications.WithLabelValues(f.channel.name, delivered).Inc()
			f.log.InfoContext(ctx, "sent a notification", "id", m.id, "count", m.GetCount())
			f.setHealth(ctx, nil)
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		notifications.WithLabelValues(f.channel.name, failed).Inc()
		f.setHealth(ctx, failure)
		pace := f.notifier.pace
		if !backoff.Sleep(ctx, max(failure.retryAfter, backoff.Delay(failures, pace.firstRetry, pace.longestRetry))) {
			return ctx.Err()
		}
		if failure.givesUp(time.Since(m.time)) {
			notifications.WithLabelValues(f.channel.name, dropped).Inc()
			f.log.ErrorContext(ctx, "gave up a notification", "id", m.id, "summary", m.GetSummary(), "error", failure)
			return nil
		}
	}
}

// try sends a message once.
func (f *feed) try(ctx context.Context, m *message) *failure {
	ctx, span := telemetry.Tracer().Start(ctx, "notify", trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		attribute.String("sexton.service", services.Notifier), attribute.String("sexton.channel", f.channel.name)))
	defer span.End()
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	failure := failureOf(f.channel.send(ctx, f.notifier.client, m))
	if failure != nil {
		span.SetStatus(codes.Error, failure.Error())
	}
	return failure
}

// setHealth records the result of a try, and logs a problem when it is new.
func (f *feed) setHealth(ctx context.Context, problem error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.health.problem
	f.health.problem = problem
	channelFailing.WithLabelValues(f.channel.name).Set(oneIf(problem != nil))
	if before == nil {
		f.health.failingSince = time.Now()
	}
	if problem != nil && ctx.Err() == nil && (before == nil || before.Error() != problem.Error()) {
		f.log.WarnContext(ctx, "a channel fails; its messages wait", "error", problem)
	}
}

func (f *feed) currentHealth() health {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.health
}
