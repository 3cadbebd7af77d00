package worker

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// clusterAt returns a cluster whose API server is the handler.
func clusterAt(t *testing.T, handler http.HandlerFunc) *kube.Cluster {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	const kubeconfig = `
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test}}]
clusters: [{name: test, cluster: {server: %q}}]
`
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, fmt.Appendf(nil, kubeconfig, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	cluster, err := kube.Connect(kube.Options{Kubeconfig: path})
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func TestACommandWaitsForTheRetryAfterOfAFailedReadOfTheLease(t *testing.T) {
	for name, refuse := range map[string]http.HandlerFunc{
		"in the Status": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 429,
				"reason": "TooManyRequests", "details": {"retryAfterSeconds": 300}}`)
		},
		"in the header": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "300")
			w.WriteHeader(http.StatusTooManyRequests)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := &Worker{Cluster: clusterAt(t, refuse)}
			result, err := w.checkStore(t.Context(), 1)
			if err != nil || result == nil || result.step != stepWait {
				t.Fatalf("the check came to %+v and %v, want a wait", result, err)
			}
			outcome := w.nextOutcome(t.Context(), Attempt{Command: &pb.Command{}}, nil, *result)
			if delay := w.scheduleNext(*result, outcome); delay < 4*time.Minute || delay > 5*time.Minute {
				t.Errorf("the command comes back after %s, want about 5 minutes", delay)
			}
		})
	}
}
