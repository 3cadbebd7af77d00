//go:build node && linux

package node_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const chartValues = `
image: {repository: "localhost:5000/sexton", tag: local}
grants:
  adoption: {owners: [pools.example.com], children: [pods]}
  finalizer: {owners: [stacks.example.com], inventory: [configmaps]}
  anchor: {anchors: true, owners: [widgets.example.com]}
  reap: {kinds: [configmaps], currentId: [leases.coordination.k8s.io]}
  expiry: {kinds: [widgets.example.com]}
watchSecrets: true
compat: [reloader]
`

const chartRules = `
{apiVersion: sexton.dev/v1alpha1, kind: AdoptionRule, metadata: {name: pools}, spec: {owner: {apiVersion: example.com/v1, kind: Pool}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: FinalizerRule, metadata: {name: stacks}, spec: {owner: {apiVersion: example.com/v1, kind: Stack},
  inventory: {path: .status.objects, kinds: [{apiVersion: v1, kind: ConfigMap}]}, propagationPolicy: Background}}
---
{apiVersion: sexton.dev/v1alpha1, kind: AnchorRule, metadata: {name: anchors}, spec: {mode: Enforce, grace: 0s,
  owner: {apiVersion: example.com/v1, kind: Widget, nameLabel: release}, anchor: {uidKey: uid}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: instances}, spec: {mode: Enforce, grace: 0s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {reaped: "yes"}}, kinds: [{apiVersion: v1, kind: ConfigMap}],
  instance: {key: instance, current: {leaseRef: {namespace: %[1]s, name: leader}}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ExpiryRule, metadata: {name: widgets}, spec: {mode: Enforce, kinds: [{apiVersion: example.com/v1, kind: Widget}]}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: new}}
`

// release is the chart in a namespace that enforces the restricted level. The client's site is where it has work.
type release struct {
	client
	home   site
	values string
	// server is the address of its Service, and token the generated one.
	server, token string
}

