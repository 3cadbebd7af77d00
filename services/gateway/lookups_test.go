package gateway_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/gateway"
)

func TestWhatLookUpsFindOrFailAtIsShownOnceAndOnlyToTheirCluster(t *testing.T) {
	t.Parallel()
	tokens := filepath.Join(t.TempDir(), "tokens.yaml")
	if err := os.WriteFile(tokens, []byte(tokensYAML), 0o600); err != nil {
		t.Fatal(err)
	}
	s := serveOn(t, &gateway.Gateway{Token: "secret", TokensFile: tokens}, bustest.StartListening(t))
	record := pushes.Record{Image: "reg.test/web:dev", Cluster: "elsewhere", Namespace: "shop"}
	announced := &pb.Push{Id: "announced", Image: record.Image, Received: timestamppb.Now()}
	polled := &pb.Push{Id: "polled", Image: record.Image, Received: timestamppb.Now(), Clusters: []string{"elsewhere"}, Namespace: "shop"}
	s.put(&pb.Cluster{Name: "staging"}, &pb.Cluster{Name: "elsewhere"},
		&pb.Tag{Image: record.Image, Pushes: []*pb.Push{announced}}, &pb.Tag{Image: record.Name(), Pushes: []*pb.Push{announced, polled}})
	state := &bus.State{}
	state.SetTroubles([]*pb.Finding{{Cluster: "staging", Message: "trouble here"}, {Cluster: "elsewhere", Message: "trouble there"}})
	planner := s.connect(services.Planner)
	var beating sync.WaitGroup
	beating.Go(func() { planner.Heartbeat(t.Context(), "", false, state) })
	t.Cleanup(beating.Wait)

	ask := func(token string) string {
		return s.call(token, apiMethods()["Status"], "{}") + s.call(token, apiMethods()["ListPushes"], "{}")
	}
	s.await("the heartbeat and the history", func() bool {
		got := ask("secret")
		return strings.Contains(got, "trouble") && strings.Contains(got, "polled")
	})
	for token, elsewhere := range map[string]int{"secret": 1, "staging-secret": 0} {
		got := ask(token)
		for text, want := range map[string]int{"trouble here": 1, "announced": 1, "trouble there": elsewhere, "polled": elsewhere} {
			if strings.Count(got, text) != want {
				t.Errorf("%s is not told %d times of %q: %s", token, want, text, got)
			}
		}
	}
}
