package backoff_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

func TestDelayDoublesUpToItsLimitWithJitter(t *testing.T) {
	longestByFailure := map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 4: 8 * time.Second, 7: time.Minute, 1 << 30: time.Minute}
	for n, longest := range longestByFailure {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := backoff.Delay(n, time.Second, time.Minute)
			seen[delay] = true
			if delay > longest || delay < longest/2 {
				t.Fatalf("failure %d waits %s", n, delay)
			}
		}
		if len(seen) < 2 {
			t.Errorf("failure %d always waits the same", n)
		}
	}
}

func TestAnHoursOutageKeepsTryingAndLogsLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var log bytes.Buffer
		tries := 0
		backoff.Supervise(ctx, slog.New(slog.NewTextHandler(&log, nil)), "task", func(context.Context) error {
			tries++
			return errors.New("down")
		})
		if lines := strings.Count(log.String(), "\n"); tries < 1800 || tries > 3700 || lines < 1 || lines > 120 {
			t.Errorf("%d tries logged %d lines", tries, lines)
		}
	})
}
