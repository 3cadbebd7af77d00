package gateway_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestOnlyGiteasPushIsOfEverySpellingInUse(t *testing.T) {
	s := start(t, "")
	const cart = "git.example.com/shop/cart:"
	tracks := []*pb.Track{{Names: []string{cart + "Latest", cart + "latest"}}, {Names: []string{"git.example.com/shop/web:LATEST"}}}
	progress := &pb.Case_Refresh{Refresh: &pb.Refresh{Tracks: tracks}}
	stored := &pb.Case{Cluster: "a", Key: &pb.CaseKey{Job: "refresh", Uid: "1"}, Progress: progress}
	if err := s.bus.Put(t.Context(), bus.Event{Data: stored}); err != nil {
		t.Fatal(err)
	}
	lower, capital := pushed{Image: cart + "latest"}, pushed{Image: cart + "Latest"}
	s.expectPushes("Gitea", s.post("/v1/webhooks/gitea", readSample(t, "gitea/push.json")), lower, capital)
	s.expectPushes("Quay", s.post("/v1/webhooks/quay?registry=git.example.com", readSample(t, "quay/push.json")), lower)
}

func TestAnEventThatIsNoPushIsInTheLog(t *testing.T) {
	s := start(t, "")
	for _, c := range samples(t) {
		if c.Route == "" || len(c.Want) > 0 {
			continue
		}
		before := len(s.log.String())
		s.expectPushes(c.File, s.post(c.Route, c.body, c.headers(false)...))
		route, _, _ := strings.Cut(c.Route, "?")
		if line := s.log.String()[before:]; !strings.Contains(line, "is no push\" route="+route) {
			t.Errorf("%s left %q in the log", c.File, line)
		}
	}
}
