package packages_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// spyProxy is a proxy that records the requests whose paths have a suffix, and lets a hook answer them.
type spyProxy struct {
	kubeconfig string
	server     *httptest.Server

	mu   sync.Mutex
	seen []seenRequest
}

// seenRequest is the query of a request, and when the request came.
type seenRequest struct {
	url.Values
	at time.Time
}

// hook answers a request, or passes it on. n is the number of the request, counting from 1.
type hook func(n int, w http.ResponseWriter, r *http.Request, apiServer http.Handler)

// onRequest returns a hook that has answer deal with one request, and passes the others on.
func onRequest(only int, answer func(http.ResponseWriter, *http.Request, http.Handler)) hook {
	return func(n int, w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if n == only {
			answer(w, r, apiServer)
		} else {
			apiServer.ServeHTTP(w, r)
		}
	}
}

func passOn(_ int, w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	apiServer.ServeHTTP(w, r)
}

func newSpyProxy(t *testing.T, suffix string, answer hook) *spyProxy {
	t.Helper()
	proxy, err := rig.ReverseProxy(apiServer.Config)
	must(t, err)
	spy := &spyProxy{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	spy.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			proxy.ServeHTTP(w, r)
			return
		}
		spy.mu.Lock()
		spy.seen = append(spy.seen, seenRequest{r.URL.Query(), time.Now()})
		n := len(spy.seen)
		spy.mu.Unlock()
		answer(n, w, r, proxy)
	}))
	t.Cleanup(spy.server.Close)
	must(t, rig.WriteKubeconfig(spy.kubeconfig, spy.server.URL))
	return spy
}

func (spy *spyProxy) requests() []seenRequest {
	spy.mu.Lock()
	defer spy.mu.Unlock()
	return slices.Clone(spy.seen)
}

// lists counts the lists that were begun, apart from look-ups of the present version.
func (spy *spyProxy) lists() int {
	beginsNoList := func(s seenRequest) bool { return s.Has("watch") || s.Has("continue") || s.Get("limit") == "1" }
	return len(slices.DeleteFunc(spy.requests(), beginsNoList))
}

func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	const status = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": %q, "reason": %[1]q, "code": %d}`
	_, _ = fmt.Fprintf(w, status, reason, code)
}

func throttle(w http.ResponseWriter, seconds int) {
	w.Header().Set("Retry-After", strconv.Itoa(seconds))
	refuse(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
}

// cutShort sends half of the answer.
func cutShort(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	whole := httptest.NewRecorder()
	r.Header.Del("Accept-Encoding")
	apiServer.ServeHTTP(whole, r)
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}
