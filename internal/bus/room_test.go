package bus

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyABusyWorkerWaitsForMoreRoom(t *testing.T) {
	const ms, shutdown = time.Millisecond, time.Hour
	// after holds how long after the start each of some handlers makes room.
	type after = []time.Duration
	for name, test := range map[string]struct {
		concurrency, idle int
		freed             after
		room              int
		waits             time.Duration
	}{
		"idle":                       {concurrency: 8, idle: 8, room: 8},
		"half busy":                  {concurrency: 8, idle: 4, freed: after{ms}, room: 4},
		"half busy, and some done":   {concurrency: 8, idle: 4, freed: after{0, 0, ms}, room: 6},
		"just over half busy":        {concurrency: 5, idle: 2, room: 2, waits: roomWait},
		"slow handlers":              {concurrency: 8, idle: 1, freed: after{roomWait / 2}, room: 2, waits: roomWait},
		"full for long":              {concurrency: 8, freed: after{time.Minute}, room: 1, waits: time.Minute + roomWait},
		"full until a shutdown":      {concurrency: 8, waits: shutdown},
		"one at a time":              {concurrency: 1, freed: after{time.Minute}, room: 1, waits: time.Minute},
		"a batch that has finished":  {concurrency: 4, freed: after{0, 0, 0, 0}, room: 4},
		"a batch that is finishing":  {concurrency: 4, freed: after{ms, 2 * ms, 9 * ms, 18 * ms}, room: 4, waits: 18 * ms},
		"a batch with one straggler": {concurrency: 4, freed: after{ms, 2 * ms, 3 * ms, time.Second}, room: 3, waits: 3*ms + finishWait},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), shutdown)
				defer cancel()
				freed := make(chan struct{}, test.concurrency)
				for _, delay := range test.freed {
					time.AfterFunc(delay, func() { freed <- struct{}{} })
				}
				synctest.Wait()
				began := time.Now()
				if room := awaitRoom(ctx, test.idle, freed); room != test.room || time.Since(began) != test.waits {
					t.Errorf("there is room for %d after %s, want %d after %s", room, time.Since(began), test.room, test.waits)
				}
			})
		})
	}
}
