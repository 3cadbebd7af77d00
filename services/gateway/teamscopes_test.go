package gateway_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func startWithTwoTeams(t *testing.T) *server {
	t.Helper()
	s, _ := startWithTokensOf(t, `tokens:
  - {name: one, token: one-secret, scope: admin, namespaces: ["one-*"]}
  - {name: two, token: two-secret, scope: admin, namespaces: [two]}
  - {name: platform, token: platform-secret, scope: admin}
`)
	return s
}

func (s *server) pausesInForce() (scopes []string) {
	s.Helper()
	controls, _ := bustest.Get(s.T, s.bus, &pb.Controls{})
	for _, pause := range controls.GetPauses() {
		scopes = append(scopes, fmt.Sprint(pause.GetNamespaces(), pause.GetReason()))
	}
	return scopes
}

func TestAResumeForNamespacesLiftsOnlyWhatLiesWhollyWithinThem(t *testing.T) {
	s := startWithTwoTeams(t)
	held, _ := pauses.Hold(nil, ledger.StoreDamaged, "some of it", time.Now())
	s.put(held, &pb.Object{Cluster: "eu", Ref: &pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "one-web", Uid: "1"}})
	for _, names := range []string{``, `"*"`, `"two", "one-web"`, `"two"`, `"one-db"`} {
		s.expectAnswer("platform-secret", "SetPause", `{"paused": true, "scope": {"namespaces": [`+names+`]}}`, `"pauses"`)
	}
	s.expectAnswer("platform-secret", "SetPause", `{"paused": true, "scope": {"namespaces": ["one-web", "two"]}}`, `"earlier"`)
	s.expectAnswer("platform-secret", "SetPause", `{"paused": true, "scope": {"namespaces": ["one-d*"]}}`, "no namespace matches one-d*")
	s.expectAnswer("platform-secret", "SetPause", `{"paused": true, "scope": {"namespaces": ["One"]}}`, "invalid_argument")
	const own = `"scope": {"namespaces": ["one-*"]}`
	s.expectAnswer("one-secret", "SetPause", `{"paused": true, `+own+`}`, `"pauses"`)
	s.expectAnswer("one-secret", "LiftPause", `{"scope": {"namespaces": ["one-*"], "reason": "StoreDamaged"}}`, "permission_denied")

	const wider = "[]StoreDamaged [] [*] [one-web two] [two]"
	for _, step := range []struct{ secret, method, body, want string }{
		{"one-secret", "LiftPause", `{"scope": {"namespaces": ["one-web"]}}`, wider + " [one-db] [one-d*] [one-*]"},
		{"one-secret", "LiftPause", "{" + own + "}", wider + " [one-db] [one-d*]"},
		{"one-secret", "SetPause", "{" + own + "}", wider},
		{"platform-secret", "LiftPause", "{}", "[]StoreDamaged [*] [one-web two] [two]"},
		{"platform-secret", "SetPause", "{}", ""},
	} {
		answer := s.call(step.secret, apiMethods()[step.method], step.body)
		if got := strings.Join(s.pausesInForce(), " "); got != step.want {
			t.Fatalf("after %v the pauses are %q: %s", step, got, answer)
		}
	}
	s.expectAnswer("platform-secret", "Search", `{"text": "lifted the pause of namespace two"}`, `"namespaces"`)
}

func TestATeamThatHasFilledItsRoomKeepsNobodyElseFromPausing(t *testing.T) {
	s := startWithTwoTeams(t)
	pausing := func(name string) string {
		return fmt.Sprintf(`{"paused": true, "reason": %q, "scope": {"namespaces": [%q]}}`, strings.Repeat("x", ledger.MaxNote), name)
	}
	for i := range 20 {
		s.call("one-secret", apiMethods()["SetPause"], pausing(fmt.Sprint("one-", i)))
	}
	s.expectAnswer("one-secret", "SetPause", pausing("one-more"), "nothing was paused: this token's pauses")
	s.expectAnswer("one-secret", "SetPause", pausing("one-0"), `"earlier"`)
	s.expectAnswer("two-secret", "SetPause", pausing("two"), `"pauses"`)
	s.expectAnswer("platform-secret", "SetPause", pausing("one-more"), `"pauses"`)
}

func TestTheAnswerToAPushDoesNotRestOnAnotherTeams(t *testing.T) {
	s := startWithTwoTeams(t)
	const image = "r.example.com/web:dev"
	for _, sender := range []string{"one", "platform", "two"} {
		for _, step := range []struct {
			id, digest, date string
			want             pushes.Accepted
		}{
			{"first", d1, "2020", pushes.Accepted{ID: "first", Digest: d1}},
			{"first", d1, "2020", pushes.Accepted{ID: "first", Digest: d1, Repeat: true}},
			{"again", d1, "2021", pushes.Accepted{ID: "first", Digest: d1, Repeat: true}},
			{"old", d2, "2019", pushes.Accepted{ID: "old", Digest: d2, Late: true}},
			{"by-" + sender, d2, "2022", pushes.Accepted{ID: "by-" + sender, Digest: d2}},
		} {
			body := fmt.Sprintf(`{"image": %q, "id": %q, "digest": %q, "time": "%s-01-01T00:00:00Z"}`,
				image, step.id, step.digest, step.date)
			step.want.Image = image
			got := s.post("/v1/images", body, "Authorization: Bearer "+sender+"-secret")
			if len(got.Accepted) != 1 || got.Accepted[0] != step.want {
				t.Errorf("%s with %s: %+v", sender, body, got)
			}
		}
	}

	s.playPlanner(func(query *pb.PlannerQuery) proto.Message {
		workload := &pb.WorkloadProgress{Message: "from " + query.GetPush().GetSender()}
		return &pb.ProgressResponse{OnlyNamespaces: query.GetOnlyNamespaces(), Workloads: []*pb.WorkloadProgress{workload}}
	})
	for _, c := range []struct{ caller, fields, want string }{
		{"one", `"pushId": "first"`, "from one"},
		{"one", `"pushId": "by-platform"`, "from platform"},
		{"one", `"pushId": "by-two"`, "not_found"},
		{"one", `"pushId": "by-two", "namespace": "two"`, "not_found"},
		{"platform", `"pushId": "first"`, "from platform"},
		{"platform", `"pushId": "by-two"`, "from two"},
	} {
		s.expectAnswer(c.caller+"-secret", "Progress", `{"image": "`+image+`", `+c.fields+`}`, c.want)
	}
	s.expectAnswer("one-secret", "RecordPush", `{"image": "`+image+`", "pushId": "by-one", "reason": "a release"}`, "{}")
	s.expectAnswer("one-secret", "RecordPush", `{"image": "`+image+` in /two", "pushId": "by-two"}`, `"code"`)
	s.await("the history", func() bool {
		return strings.Contains(s.call("platform-secret", apiMethods()["ListPushes"], "{}"), "by-two")
	})
}
