//go:build node && linux

package node_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const (
	registryPassword = "s3cret-of-the-shop"
	// htpasswd has the bcrypt hash of that password.
	htpasswd = "ci:$2a$04$a2o5XwWtlQXUWfm2PXAtB.Tj19AxwuaSMq4l8bA7bdkUGVobtrYw6\n"
)

// recording collects what a Sexton lets out. It is safe for concurrent use.
type recording struct {
	mu   sync.Mutex
	text strings.Builder
}

func (r *recording) add(parts ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(&r.text, parts...)
}

func (r *recording) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// pushWithPassword copies a build to the registry that wants a password, and returns its digest.
func (s site) pushWithPassword(image, build string) (digest string) {
	s.Helper()
	digest, err := machine.Push(s.Context(), "staged/web:dev", build)
	s.must(err)
	from, fromErr := name.NewTag(machine.Registry + "/staged/web:dev")
	to, toErr := name.NewTag(image)
	s.must(errors.Join(fromErr, toErr))
	direct := remote.WithTransport(&http.Transport{DisableKeepAlives: true}) // The default one obeys proxy variables.
	content, err := remote.Image(from, direct)
	s.must(err)
	s.must(remote.Write(to, content, direct, remote.WithAuth(&authn.Basic{Username: "ci", Password: registryPassword})))
	return digest
}

// storedMessages returns every message of every stream.
func (s site) storedMessages(conn *nats.Conn) string {
	s.Helper()
	js, err := jetstream.New(conn)
	s.must(err)
	var all recording
	for info := range js.ListStreams(s.Context()).Info() {
		stream, err := js.Stream(s.Context(), info.Config.Name)
		s.must(err)
		for sequence := max(info.State.FirstSeq, 1); sequence <= info.State.LastSeq; sequence++ {
			if message, err := stream.GetMsg(s.Context(), sequence); !errors.Is(err, jetstream.ErrMsgNotFound) {
				s.must(err)
				all.add(message.Subject, message.Header, string(message.Data))
			}
		}
	}
	return all.String()
}

// expectNoPassword looks for the password as it is, and in base64 from each offset that it could have in a longer text.
func expectNoPassword(t *testing.T, place, text, mustHave string) {
	t.Helper()
	forms := []string{registryPassword}
	for offset := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(registryPassword[offset:offset+15])))
	}
	for _, form := range forms {
		if strings.Contains(text, form) {
			t.Errorf("%s has the password, as %s", place, form)
		}
	}
	if !strings.Contains(text, mustHave) {
		t.Errorf("%s lacks %q, so it has not been read in full", place, mustHave)
	}
}

func TestARegistryThatWantsAPasswordIsPolledWithTheWorkloadsPullSecret(t *testing.T) {
	var spans, traffic recording
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		spans.add(string(body))
	}))
	defer collector.Close()
	shop := newSite(t, "private", []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL},
		"--pull-secrets", "--nats-listen", "127.0.0.1:0", "--log-level", "debug")
	stranger, _ := bareSite(t, "stranger")
	conn, err := nats.Connect(shop.sexton.NATS)
	shop.must(err)
	defer conn.Close()
	_, err = conn.Subscribe(">", func(message *nats.Msg) { traffic.add(message.Subject, message.Header, string(message.Data)) })
	shop.must(err)

	users := filepath.Join(t.TempDir(), "htpasswd")
	shop.must(os.WriteFile(users, []byte(htpasswd), 0o600))
	locked, registry, err := machine.WithRegistry(t.Context(), fmt.Sprintf("auth: {htpasswd: {realm: locked, path: %q}}", users))
	shop.must(err)
	defer registry.Stop()
	image := locked.Registry + "/private/web:dev"
	shop.pushWithPassword(image, "v1")
	// The two Secrets have one name, and only the shop's has the right password.
	deploy := func(s site, password string) rig.App {
		s.kubectl("", "create", "secret", "docker-registry", "pull",
			"--docker-server", locked.Registry, "--docker-username", "ci", "--docker-password", password)
		app := rig.App{Namespace: s.namespace, Name: "web", Image: image, Policy: corev1.PullIfNotPresent, Refresh: "auto"}
		app.Edit = func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
			meta.Annotations["sexton.dev/poll"] = "1s"
			template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}}
		}
		s.must(app.Create(t.Context(), machine.Cluster.Client))
		return app
	}
	web := deploy(shop.site, registryPassword)
	shop.awaitPrinted("v1", web)
	deploy(stranger, "a-guess")
	shop.await(1, "PollFailed", "log", "-n", stranger.namespace)

	digest := shop.pushWithPassword(image, "v2")
	shop.awaitPrinted("v2", web)
	shop.await(1, "Refreshed", "log", "-n", shop.namespace)
	why := shop.run("why", "deployment/web", "-n", stranger.namespace)
	generation := stranger.kubectl("", "get", "deployment/web", "-o", "jsonpath={.metadata.generation}")
	knowsDigest := strings.Contains(why+stranger.kubectl("", "get", "deployments,events", "-o", "yaml"), digest[:19])
	if generation != "1" || knowsDigest || !strings.Contains(why, "401 Unauthorized to the pull secret pull") {
		t.Errorf("the other namespace's workload is at generation %s, and why says: %s", generation, why)
	}

	expectNoPassword(t, "a stream", shop.storedMessages(conn), "the pull secret pull")
	expectNoPassword(t, "an Event", shop.kubectl("", "get", "events", "--all-namespaces", "-o", "yaml"), "PollFailed")
	shop.sexton.Drain()
	expectNoPassword(t, "the bus", traffic.String(), "sexton.query.registry.")
	expectNoPassword(t, "the log", shop.sexton.Log(), "cannot look a tag up")
	expectNoPassword(t, "a span", spans.String(), "process pin")
}

