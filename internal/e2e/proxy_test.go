package e2e_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func (s *scene) kubeconfigFor(server string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), "kubeconfig")
	s.must(rig.WriteKubeconfig(path, server))
	return path
}

// middleware sees a request on its way to the API server.
type middleware func(w http.ResponseWriter, r *http.Request, apiServer http.Handler)

func (s *scene) reverseProxy(config *rest.Config) *httputil.ReverseProxy {
	s.Helper()
	proxy, err := rig.ReverseProxy(config)
	s.must(err)
	return proxy
}

// proxy returns a kubeconfig whose requests go through a middleware.
func (s *scene) proxy(config *rest.Config, through middleware) string {
	s.Helper()
	proxy := s.reverseProxy(config)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { through(w, r, proxy) }))
	s.Cleanup(server.Close)
	return s.kubeconfigFor(server.URL)
}

// interception holds up one request on its way to the API server.
type interception struct {
	caught atomic.Bool
	// release lets it through, and has the reply dropped if it carries true.
	release chan bool
}

// intercept returns a middleware that holds up the first request that matches.
func (s *scene) intercept(matches func(*http.Request) bool) (*interception, middleware) {
	i := &interception{release: make(chan bool, 1)}
	return i, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if matches(r) && !i.caught.Swap(true) {
			select {
			case dropReply := <-i.release:
				if dropReply {
					apiServer.ServeHTTP(httptest.NewRecorder(), r)
					panic(http.ErrAbortHandler)
				}
			case <-s.Context().Done():
				return
			}
		}
		apiServer.ServeHTTP(w, r)
	}
}

// isChange reports whether a request writes to something in the scene's namespace, Events aside.
func (s *scene) isChange(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/namespaces/"+s.ns+"/") && !strings.Contains(r.URL.Path, "/events")
}

// runIntercepted starts Sexton behind a proxy, so that a test can act between its last read and its first write.
func (s *scene) runIntercepted() *interception { return s.runIntercepting(s.isChange) }

func (s *scene) runIntercepting(matches func(*http.Request) bool) *interception {
	s.Helper()
	i, through := s.intercept(matches)
	s.run(s.proxy(s.lab.Cluster.Config, through))
	return i
}

func (s *scene) awaitCaught(i *interception) {
	s.Helper()
	s.eventually(func() error {
		if !i.caught.Load() {
			return errors.New("the request has not come")
		}
		return nil
	})
}
