package gateway_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/webhook"
)

const (
	sampleSecret = "example-secret"
	bearer       = "Authorization: Bearer " + sampleSecret
)

type pushed struct{ Image, Digest string }

type sample struct {
	File, Route string
	Headers     map[string]string
	Want        []pushed
	body        string
}

func samples(t *testing.T) (all []sample) {
	t.Helper()
	if err := json.Unmarshal([]byte(readSample(t, "cases.json")), &all); err != nil {
		t.Fatal(err)
	}
	for i := range all {
		all[i].body = readSample(t, all[i].File)
	}
	return all
}

func readSample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "webhooks", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// headers returns the sample's headers, with or without those that sign it.
func (c sample) headers(signatures bool) (headers []string) {
	for name, value := range c.Headers {
		if signatures || !strings.Contains(name, "Signature") && name != "X-JFrog-Event-Auth" {
			headers = append(headers, name+": "+value)
		}
	}
	return headers
}

func (c sample) signed() bool { return len(c.headers(true)) > len(c.headers(false)) }

func (c sample) with(query string) string {
	if strings.Contains(c.Route, "?") {
		return c.Route + "&" + query
	}
	return c.Route + "?" + query
}

func (s *server) expectPushes(what string, got answer, want ...pushed) {
	s.Helper()
	var all []pushed
	for _, accepted := range got.Accepted {
		all = append(all, pushed{accepted.Image, accepted.Digest})
	}
	if got.status != http.StatusOK || got.Accepted == nil || !slices.Equal(all, want) {
		s.Errorf("%s: got %+v, want %v", what, got, want)
	}
}

func TestEverySampleGivesItsResult(t *testing.T) {
	s := start(t, sampleSecret)
	senders := map[string]bool{}
	for _, c := range samples(t) {
		if c.Route == "" {
			continue // The sample is a Docker engine's event, which has no route.
		}
		headers := c.headers(true)
		if !c.signed() {
			headers = append(headers, bearer)
		}
		s.expectPushes(c.File, s.post(c.Route, c.body, headers...), c.Want...)
		savedOnWindows := "\ufeff" + strings.ReplaceAll(c.body, "\n", "\r\n")
		s.expectPushes(c.File+" with a BOM and CRLF", s.post(c.Route, savedOnWindows, append(c.headers(false), bearer)...), c.Want...)
		route, _, _ := strings.Cut(c.Route, "?")
		senders[filepath.Base(route)] = true

		var moved []pushed
		for _, push := range c.Want {
			_, rest, _ := strings.Cut(push.Image, "/")
			moved = append(moved, pushed{"mirror.example.com:5000/" + rest, push.Digest})
		}
		s.expectPushes(c.File+" with ?registry=", s.post(route+"?registry=Mirror.example.com:5000", c.body, headers...), moved...)
	}
	if len(senders) != 14 || len(webhook.Senders()) != 14 {
		t.Errorf("the samples cover %v of %v", senders, webhook.Senders())
	}
}

func TestEverySenderRefusesAWrongOrMissingCredential(t *testing.T) {
	s := start(t, "another-secret")
	basic := func(userinfo string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(userinfo))
	}
	attempts := func(c sample, secret string) []answer {
		var answers []answer
		for _, header := range []string{
			"Authorization: Bearer " + secret, "Authorization: " + secret, basic("anyone:" + secret), basic(secret + ":"),
			"X-Api-Key: " + secret, "X-JFrog-Event-Auth: " + secret,
			"X-Hub-Signature-256: sha256=" + sign(secret, c.body), "X-Gitea-Signature: " + sign(secret, c.body),
			"X-Forgejo-Signature: " + sign(secret, c.body), "X-JFrog-Event-Auth: " + sign(secret, c.body),
		} {
			answers = append(answers, s.post(c.Route, c.body, append(c.headers(false), header)...))
		}
		return append(answers, s.post(c.with("token="+secret), c.body, c.headers(false)...))
	}
	all := slices.DeleteFunc(samples(t), func(c sample) bool { return c.Route == "" })
	for _, c := range all {
		wrong := slices.Concat(attempts(c, "another-secre"), attempts(c, ""), []answer{
			s.post(c.Route, c.body, c.headers(true)...),
			s.post(c.Route, c.body+" ", "X-Hub-Signature-256: sha256="+sign("another-secret", c.body)),
		})
		for i, got := range wrong {
			if got.status != http.StatusUnauthorized {
				t.Errorf("%s, wrong credential %d: %+v", c.File, i, got)
			}
		}
	}
	if tags := s.stored(); len(tags) > 0 {
		t.Errorf("stored %q", tags)
	}
	for _, c := range all {
		for i, got := range attempts(c, "another-secret") {
			s.expectPushes(fmt.Sprint(c.File, ", credential ", i), got, c.Want...)
		}
	}
}

