package main

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// limitCheckEvery is how soon the process follows a change of its container's limit, as when its pod is resized in place.
const limitCheckEvery = time.Minute

// limitMemory sets up the garbage collector, but for what GOGC and GOMEMLIMIT say. It keeps the process within nine tenths
// of its container's limit, if it has one.
func (s *settings) limitMemory(ctx context.Context, log *slog.Logger) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(s.gcPercent())
	}
	limit, err := memlimit.Set(memlimit.WithRefreshInterval(ctx, limitCheckEvery))
	log.DebugContext(ctx, "the memory limit is set", "bytes", limit, "error", err) // Outside a container there may be none to find.
}

// gcPercent trades a little time for less memory, since it is memory that a pod is killed for. In a flood of writes, half
// the heap of an embedded bus is buffers for its files. They raise the next goal, and cost a collection next to nothing.
func (s *settings) gcPercent() int {
	if s.embedsBus() {
		return 50
	}
	return 75
}
