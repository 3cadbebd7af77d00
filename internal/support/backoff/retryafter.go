package backoff

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAfter returns the wait that a response's header asks for, up to limit, and reports whether it has one. A date counts
// from the response's own, since the server's clock may be off.
func RetryAfter(header http.Header, limit time.Duration) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(limit.Seconds()))) * time.Second, true
	}
	until, err := http.ParseTime(header.Get("Retry-After"))
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(0, min(until.Sub(now), limit)), true
}
