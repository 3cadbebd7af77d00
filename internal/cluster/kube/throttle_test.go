package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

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
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", "Thu, 01 Jan 2026 00:00:00 GMT")
				w.Header().Set("Retry-After", c.header)
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(http.StatusTooManyRequests)
				_, _ = fmt.Fprint(w, c.body)
			}))
			defer server.Close()
			const config = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}"
			path := filepath.Join(t.TempDir(), "kubeconfig")
			if err := os.WriteFile(path, fmt.Appendf(nil, config, server.URL), 0o600); err != nil {
				t.Fatal(err)
			}
			cluster, err := Connect(Options{Kubeconfig: path})
			if err != nil {
				t.Fatal(err)
			}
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
