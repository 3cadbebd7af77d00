package chaos

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"time"
)

// SlowAPI is the fault of an API server that is far away and overloaded.
const SlowAPI = "slow, throttling API server"

const (
	// slowAPIExtra is added to the fault's time, so that some lists take long enough to be called slow.
	slowAPIExtra = 6 * time.Second
	// smallPage gives the few objects of a run many pages. An API server may always send fewer than it is asked for.
	smallPage = "4"
)

// slowDown delays a request, and reports whether it has answered it too.
func (p *proxy) slowDown(w http.ResponseWriter, r *http.Request) (answered bool) {
	time.Sleep(50*time.Millisecond + rand.N(150*time.Millisecond))
	query := r.URL.Query()
	if query.Has("limit") && query.Get("limit") != "1" {
		query.Set("limit", smallPage)
		r.URL.RawQuery = query.Encode()
	}
	switch luck := rand.IntN(100); {
	case luck < 15: // This is how API Priority and Fairness refuses.
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	case query.Has("watch") && luck < 60, query.Has("continue") && luck < 20:
		refuse(w, http.StatusGone, "Expired")
	case query.Has("limit") && luck < 25:
		p.cutShort(w, r)
	default:
		return false
	}
	return true
}

// cutShort sends half of a page.
func (p *proxy) cutShort(w http.ResponseWriter, r *http.Request) {
	whole := httptest.NewRecorder()
	r.Header.Del("Accept-Encoding")
	p.apiServer.ServeHTTP(whole, r)
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2]) // The connection is cut in any case.
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}
