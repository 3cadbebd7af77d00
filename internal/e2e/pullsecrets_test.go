package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// lockedDoor is another address of the registry, which wants a password and sends no digests. The scene's image is moved there.
func (s *scene) lockedDoor(password *atomic.Value) (host string) {
	server := httptest.NewUnstartedServer(nil)
	host = server.Listener.Addr().String()
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.lab.Registry.Host})
	registry.ModifyResponse = func(response *http.Response) error {
		response.Header.Del("Docker-Content-Digest")
		return nil
	}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, got, _ := r.BasicAuth(); got != password.Load() {
			w.Header().Set("WWW-Authenticate", `Basic realm="locked"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.URL.Path = strings.Replace(r.URL.Path, "/v2/"+s.ns, "/v2/"+strings.Replace(host, ":", "_", 1)+"/"+s.ns, 1)
		registry.ServeHTTP(w, r)
	})
	server.Start()
	s.Cleanup(server.Close)
	s.image = host + "/" + s.ns + "/web:dev"
	s.push(s.image, "v1")
	return host
}

func (s *scene) setPullSecret(host, password string) {
	s.Helper()
	s.kubectl(s.kubectl("", "create", "secret", "docker-registry", "pull", "--docker-server", host, "--docker-username", "ci",
		"--docker-password", password, "--dry-run=client", "-o", "json"), "apply", "-f", "-")
}

// serveAsInTheChart starts each service that a pin takes, with the chart's roles for it and its own user on the bus.
func (s *scene) serveAsInTheChart(values string) (planner *rig.Process) {
	s.Helper()
	manifests, err := s.render(values)
	s.must(err)
	roles := strings.Join(slices.DeleteFunc(strings.Split(manifests, "\n---\n"), func(document string) bool {
		return !strings.Contains(document, "rbac.authorization.k8s.io")
	}), "\n---\n")
	s.createAll(roles)
	s.Cleanup(func() { _, _ = s.cluster.Kubectl(context.Background(), roles, "delete", "-f", "-") })
	users := s.TempDir()
	for _, user := range bus.UsersFor("eu") {
		s.must(os.WriteFile(filepath.Join(users, user.Name()), []byte("of-"+user.Name()), 0o600))
	}
	nats := s.launch(nil, "serve", "nats", "--data-dir", s.TempDir(), "--nats-listen", "127.0.0.1:0", "--nats-users", users)
	serve := func(user string, flags ...string) *rig.Process {
		service, _, _ := strings.Cut(user, ".")
		kubeconfig, err := s.cluster.KubeconfigAs("system:serviceaccount:" + s.ns + ":sexton-" + service)
		s.must(err)
		flags = append(flags, "--cluster", "eu", "--kubeconfig", kubeconfig, "--nats-user", user)
		return s.serve([]string{"SEXTON_NATS_PASSWORD=of-" + user}, nats, service, flags...)
	}
	planner = serve("planner")
	s.sexton = serve("gateway")
	serve("watcher.eu", "--pull-secrets")
	serve("restarter.eu")
	s.awaitCluster("eu", true)
	return planner
}

func (s *scene) awaitMetric(process *rig.Process, want string) {
	s.Helper()
	s.eventually(func() error {
		_, metrics, err := process.Request(s.Context(), http.MethodGet, "/metrics", nil, "")
		if err == nil && !strings.Contains(metrics, want) {
			return fmt.Errorf("the metrics lack %s", want)
		}
		return err
	})
}

func TestEachNamespaceIsPolledWithItsOwnPullSecretsAndHearsOfItsOwnFailures(t *testing.T) {
	ownsCluster(t)
	s, other, ungranted := newScene(t), newScene(t), newScene(t)
	var password atomic.Value
	password.Store("first")
	host := s.lockedDoor(&password)
	var apps []rig.App
	for _, in := range []*scene{s, other, ungranted} {
		in.Cleanup(func() { // The Sextons of later tests would poll for these Deployments.
			_, _ = s.cluster.Kubectl(context.Background(), "", "-n", in.ns, "delete", "deployments", "--all")
		})
		edit := func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
			meta.Annotations["sexton.dev/poll"] = "1s"
			if in != s {
				template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}}
			}
		}
		apps = append(apps, rig.App{Namespace: in.ns, Name: "web", Refresh: "pin", Edit: edit})
	}
	s.setPullSecret(host, "first")
	s.kubectl("", "patch", "serviceaccount", "default", "-p", `{"imagePullSecrets": [{"name": "pull"}]}`)
	ungranted.setPullSecret(host, "first")
	apps = s.deployAll(apps...)
	planner := s.serveAsInTheChart(fmt.Sprintf(
		"{shape: distributed, registries: {usePullSecrets: true}, grants: {namespaces: [%s, %s]}}", s.ns, other.ns))
	other.sexton = s.sexton

	s.push(s.image, "v2")
	s.awaitStory("refresh web done Refreshed")
	s.awaitOutput("Problem in cluster eu: Deployment "+other.ns+"/web … pull does not exist … pull may not be read", "status")
	other.setPullSecret(host, "wrong")
	s.awaitOutput("PollFailed … 401 Unauthorized to the pull secret pull; renew", "why", "deployment/web", "-n", other.ns)
	s.cli(1, "registries … 401 Unauthorized … --pull-secrets … get secrets in "+ungranted.ns, "doctor")
	other.awaitEvent("web", "Warning PollFailed")
	s.awaitMetric(planner, `sexton_lookups_failing{cluster="eu",purpose="poll"} 2`)
	other.expectStory("lookUp web failed PollFailed")
	s.expectBuild("v1", apps[1:]...)
	draft := filepath.Join(t.TempDir(), "rule.yaml")
	s.must(os.WriteFile(draft, []byte(ruleYAML("RefreshRule", "draft", "{poll: 1s}")), 0o600))
	s.cli(0, "PollFailed … 401 Unauthorized", "plan", "-f", draft)

	// The restarter checks a pin with the pull secret too, though it may not read that.
	s.cli(0, "", "pause")
	s.push(s.image, "v3")
	s.awaitStory("refresh web held Paused")
	s.kubectl("", "annotate", "deployment/web", "sexton.dev/poll-")
	s.push(s.image, "v2")
	s.cli(0, "", "resume")
	s.awaitStory("pin web waiting TagMoved")
	s.expectBuild("v2", apps[0])

	other.setPullSecret(host, "first")
	other.awaitStory("lookUp web done LookUpRecovered", "refresh web done Refreshed")
	s.awaitMetric(planner, `sexton_lookups_failing{cluster="eu",purpose="poll"} 1`)
}

func TestTheChartGivesRegistryCredentialsOnlyToTheServicesThatUseThem(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	s.kubectl("", "label", "namespace", s.ns, "pod-security.kubernetes.io/warn=restricted")
	manifests, err := s.render(`{shape: distributed, registries: {usePullSecrets: true, cloud: [ecr, acr], caConfigMap: ca,
		serviceAccountAnnotations: {eks.amazonaws.com/role-arn: role}, podLabels: {team: registry},
		credentialsSecret: own, helpers: {volume: {persistentVolumeClaim: {claimName: helpers}}, path: bin}}}`)
	s.must(err)
	s.createAll(manifests, "--dry-run=server", "--validate=strict", "--warnings-as-errors")
	const logsIn = "planner restarter"
	for text, want := range map[string]string{
		`resources: ["secrets"]` + "\n" + `    verbs: ["get"]`: "watcher",
		`resources: ["secrets"]`:                               "watcher",
		`resources: ["serviceaccounts"]`:                       "watcher",
		"- --pull-secrets":                                     "watcher",
		"SSL_CERT_DIR":                                         logsIn + " watcher",
		"- --cloud-credentials=ecr,acr":                        logsIn,
		"eks.amazonaws.com/role-arn":                           logsIn,
		`azure.workload.identity/use: "true"`:                  logsIn,
		"team: registry":                                       logsIn,
		`"/usr/local/bin:/etc/sexton/helpers/bin"`:             logsIn,
	} {
		var got []string
		for document := range strings.SplitSeq(manifests, "\n---\n") {
			if strings.Contains(document, text) {
				_, rest, _ := strings.Cut(document, "app.kubernetes.io/component: ")
				got = append(got, strings.Fields(rest)[0])
			}
		}
		if strings.Join(sorted(got), " ") != want {
			t.Errorf("%s is in %q, want %s", text, got, want)
		}
	}
	for values, want := range map[string]string{
		"{cloud: [gcr]}":                         "registries/cloud",
		"{lookups: false, usePullSecrets: true}": "no use without registries.lookups",
		"{helpers: {volume: {emptyDir: {}}}}":    "needs registries.credentialsSecret",
	} {
		if output, err := s.render("registries: " + values); err == nil || !strings.Contains(output+err.Error(), want) {
			t.Errorf("with %s: %v", values, err)
		}
	}
	// This stands for `--reuse-values` from a release that did not have these values.
	_, err = s.render("registries: {usePullSecrets: null, cloud: null, serviceAccountAnnotations: null, podLabels: null, helpers: null}")
	s.must(err)
	s.expect(s.lab.Binary.Run(s.Context(), nil, "run", "--cloud-credentials", "ecr,gcr"), 2, `takes ecr, gar, acr, and not "gcr"`)
}