func sign(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func TestARedeliveryIsOnePushEvenAfterAnother(t *testing.T) {
	for _, c := range samples(t) {
		// These bodies are the same for each push of a tag, or of a digest, so a redelivery cannot be told from a new push.
		sender, _, _ := strings.Cut(c.File, "/")
		hasNoID := slices.Contains([]string{"quay", "keel", "jfrog", "docker-events"}, sender) || strings.Contains(c.File, "unwrapped")
		if len(c.Want) == 0 || hasNoID {
			continue
		}
		t.Run(c.File, func(t *testing.T) {
			s := start(t, "")
			first := s.post(c.Route, c.body, c.headers(true)...).Accepted[0]
			s.post("/v1/images", fmt.Sprintf(`{"image": %q, "digest": %q}`, first.Image, d2))
			again := s.post(c.Route, c.body, c.headers(true)...).Accepted[0]
			if first.Repeat || first.Late || !again.Repeat || again.ID != first.ID {
				t.Errorf("got %+v, and then %+v", first, again)
			}
		})
	}
}

func TestOlderAndOddShapes(t *testing.T) {
	s := start(t, "")
	registry := func(target string) string {
		return `{"events": [{"action": "push", "timestamp": 5, "request": {"host": "r.example.com"}, "target": {` + target + `}}]}`
	}
	artifact := func(repositoryURL string) string {
		return `{"context": {"type": "dev.cdevents.artifact.published.0.2.0"}, ` +
			`"subject": {"id": "pkg:oci/cart?tag=v1&repository_url=` + repositoryURL + `"}}`
	}
	for _, c := range []struct {
		route, body string
		want        []pushed
	}{
		{"cdevents", artifact("r.example.com"), []pushed{{"r.example.com/cart:v1", ""}}},
		{"cdevents", artifact("r.example.com/shop"), []pushed{{"r.example.com/shop/cart:v1", ""}}},
		{"cdevents", artifact("r.example.com/go-cart"), []pushed{{"r.example.com/go-cart/cart:v1", ""}}},
		{"cdevents", artifact("https://R.example.com/shop/cart/"), []pushed{{"r.example.com/shop/cart:v1", ""}}},
		{"registry", registry(`"repository": "a", "tag": "b", "digest": "sha256:abc"`), []pushed{{"r.example.com/a:b", ""}}},
		{"registry", registry(`"repository": "a", "tag": "b", "digest": 7`), []pushed{{"r.example.com/a:b", ""}}},
		{"registry", registry(`"repository": "a b", "tag": "b"`), nil},
		{"registry", registry(`"repository": "a", "tag": "b@` + d1 + `"`), nil},
		{"registry", `{"events": [{"action": "push", "target": {"repository": "a", "tag": "b", "url": "http://localhost:5000/v2/a"}}]}`,
			[]pushed{{"localhost:5000/a:b", ""}}},
		{"registry", `{}`, nil},
		{"dockerhub", `{"push_data": {"tag": "v1", "pushed_at": 1.417566161e+09}, "repository": {"repo_name": "nginx"}}`,
			[]pushed{{"docker.io/library/nginx:v1", ""}}},
		{"harbor", `{"type": "pushImage", "event_data": {"resources": [{"resource_url": "h.example.com/p/a:v1"}]}}`,
			[]pushed{{"h.example.com/p/a:v1", ""}}},
		{"azure", `{"target": {"repository": "a", "tag": "v1"}, "request": {"host": "x.azurecr.io"}}`,
			[]pushed{{"x.azurecr.io/a:v1", ""}}},
		{"github", `{"action": "published", "registry_package": {"name": "server", "package_type": "docker", ` +
			`"package_version": {"version": "1.2", "body": {}}}, "repository": {"full_name": "Org/Shop"}}`,
			[]pushed{{"ghcr.io/org/shop:1.2", ""}}},
		{"github", `{"package": {"name": "Web", "namespace": "Org", "package_version": {"container_metadata": {"tag": {"name": "V1"}}}}}`,
			[]pushed{{"ghcr.io/org/web:V1", ""}}},
		{"github", `{"action": "published", "package": {"name": "web", "namespace": "org", "package_type": "npm", ` +
			`"package_version": {"version": "1.2"}}}`, nil},
		{"jfrog?prefix=docker.example.com/all", `{"data": {"image_name": "a", "tag": "v1", "repo_key": "local"}}`,
			[]pushed{{"docker.example.com/all/a:v1", ""}}},
		{"quay", `{"docker_url": "quay.io/o/a", "updated_tags": ["v1"], "pruned_image_count": 0}`, []pushed{{"quay.io/o/a:v1", ""}}},
		{"gar", `{"message": {"data": "aGVsbG8="}}`, nil},
		{"native", `{"name": "localhost:5000/a", "tag": "v1\n", "digest": "none"}`, []pushed{{"localhost:5000/a:v1", ""}}},
	} {
		s.expectPushes(c.body, s.post("/v1/webhooks/"+c.route, c.body), c.want...)
	}
	for _, c := range []struct{ route, body, field string }{
		{"native", `{"tag": "v1"}`, "name"}, {"native", `{"name": "a"}`, "tag"}, {"native", `{`, "body"}, {"quay", `[]`, "body"},
		{"native?registry=https://r.example.com", `{"name": "a", "tag": "b"}`, "registry"},
		{"native?registry=word", `{"name": "a", "tag": "b"}`, "registry"},
		{"jfrog", `{"data": {"image_name": "a", "tag": "v1"}}`, "registry"},
	} {
		if got := s.post("/v1/webhooks/"+c.route, c.body); got.status != http.StatusBadRequest || got.Field != c.field {
			t.Errorf("%v: got %+v", c, got)
		}
	}
	many := `{"docker_url": "quay.io/o/a", "updated_tags": [` + strings.Repeat(`"a", `, 100) + `"a"]}`
	if got := s.post("/v1/webhooks/quay", many); got.status != http.StatusRequestEntityTooLarge {
		t.Errorf("101 tags: %+v", got)
	}
	if got := s.post("/v1/webhooks/gitlab", `{}`); got.status != http.StatusNotFound || !strings.Contains(got.Error, "registry") {
		t.Errorf("an unknown sender: %+v", got)
	}
}

func TestAFormIsSignedWholeByGitHubAndByItsPayloadByGitea(t *testing.T) {
	s := start(t, sampleSecret)
	form := func(text string) string { return url.Values{"payload": {text}}.Encode() }
	github, gitea := readSample(t, "github/package-index.json"), readSample(t, "gitea/push.json")
	for _, got := range []answer{
		s.post("/v1/webhooks/github", form(github), "X-Hub-Signature-256: sha256="+sign(sampleSecret, form(github))),
		s.post("/v1/webhooks/gitea", form(gitea), "X-Gitea-Signature: "+sign(sampleSecret, gitea)),
	} {
		if len(got.Accepted) != 1 {
			t.Errorf("got %+v", got)
		}
	}
	// What is signed must be what is read.
	forged := `{"name": "evil", "tag": "v1", "x": "&` + form(gitea) + `&"}`
	got := s.post("/v1/webhooks/native", forged, "X-Gitea-Signature: "+sign(sampleSecret, gitea))
	if got.status != http.StatusUnauthorized {
		t.Errorf("a body with a signed payload inside got %+v", got)
	}
}

func TestEventGridsHandshakesWorkAndNoAddressInABodyIsCalled(t *testing.T) {
	s := start(t, sampleSecret)
	var calls atomic.Int32
	bait := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer bait.Close()
	validation := strings.Replace(readSample(t, "eventgrid/ignore-validation.json"), "https://eventgrid.example.com", bait.URL, 1)
	got := s.post("/v1/webhooks/eventgrid", validation, bearer)
	if got.status != http.StatusOK || got.ValidationResponse != "5694d08a-2e53-4fca-a0c3-103e5ad6f607" {
		t.Errorf("got %+v", got)
	}
	s.post("/v1/webhooks/dockerhub", strings.ReplaceAll(readSample(t, "dockerhub/push.json"), "https://hub.example.com", bait.URL), bearer)
	for token, want := range map[string]string{sampleSecret: "eventgrid.azure.net", "wrong": ""} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodOptions, "/v1/webhooks/eventgrid?token="+token, nil)
		request.Header.Set("WebHook-Request-Origin", "eventgrid.azure.net")
		recorder := httptest.NewRecorder()
		s.handler.ServeHTTP(recorder, request)
		if recorder.Header().Get("WebHook-Allowed-Origin") != want || (recorder.Code == http.StatusOK) != (want != "") {
			t.Errorf("with the token %s: %d %v", token, recorder.Code, recorder.Header())
		}
	}
	if calls.Load() > 0 {
		t.Error("an address in a body was called")
	}
}
