package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
	"github.com/sexton-dev/sexton/services/gateway"
)

const tokensYAML = `tokens:
  - {name: ci, token: ci-secret, scope: push, images: ["r.example.com/shop/*"], clusters: [staging]}
  - {name: viewer, token: viewer-secret, scope: read}
  - {name: staging-admin, token: staging-secret, scope: admin, clusters: [staging]}
  - {name: admin, token: admin-secret, scope: admin}
`

func startWithTokens(t *testing.T) (s *server, file string) {
	t.Helper()
	return startWithTokensOf(t, tokensYAML)
}

func startWithTokensOf(t *testing.T, text string) (s *server, file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "tokens.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s = startGateway(t, &gateway.Gateway{TokensFile: file})
	return s, file
}

func (s *server) await(what string, done func() bool) {
	s.Helper()
	condition := func(context.Context) (bool, error) { return done(), nil }
	if wait.PollUntilContextTimeout(s.Context(), 20*time.Millisecond, time.Minute, true, condition) != nil {
		s.Fatal("gave up waiting for " + what)
	}
}

// asClient sends a bearer token.
type asClient string

func (secret asClient) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+string(secret))
	return http.DefaultClient.Do(request)
}

func TestAPushTokenAnnouncesOnlyItsImagesForItsClusters(t *testing.T) {
	s, _ := startWithTokens(t)
	const ci = "Authorization: Bearer ci-secret"
	mixed := "[" + cloudEvent("1", `{"image": "r.example.com/shop/a"}`) + "," + cloudEvent("2", `{"image": "r.example.com/bank/a"}`) + "]"
	for i, got := range []answer{
		s.post("/v1/images", `{"image": "r.example.com/bank/web"}`, ci),
		s.post("/v1/images", `{"image": "r.example.com/shop/web", "clusters": ["staging", "production"]}`, ci),
		s.post("/v1/events", mixed, ci, batch),
		s.post("/v1/webhooks/native?registry=other.example.com", `{"name": "r.example.com/shop/web", "tag": "dev"}`, ci),
		s.post("/v1/images", `{"image": "r.example.com/shop/web"}`, "Authorization: Bearer viewer-secret"),
	} {
		if got.status != http.StatusForbidden || strings.Contains(got.Error, "secret") {
			t.Errorf("request %d: %+v", i, got)
		}
	}
	if tags := s.stored(); len(tags) > 0 {
		t.Errorf("stored %q", tags)
	}
	s.post("/v1/webhooks/native?token=ci-secret", `{"name": "r.example.com/shop/web", "tag": "dev"}`)
	tag, _, err := bus.Get(t.Context(), s.bus, &pb.Tag{Image: "r.example.com/shop/web:dev"})
	if err != nil || pushes.Current(tag, "staging").GetSender() != "ci" || pushes.Current(tag, "production") != nil {
		t.Errorf("stored %v: %v", tag, err)
	}
}

// mayCall reports whether the holder of one of the secrets in tokensYAML is meant to be let into a method for a cluster.
func mayCall(who, method, cluster string) bool {
	const readers, admins = "viewer staging admin", "staging admin"
	allowed := map[string]string{
		"Status": readers, "Doctor": readers, "Backtest": readers, "Why": readers, "Search": readers, "Flow": readers,
		"ListPushes": readers, "RuleHistory": readers, "Queue": readers, "Log": readers, "ListDead": readers,
		"Plan": admins, "Undo": admins, "ResolveDead": admins, "SetPause": admins, "Decide": admins, "Reap": admins,
		"ForgetCluster": admins, "LiftPause": admins, "RecordChanges": admins,
		"Progress": "ci " + readers, "Readiness": "ci " + readers, "RecordPush": "ci " + admins, "Backup": "admin",
	}
	// The methods that record look for their cluster among the token's, and find no other.
	inReach := cluster == "staging" || who == "viewer" || who == "admin" || strings.HasPrefix(method, "Record")
	return slices.Contains(strings.Fields(allowed[method]), who) && inReach || method == "Whoami"
}

func TestEachMethodDemandsItsScopeAndCluster(t *testing.T) {
	s, _ := startWithTokens(t)
	for name, method := range apiMethods() {
		for _, cluster := range []string{"staging", "production"} {
			body := fmt.Sprintf(
				`{"cluster": %[1]q, "name": %[1]q, "scope": {"cluster": %[1]q}, "image": "r.example.com/shop/web:dev"}`, cluster)
			for _, who := range []string{"ci", "viewer", "staging", "admin"} {
				got := s.call(who+"-secret", method, body)
				if denied := strings.Contains(got, "permission_denied"); denied == mayCall(who, name, cluster) {
					t.Errorf("%s in %s as %s: %s", name, cluster, who, got)
				}
			}
		}
	}

	if err := s.bus.Put(t.Context(), bus.Event{Data: &pb.Cluster{Name: "staging"}}); err != nil {
		t.Fatal(err)
	}
	endpoint := httptest.NewServer(s.handler)
	defer endpoint.Close()
	stagingAdmin := sextonv1connect.NewSextonServiceClient(asClient("staging-secret"), endpoint.URL)
	paused, err := stagingAdmin.SetPause(t.Context(), &pb.SetPauseRequest{Paused: true})
	if err != nil || len(paused.GetPauses()) != 1 || paused.GetPauses()[0].GetCluster() != "staging" {
		t.Errorf("a pause of everything by the admin of staging came to %v: %v", paused, err)
	}
	ci := sextonv1connect.NewSextonServiceClient(asClient("ci-secret"), endpoint.URL)
	_, err = ci.Progress(t.Context(), &pb.ProgressRequest{Image: "r.example.com/bank/web:dev"})
	if connect.CodeOf(err) != connect.CodePermissionDenied {
		t.Errorf("following another team's push: %v", err)
	}
}

