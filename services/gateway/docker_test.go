package gateway_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/gateway"
)

// The engine here is a mock that sends the samples and hangs up, again and again. `make test-node` has a real one.
func TestAnEnginesTagEventsAreLocalPushesOnceAcrossReconnects(t *testing.T) {
	stream, want := engineSamples(t)
	var (
		mu     sync.Mutex
		sinces []string
	)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		if strings.HasSuffix(r.URL.Path, "/events") {
			mu.Lock()
			defer mu.Unlock()
			sinces = append(sinces, r.URL.Query().Get("since"))
			_, _ = w.Write(stream)
		}
	}))
	t.Cleanup(mock.Close)
	t.Setenv("DOCKER_HOST", "tcp://"+mock.Listener.Addr().String())
	t.Setenv("DOCKER_CERT_PATH", "")
	engine, err := gateway.NewEngine("minikube")
	if err != nil {
		t.Fatal(err)
	}
	s := serve(t, &gateway.Gateway{Engine: engine})
	s.await("three connections", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(sinces) >= 3
	})
	var got []string
	if err := bus.Scan(t.Context(), s.bus, bus.Everything, func(tag *pb.Tag) {
		for _, push := range tag.GetPushes() {
			got = append(got, push.GetImage())
			if !push.GetLocal() || push.GetDigest() != "" || !slices.Equal(push.GetClusters(), []string{"minikube"}) {
				t.Errorf("stored %v", push)
			}
		}
	}); err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(got, want) || len(want) != 2 || !strings.HasPrefix(sinces[1], "17726193") {
		t.Errorf("stored %q, want %q; it asked for events since %q", got, want, sinces)
	}
}

// engineSamples returns the samples of a Docker engine as one stream of events, and the images that they tell of.
func engineSamples(t *testing.T) (events []byte, images []string) {
	t.Helper()
	var stream bytes.Buffer
	for _, c := range samples(t) {
		if c.Route != "" {
			continue
		}
		if err := json.Compact(&stream, []byte(c.body)); err != nil {
			t.Fatal(err)
		}
		for _, push := range c.Want {
			images = append(images, push.Image)
		}
	}
	return stream.Bytes(), images
}
