package gateway_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/gateway"
)

func TestStatusAndDoctorNameAnOutsideNATSThatIsFullOnlyWhileItIs(t *testing.T) {
	t.Parallel()
	nats, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	nats.Start()
	t.Cleanup(func() {
		nats.Shutdown()
		nats.WaitForShutdown()
	})
	if !nats.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	limit := func(bytes int64) {
		limits := natsserver.JetStreamAccountLimits{MaxStore: bytes, MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1}
		if err := nats.GlobalAccount().UpdateJetStreamLimits(map[string]natsserver.JetStreamAccountLimits{"": limits}); err != nil {
			t.Fatal(err)
		}
	}
	tokens := filepath.Join(t.TempDir(), "tokens.yaml")
	if err := os.WriteFile(tokens, []byte(tokensYAML), 0o600); err != nil {
		t.Fatal(err)
	}
	s := serveOn(t, &gateway.Gateway{Token: "secret", TokensFile: tokens}, bus.Options{URL: nats.ClientURL()})
	ask := func(method string) string { return s.call("secret", apiMethods()[method], "{}") }
	s.put(&pb.Cluster{Name: "staging"}, &pb.Cluster{Name: "elsewhere"})
	watcher := s.connect(services.Watcher)
	var beating sync.WaitGroup
	beating.Go(func() { watcher.Heartbeat(t.Context(), "elsewhere", false, &bus.State{}) })
	t.Cleanup(beating.Wait)

	limit(1)
	const remedy = "raise the limit on storage"
	if got := s.post("/v1/images", `{"image": "web"}`, "Authorization: Bearer secret"); got.status != http.StatusServiceUnavailable ||
		!strings.Contains(got.Error, remedy) {
		t.Errorf("a push got %+v", got)
	}
	for _, method := range []string{"Status", "Doctor"} {
		if got := ask(method); !strings.Contains(got, "pushes and pauses cannot be stored") || !strings.Contains(got, remedy) {
			t.Errorf("%s: %s", method, got)
		}
	}

	s.await("the watcher to tell of its problem", func() bool {
		_, _ = watcher.BeginTerm(t.Context(), "elsewhere", false) // This write fails, which gives the watcher a problem to report.
		return strings.Contains(ask("Status"), `"problem":"NATS has no room left`)
	})
	limit(-1)
	got := s.call("staging-secret", apiMethods()["Status"], "{}")
	if !strings.Contains(got, "staging") || strings.Contains(got, "elsewhere") {
		t.Errorf("a token for another cluster is told: %s", got)
	}
	if _, err := watcher.BeginTerm(t.Context(), "elsewhere", false); err != nil {
		t.Fatal(err)
	}
	s.await("the problem to end", func() bool { return !strings.Contains(ask("Status"), remedy) })
}
