package bus

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	maintainEvery = 5 * time.Second
	// resizeEvery paces changes of the limits, since measuring the room of an outside NATS takes many calls.
	resizeEvery = time.Minute
)

var streamRatio = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "sexton_bus_stream_ratio", Help: "The part of its limit in the budget that a stream uses.",
}, []string{"stream"})

// maintenance is what Maintain remembers between its rounds.
type maintenance struct {
	resized time.Time
	// probeIsGone is set once probeStream has been seen not to exist.
	probeIsGone bool
	// full holds the streams that were full in the last round, so that each is warned of only once.
	full map[string]bool
}

// Maintain rebuilds the streams that go missing and keeps the budget up to date, while active says so and until ctx
// ends. Only the planner calls it.
func (b *Bus) Maintain(ctx context.Context, layout Layout, active func() bool) {
	last := &maintenance{full: map[string]bool{}}
	backoff.Supervise(ctx, b.log, "looking after the streams", func(ctx context.Context) error {
		for backoff.Sleep(ctx, maintainEvery) {
			if !active() {
				streamRatio.Reset()
			} else if err := b.maintain(ctx, layout, last); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *Bus) maintain(ctx context.Context, layout Layout, last *maintenance) error {
	existing, err := b.existingStreams(ctx)
	if err != nil {
		return err
	}
	if existing[stateStream] == nil { // The planner itself starts over on a bus that has lost its data.
		return nil
	}
	if len(existing) < len(layout.streams()) {
		return b.Prepare(ctx, layout)
	}
	if !last.probeIsGone { // A planner may have died while it measured the room.
		last.probeIsGone = IsMissing(b.js.DeleteStream(ctx, probeStream))
	}
	b.reportUsage(ctx, existing, last)
	if needsResizing(existing) && time.Since(last.resized) > resizeEvery {
		last.resized = time.Now()
		return b.Prepare(ctx, layout)
	}
	return b.resumeHistory(ctx)
}

// reportUsage updates the metric, and warns of each stream that has become full.
func (b *Bus) reportUsage(ctx context.Context, existing streamInfos, last *maintenance) {
	for name, share := range shares {
		now := usageOf(existing[name])
		if now.limit > 0 {
			streamRatio.WithLabelValues(name).Set(float64(now.held) / float64(now.limit))
		}
		if now.isFull() && !last.full[name] {
			b.log.WarnContext(ctx, "a stream has used up its part of the budget: "+share.whenFull, "stream", name, "limit", Size(now.limit))
		}
		last.full[name] = now.isFull()
	}
}

func needsResizing(existing streamInfos) bool {
	for name, share := range shares {
		if now := usageOf(existing[name]); now.isFilling() || share.lacksLimit(now) {
			return true
		}
	}
	return false
}
