package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
	"github.com/sexton-dev/sexton/services/gateway"
)

const (
	d1 = "sha256:1111111111111111111111111111111111111111111111111111111111111111"
	d2 = "sha256:2222222222222222222222222222222222222222222222222222222222222222"

	structured = "Content-Type: application/cloudevents+json; charset=utf-8"
	batch      = "Content-Type: application/cloudevents-batch+json; charset=utf-8"
)

type server struct {
	*testing.T
	bus     *bus.Bus
	handler http.Handler
	log     *transcript
	// connect joins the same bus as another service.
	connect func(service string) *bus.Bus
}

type answer struct {
	status int
	pushes.Response
	pushes.Problem
}

func start(t *testing.T, token string) *server {
	t.Helper()
	return startGateway(t, &gateway.Gateway{Token: token})
}

func startGateway(t *testing.T, g *gateway.Gateway) *server {
	t.Helper()
	t.Parallel()
	return serve(t, g)
}

func serve(t *testing.T, g *gateway.Gateway) *server {
	t.Helper()
	return serveOn(t, g, bustest.Start(t))
}

func serveOn(t *testing.T, g *gateway.Gateway, nats bus.Options) *server {
	t.Helper()
	connect := func(service string) *bus.Bus { return bustest.Connect(t, nats, service) }
	s := &server{T: t, bus: connect("gateway"), log: &transcript{}, connect: connect}
	bustest.Prepare(t, s.bus)
	g.Bus, g.Log = s.bus, slog.New(slog.NewTextHandler(s.log, nil))
	if err := g.LoadTokens(); err != nil {
		t.Fatal(err)
	}
	s.handler = g.Handler(t.Context())
	var running sync.WaitGroup
	running.Go(func() { g.Run(t.Context(), &bus.State{}) })
	t.Cleanup(running.Wait)
	return s
}

// transcript is a log that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(line)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// post sends a body of unknown length, with headers given as "Name: value".
func (s *server) post(route, body string, headers ...string) answer {
	s.Helper()
	unknownLength := io.MultiReader(strings.NewReader(body))
	request := httptest.NewRequestWithContext(s.Context(), http.MethodPost, "http://127.0.0.1:7398"+route, unknownLength)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
		if name == "Host" {
			request.Host = value
		}
	}
	recorder := httptest.NewRecorder()
	s.handler.ServeHTTP(recorder, request)
	got := answer{status: recorder.Code}
	if err := json.Unmarshal(recorder.Body.Bytes(), &got); err != nil {
		s.Fatalf("%d %q: %v", recorder.Code, recorder.Body, err)
	}
	return got
}

// client serves the gateway on loopback until the test ends, and returns a client of it that has no token.
func (s *server) client() sextonv1connect.SextonServiceClient {
	endpoint := httptest.NewServer(s.handler)
	s.Cleanup(endpoint.Close)
	return sextonv1connect.NewSextonServiceClient(endpoint.Client(), endpoint.URL)
}

func (s *server) stored() (tags []string) {
	s.Helper()
	if err := bus.Scan(s.Context(), s.bus, bus.Everything, func(tag *pb.Tag) { tags = append(tags, tag.GetImage()) }); err != nil {
		s.Fatal(err)
	}
	return tags
}

func cloudEvent(id, data string) string {
	return fmt.Sprintf(`{"specversion": "1.0", "type": %q, "source": "/ci", "id": %q, "data": %s}`, pushes.EventType, id, data)
}

