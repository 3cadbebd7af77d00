package registry

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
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

// backoff says until when a host is left alone, and why.
type backoff struct {
	until time.Time
	why   error
}

func (b *backoffs) start(key string, wait time.Duration, why error) {
	b.byKey.Add(key, backoff{time.Now().Add(wait), why})
}

// why returns why a host is being left alone, or nil.
func (b *backoffs) why(key string) error {
	known, _ := b.byKey.Get(key)
	if found, ok := known.(backoff); ok && time.Now().Before(found.until) {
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
		wait := throttledBackoff
		if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32); err == nil {
			wait = time.Duration(seconds) * time.Second
		} else if until, err := http.ParseTime(response.Header.Get("Retry-After")); err == nil {
			wait = time.Until(until)
		}
		w.backoffs.start(w.key, min(max(wait, time.Second), maxBackoff), throttled(w.host))
	}
	return response, err
}

func throttled(host string) error {
	return fmt.Errorf("%s answered 429 Too Many Requests; poll less often, or log in with an account that may ask more", host)
}
