package gateway_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// playPlanner answers the gateway's queries until the test ends.
func (s *server) playPlanner(answer func(*pb.PlannerQuery) proto.Message) {
	s.Helper()
	queries := make(chan bus.ProgressQuery, 16)
	planner := s.connect(services.Planner)
	stop, err := planner.ServeProgress(queries)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(stop)
	bustest.Get(s.T, planner, &pb.Controls{}) // After this round trip the server has the subscription.
	go func() {
		for {
			select {
			case query := <-queries:
				query.Answer(answer(query.PlannerQuery))
			case <-s.Context().Done():
				return
			}
		}
	}()
}

func (s *server) expectAnswer(secret, method, body, want string) {
	s.Helper()
	if got := s.call(secret, apiMethods()[method], body); !strings.Contains(got, want) {
		s.Errorf("%s with %s: got %s, want %q", method, body, got, want)
	}
}

func setImageEntry(id, cluster string) *pb.Entry {
	target := &pb.Ref{ApiVersion: kinds.AppsVersion, Kind: kinds.Deployment, Namespace: "shop", Name: "web", Uid: "web"}
	return &pb.Entry{Id: id, Cluster: cluster, Action: ledger.SetImage, Result: ledger.Done, Target: target, Undoable: true}
}

func TestTheAnswerOfAnEarlierPlannerIsNoSuccess(t *testing.T) {
	s, _ := startWithTokens(t)
	s.put(&pb.Cluster{Name: "staging"}, setImageEntry("move", "staging"))
	s.post("/v1/images", `{"image": "r.example.com/shop/web:dev", "id": "1"}`, "Authorization: Bearer ci-secret")
	s.playPlanner(func(*pb.PlannerQuery) proto.Message {
		return &pb.ProgressResponse{Ready: 1, Unknown: []string{"something"}}
	})
	const image = `"image": "r.example.com/shop/web:dev"`
	s.expectAnswer("ci-secret", "Progress", `{`+image+`, "pushId": "1"}`, `"ready"`)
	s.expectAnswer("ci-secret", "Progress", `{`+image+`, "pushId": "1", "onlyNamespaces": ["shop"]}`, "earlier release")
	s.expectAnswer("ci-secret", "Readiness", `{`+image+`}`, "earlier release")
	s.expectAnswer("admin-secret", "Undo", `{"id": "move"}`, "earlier release")
}

func TestAWaitStaysWithinItsTokensImagesAndClusters(t *testing.T) {
	s, _ := startWithTokens(t)
	s.playPlanner(func(query *pb.PlannerQuery) proto.Message {
		return &pb.ProgressResponse{Awaited: query.GetAwaited().GetImage(), Unknown: query.GetAwaited().GetClusters()}
	})
	tooMany := strings.Join(slices.Repeat([]string{`"a"`}, 65), ",")
	for body, want := range map[string]string{
		`{"image": "r.example.com/shop/web:1.5"}`:                                      `["staging"]`,
		`{"image": "r.example.com/bank/web:1.5"}`:                                      "permission_denied",
		`{"image": "r.example.com/shop/web"}`:                                          "fully qualified",
		`{"image": "r.example.com/shop/web:1.5", "digest": "sha256:1"}`:                "invalid_argument",
		`{"image": "r.example.com/shop/web:1.5", "onlyNamespaces": [""]}`:              "not the name of a namespace",
		`{"image": "r.example.com/shop/web:1.5", "onlyNamespaces": [` + tooMany + `]}`: "at most 64",
	} {
		s.expectAnswer("ci-secret", "Readiness", body, want)
	}
}

func TestAnUndoOfAWriteSaysWhatCameOfIt(t *testing.T) {
	s, _ := startWithTokens(t)
	s.put(&pb.Cluster{Name: "staging"}, &pb.Cluster{Name: "production"},
		setImageEntry("refused", "staging"), setImageEntry("move", "staging"), setImageEntry("elsewhere", "production"))
	s.playPlanner(func(query *pb.PlannerQuery) proto.Message {
		entry := query.GetUndo()
		if entry.GetId() == "refused" {
			return &pb.UndoAnswer{Refusal: "it has another image by now"}
		}
		return &pb.UndoAnswer{Plan: "put back web:1.4", Request: &pb.Ruling{
			Cluster: entry.GetCluster(), Ticket: "ticket", Action: ledger.Rollback, Target: entry.GetTarget(), CaseKey: &pb.CaseKey{},
		}}
	})
	stored := func() []*pb.Answer { return bustest.Records[*pb.Answer](t, s.bus, bus.Answers("")) }
	s.expectAnswer("staging-secret", "Undo", `{"id": "elsewhere"}`, "not_found")
	s.expectAnswer("staging-secret", "Undo", `{"id": "refused"}`, "is left as it is: it has another image by now")
	s.expectAnswer("staging-secret", "Undo", `{"id": "move", "dryRun": true}`, "would put back web:1.4")
	if len(stored()) > 0 {
		t.Fatalf("stored %v", stored())
	}

	for i, c := range []struct{ result, want string }{
		{ledger.Done, "The template is written"},
		{ledger.Held, "has not been rolled back yet (held Because)"},
		{ledger.Failed, "failed_precondition"},
	} {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			s.expectAnswer("staging-secret", "Undo", `{"id": "move", "reason": "slow"}`, c.want)
		}()
		s.await("the request", func() bool { return len(stored()) > i })
		outcome := setImageEntry(c.result, "staging")
		outcome.Action, outcome.Result, outcome.Reason = ledger.Rollback, c.result, "Because"
		s.put(outcome)
		<-answered
	}
	s.expectAnswer("staging-secret", "Search", `{"text": "rollback"}`, "staging-admin asked with `sexton undo` to take back")
}
