package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// connectTo returns a connection to a server that answers every call with a handler.
func connectTo(t *testing.T, handler http.HandlerFunc) *Cluster {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	const config = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, fmt.Appendf(nil, config, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	cluster, err := Connect(Options{Kubeconfig: path})
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func TestAThrottledCallForTheLeaseIsNotRepeated(t *testing.T) {
	var calls atomic.Int32
	cluster := connectTo(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases") {
			calls.Add(1)
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, ofRead := cluster.GetLease(t.Context())
	ofWrite := cluster.PutLease(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: cluster.Lease.Name}})
	_, ofWatch := cluster.WatchLease(t.Context())
	for _, err := range []error{ofRead, ofWrite, ofWatch} {
		if got := RetryAfter(err); got != time.Second {
			t.Errorf("%v asks for %s", err, got)
		}
	}
	if calls.Load() != 3 {
		t.Errorf("three calls made %d requests", calls.Load())
	}
}

func TestRetryAfterIsHeardInEachOfItsForms(t *testing.T) {
	const status = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "TooManyRequests", "code": 429}`
	for name, c := range map[string]struct {
		header, contentType, body string
		want                      time.Duration
	}{
		"Priority and Fairness":    {"32", "text/plain", "Too many requests, please try again later.", 32 * time.Second},
		"a Status that lacks it":   {"32", "application/json", status, 32 * time.Second},
		"a date":                   {"Thu, 01 Jan 2026 00:00:45 GMT", "text/plain", "", 45 * time.Second},
		"a date that has passed":   {"Wed, 31 Dec 2025 00:00:00 GMT", "text/plain", "", 0},
		"more than can be meant":   {"99999999999", "text/plain", "", longestRetryAfter},
		"nothing that makes sense": {"soon", "text/plain", "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := connectTo(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", "Thu, 01 Jan 2026 00:00:00 GMT")
				w.Header().Set("Retry-After", c.header)
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(http.StatusTooManyRequests)
				_, _ = fmt.Fprint(w, c.body)
			})
			_, ofRead := cluster.Get(t.Context(), Known(kinds.Pod), "a", "b")
			_, ofWatch := cluster.Watch(t.Context(), Known(kinds.Pod), "1", time.Minute)
			_, ofDiscovery := cluster.Resolve(t.Context(), kinds.ConfigMap)
			for _, err := range []error{ofRead, ofWatch, ofDiscovery} {
				if got := RetryAfter(err); err == nil || got != c.want {
					t.Errorf("%v asks for %s, want %s", err, got, c.want)
				}
			}
		})
	}
}