func TestAChangeOfTheTokensFileCountsAndABrokenOneDoesNot(t *testing.T) {
	s, file := startWithTokens(t)
	endpoint := httptest.NewServer(s.handler)
	defer endpoint.Close()
	status := func(secret string) int {
		return s.post("/v1/images", `{"image": "r.example.com/shop/web"}`, "Authorization: Bearer "+secret).status
	}
	write := func(text string) {
		if err := errors.Join(os.WriteFile(file+".new", []byte(text), 0o600), os.Rename(file+".new", file)); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.bus.Put(t.Context(), bus.Event{Data: &pb.Entry{Id: "1", Cluster: "staging"}}); err != nil {
		t.Fatal(err)
	}
	viewer := sextonv1connect.NewSextonServiceClient(asClient("viewer-secret"), endpoint.URL)
	following, err := viewer.Log(t.Context(), &pb.LogRequest{Follow: true})
	if err != nil || !following.Receive() {
		t.Fatal(err, following.Err())
	}

	write("tokens: [{name: ci, token: [new-secret")
	s.await("the warning", func() bool { return strings.Contains(s.log.String(), "the former tokens stay in force") })
	if status("ci-secret") != http.StatusOK {
		t.Error("a broken file locked CI out")
	}
	write("tokens: [{name: ci, token: new-secret, scope: push}]")
	s.await("the new token", func() bool { return status("new-secret") == http.StatusOK })
	if status("ci-secret") != http.StatusUnauthorized ||
		following.Receive() || connect.CodeOf(following.Err()) != connect.CodeUnauthenticated {
		t.Errorf("a former token still works; the stream has %v", following.Err())
	}
	write("")
	s.await("no token to work", func() bool { return status("new-secret") == http.StatusUnauthorized })
	if status("") != http.StatusUnauthorized || strings.Contains(s.log.String(), "-secret") {
		t.Errorf("an empty file opened the API, or a token was logged:\n%s", s.log)
	}
}

func TestATokensFileThatIsCaughtHalfWrittenNeverCounts(t *testing.T) {
	g := &gateway.Gateway{TokensFile: filepath.Join(t.TempDir(), "tokens.yaml")}
	s := &server{T: t, bus: bustest.Connect(t, bustest.Start(t), "gateway")}
	bustest.Prepare(t, s.bus)
	g.Bus, g.Log = s.bus, slog.New(slog.DiscardHandler)
	const half = "tokens:\n  - name: ci\n    token: ci-secret\n    scope: push\n"
	const whole = half + "    images: [r.example.com/shop/*]\n"
	for i, read := range []struct {
		text string
		want int
	}{
		{whole, http.StatusForbidden},
		{half, http.StatusForbidden},
		{whole, http.StatusForbidden},
		{half, http.StatusForbidden},
		{half, http.StatusOK}, // Two reads in a row agree.
	} {
		if err := errors.Join(os.WriteFile(g.TokensFile, []byte(read.text), 0o600), g.LoadTokens()); err != nil {
			t.Fatal(err)
		}
		s.handler = g.Handler(t.Context())
		if got := s.post("/v1/images", `{"image": "r.example.com/bank"}`, "Authorization: Bearer ci-secret"); got.status != read.want {
			t.Errorf("after read %d: %+v", i+1, got)
		}
	}
	if os.Remove(g.TokensFile) != nil || g.LoadTokens() == nil || os.WriteFile(g.TokensFile, nil, 0o600) != nil || g.LoadTokens() != nil {
		t.Fatal("the file was not removed and made anew")
	}
	if got := s.post("/v1/images", `{"image": "r.example.com/bank"}`, "Authorization: Bearer ci-secret"); got.status != http.StatusOK {
		t.Errorf("a new file counted while it was still empty: %+v", got)
	}
}

func TestARefusalIsLoggedWithTheTokensNameAndNoSecret(t *testing.T) {
	s, _ := startWithTokens(t)
	s.post("/v1/images", `{"image": "r.example.com/bank"}`, "Authorization: Bearer ci-secret")
	s.post("/v1/webhooks/quay?token=wrong-secret", `{}`)
	s.post("/v1/webhooks/quay/ci-secret", `{}`)
	log := s.log.String()
	for _, want := range []string{"route=/v1/images status=403 sender=ci", "route=/v1/webhooks/quay status=401"} {
		if !strings.Contains(log, want) || strings.Contains(log, "-secret") {
			t.Errorf("the log lacks %q, or has a secret:\n%s", want, log)
		}
	}
}

func TestATokenThatSendsTooFastGetsA429(t *testing.T) {
	s := startGateway(t, &gateway.Gateway{Rate: 1})
	s.await("a 429", func() bool { return s.post("/v1/images", `{"image": "app"}`).status == http.StatusTooManyRequests })
	s.await("a 200", func() bool { return s.post("/v1/images", `{"image": "app"}`).status == http.StatusOK })
}

func TestPushesOfOneTagAtOnceAreAllStored(t *testing.T) {
	s := start(t, "")
	var senders sync.WaitGroup
	for i := range 30 {
		senders.Go(func() {
			got := s.post("/v1/images", fmt.Sprintf(`{"image": "app", "id": "%d"}`, i))
			if got.status != http.StatusOK || got.Accepted[0].ID != fmt.Sprint(i) {
				t.Errorf("push %d: %+v", i, got)
			}
		})
	}
	senders.Wait()
	if tag, _, err := bus.Get(t.Context(), s.bus, &pb.Tag{Image: "docker.io/library/app:latest"}); len(tag.GetPushes()) != 30 {
		t.Errorf("%d pushes are stored: %v", len(tag.GetPushes()), err)
	}
}