func newRelease(t *testing.T, name, values string, volumes int) *release {
	t.Helper()
	withImage(t)
	r := &release{values: chartValues + values}
	r.site, r.binary = bareSite(t, name+"-work")
	r.home, _ = bareSite(t, name)
	r.kubectl("", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
	for i := range volumes {
		dir, err := os.MkdirTemp("", "volume-")
		r.must(err)
		r.kubectl(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%d}, spec: {capacity: {storage: 8Gi}, accessModes: [ReadWriteOnce], local: {path: %s},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`, name, i, dir), "create", "-f", "-")
	}
	t.Cleanup(func() {
		if t.Failed() {
			for _, command := range []string{"get pods,pvc -o wide", "get events --field-selector type=Warning", "logs --prefix --tail 15 -l app.kubernetes.io/name=sexton"} {
				output, _ := machine.Cluster.Kubectl(context.Background(), "", strings.Fields("-n "+name+" "+command)...)
				t.Log(output)
			}
			_, _ = machine.Cluster.Helm(context.Background(), "", "uninstall", "sexton", "-n", name)
			r.removeCRDs()
		}
	})
	return r
}

func (r *release) helm(flags ...string) {
	r.Helper()
	_, err := machine.Cluster.Helm(r.Context(), r.values,
		append([]string{"upgrade", "--install", "sexton", checkout + "/deploy/chart", "-n", r.home.namespace, "--values", "-", "--wait", "--timeout", "4m"}, flags...)...)
	r.must(err)
}

func (r *release) secret(name, key string) string {
	r.Helper()
	return r.home.kubectl("", "get", "secret", name, "-o", fmt.Sprintf(`go-template={{index .data %q | base64decode}}`, key))
}

func (r *release) address(service string) string {
	r.Helper()
	return r.home.kubectl("", "get", "service", service, "-o", "jsonpath={.spec.clusterIP}:{.spec.ports[0].port}")
}

func (r *release) install() {
	r.Helper()
	r.helm()
	r.server, r.token = "http://"+r.address("sexton"), r.secret("sexton-api", "token")
	r.env = []string{"SEXTON_SERVER=" + r.server, "SEXTON_TOKEN=" + r.token}
	r.kubectl(fmt.Sprintf(chartRules, r.namespace), "apply", "-f", "-")
	r.await(1, "5 of 5 are ready", "doctor")
	// Three rules delete in every namespace, and an anchor may own kinds that are not granted. Nothing else is amiss.
	r.await(3, "covers every namespace", "doctor")
	r.await(1, "grants.contents", "doctor")
	r.await(4, "warning", "doctor")
}

func (r *release) create(apiVersion, kind, name, metadata, rest string) rig.Object {
	r.Helper()
	object, err := rig.Create(r.Context(), machine.Cluster, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, %s}, %s}", apiVersion, kind, r.namespace, name, metadata, rest))
	r.must(err)
	return object
}

func (r *release) doEveryJob() {
	r.Helper()
	pinned, evicted := r.deploy(rig.App{Name: "pinned", Refresh: "auto", Policy: corev1.PullIfNotPresent}), r.deploy(rig.App{Name: "evicted", Refresh: "evict"})
	r.run("notify", "--wait", r.push(pinned, "v2"), r.push(evicted, "v2"))
	r.awaitPrinted("v2", pinned, evicted)

	r.create("example.com/v1", "Pool", "pool", "", "spec: {selector: {pool: mine}}")
	r.create("v1", "Pod", "stray", "labels: {pool: mine}", "spec: {schedulerName: none, containers: [{name: app, image: app}]}")
	r.kubectl("", "wait", "pod/stray", "--for", "jsonpath={.metadata.ownerReferences[0].blockOwnerDeletion}=true")

	r.create("example.com/v1", "Stack", "gone", "", "status: {objects: ["+r.create("v1", "ConfigMap", "listed", "", "").Ref()+"]}")
	r.create("example.com/v1", "Stack", "staying", "", "status: {objects: ["+r.create("v1", "ConfigMap", "kept", "", "").Ref()+"]}")
	r.kubectl("", "wait", "stack/gone", "stack/staying", "--for", "jsonpath={.metadata.finalizers[0]}=sexton.dev/stacks")

	r.create("v1", "ConfigMap", "blue-anchor", "labels: {release: blue}", fmt.Sprintf("data: {uid: %q}", r.create("example.com/v1", "Widget", "blue", "", "").UID))
	r.create("v1", "ConfigMap", "former", `labels: {reaped: "yes", instance: old}`, "")
	r.create("v1", "ConfigMap", "current", `labels: {reaped: "yes", instance: new}`, "")
	r.kubectl("", "delete", "stack/gone", "widget/blue")
	r.kubectl("", "wait", "--for", "delete", "configmap/listed", "configmap/blue-anchor", "configmap/former")
	r.kubectl("", "get", "configmap/kept", "configmap/current")

	r.create("example.com/v1", "Widget", "brief", "annotations: {sexton.dev/ttl: 1s}", "")
	password := r.create("v1", "Secret", "password", "", "stringData: {A: one}")
	r.deploy(rig.App{Name: "reloaded", Edit: func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		meta.Annotations["reloader.stakater.com/auto"] = "true"
		template.Spec.Volumes = []corev1.Volume{{Name: "password", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: password.Name}}}}
	}})
	r.must(password.Patch(r.Context(), "{stringData: {A: two}}"))
	r.await(1, "ready on the changed Secret", "log", "-n", r.namespace)
	r.await(1, "Expired", "log", "-n", r.namespace)
}

// losesNothing makes changes while a budget blocks an eviction, and while leftovers and pushes keep coming.
func (r *release) losesNothing(change func()) {
	r.Helper()
	blocked := r.deploy(rig.App{Name: "blocked", Refresh: "evict"})
	r.kubectl("", "create", "pdb", "blocked", "--selector", "app=blocked", "--max-unavailable", "0")
	r.kubectl("", "wait", "pdb/blocked", "--for", "jsonpath={.status.observedGeneration}=1")
	r.run("notify", r.push(blocked, "v2"))
	r.await(1, "DisruptionBudget", "queue")

	var (
		leftovers int
		accepted  []string
	)
	ctx, stop := context.WithTimeout(r.Context(), 10*time.Minute)
	defer stop()
	var load errgroup.Group
	load.Go(func() error {
		for ; backoff.Sleep(ctx, 100*time.Millisecond); leftovers++ {
			if _, err := rig.Create(r.Context(), machine.Cluster, fmt.Sprintf(
				`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: leftover-%d, labels: {reaped: "yes", instance: old}}}`, r.namespace, leftovers)); err != nil {
				return err
			}
		}
		return nil
	})
	load.Go(func() error {
		for i := 0; backoff.Sleep(ctx, 200*time.Millisecond); i++ {
			if tag := fmt.Sprint("example.com/load:", i); r.post(tag) != "" {
				accepted = append(accepted, tag)
			}
		}
		return nil
	})
	change()
	stop()
	r.must(load.Wait())
	r.Logf("%d leftovers were made and %d pushes accepted meanwhile", leftovers, len(accepted))

	r.await(1, "DisruptionBudget", "queue")
	r.kubectl("", "delete", "pdb/blocked")
	r.awaitPrinted("v2", blocked)
	r.must(rig.Eventually(r.Context(), func() error {
		if left := r.kubectl("", "get", "configmaps", "-l", "instance=old", "-o", "name"); left != "" {
			return errors.New("these are left: " + left)
		}
		return nil
	}))
	r.await(1+leftovers, `"result":"done"`, "log", "--rule", "instances", "--limit", "0", "-o", "json")
	if leftovers == 0 || len(accepted) == 0 || slices.ContainsFunc(accepted, func(tag string) bool { return !strings.Contains(r.post(tag), `"repeat":true`) }) {
		r.Error("a push that was accepted is not known any more, or there was no load")
	}
}

// post announces a tag once, and returns the answer if that is a 200.
func (r *release) post(tag string) string {
	gateway := rig.Process{Address: strings.TrimPrefix(r.server, "http://")}
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	status, body, _ := gateway.Request(ctx, http.MethodPost, "/v1/images", http.Header{"Authorization": {"Bearer " + r.token}},
		fmt.Sprintf(`{"image": %q, "digest": "sha256:%064d"}`, tag, 1))
	if status != http.StatusOK {
		return ""
	}
	return body
}

// uninstall follows the docs.
func (r *release) uninstall() {
	r.Helper()
	_, err := machine.Cluster.Helm(r.Context(), "", "uninstall", "sexton", "-n", r.home.namespace, "--wait")
	r.must(err)
	r.home.kubectl("", "wait", "--for", "delete", "pods", "--all", "--timeout", "2m")
	r.kubectl("", "get", "finalizerrule/stacks")
	r.run("finalizers", "remove", "sexton.dev/stacks", "--all", "--kubeconfig", machine.Cluster.Kubeconfig)
	r.run("unpin", "--all", "-n", r.namespace, "--kubeconfig", machine.Cluster.Kubeconfig)
	r.removeCRDs()
	if left := r.kubectl("", "get", "stacks,deployments", "-o", "jsonpath={..finalizers}{..image}"); strings.Contains(left, "sexton.dev/") || strings.Contains(left, "@") {
		r.Errorf("this is left: %s", left)
	}
}

func (r *release) removeCRDs() {
	r.kubectl(r.binary.Run(context.Background(), nil, "crds").Stdout, "delete", "--ignore-not-found", "-f", "-")
}

func TestTheSmallShape(t *testing.T) {
	r := newRelease(t, "small", "", 1)
	r.install()
	r.doEveryJob()
	r.losesNothing(func() { r.helm("--set", "retention=8d") })
	if inPod := r.home.kubectl("", "exec", "deployment/sexton", "--", "sexton", "status"); !strings.Contains(inPod, "v0.0.0-test") {
		t.Errorf("in the pod, status says %s", inPod)
	}
	r.uninstall()
}

func TestTheDistributedShapeAndAnAgent(t *testing.T) {
	r := newRelease(t, "spread", "shape: distributed\nnats: {tlsSecret: bus-tls, caSecret: bus-tls}", 3)
	certificate, key, err := cert.GenerateSelfSignedCertKey(busName, nil, nil)
	r.must(err)
	tlsSecret := fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: bus-tls}, stringData: {tls.crt: %q, ca.crt: %[1]q, tls.key: %q}}", certificate, key)
	r.home.kubectl(tlsSecret, "create", "-f", "-")
	r.install()
	r.doEveryJob()
	r.checkTheBusIsGuarded(certificate)

	passwords := r.home.kubectl("", "get", "secrets", "sexton-api", "sexton-nats", "-o", "jsonpath={..data}")
	r.losesNothing(func() {
		r.values += "\npodAnnotations: {round: two}" // every pod is replaced, NATS's too
		r.helm("--set", "deleter.replicas=3")
		r.await(3, `"service":"deleter"`, "status", "-o", "json")
		r.helm()
		r.await(1, `"service":"deleter"`, "status", "-o", "json")
	})
	if r.home.kubectl("", "get", "secrets", "sexton-api", "sexton-nats", "-o", "jsonpath={..data}") != passwords {
		t.Error("the upgrade changed a secret")
	}
	r.addAgent(tlsSecret)
	r.uninstall()
}

const busName = "sexton-nats.spread.svc"

func (r *release) checkTheBusIsGuarded(certificate []byte) {
	r.Helper()
	roots, err := cert.NewPoolFromBytes(certificate)
	r.must(err)
	address, secure := r.address("sexton-nats"), nats.Secure(&tls.Config{RootCAs: roots, ServerName: busName})
	if _, err := nats.Connect(address, secure); !errors.Is(err, nats.ErrAuthorization) {
		r.Errorf("without credentials: %v", err)
	}
	conn, err := nats.Connect(address, secure, nats.UserInfo("gateway", r.secret("sexton-nats", "gateway")), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	r.must(err)
	defer conn.Close()
	if r.must(cmp.Or(conn.Publish("sexton.command.local.deleter.forged", nil), conn.Flush())); !errors.Is(conn.LastError(), nats.ErrPermissionViolation) {
		r.Errorf("the gateway's command got %v", conn.LastError())
	}
}

// addAgent has the same cluster join under a second name, since there is one kubelet.
func (r *release) addAgent(tlsSecret string) {
	r.Helper()
	servers := func() string {
		return r.home.kubectl("", "get", "pods", "-l", "app.kubernetes.io/component=nats", "-o", "jsonpath={..containerID}")
	}
	before := servers()
	r.helm("--set", "nats.agents={eu-1}")
	agent, _ := bareSite(r.T, "agent")
	create := []string{"create", "secret", "generic", "sexton-nats"}
	for _, service := range []string{"watcher", "deleter", "restarter", "adopter", "finalizer"} {
		create = append(create, "--from-literal", service+".eu-1="+r.secret("sexton-nats", service+".eu-1"))
	}
	agent.kubectl("", create...)
	agent.kubectl(tlsSecret, "create", "-f", "-")
	_, err := machine.Cluster.Helm(r.Context(), chartValues, "install", "sexton", checkout+"/deploy/chart", "-n", agent.namespace, "--values", "-", "--wait", "--set",
		"shape=agent,cluster=eu-1,crds.install=false,watcher.replicas=1,nats.url=tls://"+busName+":4222,nats.existingSecret=sexton-nats,nats.caSecret=bus-tls")
	r.must(err)
	r.await(5, "system:serviceaccount:agent:", "doctor", "--cluster", "eu-1")
	if servers() != before {
		r.Error("NATS was restarted for the agent")
	}
	_, err = machine.Cluster.Helm(r.Context(), "", "uninstall", "sexton", "-n", agent.namespace)
	r.must(err)
}
