package e2e_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// fleet is Sexton with a process for each service.
type fleet struct {
	nats, gateway, planner, watcher, restarter *rig.Process
	deleters                                   []*rig.Process
}

func (s *scene) launchNATS(env []string) *rig.Process {
	s.Helper()
	return s.launch(env, "serve", "nats", "--data-dir", s.TempDir(), "--nats-listen", "127.0.0.1:0")
}

func (s *scene) serve(env []string, nats *rig.Process, service string, flags ...string) *rig.Process {
	s.Helper()
	args := []string{"serve", service, "--nats", "nats://" + nats.NATS, "--kubeconfig", s.cluster.Kubeconfig}
	return s.launch(env, append(args, flags...)...)
}

func (s *scene) launchFleet(env []string, deleters int) *fleet {
	s.Helper()
	return s.launchFleetOn(s.launchNATS(env), env, deleters)
}

// launchFleetOn starts the services in the least convenient order, those that need the planner first. If the bus has been
// stopped, it goes on only after them. That costs each service a timeout of 2 s.
func (s *scene) launchFleetOn(nats *rig.Process, env []string, deleters int) *fleet {
	s.Helper()
	f := &fleet{nats: nats}
	for range deleters {
		f.deleters = append(f.deleters, s.serve(env, f.nats, "deleter", "--concurrency", "1"))
	}
	f.restarter = s.serve(env, f.nats, "restarter")
	f.watcher = s.serve(env, f.nats, "watcher")
	f.gateway = s.serve(env, f.nats, "gateway")
	f.planner = s.serve(env, f.nats, "planner")
	f.nats.Signal(syscall.SIGCONT)
	for _, process := range f.services() {
		s.must(process.AwaitReady(s.Context()))
	}
	s.sexton = f.gateway
	return f
}

func (f *fleet) services() []*rig.Process {
	return append([]*rig.Process{f.gateway, f.planner, f.watcher, f.restarter}, f.deleters...)
}

func (s *scene) get(process *rig.Process, path string) string {
	s.Helper()
	status, body, err := process.Request(s.Context(), http.MethodGet, path, nil, "")
	s.must(err)
	if status != http.StatusOK {
		s.Fatalf("GET %s: %d %s", path, status, body)
	}
	return body
}

type span struct {
	trace, id, parent, name, service, reason string
}

// receiver is an OTLP/HTTP endpoint.
type receiver struct {
	mu    sync.Mutex
	spans []span
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var export collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(request.Body); err != nil || proto.Unmarshal(body, &export) != nil || request.URL.Path != "/v1/traces" {
		http.Error(w, "not an OTLP export", http.StatusBadRequest)
		return
	}
	attribute := func(attributes []*common.KeyValue, key string) string {
		if i := slices.IndexFunc(attributes, func(kv *common.KeyValue) bool { return kv.GetKey() == key }); i >= 0 {
			return attributes[i].GetValue().GetStringValue()
		}
		return ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range export.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				r.spans = append(r.spans, span{
					trace:   hex.EncodeToString(s.GetTraceId()),
					id:      hex.EncodeToString(s.GetSpanId()),
					parent:  hex.EncodeToString(s.GetParentSpanId()),
					name:    s.GetName(),
					service: attribute(resource.GetResource().GetAttributes(), "service.name"),
					reason:  attribute(s.GetAttributes(), "sexton.reason"),
				})
			}
		}
	}
}

// paths returns, for each span, the names on the way down to it from the root.
func (r *receiver) paths(t *testing.T, trace, root string) (paths []string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.spans {
		if s.trace != trace {
			t.Errorf("%+v is in another trace", s)
			continue
		}
		path := ""
		for {
			path = strings.TrimSpace(fmt.Sprintf("%s:%s %s", strings.TrimPrefix(s.service, "sexton-"), s.name, s.reason)) + " > " + path
			if s.parent == root {
				break
			}
			i := slices.IndexFunc(r.spans, func(parent span) bool { return parent.id == s.parent })
			if i < 0 {
				t.Fatalf("the parent of %+v is missing", s)
			}
			s = r.spans[i]
		}
		paths = append(paths, strings.TrimSuffix(path, " > "))
	}
	return paths
}

