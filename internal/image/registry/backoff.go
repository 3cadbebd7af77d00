package registry

import (
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	"k8s.io/utils/lru"
)

const (
	// silentBackoff is how long a host that does not answer is left alone.
	silentBackoff = 15 * time.Second
	// throttledBackoff is how long a host that throttles is left alone if it does not say, and maxBackoff the most if it does.
	throttledBackoff = time.Minute
	maxBackoff       = time.Hour
)

// backoffs holds the hosts that are being left alone. A registry throttles by account, so each namespace has its own.
type backoffs struct {
	byKey *lru.Cache
}

// hostBackoff says until when a host is left alone, and why.
type hostBackoff struct {
	until time.Time
	why   error
}

func (b *backoffs) start(key string, wait time.Duration, why error) {
	b.byKey.Add(key, hostBackoff{time.Now().Add(wait), why})
}

// why returns why a host is being left alone, or nil.
func (b *backoffs) why(key string) error {
	known, _ := b.byKey.Get(key)
	if found, ok := known.(hostBackoff); ok && time.Now().Before(found.until) {
		return found.why
	}
	return nil
}

// throttleWatch notices a 429 from a registry or its token service.
type throttleWatch struct {
	backoffs  *backoffs
	key, host string
}

func (w throttleWatch) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := remote.DefaultTransport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		wait, found := backoff.RetryAfter(response.Header, maxBackoff)
		if !found {
			wait = throttledBackoff
		}
		w.backoffs.start(w.key, max(wait, time.Second), throttled(w.host))
	}
	return response, err
}

func throttled(host string) error {
	return fmt.Errorf("%s answered 429 Too Many Requests; poll less often, or log in with an account that may ask more", host)
}
