package gateway_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/tokens/issuertest"
	"github.com/sexton-dev/sexton/internal/tokens/signin"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
	"github.com/sexton-dev/sexton/services/gateway"
)

const issuersYAML = `issuers:
  - url: %s
    audience: sexton
    grants: [{when: "claims.sub != 'mallory'", scope: push, images: [r.example.com/shop/*]}]
  - url: %s
    audience: sexton
    clientId: console
    grants:
      - {when: "claims.sub == 'tess'", scope: read, namespaces: [team-a]}
      - {when: "claims.sub == 'alice'", scope: admin}
`

// federation is a gateway with the tokens of tokensYAML, an issuer for CI and one for people.
type federation struct {
	*server
	ci, people *issuertest.Issuer
	file, text string
}

func federate(t *testing.T, g *gateway.Gateway) *federation {
	t.Helper()
	f := &federation{ci: issuertest.Start(t), people: issuertest.Start(t), file: filepath.Join(t.TempDir(), "tokens.yaml")}
	f.server = &server{T: t}
	f.text = tokensYAML + fmt.Sprintf(issuersYAML, f.ci.URL, f.people.URL)
	f.write(f.text)
	g.TokensFile = f.file
	f.server = startGateway(t, g)
	return f
}

func (f *federation) write(text string) {
	f.Helper()
	if err := errors.Join(os.WriteFile(f.file+".new", []byte(text), 0o600), os.Rename(f.file+".new", f.file)); err != nil {
		f.Fatal(err)
	}
}

func (f *federation) announce(token string) answer {
	return f.post(pushes.ImagesRoute, `{"image": "r.example.com/shop/web"}`, "Authorization: Bearer "+token)
}

func TestAnIssuersTokenAnnouncesOnEveryRouteUnderItsActor(t *testing.T) {
	f := federate(t, &gateway.Gateway{})
	event := base64.StdEncoding.EncodeToString([]byte(`{"action": "INSERT", "tag": "r.example.com/shop/api:dev"}`))
	pubSub := `{"message": {"data": "` + event + `", "messageId": "1"}, "subscription": "projects/shop/subscriptions/sexton"}`
	token, expired := f.ci.Token(issuertest.Claims{"sub": "pubsub"}), f.ci.Token(issuertest.Claims{"exp": 1})
	for i, c := range []struct {
		got    answer
		status int
		text   string
	}{
		{f.announce(token), http.StatusOK, ""},
		{f.post("/v1/webhooks/gar?token=admin-secret", `{}`, "Authorization: Bearer "+expired), http.StatusOK, ""},
		{f.post("/v1/webhooks/gar", pubSub, "Authorization: Bearer "+token), http.StatusOK, ""},
		{f.post("/v1/webhooks/gar?token="+token, pubSub), http.StatusUnauthorized, "missing or wrong"},
		{f.post(pushes.ImagesRoute, `{"image": "r.example.com/bank"}`, "Authorization: Bearer "+token), http.StatusForbidden, "is not for"},
		{f.announce(expired), http.StatusUnauthorized, "expired"},
		{f.announce(f.ci.Token(issuertest.Claims{"sub": "mallory"})), http.StatusForbidden, "no grant"},
	} {
		if c.got.status != c.status || !strings.Contains(c.got.Error, c.text) {
			t.Errorf("request %d: %+v", i, c.got)
		}
	}
	tag, _, err := bus.Get(t.Context(), f.bus, &pb.Tag{Image: "r.example.com/shop/api:dev"})
	if err != nil || pushes.Current(tag, "staging").GetSender() != "pubsub" {
		t.Errorf("stored %v: %v", tag, err)
	}
	if log := f.log.String(); !strings.Contains(log, "each `when` is false") || strings.Contains(log, "eyJ") {
		t.Errorf("the log lacks the cause of a refusal, or has a token:\n%s", log)
	}
}

