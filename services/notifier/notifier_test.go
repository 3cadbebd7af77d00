package notifier

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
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

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// request is one that the receiver has had.
type request struct {
	id, path string
	data     *pb.Notification
	body     []byte
	header   http.Header
	at       time.Time
}

// scene is a bus on which each user has only its own permissions, a receiver, and a channels file.
type scene struct {
	*testing.T
	address, file    string
	planner, gateway *bus.Bus
	receiver         *httptest.Server

	mu       sync.Mutex
	requests []request
	// answers has the handlers of the paths that do not just answer 200.
	answers map[string]http.HandlerFunc
	log     bytes.Buffer
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{T: t, file: filepath.Join(t.TempDir(), "channels.yaml"), answers: map[string]http.HandlerFunc{}}
	users := t.TempDir()
	for _, user := range bus.UsersFor("eu") {
		must(t, os.WriteFile(filepath.Join(users, user.Name()), []byte("password"), 0o600))
	}
	s.address = bustest.StartServer(t, server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", UsersDir: users}).Address()
	s.planner, s.gateway = s.connect(services.Planner), s.connect(services.Gateway)
	bustest.Prepare(t, s.planner)
	s.receiver = httptest.NewServer(s)
	t.Cleanup(s.receiver.Close)
	return s
}

func (s *scene) connect(service string) *bus.Bus {
	return bustest.Connect(s, bus.Options{URL: s.address, User: service, Password: "password"}, service)
}

func (s *scene) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	got := request{path: strings.TrimPrefix(r.URL.Path, "/s3cret/"), data: &pb.Notification{}, header: r.Header, at: time.Now()}
	got.body, _ = io.ReadAll(r.Body)
	var event struct {
		ID   string
		Data json.RawMessage
	}
	if json.Unmarshal(got.body, &event) != nil || protojson.Unmarshal(event.Data, got.data) != nil {
		s.Errorf("no event: %s", got.body)
	}
	got.id = event.ID
	s.mu.Lock()
	s.requests = append(s.requests, got)
	answer := s.answers[got.path]
	s.mu.Unlock()
	if answer != nil {
		answer(w, r)
	}
}

// Write takes the notifiers' log.
func (s *scene) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *scene) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *scene) answer(path string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[path] = handler
}

func never(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path, code) }
}

// setChannels writes the file. Each item is a name, which is also the channel's path, and any further fields.
func (s *scene) setChannels(items ...string) {
	text := "channels:\n"
	for _, item := range items {
		name, _, _ := strings.Cut(item, ",")
		text += fmt.Sprintf("- {url: %q, name: %s}\n", s.receiver.URL+"/s3cret/"+name, item)
	}
	s.setFile(text)
}

func (s *scene) setFile(text string) {
	must(s.T, os.WriteFile(s.file+".new", []byte(text), 0o600))
	must(s.T, os.Rename(s.file+".new", s.file))
}

func (s *scene) start() *bustest.Service {
	n, err := New(s.file, "https://sexton.example.com")
	must(s.T, err)
	n.Bus, n.Log = s.connect(services.Notifier), slog.New(slog.NewTextHandler(s, nil))
	n.pace.quiet, n.pace.firstRetry, n.pace.longestRetry = time.Second, 20*time.Millisecond, 100*time.Millisecond
	return bustest.Run(s.T, n.Bus, "", n.Run)
}

func (s *scene) record(entries ...*pb.Entry) {
	var events []bus.Event
	for _, entry := range entries {
		events = append(events, bus.Event{Data: entry})
	}
	must(s.T, s.planner.PutAll(s.Context(), events))
}

// await waits until a path has had so many requests, and returns all that it has had.
func (s *scene) await(path string, count int) (got []request) {
	s.Helper()
	bustest.Eventually(s.T, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		got = slices.DeleteFunc(slices.Clone(s.requests), func(r request) bool { return r.path != path })
		if len(got) < count {
			return fmt.Errorf("%s has had %d requests, want %d; the log:\n%s", path, len(got), count, s.log.String())
		}
		return nil
	})
	return got
}