func TestEveryWayOfSayingAPushIsTheSamePush(t *testing.T) {
	s := start(t, "")
	plain := `{"image": "app", "digest": "` + d1 + `"}`
	first := s.post("/v1/images", plain)
	if first.status != http.StatusOK || len(first.Accepted) != 1 || len(s.stored()) != 1 {
		t.Fatalf("got %+v", first)
	}
	want := pushes.Accepted{ID: first.Accepted[0].ID, Image: "docker.io/library/app:latest", Digest: d1, Repeat: true}
	for name, got := range map[string]answer{
		"digest in the image": s.post("/v1/images", `{"image": "docker.io/library/app:latest@`+d1+`"}`),
		"curl's content type": s.post("/v1/images", plain, "Content-Type: application/x-www-form-urlencoded"),
		"saved on Windows":    s.post("/v1/images", "\ufeff{\r\n\"image\": \"app\\r\\n\",\r\n\"digest\": \""+d1+"\\n\", \"id\": null}\r\n"),
		"binary event": s.post("/v1/events", plain,
			"Ce-Specversion: 1.0", "Ce-Type: "+pushes.EventType, "Ce-Source: /ci", "Ce-Id: 1"),
		"structured event": s.post("/v1/events", cloudEvent("2", plain), structured),
		"batch":            s.post("/v1/events", "["+cloudEvent("3", plain)+"]", batch),
	} {
		if got.status != http.StatusOK || len(got.Accepted) != 1 || got.Accepted[0] != want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	late := s.post("/v1/images", `{"image": "app", "digest": "`+d2+`", "id": "old", "time": "2001-01-01T00:00:00+01:00"}`)
	if late.status != http.StatusOK || late.Accepted[0] != (pushes.Accepted{ID: "old", Image: want.Image, Digest: d2, Late: true}) {
		t.Errorf("a late delivery got %+v", late)
	}
}

func TestAnEventsIDCountsWithinItsSource(t *testing.T) {
	s := start(t, "")
	event := cloudEvent("1", `{"image": "app"}`)
	got := s.post("/v1/events", "["+event+","+event+","+strings.Replace(event, "/ci", "/other", 1)+"]", batch)
	if len(got.Accepted) != 3 || got.Accepted[0].Repeat || !got.Accepted[1].Repeat || got.Accepted[2].Repeat {
		t.Errorf("got %+v", got)
	}
	if empty := s.post("/v1/events", "[]", batch); empty.status != http.StatusOK || empty.Accepted == nil {
		t.Errorf("an empty batch got %+v", empty)
	}
}

func TestBadInputGetsA400ThatNamesTheFieldAndStoresNothing(t *testing.T) {
	s := start(t, "")
	expect := func(got answer, field, body string) {
		t.Helper()
		if got.status != http.StatusBadRequest || got.Field != field || !strings.HasPrefix(got.Error, field+": ") || len(got.Error) > 500 {
			t.Errorf("%.80s: want a 400 for %s, got %+v", body, field, got)
		}
	}
	for body, field := range map[string]string{
		``: "body", `{"image": "app"`: "body", `["app"]`: "body", `{"image": "app"} {}`: "body", strings.Repeat("[", 100000): "body",
		`{}`: "image", `null`: "image", `{"image": 5}`: "image", `{"image": "App"}`: "image", `{"image": "a b"}`: "image",
		`{"image": "app@` + d1 + `"}`: "image", `{"image": "app:dev@sha256:12"}`: "image", `{"image": "a", "image": "b"}`: "image",
		`{"image": "` + strings.Repeat("a", 100000) + `"}`:        "image",
		`{"image": "app", "digest": "1111"}`:                      "digest",
		`{"image": "app", "digest": "md5:1111"}`:                  "digest",
		`{"image": "a:b@` + d1 + `", "digest": "` + d2 + `"}`:     "digest",
		`{"image": "app", "tag": "dev"}`:                          "tag",
		`{"image": "app", "time": "yesterday"}`:                   "time",
		`{"image": "app", "id": "a\u001b[2J"}`:                    "id",
		`{"image": "app", "force": "yes"}`:                        "force",
		`{"image": "app", "clusters": "eu"}`:                      "clusters",
		`{"image": "app", "clusters": [""]}`:                      "clusters",
		`{"image": "app", "clusters": ["a", "b"], "local": true}`: "clusters",
	} {
		expect(s.post("/v1/images", body), field, body)
	}
	good := cloudEvent("1", `{"image": "app"}`)
	for body, field := range map[string]string{
		`{`: "body", cloudEvent("1", `{"image": ""}`): "image", cloudEvent("1", `"app"`): "data", cloudEvent("", `{"image": "app"}`): "id",
		strings.Replace(good, pushes.EventType, "com.example.other", 1): "type",
	} {
		expect(s.post("/v1/events", body, structured), field, body)
	}
	expect(s.post("/v1/events", good), "specversion", "no content type")
	expect(s.post("/v1/events", good, batch), "body", "no array")
	expect(s.post("/v1/events", "["+good+","+cloudEvent("2", `{"image": "app", "digest": "x"}`)+"]", batch), "[1].digest", "one bad event")
	expect(s.post("/v1/events", "[null]", batch), "[0]", "null in a batch")
	if tags := s.stored(); len(tags) > 0 {
		t.Errorf("stored %q", tags)
	}
}

func TestInputPastALimitGetsA413(t *testing.T) {
	s := start(t, "")
	body := `{"image": "app"}`
	events := func(n int) string {
		return "[" + strings.Repeat(cloudEvent("1", body)+",", n-1) + cloudEvent("1", body) + "]"
	}
	for want, answers := range map[int][]answer{
		http.StatusOK: {
			s.post("/v1/images", body+strings.Repeat(" ", 1<<20-len(body))),
			s.post("/v1/events", events(100), batch),
		},
		http.StatusRequestEntityTooLarge: {
			s.post("/v1/images", body+strings.Repeat(" ", 1<<20)),
			s.post("/v1/events", events(101), batch),
		},
	} {
		for i, got := range answers {
			if got.status != want {
				t.Errorf("request %d: got %d %s, want %d", i, got.status, got.Error, want)
			}
		}
	}
}

func TestALocalPushMustNameOneOfSeveralClusters(t *testing.T) {
	s := start(t, "")
	for i, cluster := range []string{"kind", "production"} {
		if err := s.bus.Put(t.Context(), bus.Event{Data: &pb.Cluster{Name: cluster}}); err != nil {
			t.Fatal(err)
		}
		if got := s.post("/v1/images", `{"image": "app", "local": true}`); got.status != []int{http.StatusOK, http.StatusBadRequest}[i] {
			t.Errorf("with %d clusters: %+v", i+1, got)
		}
	}
	tag, _, err := bus.Get(t.Context(), s.bus, &pb.Tag{Image: "docker.io/library/app:latest"})
	if err != nil || pushes.Current(tag, "kind") == nil || pushes.Current(tag, "production") != nil {
		t.Errorf("stored %v: %v", tag, err)
	}
}

func TestWithATokenEveryRouteDemandsIt(t *testing.T) {
	s := start(t, "secret")
	for _, route := range []string{"/v1/images", "/v1/events", "/sexton.v1.SextonService/SetPause", "/sexton.v1.SextonService/Log"} {
		for _, header := range []string{
			"X: y", "Authorization: Bearer ", "Authorization: Bearer secre", "Authorization: Basic secret", "Authorization: secret",
		} {
			if got := s.post(route, `{"image": "app"}`, header); got.status != http.StatusUnauthorized {
				t.Errorf("%s with %q: %+v", route, header, got)
			}
		}
	}
	got := s.post("/v1/images", `{"image": "app"}`, "Authorization: bearer secret", "Host: sexton.example.com")
	if got.status != http.StatusOK {
		t.Errorf("with the token: %+v", got)
	}
}

func TestWithoutATokenOtherSitesPagesAreRefused(t *testing.T) {
	s := start(t, "")
	for header, want := range map[string]int{
		"Origin: https://example.com": 403, "Origin: null": 403, "Sec-Fetch-Site: cross-site": 403, "Host: rebound.example.com:7398": 403,
		"Origin: http://127.0.0.1:7398": 200, "Host: localhost:7398": 200, "Host: [::1]:7398": 200,
	} {
		if got := s.post("/v1/images", `{"image": "app"}`, header); got.status != want {
			t.Errorf("%s: %+v", header, got)
		}
	}
}

func TestBeforeThePlannerHasMadeTheStreamsAPushGets503(t *testing.T) {
	t.Parallel()
	b := bustest.Connect(t, bustest.Start(t), "gateway")
	s := &server{T: t, bus: b, handler: (&gateway.Gateway{Bus: b, Log: bustest.Log}).Handler(t.Context())}
	got := s.post("/v1/images", `{"image": "app"}`)
	if got.status != http.StatusServiceUnavailable || !strings.Contains(got.Error, "planner") {
		t.Errorf("got %+v", got)
	}
}