func TestEachIdentityHasARateOfItsOwn(t *testing.T) {
	f := federate(t, &gateway.Gateway{Rate: 1})
	f.await("a 429", func() bool { return f.announce(f.ci.Token(nil)).status == http.StatusTooManyRequests })
	for _, token := range []string{f.people.Token(nil), f.ci.Token(issuertest.Claims{"sub": "bob"})} {
		if got := f.announce(token); got.status != http.StatusOK {
			t.Errorf("%+v", got)
		}
	}
}

func TestAnIssuerThatHangsAffectsNobodyElse(t *testing.T) {
	f := federate(t, &gateway.Gateway{})
	f.ci.Override(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if got := f.announce(f.ci.Token(nil)); got.status != http.StatusServiceUnavailable || strings.Contains(got.Error, f.ci.URL) {
				t.Errorf("%+v", got)
			}
		})
	}
	f.await("the fetch", func() bool { return f.ci.Requests.Load() > 0 })
	if f.announce("ci-secret").status != http.StatusOK || f.announce(f.people.Token(nil)).status != http.StatusOK {
		t.Error("others are refused")
	}
	callers.Wait()
}

func TestAFailingIssuerAndABrokenFileAreShownToThoseWhoSeeAll(t *testing.T) {
	f := federate(t, &gateway.Gateway{})
	f.ci.Override(http.NotFound)
	f.announce(f.ci.Token(nil))
	f.write("issuers: [{url: https://id.example.com}]")
	ask := func(secret, method string) string { return f.call(secret, apiMethods()[method], "{}") }
	f.await("the broken file", func() bool { return strings.Contains(ask("viewer-secret", "Status"), "needs an audience") })
	for _, method := range []string{"Status", "Doctor"} {
		if got := ask(f.people.Token(nil), method); !strings.Contains(got, f.ci.URL+" fails") || !strings.Contains(got, "stays in force") {
			t.Errorf("%s: %s", method, got)
		}
		for _, limited := range []string{"staging-secret", f.people.Token(issuertest.Claims{"sub": "tess"})} {
			if got := ask(limited, method); strings.Contains(got, "issuer") || strings.Contains(got, "tokens file") {
				t.Errorf("%s tells a limited token: %s", method, got)
			}
		}
	}
	f.ci.Override(nil)
	f.write(f.text)
	f.await("the recovery", func() bool { return !strings.Contains(ask("viewer-secret", "Status"), `"tokens"`) })
}

func TestAStreamEndsWithItsTokenOrItsGrant(t *testing.T) {
	f := federate(t, &gateway.Gateway{})
	endpoint := httptest.NewServer(f.handler)
	defer endpoint.Close()
	record := func(id string) {
		entry := &pb.Entry{Id: id, Cluster: "staging", Target: &pb.Ref{Kind: "Pod", Namespace: "team-a", Name: "web"}}
		if err := f.bus.Put(t.Context(), bus.Event{Data: entry}); err != nil {
			t.Fatal(err)
		}
	}
	follow := func(claims issuertest.Claims) *connect.ServerStreamForClient[pb.LogResponse] {
		client := sextonv1connect.NewSextonServiceClient(asClient(f.people.Token(claims)), endpoint.URL)
		stream, err := client.Log(t.Context(), &pb.LogRequest{Follow: true})
		if err != nil || !stream.Receive() {
			t.Fatal(err, stream.Err())
		}
		return stream
	}
	record("1")
	staying, leaving := follow(nil), follow(issuertest.Claims{"sub": "tess"})
	defer func() { _ = staying.Close() }()
	expiring := follow(issuertest.Claims{"exp": time.Now().Unix() + 6})
	f.write(strings.Replace(f.text, "tess", "theo", 1))
	for _, stream := range []*connect.ServerStreamForClient[pb.LogResponse]{leaving, expiring} {
		if stream.Receive() || connect.CodeOf(stream.Err()) != connect.CodeUnauthenticated {
			t.Errorf("the stream has %v", stream.Err())
		}
	}
	record("2")
	if !staying.Receive() {
		t.Errorf("another's stream has ended: %v", staying.Err())
	}
}

