//go:build node && linux

package node_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-dev/sexton/internal/e2e/node"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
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

const notifierValues = "notifier: {channelsSecret: channels, consoleURL: 'https://sexton.example.com'}\n"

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
{apiVersion: sexton.dev/v1alpha1, kind: ExpiryRule, metadata: {name: widgets}, spec: {mode: Enforce,
  kinds: [{apiVersion: example.com/v1, kind: Widget}]}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: new}}
`

const localVolume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%d}, spec: {
  capacity: {storage: 8Gi}, accessModes: [ReadWriteOnce], local: {path: %s},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`

// release is the chart, installed in a namespace that enforces the restricted level of pod security. That namespace is its
// home, and the client's namespace is where it has work.
type release struct {
	client
	home   site
	values string
	// server is the address of its Service, and token the generated one.
	server, token string
	receiver      *rig.Receiver
}

func newRelease(t *testing.T, name, values string, volumes int) *release {
	t.Helper()
	withImage(t)
	r := &release{values: chartValues + notifierValues + values}
	r.site, r.binary = bareSite(t, name+"-work")
	r.home, _ = bareSite(t, name)
	r.kubectl("", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
	r.receiver = r.startReceiver(node.Address)
	channels := "channels: [{name: all, url: '" + r.receiver.URL + "/all', events: [done], namespaces: ['*']}]"
	r.home.kubectl("", "create", "secret", "generic", "channels", "--from-literal", "channels.yaml="+channels)
	for i := range volumes {
		dir, err := os.MkdirTemp("", "volume-")
		r.must(err)
		r.kubectl(fmt.Sprintf(localVolume, name, i, dir), "create", "-f", "-")
	}
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		for _, command := range []string{
			"get pods,pvc -o wide",
			"get events --field-selector type=Warning",
			"logs --prefix --tail 15 -l app.kubernetes.io/name=sexton",
		} {
			output, _ := machine.Cluster.Kubectl(context.Background(), "", strings.Fields("-n "+name+" "+command)...)
			t.Log(output)
		}
		_, _ = machine.Cluster.Helm(context.Background(), "", "uninstall", "sexton", "-n", name)
		r.removeCRDs()
	})
	return r
}

func (r *release) helm(flags ...string) {
	r.Helper()
	upgrade := []string{
		"upgrade", "--install", "sexton", checkout + "/deploy/chart", "-n", r.home.namespace, "--values", "-", "--wait", "--timeout", "4m",
	}
	_, err := machine.Cluster.Helm(r.Context(), r.values, append(upgrade, flags...)...)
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

// connect points the client at the release's gateway.
func (r *release) connect() {
	r.Helper()
	r.server = "http://" + r.address("sexton")
	r.token = r.secret("sexton-api", "token")
	r.env = []string{"SEXTON_SERVER=" + r.server, "SEXTON_TOKEN=" + r.token}
}

func (r *release) install() {
	r.Helper()
	r.helm()
	r.connect()
	r.kubectl(fmt.Sprintf(chartRules, r.namespace), "apply", "-f", "-")
	r.await(1, "5 of 5 are ready", "doctor")
	// Three rules delete in every namespace, and an anchor may own kinds that are not granted. Nothing else is amiss.
	r.await(3, "covers every namespace", "doctor")
	r.await(1, "grants.contents", "doctor")
	r.await(4, "warning", "doctor")
}

func (r *release) create(apiVersion, kind, name, metadata, rest string) rig.Object {
	r.Helper()
	const manifest = "{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, %s}, %s}"
	object, err := rig.Create(r.Context(), machine.Cluster, fmt.Sprintf(manifest, apiVersion, kind, r.namespace, name, metadata, rest))
	r.must(err)
	return object
}

// uninstall removes Sexton by the steps in the docs, and checks that no finalizer and no pin is left.
func (r *release) uninstall() {
	r.Helper()
	_, err := machine.Cluster.Helm(r.Context(), "", "uninstall", "sexton", "-n", r.home.namespace, "--wait")
	r.must(err)
	r.home.kubectl("", "wait", "--for", "delete", "pods", "--all", "--timeout", "2m")
	r.kubectl("", "get", "finalizerrule/stacks")
	r.run("finalizers", "remove", "sexton.dev/stacks", "--all", "--kubeconfig", machine.Cluster.Kubeconfig)
	r.run("unpin", "--all", "-n", r.namespace, "--kubeconfig", machine.Cluster.Kubeconfig)
	r.removeCRDs()
	left := r.kubectl("", "get", "stacks,deployments", "-o", "jsonpath={..finalizers}{..image}")
	if strings.Contains(left, "sexton.dev/") || strings.Contains(left, "@") {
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
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: bus-tls}, stringData: {tls.crt: %q, ca.crt: %[1]q, tls.key: %q}}"
	tlsSecret := fmt.Sprintf(secret, certificate, key)
	r.home.kubectl(tlsSecret, "create", "-f", "-")
	r.install()
	r.doEveryJob()
	r.checkTheBusIsGuarded(certificate)

	passwords := r.home.kubectl("", "get", "secrets", "sexton-api", "sexton-nats", "-o", "jsonpath={..data}")
	r.losesNothing(func() {
		r.values += "\npodAnnotations: {round: two}" // This replaces every pod, those of NATS too.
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
	address := r.address("sexton-nats")
	secure := nats.Secure(&tls.Config{RootCAs: roots, ServerName: busName})
	if _, err := nats.Connect(address, secure); !errors.Is(err, nats.ErrAuthorization) {
		r.Errorf("without credentials: %v", err)
	}
	gateway := nats.UserInfo("gateway", r.secret("sexton-nats", "gateway"))
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn, err := nats.Connect(address, secure, gateway, quiet)
	r.must(err)
	defer conn.Close()
	r.must(conn.Publish("sexton.command.local.deleter.forged", nil))
	r.must(conn.Flush())
	if !errors.Is(conn.LastError(), nats.ErrPermissionViolation) {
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
	const settings = "shape=agent,cluster=eu-1,crds.install=false,watcher.replicas=1," +
		"nats.url=tls://" + busName + ":4222,nats.existingSecret=sexton-nats,nats.caSecret=bus-tls"
	_, err := machine.Cluster.Helm(r.Context(), chartValues,
		"install", "sexton", checkout+"/deploy/chart", "-n", agent.namespace, "--values", "-", "--wait", "--set", settings)
	r.must(err)
	r.await(5, "system:serviceaccount:agent:", "doctor", "--cluster", "eu-1")
	if servers() != before {
		r.Error("NATS was restarted for the agent")
	}
	_, err = machine.Cluster.Helm(r.Context(), "", "uninstall", "sexton", "-n", agent.namespace)
	r.must(err)
}