const helperVolume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: helpers}, spec: {storageClassName: helpers,
  capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], local: {path: %s},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: helpers}, spec: {storageClassName: helpers,
  accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Gi}}}}`

// lockedForPods serves the node's registry at the node's own address, which pods can reach, and wants a password there.
func (s site) lockedForPods() (host string) {
	s.Helper()
	address := s.kubectl("", "get", "node", machine.Name, "-o", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", address+":0")
	s.must(err)
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: machine.Registry})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="locked"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, r)
	}))
	s.must(server.Listener.Close())
	server.Listener = listener
	server.Start()
	s.Cleanup(server.Close)
	return listener.Addr().String()
}

func TestACredentialHelperRunsInTheChart(t *testing.T) {
	r := newRelease(t, "helped",
		"registries: {credentialsSecret: own, helpers: {volume: {persistentVolumeClaim: {claimName: helpers}}, path: bin}}", 1)
	dir, err := os.MkdirTemp("", "helpers-")
	r.must(err)
	sh(t, "CGO_ENABLED=0 go build -tags=node -buildvcs=false -o "+dir+"/bin/docker-credential-slow ./internal/e2e/node/credentialhelper")
	r.home.kubectl(fmt.Sprintf(helperVolume, dir), "create", "-f", "-")
	host := r.lockedForPods()
	r.home.kubectl("", "create", "secret", "generic", "own", "--type", string(corev1.SecretTypeDockerConfigJson),
		fmt.Sprintf(`--from-literal=.dockerconfigjson={"credHelpers": {%q: "slow"}}`, host))
	r.helm()
	r.env = []string{"SEXTON_SERVER=http://" + r.address("sexton"), "SEXTON_TOKEN=" + r.secret("sexton-api", "token")}

	// Only Sexton asks this host. The workload has no pods, and its pin shows what the look-up has found.
	digest, err := machine.Push(t.Context(), "helped/web:dev", "v1")
	r.must(err)
	image := host + "/helped/web:dev"
	r.kubectl("", "create", "deployment", "web", "--image", image, "--replicas", "0")
	r.kubectl("", "annotate", "deployment/web", "sexton.dev/refresh=pin")
	r.await(1, "NextPush", "why", "deployment/web", "-n", r.namespace)
	r.run("notify", image)
	r.await(1, "ImagePushed", "log", "-n", r.namespace)
	if template := r.kubectl("", "get", "deployment/web", "-o", "jsonpath={.spec.template}"); !strings.Contains(template, digest) {
		t.Errorf("the template lacks %s: %s", digest, template)
	}
	_, err = machine.Cluster.Helm(t.Context(), "", "uninstall", "sexton", "-n", r.home.namespace, "--wait")
	r.must(err)
	r.removeCRDs()
}
