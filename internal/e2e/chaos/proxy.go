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
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// proxyMode is what a proxy does to about half of the requests.
type proxyMode int32

const (
	passThrough proxyMode = iota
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
	mode       atomic.Int32 // a proxyMode
	// pendingKill, if set, waits for one write.
	pendingKill atomic.Pointer[pendingKill]

	mu sync.Mutex
	// traps holds, by the object's name, what happens just before Sexton's first write to it arrives.
	traps map[string]func()
	// forbidden holds prefixes of names. A delete of such an object gets 403.
	forbidden map[string]bool
	// harm is the first harm that the proxy has seen.
	harm error
}

// pendingKill kills a worker once its write has been applied, before the worker hears of that.
type pendingKill struct {
	worker string
	kill   func()
}

// deletersConfigMap matches the path of an anchor, and of a ConfigMap that is cleaned up.
var deletersConfigMap = regexp.MustCompile(`(-anchor|/(unused|forsaken|snapshot)-\d+)$`)

// writerOf returns the worker that sends a write, or "" for a request that is not a worker's write.
func writerOf(r *http.Request) string {
	address := r.URL.Path
	isListedConfigMap := strings.Contains(address, "/configmaps/") && !deletersConfigMap.MatchString(address)
	switch {
	case r.Method == http.MethodGet || strings.Contains(address, "/events") || strings.HasSuffix(address, "/status"):
		return ""
	case strings.Contains(address, "/deployments/"):
		return "restarter"
	case strings.Contains(address, "/pods/") && r.Method == http.MethodPatch:
		return "adopter"
	case strings.Contains(address, "/stacks/") || isListedConfigMap:
		return "finalizer"
	default:
		return "deleter"
	}
}

func startProxy(cluster *sandbox.Cluster) (*proxy, error) {
	p := &proxy{
		cluster:    cluster,
		kubeconfig: filepath.Join(cluster.Dir, "proxy.kubeconfig"),
		traps:      map[string]func(){},
		forbidden:  map[string]bool{},
	}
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

// setForbidden forbids or allows deleting the objects whose names begin with a prefix and a dash.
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

// ServeHTTP passes a request on to the API server, unless a fault gets in the way.
func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodDelete && p.isForbidden(path.Base(r.URL.Path)) {
		refuse(w, http.StatusForbidden, "Forbidden")
		return
	}
	mode := proxyMode(p.mode.Load())
	isWatch := r.URL.Query().Get("watch") == "true"
	if mode == slowDown && p.slowDown(w, r) {
		return
	}
	if !mode.strikes(isWatch) {
		mode = passThrough
	}
	if mode.turnAway(w) {
		return
	}
	if r.Method != http.MethodGet {
		// A write is seen through even if its sender dies, so that the audit log tells whether it took effect.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		detached, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), rig.Patience)
		defer cancel()
		r = r.WithContext(detached)
		r.Body = io.NopCloser(bytes.NewReader(body))
		p.springTrap(path.Base(r.URL.Path))
	}
	if pending := p.takePendingKill(r); pending != nil {
		p.apiServer.ServeHTTP(httptest.NewRecorder(), r)
		pending.kill()
		panic(http.ErrAbortHandler)
	}
	if mode == loseReply && !isWatch {
		p.apiServer.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}
	p.apiServer.ServeHTTP(w, r)
}

// strikes decides whether the mode applies to a request. The seed does not fix that, since it cannot fix the requests' order.
func (m proxyMode) strikes(isWatch bool) bool {
	if m == expireWatches {
		return isWatch
	}
	return rand.IntN(2) != 0
}

// turnAway ends a request, if the mode is one that keeps it from the API server.
func (m proxyMode) turnAway(w http.ResponseWriter) (answered bool) {
	switch m {
	case throttle:
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusTooManyRequests, "TooManyRequests")
	case fail:
		refuse(w, http.StatusInternalServerError, "InternalError")
	case expireWatches:
		refuse(w, http.StatusGone, "Expired")
	case dropConnection:
		panic(http.ErrAbortHandler)
	default:
		return false
	}
	return true
}

// takePendingKill returns the kill that has been waiting for a request, or nil. Only one request gets it.
func (p *proxy) takePendingKill(r *http.Request) *pendingKill {
	pending := p.pendingKill.Load()
	if pending != nil && pending.worker == writerOf(r) && p.pendingKill.CompareAndSwap(pending, nil) {
		return pending
	}
	return nil
}

func (p *proxy) springTrap(name string) {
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
	const status = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected", "reason": %q, "code": %d}`
	_, _ = fmt.Fprintf(w, status, reason, code)

}