// step calls a route for signing in, and returns the status and the body. It decodes that into each of the answers.
func (f *federation) step(method, route string, request signin.Request, answers ...any) (int, string) {
	body, _ := json.Marshal(request)
	recorder := httptest.NewRecorder()
	f.handler.ServeHTTP(recorder, httptest.NewRequestWithContext(f.Context(), method, route, strings.NewReader(string(body))))
	for _, answer := range answers {
		_ = json.Unmarshal(recorder.Body.Bytes(), answer)
	}
	return recorder.Code, strings.TrimSpace(recorder.Body.String())
}

// visitIssuer starts a sign-in, and returns the request that would finish it.
func (f *federation) visitIssuer() signin.Request {
	request := signin.Request{Issuer: f.people.URL, RedirectURI: "http://127.0.0.1/"}
	var attempt signin.Attempt
	if status, body := f.step(http.MethodPost, signin.StartRoute, request, &attempt); status != http.StatusOK {
		f.Fatal(body)
	}
	recorder := httptest.NewRecorder()
	f.people.Answer(recorder, httptest.NewRequestWithContext(f.Context(), http.MethodGet, attempt.URL, nil))
	back, _ := url.Parse(recorder.Header().Get("Location"))
	request.Code, request.Verifier, request.Nonce = back.Query().Get("code"), attempt.Verifier, attempt.Nonce
	return request
}

func TestASignInGivesOnlyTheTokenOfThatAttempt(t *testing.T) {
	f := federate(t, &gateway.Gateway{})
	if _, body := f.step(http.MethodGet, signin.IssuersRoute, signin.Request{}); body != `{"issuers":["`+f.people.URL+`"]}` {
		t.Errorf("anyone is told %s", body)
	}
	stranger := issuertest.Start(t)
	for want, spoil := range map[string]func(*signin.Request){
		"400 … clientId":         func(r *signin.Request) { r.Issuer = f.ci.URL },
		"400 … cannot sign in":   func(r *signin.Request) { r.Issuer = stranger.URL },
		"400 … 16 KiB":           func(r *signin.Request) { r.Code = strings.Repeat("x", 20_000) },
		"401 … invalid_grant":    func(r *signin.Request) { r.Verifier = "another's" },
		"401 … not that of this": func(r *signin.Request) { r.Nonce = "another's" },
		"401 … needs":            func(r *signin.Request) { r.Nonce = "" },
	} {
		request := f.visitIssuer()
		spoil(&request)
		status, body := f.step(http.MethodPost, signin.FinishRoute, request)
		wantStatus, wantText, _ := strings.Cut(want, " … ")
		if fmt.Sprint(status) != wantStatus || !strings.Contains(body, wantText) || strings.Contains(body, request.Code) {
			t.Errorf("got %d %s, want %s", status, body, want)
		}
	}
	if f.ci.Requests.Load()+stranger.Requests.Load() > 0 {
		t.Error("an issuer that is not for people was called")
	}

	// Another gateway, which shares only the file, finishes the sign-in.
	request := f.visitIssuer()
	f.server = serve(t, &gateway.Gateway{TokensFile: f.file})
	var first, second signin.Session
	_, body := f.step(http.MethodPost, signin.FinishRoute, request, &first)
	f.step(http.MethodPost, signin.RefreshRoute, signin.Request{Issuer: f.people.URL, RefreshToken: first.RefreshToken}, &second)
	if strings.Contains(body, "for-the-issuer") || first.Token == second.Token || f.announce(second.Token).status != http.StatusOK {
		t.Errorf("the sign-in gave %s, and then %+v", body, second)
	}
	f.await("a limit on what is passed on", func() bool {
		var statuses [50]int
		var callers sync.WaitGroup
		for i := range statuses {
			callers.Go(func() { statuses[i], _ = f.step(http.MethodPost, signin.FinishRoute, request) })
		}
		callers.Wait()
		return slices.Contains(statuses[:], http.StatusTooManyRequests)
	})
}
