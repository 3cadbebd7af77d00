package e2e_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestJFrogsNestedImageIsRefreshedAndNoBystander(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("debounce: 10ms")
	nested, bystander := s.newImage("team/tools/app"), s.newImage("app")
	apps := s.deployAll(rig.App{Name: "nested", Image: nested}, rig.App{Name: "bystander", Image: bystander})
	s.awaitIdle()

	s.webhook("jfrog", fmt.Sprintf(`{"domain": "docker", "event_type": "pushed", "jpd_origin": "http://%s",
		"data": {"repo_key": %q, "path": "team/tools/app/dev/manifest.json", "image_name": "app", "tag": "dev", "sha256": %q}}`,
		s.lab.Registry.Host, s.ns, strings.TrimPrefix(s.push(nested, "v2"), "sha256:")))
	s.awaitOutput("rollout", "log", "-n", s.ns)
	s.expectWrites("patch nested")
	s.awaitBuild("v2", apps[0])
}

func TestAPushReachesEveryNameOfItsRegistry(t *testing.T) {
	sharesCluster(t)
	s := running(t, "--registry-lookups=false")
	s.rule("debounce: 10ms")
	path := "/" + s.ns + "/web:dev"
	apps := []rig.App{
		{Name: "plain", Image: "docker.io" + path}, {Name: "direct", Image: "registry-1.docker.io" + path},
		{Name: "port", Image: "registry.hub.docker.com:443" + path}, {Name: "bystander", Image: "docker.io:5000" + path},
	}
	for _, app := range apps {
		s.push(app.Image, "v1")
	}
	apps = s.deployAll(apps...)
	s.awaitIdle()
	var digest string
	for _, app := range apps { // The simulated registry keeps each host's images apart.
		digest = s.push(app.Image, "v2")
	}
	s.cli(0, "3 workloads ready", "notify", "index.docker.io:443"+path, "--digest", digest, "--wait")
	s.expectBuild("v2", apps[:3]...)
	s.expectWrites("patch plain", "patch direct", "patch port")
}

func TestAWebhookOnTheWrongRouteIsRefusedAndLogged(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	for _, c := range []struct{ route, body, likely string }{
		{"registry", `{"type": "PUSH_ARTIFACT", "event_data": {"resources": [{"resource_url": "h.example.com/a/b:c"}]}}`, "harbor"},
		{"dockerhub", `{"events": [{"action": "push", "target": {"repository": "a", "tag": "b"}}]}`, "registry"},
	} {
		status, answer, err := s.sexton.Request(t.Context(), http.MethodPost, "/v1/webhooks/"+c.route, nil, c.body)
		s.must(err)
		advice := "send it to /v1/webhooks/" + c.likely
		if status != http.StatusBadRequest || !strings.Contains(answer, advice) || !strings.Contains(s.sexton.Log(), advice) {
			t.Errorf("%s's body on %s got %d %s", c.likely, c.route, status, answer)
		}
	}
}

func TestOnlyWhatGitOpsWouldMakeAgainIsKeptFromExpiry(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Enforce, namespaces: ['"+s.ns+"*'], kinds: [{apiVersion: v1, kind: Namespace}, "+
		"{apiVersion: v1, kind: ConfigMap}]}")
	const trackingID = "argocd.argoproj.io/tracking-id="
	// Each is applied as its tool would, and gets its marks and its ttl afterwards.
	expiring := func(kind, name, manager string, annotations ...string) {
		manifest := fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}}", kind, name)
		s.kubectl(manifest, "apply", "-f", "-", "--field-manager", manager)
		s.kubectl("", append([]string{"annotate", kind, name, "sexton.dev/ttl=1s"}, annotations...)...)
	}
	created, tracked := s.ns+"-created", s.ns+"-tracked"
	expiring("Namespace", tracked, "argocd-controller", trackingID+"shop:/Namespace:shop/"+tracked)
	expiring("ConfigMap", "applied", "argocd-controller")
	expiring("ConfigMap", "copy", "kubectl", trackingID+"shop:/ConfigMap:"+s.ns+"/applied")
	expiring("Namespace", created, "argocd-controller")

	want := map[string]string{created: "Expired", "copy": "Expired", tracked: "GitOpsManaged", "applied": "GitOpsManaged"}
	s.awaitValue("the last reasons", fmt.Sprint(want), func() string {
		reasons := map[string]string{}
		for _, entry := range s.entries("log", "--limit", "0") {
			if entry.Result != "waiting" {
				reasons[entry.Target.Name] = entry.Reason
			}
		}
		return fmt.Sprint(reasons)
	})
	s.kubectl("", "wait", "--for=delete", "namespace/"+created, "configmap/copy")
}

func TestAKubeconfigWithTheOIDCProviderWorks(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	// The API server trusts no issuer, so a proxy checks the token in its place.
	token := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(time.Hour).Unix())) + ".e30"
	apiServer := s.reverseProxy(s.cluster.Config)
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		apiServer.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	provider := &clientcmdapi.AuthProviderConfig{
		Name: "oidc", Config: map[string]string{"idp-issuer-url": front.URL, "client-id": "sexton", "id-token": token},
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	s.must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: front.URL, InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"u": {AuthProvider: provider}},
		Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "c", AuthInfo: "u"}},
		CurrentContext: "sandbox",
	}, kubeconfig))

	s.run(kubeconfig)
	s.awaitIdle()
}

func TestOpenTelemetrysSettingsNeverStopSexton(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	var exported atomic.Bool
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Content-Type") == "application/json" && strings.Contains(string(body), "platform-team") {
			exported.Store(true)
		}
	}))
	t.Cleanup(collector.Close)
	process, err := s.lab.Binary.RunOn(t.Context(), s.lab.Dir, s.cluster.Kubeconfig, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_TRACES_EXPORTER=OTLP,console,zipkin", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json",
		"OTEL_RESOURCE_ATTRIBUTES=owner=platform-team,", "OTEL_BSP_SCHEDULE_DELAY=50",
	})
	s.must(err)
	s.sexton = s.own(process)
	s.announce("v2", nil)
	s.awaitValue("exported, printed and warned of", "true true true", func() string {
		log := s.sexton.Log()
		return fmt.Sprint(exported.Load(), strings.Contains(log, `"Name":"store push"`), strings.Contains(log, "zipkin"))
	})
}
