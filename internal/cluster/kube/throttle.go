package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	// longestRetryAfter keeps a mistaken header from stopping Sexton for days.
	longestRetryAfter = 10 * time.Minute
	// briefTries is the most tries that Persist makes, and briefWait its longest wait between two.
	briefTries = 4
	briefWait  = 2 * time.Second
	// maxRefusal is how much of a refusal's body is read.
	maxRefusal = 1 << 20
)

// RetryAfter returns how long the API server has asked to be spared the call that failed, or 0.
func RetryAfter(err error) time.Duration {
	if discovery, ok := errors.AsType[*discoveryError](err); ok {
		err = discovery.cause
	}
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(seconds)*time.Second, longestRetryAfter)
}

type listenerKey struct{}

// Listener records the Retry-After of every call that is made with its context, even if the caller drops the error.
type Listener struct {
	mu    sync.Mutex
	until time.Time
}

// Listen returns a context whose calls the listener records.
func (l *Listener) Listen(ctx context.Context) context.Context {
	return context.WithValue(ctx, listenerKey{}, l)
}

// Remaining returns how long it is until all of those calls may be made again.
func (l *Listener) Remaining() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(0, time.Until(l.until))
}

func (l *Listener) record(wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(wait); until.After(l.until) {
		l.until = until
	}
}

// Persist repeats a call that is throttled, as long as the API server asks for only a few short waits. It is for a
// call among many, whose failure would waste the others.
func Persist(ctx context.Context, call func() error) error {
	for failures := 1; ; failures++ {
		err := call()
		if !apierrors.IsTooManyRequests(err) || !waitBriefly(ctx, failures, err) {
			return err
		}
	}
}

// waitBriefly waits after a failure, and reports whether to try again.
func waitBriefly(ctx context.Context, failures int, err error) bool {
	wait := Delay(failures, err)
	if deadline, limited := ctx.Deadline(); limited && time.Until(deadline) < wait {
		return false
	}
	return failures < briefTries && wait <= briefWait && backoff.Sleep(ctx, wait)
}

// Delay returns the wait after the nth failure of a read, counting from 1.
func Delay(failures int, err error) time.Duration {
	return max(RetryAfter(err), backoff.Delay(failures, 100*time.Millisecond, 3*time.Second))
}

// retryAfterTransport sees to it that the error of a refused call has its Retry-After. client-go reads the header only
// as a number, and drops it if the body is a Status. A proxy may send a date, or a Status that lacks the wait.
type retryAfterTransport struct{ http.RoundTripper }

func (t retryAfterTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	seconds := retryAfterSeconds(response.Header)
	if seconds <= 0 {
		return response, nil
	}
	if listener, listens := request.Context().Value(listenerKey{}).(*Listener); listens {
		listener.record(time.Duration(seconds) * time.Second)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	body = withRetryAfter(body, seconds)
	response.Header.Set("Retry-After", strconv.Itoa(int(seconds)))
	response.Body = io.NopCloser(bytes.NewReader(body))
	response.ContentLength = int64(len(body))
	return response, nil
}

func retryAfterSeconds(header http.Header) int32 {
	wait, _ := backoff.RetryAfter(header, longestRetryAfter)
	return int32(math.Ceil(wait.Seconds()))
}

// withRetryAfter adds the wait to a Status in JSON, and returns any other body as it is.
func withRetryAfter(body []byte, seconds int32) []byte {
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		return body
	}
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	status.Details.RetryAfterSeconds = max(status.Details.RetryAfterSeconds, seconds)
	body, _ = json.Marshal(status) // It was read from JSON.
	return body
}
