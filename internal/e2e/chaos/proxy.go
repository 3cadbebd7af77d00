package chaos

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// mischief is what a proxy does to about half of the requests.
type mischief int32

const (
	none mischief = iota
	throttle
	fail
	dropConnection
	loseReply
	// expireWatches applies to every new watch, and to nothing else.
	expireWatches
	// slowDown applies to every request.
	slowDown
)

// proxy stands between Sexton and an API server.
type proxy struct {
	kubeconfig string
	server     *httptest.Server
	cluster    *sandbox.Cluster
	apiServer  http.Handler
	mischief   atomic.Int32
	// ambush, if set, waits for one write.
	ambush atomic.Pointer[ambush]

	mu sync.Mutex
	// traps holds, by the object's name, what happens just before Sexton's first write to it arrives.
	traps map[string]func()
	// forbidden holds prefixes of names. A delete of such an object gets 403.
	forbidden map[string]bool
	// harm is the first that the proxy has seen.
	harm error
}

// ambush strikes once a worker's write has been applied, before the worker hears of it.
type ambush struct {
	worker string
	strike func()
}

// writerOf returns which worker sends a write.
func writerOf(r *http.Request) string {
	switch address := r.URL.Path; {
	case r.Method == http.MethodGet || strings.Contains(address, "/events") || strings.HasSuffix(address, "/status"):
		return ""
	case strings.Contains(address, "/deployments/"):
		return "restarter"
	case strings.Contains(address, "/pods/") && r.Method == http.MethodPatch:
		return "adopter"
	case strings.Contains(address, "/stacks/") || strings.Contains(address, "/configmaps/") && !strings.HasSuffix(address, "-anchor"):
		return "finalizer"
	default:
		return "deleter"
	}
}

func startProxy(cluster *sandbox.Cluster) (p *proxy, err error) {
	p = &proxy{cluster: cluster, kubeconfig: filepath.Join(cluster.Dir, "proxy.kubeconfig"), traps: map[string]func(){}}
	p.forbidden = map[string]bool{}
	direct, err := rig.ReverseProxy(cluster.Config)
	if err != nil {
		return nil, err
	}
	p.apiServer = p.witness(direct)
	p.server = httptest.NewServer(p)
	return p, rig.WriteKubeconfig(p.kubeconfig, p.server.URL)
}

func (p *proxy) stop() {
	p.server.CloseClientConnections()
	p.server.Close()
}

func (p *proxy) setTrap(name string, spring func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps[name] = sync.OnceFunc(spring)
}

// setForbidden is about the objects whose names begin with a prefix and a dash.
func (p *proxy) setForbidden(prefix string, forbidden bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forbidden[prefix+"-"] = forbidden
}

func (p *proxy) isForbidden(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for prefix, forbidden := range p.forbidden {
		if forbidden && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodDelete && p.isForbidden(path.Base(r.URL.Path)) {
		refuse(w, http.StatusForbidden, "Forbidden")
		return
	}
	now, isWatch := mischief(p.mischief.Load()), r.URL.Query().Get("watch") == "true"
	if now == slowDown && p.slowDown(w, r) {
		return
	}
	if now == expireWatches && !isWatch || now != expireWatches && rand.IntN(2) == 0 {
		now = none
	}
	switch now {
	case throttle:
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		return
	case fail:
		refuse(w, http.StatusInternalServerError, "InternalError")
		return
	case expireWatches:
		refuse(w, http.StatusGone, "Expired")
		return
	case dropConnection:
		panic(http.ErrAbortHandler)
	}
	if r.Method != http.MethodGet {
		// A write is seen through even if its sender dies, so that the audit log tells whether it took effect.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		lasting, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), rig.Patience)
		defer cancel()
		r = r.WithContext(lasting)
		r.Body = io.NopCloser(bytes.NewReader(body))
		p.spring(path.Base(r.URL.Path))
	}
	if a := p.ambush.Load(); a != nil && a.worker == writerOf(r) && p.ambush.CompareAndSwap(a, nil) {
		p.apiServer.ServeHTTP(httptest.NewRecorder(), r)
		a.strike()
		panic(http.ErrAbortHandler)
	}
	if now == loseReply && !isWatch {
		p.apiServer.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}
	p.apiServer.ServeHTTP(w, r)
}

func (p *proxy) spring(name string) {
	p.mu.Lock()
	trap := p.traps[name]
	p.mu.Unlock()
	if trap != nil {
		trap()
	}
}

func refuse(w http.ResponseWriter, code int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected", "reason": %q, "code": %d}`, reason, code)
}
