package e2e_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// frontDoor is another address of the registry, which only Sexton uses. The scene's image is moved there.
type frontDoor struct {
	heads atomic.Int32
	hangs atomic.Bool
}

func (s *scene) frontDoor() *frontDoor {
	door := &frontDoor{}
	server := httptest.NewUnstartedServer(nil)
	host := server.Listener.Addr().String()
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.lab.Registry.Host})
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			door.heads.Add(1)
		}
		if door.hangs.Load() {
			<-r.Context().Done()
			return
		}
		r.URL.Path = strings.Replace(r.URL.Path, "/v2/"+s.ns, "/v2/"+strings.Replace(host, ":", "_", 1)+"/"+s.ns, 1)
		registry.ServeHTTP(w, r)
	})
	server.Start()
	s.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.image = host + "/" + s.ns + "/web:dev"
	s.push(s.image, "v1")
	return door
}

func (s *scene) awaitHeads(door *frontDoor, more int32) {
	s.Helper()
	want := door.heads.Load() + more
	s.eventually(func() error {
		if got := door.heads.Load(); got < want {
			return fmt.Errorf("%d of %d HEADs have come", got, want)
		}
		return nil
	})
}

func (s *scene) webhook(route, body string) {
	s.Helper()
	status, answer, err := s.sexton.Request(s.Context(), http.MethodPost, "/v1/webhooks/"+route, nil, body)
	if err != nil || status != http.StatusOK {
		s.Fatalf("the webhook got %d %s: %v", status, answer, err)
	}
}

func TestPushesWithoutADigestArePinnedOnceAndALateOneIsNotPinned(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	door := s.frontDoor()
	s.run(s.cluster.Kubeconfig)
	quay := fmt.Sprintf(`{"docker_url": %q, "updated_tags": ["dev"]}`, strings.TrimSuffix(s.image, ":dev"))
	s.deploy(rig.App{Name: "bystander"})
	s.webhook("quay", quay)
	s.awaitIdle()
	if door.heads.Load() > 0 {
		t.Error("the registry was asked about an image that nothing has opted in for")
	}

	web := s.deploy(rig.App{Name: "web", Refresh: "auto", Policy: corev1.PullIfNotPresent, Replicas: 2})
	s.awaitIdle()
	overtaken := s.push(s.image, "v2")
	s.push(s.image, "v3")
	for range 3 {
		s.webhook("quay", quay)
		s.awaitIdle()
	}
	s.cli(0, "1 workload ready", "notify", s.image, "--wait")
	s.cli(1, "TagMoved", "notify", s.image, "--digest", overtaken, "--wait")
	s.expectBuild("v3", web)
	s.expectWrites("patch web")
	s.expectStory("pin web done ImagePushed", "refresh web done Refreshed", "refresh web skipped TagMoved")
}

func TestTheTagIsCheckedAgainJustBeforeAPinAndDelaysNoOtherImageForLong(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	side := s.newImage("side")
	web := s.deploy(rig.App{Name: "web", Refresh: "pin", Edit: func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Name: "side", Image: side})
	}})
	s.cli(0, "", "pause")
	digest := s.ship("v2", 1, "Paused")
	s.cli(1, "Paused", "notify", side, "--digest", s.push(side, "v2"), "--wait")
	s.push(side, "v1")
	s.cli(0, "", "resume")
	s.awaitStory("pin web waiting TagMoved", "refresh web skipped TagMoved", "refresh web done Refreshed")
	s.expectBuild("v2", web)
	s.expectImages("deployment/web", s.image+"@"+digest, side)
	s.expectWrites("patch web")
}

func TestHangingRegistryKeepsNoPushFromBeingPinned(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	s.frontDoor().hangs.Store(true)
	s.run(s.cluster.Kubeconfig)
	web := s.deploy(rig.App{Name: "web", Refresh: "pin"})
	s.ship("v2", 0, "1 workload ready")
	s.expectBuild("v2", web)
	s.cli(1, "DigestUnknown … did not answer", "notify", s.image, "--wait")
}

