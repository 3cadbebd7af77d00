package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	upkeepEvery = 5 * time.Second
	// resizeEvery paces changes of the limits, since measuring the room of an outside NATS takes many calls.
	resizeEvery = time.Minute
)

var streamRatio = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "sexton_bus_stream_ratio", Help: "The part of its limit in the budget that a stream uses.",
}, []string{"stream"})

// upkeep is what Maintain remembers between its rounds.
type upkeep struct {
	resized time.Time
	swept   bool
	full    map[string]bool
}

// Maintain rebuilds the streams that go missing and keeps the budget up to date, while active says so and until ctx
// ends. Only the planner calls it.
func (b *Bus) Maintain(ctx context.Context, layout Layout, active func() bool) {
	last := &upkeep{full: map[string]bool{}}
	backoff.Supervise(ctx, b.log, "looking after the streams", func(ctx context.Context) error {
		for backoff.Sleep(ctx, upkeepEvery) {
			if !active() {
				streamRatio.Reset()
			} else if err := b.maintain(ctx, layout, last); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *Bus) maintain(ctx context.Context, layout Layout, last *upkeep) error {
	existing, err := b.existingStreams(ctx)
	if err != nil || existing[stateStream] == nil { // The planner starts over on a bus that has lost its data.
		return err
	}
	if len(existing) < len(layout.streams()) {
		return b.Prepare(ctx, layout)
	}
	if !last.swept { // A planner may have died while it measured the room.
		last.swept = IsMissing(b.js.DeleteStream(ctx, probeStream))
	}
	cramped := false
	for name, share := range shares {
		now := usageOf(existing[name])
		if cramped = cramped || now.isFilling() || share.givesWay && now.limit == 0; now.limit > 0 {
			streamRatio.WithLabelValues(name).Set(float64(now.held) / float64(now.limit))
		}
		if now.isFull() && !last.full[name] {
			b.log.WarnContext(ctx, "a stream has used up its part of the budget: "+consequence(name),
				"stream", name, "limit", Size(now.limit))
		}
		last.full[name] = now.isFull()
	}
	if cramped && time.Since(last.resized) > resizeEvery {
		last.resized = time.Now()
		return b.Prepare(ctx, layout)
	}
	return b.resumeHistory(ctx)
}

// consequence says what it means that a stream is at its limit, and what ends that.
func consequence(stream string) string {
	const remedy = "give the bus more room and raise --storage if it is set"
	switch stream {
	case historyStream:
		return fmt.Sprintf("history drops its oldest facts before the retention has passed; %s, or lower --retention", remedy)
	case ledgerStream:
		return fmt.Sprintf("the ledger drops its oldest entries before the retention has passed; %s, or lower --retention", remedy)
	case copiesStream:
		return fmt.Sprintf("deletes wait until their copies fit; %s, or lower --retention", remedy)
	default:
		return "pushes, pauses and work are refused once it is full; " + remedy
	}
}