func TestSeparateProcessesShareTheWorkUnderOneTrace(t *testing.T) {
	sharesCluster(t)
	const trace, root = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	spans := &receiver{}
	endpoint := httptest.NewServer(spans)
	t.Cleanup(endpoint.Close)
	s := newScene(t)
	f := s.launchFleet([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint.URL}, 3)
	apps := s.deployAll(
		rig.App{Name: "many", Replicas: 24, Refresh: "delete"},
		rig.App{Name: "roll", Refresh: "auto"},
		rig.App{Name: "slow", Refresh: "evict"},
	)
	s.budget(apps[2])

	s.announce("v2", http.Header{"Traceparent": {"00-" + trace + "-" + root + "-01"}})
	s.awaitBlocked("slow")
	s.kubectl("", "delete", "pdb", "slow")
	s.awaitStory("refresh many done Refreshed", "refresh roll done Refreshed", "refresh slow done Refreshed")
	s.expectBuild("v2", apps...)
	s.expectWrites(append(times(24, "delete many"), "patch roll", "evict slow")...)
	s.awaitEvent("roll", "Normal Refreshed")
	for _, entry := range s.entries("log") {
		if entry.TraceID != trace {
			t.Errorf("%+v is not in the push's trace", entry)
		}
	}
	const deletes = `sexton_results_total{action="delete",cluster="sandbox",reason="ImagePushed",result="done"}`
	for i, deleter := range f.deleters {
		if !strings.Contains(s.get(deleter, "/metrics"), deletes) {
			t.Errorf("deleter %d did none of the deletes", i)
		}
	}
	for _, process := range append(f.services(), f.nats) {
		s.get(process, "/healthz")
		if status := process.Drain(); status != 0 { // Draining also flushes its spans.
			t.Errorf("a service exited with %d on SIGTERM", status)
		}
	}
	for _, process := range append([]*rig.Process{f.gateway, f.planner, f.restarter}, f.deleters...) {
		if !strings.Contains(process.Log(), `"trace_id":"`+trace+`"`) {
			t.Errorf("this log lacks the trace id:\n%s", process.Log())
		}
	}

	const push = "gateway:POST /v1/images > gateway:store push > "
	paths := spans.paths(t, trace, root)
	for _, want := range []string{
		push + "planner:plan rollout ImagePushed > restarter:process rollout ImagePushed > restarter:kubernetes PATCH",
		push + "planner:plan delete ImagePushed > deleter:process delete ImagePushed > deleter:kubernetes DELETE",
		push + "planner:plan evict ImagePushed > deleter:process evict DisruptionBudget > deleter:kubernetes POST",
		push + "planner:plan evict ImagePushed > deleter:process evict ImagePushed > deleter:kubernetes POST",
		push + "planner:plan refresh Refreshed > watcher:record event > watcher:kubernetes POST",
	} {
		if !slices.Contains(paths, want) {
			t.Errorf("the trace lacks %s", want)
		}
	}
}

func TestStandbysTakeOverAndAFrozenPlannerStaysOut(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	f := s.launchFleet(nil, 1)
	standbys := []*rig.Process{s.serve(nil, f.nats, "planner"), s.serve(nil, f.nats, "watcher")}
	for _, standby := range standbys {
		s.must(standby.AwaitReady(t.Context()))
	}
	s.rule("maxConcurrent: 1")
	apps := s.deployAll(rig.App{Name: "a"}, rig.App{Name: "b"}, rig.App{Name: "c"})
	s.awaitOutput("standby", "status")

	f.planner.Signal(syscall.SIGSTOP)
	f.watcher.Kill()
	s.announce("v2", nil)
	s.awaitOutput("Refreshed", "log")
	f.planner.Signal(syscall.SIGCONT) // It wakes believing that it is in charge, with a push to decide.
	s.ship("v2", 0, "3 workloads ready")
	s.awaitOutput(`"state":"standby"`, "status", "-o", "json")
	s.awaitIdle()
	s.expectBuild("v2", apps...)
	s.expectWrites("patch a", "patch b", "patch c")
}

func TestWithNATSDownAPushGets503AndWorkResumesAfterwards(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	nats := s.launchNATS(nil)
	nats.Signal(syscall.SIGSTOP) // The services must also start without their bus.
	f := s.launchFleetOn(nats, nil, 1)
	web := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	refused := fmt.Sprintf(`{"image": %q, "digest": %q}`, s.image, someDigest)

	f.nats.Kill()
	for range 3 { // The first push may come before the gateway has noticed.
		status, body, err := s.sexton.Request(t.Context(), http.MethodPost, "/v1/images", nil, refused)
		if err != nil || status != http.StatusServiceUnavailable {
			t.Fatalf("got %d %s %v", status, body, err)
		}
	}
	status, _, err := s.sexton.Request(t.Context(), http.MethodGet, "/readyz", nil, "")
	if err != nil || status != http.StatusServiceUnavailable {
		t.Errorf("/readyz gave %d %v", status, err)
	}
	s.cli(1, "not connected to NATS", "status")

	s.restart(f.nats)
	s.ship("v2", 0, "1 workload ready")
	s.expectBuild("v2", web)
	s.expectStory("rollout web done ImagePushed", "refresh web done Refreshed")
}