func TestPollingFindsATagThatMovedWhileSextonWasDown(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	door := s.frontDoor()
	s.run(s.cluster.Kubeconfig)
	polled := func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) { meta.Annotations["sexton.dev/poll"] = "1s" }
	s.Cleanup(func() { // The Sextons of later tests would poll for these Deployments.
		_, _ = s.cluster.Kubectl(context.Background(), "", "-n", s.ns, "delete", "deployments", "--all")
	})
	apps := s.deployAll(
		rig.App{Name: "rolled", Refresh: "auto", Edit: polled},
		rig.App{Name: "pinned", Refresh: "pin", Edit: polled},
		rig.App{Name: "evicted", Refresh: "evict", Edit: polled},
	)
	s.awaitHeads(door, 2)
	s.awaitIdle()
	s.expectWrites()

	s.sexton.Kill()
	s.push(s.image, "v2")
	s.restart(s.sexton)
	s.awaitStory("refresh rolled done Refreshed", "refresh pinned done Refreshed", "refresh evicted done Refreshed")
	s.awaitHeads(door, 2)
	s.expectBuild("v2", apps...)
	s.expectWrites("patch rolled", "patch pinned", "evict evicted")
	if sender := s.entries("log", "-n", s.ns, "--limit", "1")[0].Sender; sender != "poll" {
		t.Errorf("the sender is %q", sender)
	}
}

func TestPollingByARuleTakesABaselineFirst(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	old := s.deploy(rig.App{Name: "old"})
	s.push(s.image, "v2")
	current := rig.App{Namespace: s.ns, Name: "current", Image: s.image}
	s.must(s.lab.Deploy(s.Context(), "v2", current))
	s.run(s.cluster.Kubeconfig)
	s.rule("poll: 1s")
	s.awaitStory("refresh old done Refreshed", "refresh current skipped AlreadyCurrent")
	s.expectBuild("v2", old, current)
	s.expectWrites("patch old")
}

func TestScopedTokensOverTLSLeaveNoTraceOfTheirSecrets(t *testing.T) {
	sharesCluster(t)
	s, dir := newScene(t), t.TempDir()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	s.must(err)
	files := map[string]string{"cert": string(certificate), "key": string(key), "tokens": fmt.Sprintf(`tokens:
  - {name: ci, token: s3cret-of-ci, scope: push, images: ["%s/%s/*"]}
  - {name: viewer, token: s3cret-of-viewer, scope: read}`, s.lab.Registry.Host, s.ns)}
	for name, text := range files {
		s.must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var (
		mu    sync.Mutex
		spans []byte
	)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		spans = append(spans, body...)
	}))
	t.Cleanup(collector.Close)
	s.sexton = s.launch([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL},
		"run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", dir+"/data",
		"--tokens-file", dir+"/tokens", "--tls-cert", dir+"/cert", "--tls-key", dir+"/key")
	as := func(who string, args ...string) rig.Output {
		env := []string{
			"SEXTON_SERVER=https://" + s.sexton.Address, "SEXTON_SERVER_CA=" + dir + "/cert", "SEXTON_TOKEN=s3cret-of-" + who + "\n",
		}
		return s.lab.Binary.Run(context.WithoutCancel(t.Context()), env, args...)
	}
	web := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	s.eventually(func() error {
		if output := as("viewer", "status", "-o", "json"); !strings.Contains(output.Stdout, `"ready":true`) {
			return fmt.Errorf("it is not ready: %s", output)
		}
		return nil
	})

	s.expect(as("ci", "notify", s.image, "--digest", s.push(s.image, "v2"), "--wait"), 0, "1 workload ready")
	s.expectBuild("v2", web)
	s.expect(as("ci", "notify", "example.com/other"), 1, `"ci" is not for`)
	s.expect(as("ci", "log"), 1, "needs read")
	s.expect(as("ci", "approve", "--rule", "any"), 1, "needs admin")
	s.expect(as("viewer", "pause"), 1, "needs admin")
	s.expect(as("nobody", "status"), 1, "missing or wrong")

	roots, err := cert.NewPoolFromBytes(certificate)
	s.must(err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	body, _ := json.Marshal(map[string]string{"name": strings.TrimSuffix(s.image, ":dev"), "tag": "other"})
	hook := "https://" + s.sexton.Address + "/v1/webhooks/native?token=s3cret-of-ci"
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, hook, bytes.NewReader(body))
	s.must(err)
	response, err := client.Do(request)
	s.must(err)
	s.must(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("the webhook got %s", response.Status)
	}

	ledger := s.expect(as("viewer", "log", "-n", s.ns, "-o", "json"), 0, `"sender":"ci"`).Stdout
	s.sexton.Drain()
	mu.Lock()
	defer mu.Unlock()
	all := ledger + s.sexton.Log() + string(spans)
	if strings.Contains(all, "s3cret") || !strings.Contains(string(spans), "/v1/webhooks/native") {
		t.Errorf("a secret has leaked, or the webhook has no span: %q", all)
	}
}
