package main

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/sexton-dev/sexton/internal/telemetry"
)

const (
	// limitCheckEvery is how soon the process follows a change of its container's limit, as when its pod is resized in place.
	limitCheckEvery = time.Minute

	// The heap grows by at least leastHeadroom between two collections, and in a flood by up to floodHeadroom more.
	leastHeadroom, floodHeadroom = 16 << 20, 128 << 20
	// ownPointers is about how much of the heap that has pointers does not grow with the clusters.
	ownPointers = 24 << 20
	// floodRate is how many actions in a second make a flood. What is only held or recorded does not count, since a start has
	// thousands of those.
	floodRate = 100
)

// limitMemory keeps the process within nine tenths of its container's limit, if it has one, and paces the garbage collector.
// GOMEMLIMIT takes the place of the first, and GOGC that of the second.
func limitMemory(ctx context.Context, log *slog.Logger) {
	limit, err := memlimit.Set(memlimit.WithRefreshInterval(ctx, limitCheckEvery))
	log.DebugContext(ctx, "the memory limit is set", "bytes", limit, "error", err) // Outside a container there may be none to find.
	if os.Getenv("GOGC") == "" {
		paceCollections(actionCount{at: time.Now()})
	}
}

// heapUse is what the last collection has found, in bytes.
type heapUse struct {
	// withPointers is the part of live that a collection has to read.
	live, withPointers uint64
}

// gcPercent returns by how much the heap may grow until the next collection. Go's own rule goes by all that is live. Half of
// that may be an embedded bus's buffers, which cost a collection next to nothing, and it is memory that a pod is killed for.
// A flood of actions makes much garbage, so it gets more room for as long as it lasts.
func (h heapUse) gcPercent(inFlood bool) int {
	headroom := max(h.withPointers, ownPointers+leastHeadroom) - ownPointers
	if inFlood {
		headroom += min(2*h.live, floodHeadroom)
	}
	return max(1, int(100*headroom/max(h.live, leastHeadroom))) // With 0, one collection would follow another without a pause.
}

// actionCount is how many actions the process had done at some time.
type actionCount struct {
	actions uint64
	at      time.Time
}

// paceCollections sets the garbage collector's pace, and does so again after each collection.
func paceCollections(before actionCount) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	heap := heapUse{live: samples[0].Value.Uint64(), withPointers: samples[1].Value.Uint64()}
	now := actionCount{actions: telemetry.ActionsDone(), at: time.Now()}
	inFlood := float64(now.actions-before.actions) > floodRate*max(now.at.Sub(before.at).Seconds(), 0.5)
	debug.SetGCPercent(heap.gcPercent(inFlood))
	if now.at.Sub(before.at) < time.Second { // Actions are counted commit by commit, so a short time says little.
		now = before
	}
	runtime.AddCleanup(new([32]byte), paceCollections, now) // Nothing refers to that, so the next collection frees it.
}