// awaitTroubles waits until the notifiers' findings have a text or, with "", until there are none.
func (s *scene) awaitTroubles(want string) {
	s.Helper()
	bustest.Eventually(s.T, func() error {
		instances, err := s.gateway.Instances(s.Context())
		text := ""
		for _, instance := range instances {
			for _, trouble := range instance.GetTroubles() {
				text += trouble.GetMessage()
			}
		}
		matches := strings.Contains(text, want) && (want != "" || text == "")
		if err != nil || !matches || strings.Contains(text, "s3cret") {
			return fmt.Errorf("the troubles are %q, want %q: %w", text, want, err)
		}
		return nil
	})
}

func (s *scene) ledger() jetstream.Stream {
	conn, err := nats.Connect(s.address, nats.UserInfo(services.Planner, "password"), nats.CustomInboxPrefix("_INBOX.planner._"))
	must(s.T, err)
	s.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(s.T, err)
	stream, err := js.Stream(s.Context(), "SEXTON_LEDGER")
	must(s.T, err)
	return stream
}

func TestAHoldIsOneSignedEventWhateverOtherChannelsDo(t *testing.T) {
	s := newScene(t)
	s.answer("silent", never)
	s.answer("down", status(http.StatusServiceUnavailable))
	s.setChannels("silent", "down", "ops, secret: hush")
	s.start().Await(t, bus.Ready)
	s.record(held("shop", 300)...)

	got := s.await("ops", 1)[0]
	mac := hmac.New(sha256.New, []byte("hush"))
	mac.Write(got.body)
	if got.header.Get("X-Hub-Signature-256") != fmt.Sprintf("sha256=%x", mac.Sum(nil)) {
		t.Errorf("the signature is wrong: %v", got.header)
	}
	bustest.ExpectText(t, got.header.Get("Content-Type"), "application/cloudevents+json")
	for _, want := range []string{`"specversion":"1.0"`, `"type":"dev.sexton.notification.v1"`, `"count":300`} {
		bustest.ExpectText(t, string(got.body), want)
	}
	if len(got.data.GetEntries()) != 20 || got.data.GetLink() != "https://sexton.example.com/#attention" {
		t.Errorf("got %v", got.data)
	}
	s.awaitTroubles("it answered 503 Service Unavailable")

	s.record(held("next", 1)...)
	if got := s.await("ops", 2); len(got) != 2 || got[1].data.GetCount() != 1 {
		t.Errorf("the second message is %v", got[1].data)
	}
	s.answer("down", nil)
	s.answer("silent", nil)
	s.setChannels("down")
	s.awaitTroubles("")
	if log := s.logged(); strings.Contains(log, "s3cret") || strings.Contains(log, "127.0.0.1") || strings.Contains(log, "interrupted") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestAStandbyRepeatsWhatWasNotAcknowledgedWithItsID(t *testing.T) {
	s := newScene(t)
	s.setChannels("ops")
	first := s.start()
	first.Await(t, bus.Ready)
	s.start().Await(t, bus.Standby)
	s.record(held("settled", 2)...)
	s.await("ops", 1)
	s.answer("ops", never)
	s.record(held("shop", 300)...)
	s.await("ops", 2)
	s.record(held("later", 3)...)

	s.answer("ops", nil)
	first.Stop()
	got := s.await("ops", 4)
	if !bytes.Equal(got[1].body, got[2].body) || got[2].data.GetCount() != 300 {
		t.Errorf("the repeat of\n%s\nis\n%s", got[1].body, got[2].body)
	}
	if got[3].id == got[2].id || got[3].data.GetCount() != 3 {
		t.Errorf("what came later is %v", got[3].data)
	}
}

func TestWhatHappensWhileNoNotifierRunsIsSent(t *testing.T) {
	s := newScene(t)
	s.record(held("past", 1)...)
	s.setChannels("ops")
	first := s.start()
	s.awaitConsumers(1)
	first.Stop()
	s.record(held("shop", 5)...)
	s.setChannels("ops", "new")
	s.start()
	if got := s.await("ops", 1)[0].data; got.GetCount() != 5 {
		t.Errorf("got %v", got)
	}
	s.record(held("later", 2)...)
	if got := s.await("new", 1)[0].data; got.GetCount() != 2 {
		t.Errorf("a new channel got %v", got)
	}
}

func (s *scene) awaitConsumers(want int) {
	s.Helper()
	ledger := s.ledger()
	bustest.Eventually(s.T, func() error {
		if info, err := ledger.Info(s.Context()); err != nil || info.State.Consumers != want {
			return fmt.Errorf("the ledger does not have %d consumers: %v: %w", want, info, err)
		}
		return nil
	})
}

func TestChangesOfTheFileCountAndABrokenOneDoesNot(t *testing.T) {
	s := newScene(t)
	s.setChannels("ops", "ops-old")
	s.start()
	s.awaitConsumers(2)
	s.setFile("channels: [{name: ops, url: 'https://example.com/s3cret'")
	s.awaitTroubles("the former channels stay in force: line 1")
	s.record(held("shop", 2)...)
	s.await("ops-old", 1)
	must(t, os.Remove(s.file))
	s.awaitTroubles("no such file")

	s.setChannels("ops")
	s.awaitTroubles("")
	s.awaitConsumers(1)
	s.setChannels("ops", "new")
	s.awaitConsumers(2)
	s.record(held("later", 3)...)
	if got := s.await("new", 1)[0].data; got.GetCount() != 3 {
		t.Errorf("a new channel got %v", got)
	}
	bustest.ExpectText(t, s.logged(), "the former channels stay in force")
}

func TestAMendedURLGetsWhatHasWaited(t *testing.T) {
	s := newScene(t)
	s.answer("ops", status(http.StatusNotFound))
	s.setChannels("ops")
	s.start()
	s.record(held("shop", 2)...)
	refused := s.await("ops", 1)[0]
	s.setFile("channels: [{name: ops, url: '" + s.receiver.URL + "/s3cret/mended'}]")
	if got := s.await("mended", 1)[0]; got.id != refused.id {
		t.Errorf("got %s", got.body)
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	s := newScene(t)
	s.answer("ops", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	s.setChannels("ops")
	s.start()
	s.record(held("shop", 1)...)
	if got := s.await("ops", 2); got[1].at.Sub(got[0].at) < 2*time.Second || got[0].id != got[1].id {
		t.Errorf("it was tried again after %s", got[1].at.Sub(got[0].at))
	}
}

func TestAChannelGoesOnAfterItsConsumerIsLost(t *testing.T) {
	s := newScene(t)
	s.setChannels("ops")
	s.start()
	s.awaitConsumers(1)
	ledger := s.ledger()
	for name := range ledger.ConsumerNames(t.Context()).Name() {
		must(t, ledger.DeleteConsumer(t.Context(), name))
	}
	s.record(held("shop", 2)...)
	s.await("ops", 1)
}

func TestTheGatewayCanListAndTestChannels(t *testing.T) {
	s := newScene(t)
	_, err := s.gateway.AskNotifier(t.Context(), &pb.NotifierQuery{})
	bustest.ExpectText(t, err, "no notifier is active")
	s.answer("moved", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/s3cret/ops", http.StatusTemporaryRedirect)
	})
	s.setChannels("ops, namespaces: [shop]", "moved")
	s.start().Await(t, bus.Ready)

	answer, err := s.gateway.AskNotifier(t.Context(), &pb.NotifierQuery{})
	if listed := answer.GetList().GetChannels(); err != nil || len(listed) != 2 || strings.Contains(answer.String(), "s3cret") {
		t.Errorf("got %v: %v", answer, err)
	}
	for name, want := range map[string]string{"ops": "<nil>", "moved": "307 Temporary Redirect, and Sexton", "x": "no such channel"} {
		_, err := s.gateway.AskNotifier(t.Context(), &pb.NotifierQuery{Test: name})
		bustest.ExpectText(t, err, want)
	}
	if got := s.await("ops", 1); len(got) != 1 {
		t.Errorf("the redirect was followed")
	}
}
