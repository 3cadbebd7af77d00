// Package backoff spaces out repeated attempts.
package backoff

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Delay returns the wait after the nth failure, counting from 1: base doubled each time up to limit, less a random
// part of up to a half, so that work which failed together does not return together.
func Delay(n int, base, limit time.Duration) time.Duration {
	delay := base
	for ; n > 1 && delay < limit; n-- {
		delay *= 2
	}
	delay = min(delay, limit)
	return delay - rand.N(delay/2+1)
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Supervise runs task again whenever it returns, until ctx ends. It logs a failure at most twice a minute, so that a
// long outage does not flood the log.
func Supervise(ctx context.Context, log *slog.Logger, what string, task func(context.Context) error) {
	var logged time.Time
	for failures := 1; ; failures++ {
		started := time.Now()
		err := task(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(started) > 10*time.Second { // The task has worked for a while, so this is a new outage.
			failures = 1
		}
		if err != nil && time.Since(logged) > 30*time.Second {
			logged = time.Now()
			log.WarnContext(ctx, what+" was interrupted; trying again", "error", err)
		}
		if !Sleep(ctx, Delay(failures, 50*time.Millisecond, 2*time.Second)) {
			return
		}
	}
}
