package kube

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// clockEvery is how often FollowClock asks the API server for the time.
const clockEvery = 10 * time.Second

// clock reads the API server's time from the Date header of each response.
type clock struct {
	// last is nil until there has been a response.
	last atomic.Pointer[clockReading]
	// answered is when the last response came that was no error of the server's, or of a proxy in front of it.
	answered atomic.Pointer[time.Time]
}

// clockReading is what both clocks said at one moment.
type clockReading struct {
	own, cluster time.Time
}

// clockTransport shows each response to a clock.
type clockTransport struct {
	http.RoundTripper
	clock *clock
}

func (t clockTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusInternalServerError {
		t.clock.answered.Store(new(time.Now()))
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.last.Store(readClock(sent, time.Now(), date))
	}
	return response, nil
}

// readClock assumes the smallest difference between the clocks that fits a response. The date is cut to the second, and was
// set at some time between the sending of the request and the receipt of the response.
func readClock(sent, received, date time.Time) *clockReading {
	latest := date.Add(time.Second + received.Sub(sent))
	switch {
	case received.Before(date):
		return &clockReading{own: received, cluster: date}
	case received.After(latest):
		return &clockReading{own: received, cluster: latest}
	default:
		return &clockReading{own: received, cluster: received.Round(0)}
	}
}

// Now returns the time on the API server's clock. It counts on from the last response by the monotonic clock, so a
// step of this machine's clock does not move it. Before the first response it is this machine's time.
func (c *Cluster) Now() time.Time {
	last := c.clock.last.Load()
	if last == nil {
		return time.Now()
	}
	return last.cluster.Add(time.Since(last.own))
}

// Skew returns how far this machine's clock is ahead of the API server's, to the second.
func (c *Cluster) Skew() time.Duration { return time.Now().Round(0).Sub(c.Now()).Round(time.Second) }

// UnansweredFor returns how long ago the API server last answered, or 0 if it never has. A watch gives no sign of a server that hangs.
func (c *Cluster) UnansweredFor() time.Duration {
	if answered := c.clock.answered.Load(); answered != nil {
		return time.Since(*answered)
	}
	return 0
}

// FollowClock keeps Now true until ctx ends, even while nothing else is asked of the API server.
func (c *Cluster) FollowClock(ctx context.Context) {
	wait := clockEvery
	for backoff.Sleep(ctx, wait) {
		limited, cancel := context.WithTimeout(ctx, clockEvery)
		// Only the Date header matters, and a refusal has one too.
		err := c.core.Get().AbsPath("/version").SetHeader("Accept", "*/*").MaxRetries(0).Do(limited).Error()
		cancel()
		wait = max(clockEvery, RetryAfter(err))
	}
}
