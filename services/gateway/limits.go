package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/image/pushes"
)

const (
	maxBody  = 1 << 20
	maxBatch = 100
	// DefaultRate is how many pushes a token may send in a second.
	DefaultRate = 10_000

	// bodyTimeout keeps a slow sender from holding a connection. It cannot be the server's, which also serves streams.
	bodyTimeout = 10 * time.Second
	// Each request may hold a small body. Only so many at a time may hold a larger one.
	smallBody   = 16 << 10
	largeBodies = 8
	// largeBodyWait is how long a large body waits for its turn.
	largeBodyWait = 2 * time.Second
)

var (
	errBatchTooLarge = fmt.Errorf("a request may hold at most %d pushes", maxBatch)
	errBusy          = errors.New("too many large requests are being read; send it again")
	errTooFast       = errors.New("the token has sent more pushes than --push-rate allows; send it again")
)

// limits keeps the gateway's memory flat, whatever is sent.
type limits struct {
	// known and unproven each have a slot for each large body that is being read. A webhook that has only a signature may be
	// anyone's until it has been read, so those have slots of their own, and cannot take the ones of known callers.
	known, unproven *semaphore.Weighted
	// streams has a slot for each streamed answer, and listings for each that is being gathered or held whole.
	streams, listings *semaphore.Weighted

	perSecond int
	mu        sync.Mutex
	// rates holds the limiter of each caller who has sent something lately, and swept is when the others were last dropped.
	rates map[string]*rate.Limiter
	swept time.Time
}

func newLimits(perSecond int) *limits {
	return &limits{
		known:     semaphore.NewWeighted(largeBodies),
		unproven:  semaphore.NewWeighted(largeBodies),
		streams:   semaphore.NewWeighted(maxStreams),
		listings:  semaphore.NewWeighted(maxListings),
		perSecond: perSecond,
		rates:     map[string]*rate.Limiter{},
	}
}

// allow reports whether a token may send so many pushes now, and counts them if so.
func (l *limits) allow(token string, pushes int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	// An issuer can name any number of callers. A limiter is full again after a second, and then as good as a new one.
	if now.Sub(l.swept) > time.Second {
		maps.DeleteFunc(l.rates, func(_ string, limiter *rate.Limiter) bool { return limiter.TokensAt(now) >= float64(l.perSecond) })
		l.swept = now
	}
	if l.rates[token] == nil {
		l.rates[token] = rate.NewLimiter(rate.Limit(l.perSecond), l.perSecond)
	}
	return l.rates[token].AllowN(now, min(pushes, l.perSecond))
}

// withBody calls use with a request's body.
func (l *limits) withBody(w http.ResponseWriter, r *http.Request, use func([]byte) error) error {
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // Only a test's recorder has no deadlines.
	if r.ContentLength > maxBody {
		return &http.MaxBytesError{Limit: maxBody}
	}
	var body bytes.Buffer
	limited := http.MaxBytesReader(w, r.Body, maxBody)
	_, err := io.CopyN(&body, limited, smallBody)
	if err == nil { // The body has not ended, so it is a large one.
		slots := l.known
		if callerOf(r.Context()).token == nil {
			slots = l.unproven
		}
		waiting, cancel := context.WithTimeout(r.Context(), largeBodyWait)
		defer cancel()
		if slots.Acquire(waiting, 1) != nil {
			return errBusy
		}
		defer slots.Release(1)
		_, err = body.ReadFrom(limited)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return err
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return pushes.BadField("body", "could not be read: %v", err)
	}
	_ = connection.SetReadDeadline(time.Time{})
	return use(body.Bytes())
}
