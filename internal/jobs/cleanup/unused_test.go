package cleanup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	configMap = "ConfigMap"
	secret    = "Secret"
	claim     = "PersistentVolumeClaim"
	account   = "ServiceAccount"
	service   = "Service"
)

// podSpecs holds each way in which a pod can use an object that is called x.
var podSpecs = []struct{ kind, spec string }{
	{configMap, "volumes: [{configMap: {name: x, optional: true}}]"},
	{configMap, "volumes: [{name: kube-api-access-abcde, projected: {sources: [{configMap: {name: x}}]}}]"},
	{configMap, "containers: [{env: [{valueFrom: {configMapKeyRef: {name: x}}}]}]"},
	{configMap, "initContainers: [{envFrom: [{configMapRef: {name: x}}]}]"},
	{configMap, "ephemeralContainers: [{envFrom: [{configMapRef: {name: x}}]}]"},
	{secret, "volumes: [{secret: {secretName: x}}]"},
	{secret, "volumes: [{projected: {sources: [{secret: {name: x}}]}}]"},
	{secret, "initContainers: [{env: [{valueFrom: {secretKeyRef: {name: x}}}]}]"},
	{secret, "containers: [{envFrom: [{secretRef: {name: x}}]}]"},
	{secret, "imagePullSecrets: [{name: x}]"},
	{secret, "volumes: [{csi: {nodePublishSecretRef: {name: x}}}]"},
	{secret, "volumes: [{azureFile: {secretName: x}}]"},
	{secret, "volumes: [{cephfs: {secretRef: {name: x}}}]"},
	{secret, "volumes: [{cinder: {secretRef: {name: x}}}]"},
	{secret, "volumes: [{flexVolume: {secretRef: {name: x}}}]"},
	{secret, "volumes: [{iscsi: {secretRef: {name: x}}}]"},
	{secret, "volumes: [{rbd: {secretRef: {name: x}}}]"},
	{secret, "volumes: [{scaleIO: {secretRef: {name: x}}}]"},
	{secret, "volumes: [{storageos: {secretRef: {name: x}}}]"},
	{claim, "volumes: [{persistentVolumeClaim: {claimName: x}}]"},
	{claim, "volumes: [{ephemeral: {volumeClaimTemplate: {spec: {dataSource: {kind: PersistentVolumeClaim, name: x}}}}}]"},
	{account, "serviceAccountName: x"},
	{account, "serviceAccount: x"},
	{service, "subdomain: x"},
}

const ofDeployment = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: d, uid: d, controller: true}]}, "

// templates holds where each kind has a pod template.
var templates = map[string]string{
	"Pod":                   "%s",
	"Deployment":            "spec: {replicas: 0, template: {%s}}",
	"ReplicaSet":            ofDeployment + "spec: {template: {%s}}",
	"StatefulSet":           "spec: {template: {%s}}",
	"DaemonSet":             "spec: {template: {%s}}",
	"Job":                   "spec: {template: {%s}}",
	"CronJob":               "spec: {jobTemplate: {spec: {template: {%s}}}}",
	"ReplicationController": "spec: {template: {%s}}",
	"ControllerRevision":    "data: {spec: {template: {$patch: replace, %s}}}",
}

// expectUse demands that an object is kept while another exists, by the planner and by the deleter, and goes after that.
func expectUse(t *testing.T, kind, name, userKind, user string) {
	t.Helper()
	w := newWorld(t, kind, `unused: true, for: 0s, when: "object.metadata.name == '`+name+`'"`) // The world has empty namespaces.
	target := w.put(kind, name, map[string]string{service: "spec: {selector: {app: web, tier: front}}"}[kind])
	command := w.Commands()[0]
	if !w.isBorneOut(command) {
		t.Fatalf("the deleter keeps an unused %s", kind)
	}
	w.put(userKind, "user", user)
	if why := w.why(target); w.isBorneOut(command) || !strings.Contains(why, "in use by "+userKind) {
		t.Errorf("a %s with {%s} does not keep a %s: %s", userKind, user, kind, why)
	}
	w.remove(userKind, "user")
	w.Pass(time.Minute)
	w.Expect("delete " + name)
}

func TestEveryReferenceOfEveryTemplateKeepsItsObject(t *testing.T) {
	for kind, template := range templates {
		for _, use := range podSpecs {
			expectUse(t, use.kind, "x", kind, fmt.Sprintf(template, "spec: {"+use.spec+"}"))
		}
		expectUse(t, service, "x", kind, fmt.Sprintf(template, "metadata: {labels: {app: web, tier: front, more: a}}"))
	}
}

func TestOtherReferencesKeepTheirObjects(t *testing.T) {
	for _, use := range []struct{ kind, name, userKind, user string }{
		{secret, "x", account, "secrets: [{name: x}]"},
		{secret, "x", account, "imagePullSecrets: [{name: x}]"},
		{secret, "x", "Ingress", "spec: {tls: [{secretName: x}]}"},
		{service, "x", "Ingress", "spec: {defaultBackend: {service: {name: x}}}"},
		{service, "x", "Ingress", "spec: {rules: [{host: a}, {http: {paths: [{backend: {service: {name: x}}}]}}]}"},
		{service, "x", "StatefulSet", "spec: {serviceName: x}"},
		{claim, "data-user-12", "StatefulSet", "spec: {replicas: 1, volumeClaimTemplates: [{metadata: {name: data}}]}"},
		{claim, "x", "StatefulSet", "spec: {volumeClaimTemplates: [{spec: {dataSourceRef: {kind: PersistentVolumeClaim, name: x}}}]}"},
		{account, "x", "RoleBinding", "subjects: [{kind: ServiceAccount, name: x}]"},
		{account, "x", "RoleBinding", "metadata: {namespace: b}, subjects: [{kind: ServiceAccount, name: x, namespace: a}]"},
		{account, "x", "ClusterRoleBinding", "subjects: [{kind: User, name: 'system:serviceaccount:a:x'}]"},
		{configMap, "x", "Deployment", "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: x, uid: u}]}"},
		{configMap, "x", "Job", "spec: {template: {spec: {containers: malformed}}}"},
		{configMap, "x", "Pod", "spec: {containers: [" + manyContainers() + "]}"},
		{"Namespace", "x", "Pod", "metadata: {namespace: x}"},
		{"Namespace", "x", "CronJob", "metadata: {namespace: x}"},
		{"Namespace", "x", claim, "metadata: {namespace: x}"},
	} {
		expectUse(t, use.kind, use.name, use.userKind, use.user)
	}
}

func TestAStatefulSetAtZeroReplicasKeepsTheServiceOfOneOfItsPods(t *testing.T) {
	w := newWorld(t, service, "unused: true, for: 0s")
	w.put("StatefulSet", "db", "spec: {replicas: 0, template: {metadata: {labels: {app: db}}}}")
	w.put(service, "db-0", "spec: {selector: {app: db, statefulset.kubernetes.io/pod-name: db-0}}")
	w.put(service, "db-1", "spec: {selector: {app: db, apps.kubernetes.io/pod-index: '1'}}")
	w.put(service, "gone-0", "spec: {selector: {app: gone, statefulset.kubernetes.io/pod-name: gone-0}}")
	w.Expect("delete gone-0")
}

func TestAnEmptyNamespaceThatOwnsSomethingElsewhereIsInUse(t *testing.T) {
	for _, kind := range []string{"Namespace", "Deployment"} {
		w := newWorld(t, "Namespace", `unused: true, for: 0s, when: "object.metadata.name == 'x'"`)
		w.put(kind, "child", "metadata: {ownerReferences: [{apiVersion: v1, kind: Namespace, name: x, uid: u}]}")
		if why := w.why(w.put("Namespace", "x", "")); !strings.Contains(why, "in use by "+kind) {
			t.Error(why)
		}
		w.Expect()
	}
}

// manyContainers returns more than a fact holds, of which none names x.
func manyContainers() (list string) {
	for i := range 101 {
		list += fmt.Sprintf("{envFrom: [{configMapRef: {name: other-%d}}]},", i)
	}
	return list
}

func TestWhatOnlyLooksLikeAReferenceKeepsNothing(t *testing.T) {
	for _, use := range []struct{ kind, name, userKind, user string }{
		{configMap, "x", "Pod", "spec: {volumes: [{secret: {secretName: x}}]}"},
		{configMap, "x", "Pod", "metadata: {namespace: b}, spec: {volumes: [{configMap: {name: x}}]}"},
		{configMap, "x", "ControllerRevision", "data: {spec: {template: [of, another, shape]}}"},
		{claim, "data-user-old", "StatefulSet", "spec: {volumeClaimTemplates: [{metadata: {name: data}}]}"},
		{account, "x", "RoleBinding", "metadata: {namespace: b}, subjects: [{kind: ServiceAccount, name: x}, {kind: User, name: x}]"},
		{service, "x", "Pod", "metadata: {labels: {app: web, tier: back}}"},
		{service, "x", "Pod", "metadata: {namespace: b, labels: {app: web, tier: front}}"},
	} {
		w := newWorld(t, use.kind, "unused: true, for: 0s")
		w.put(use.userKind, "user", use.user)
		w.put(use.kind, use.name, map[string]string{service: "spec: {selector: {app: web, tier: front}}"}[use.kind])
		w.Expect("delete " + use.name)
		if !w.isBorneOut(w.Commands()[0]) {
			t.Errorf("the deleter keeps a %s for a %s with {%s}", use.kind, use.userKind, use.user)
		}
	}
}

func TestSomeObjectsAreInUseByTheirNature(t *testing.T) {
	for _, object := range []struct{ kind, name, members, want string }{
		{configMap, "kube-root-ca.crt", "", "Kubernetes keeps it"},
		{configMap, "aws-auth", "metadata: {namespace: kube-system}", "Kubernetes keeps it"},
		{configMap, "x", "metadata: {ownerReferences: [{apiVersion: a/v1, kind: Pool, name: p, uid: u}]}", "it belongs to Pool p"},
		{configMap, "x", "metadata: {annotations: {control-plane.alpha.kubernetes.io/leader: a}}", "lock"},
		{configMap, "x", "metadata: {labels: {owner: helm}}", "Helm's record"},
		{configMap, "x", "metadata: {annotations: {meta.helm.sh/release-name: a}}", "part of a Helm release"},
		{configMap, "x", "metadata: {labels: {grafana_dashboard: '1'}}", "Grafana"},
		{configMap, "istio-ca-root-cert", "", "Istio"},
		{secret, "x", "type: helm.sh/release.v1", "Helm's record"},
		{secret, "x", "type: kubernetes.io/service-account-token", "Kubernetes keeps it"},
		{secret, "x", "metadata: {labels: {argocd.argoproj.io/secret-type: cluster}}", "Argo"},
		{secret, "x", "metadata: {annotations: {replicator.v1.mittwald.de/replicate-to: b}}", "copies it elsewhere"},
		{service, "x", "spec: {selector: {statefulset.kubernetes.io/pod-name: db-0}}", "one pod of a workload"},
		{account, "default", "", "Kubernetes keeps it"},
		{service, "x", "spec: {}", "does not go by a selector"},
		{service, "x", "spec: {type: ExternalName, selector: {a: b}}", "does not go by a selector"},
		{"Namespace", "default", "", "Kubernetes keeps it"},
	} {
		w := newWorld(t, object.kind, "unused: true, for: 0s")
		why := w.why(w.put(object.kind, object.name, object.members))
		if !strings.Contains(why, "InUse") || !strings.Contains(why, object.want) {
			t.Errorf("%s %s: %s", object.kind, object.name, why)
		}
	}
}

func TestWhatAnotherRuleReadsIsInUse(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 0s")
	reader := w.Rule(reap.RuleKind, "old", `{mode: DryRun, namespaces: [a], selector: {matchLabels: {a: b}},
		kinds: [{apiVersion: v1, kind: Pod}], instance: {key: id, current: {configMapKeyRef: {namespace: a, name: current, key: id}}}}`)
	current := w.factOf(w.store(configMap, "current", ""))
	current.Fields = map[string]*pb.Field{reap.Compile(reader).Current.Key: {Text: "1"}}
	w.Put(current)
	w.Expect()
	if why := w.why(current); !strings.Contains(why, "in use by ReapRule/old") {
		t.Error(why)
	}
}

const reading = "spec: {volumes: [{configMap: {name: x}}]}"

func TestForCountsOnlyAnUnbrokenStretch(t *testing.T) {
	for name, test := range map[string]struct {
		interrupt func(*world)
		restarts  bool
	}{
		"a failover": {interrupt: func(w *world) { w.Failover() }},
		"an edit of the mode": {interrupt: func(w *world) {
			w.Edit(w.rule, strings.Replace(ruleSpec(configMap, "unused: true, for: 1h"), "Enforce", "DryRun", 1))
			w.Settle()
			w.Edit(w.rule, ruleSpec(configMap, "unused: true, for: 1h"))
		}},
		"an edit of the object":   {interrupt: func(w *world) { w.put(configMap, "x", "metadata: {labels: {a: b}}") }},
		"another object's ending": {interrupt: func(w *world) { w.flicker(usage.Key(configMap, "a", "y")) }},
		"a pod that the planner saw": {restarts: true, interrupt: func(w *world) {
			w.put("Pod", "user", reading)
			w.Settle()
			w.remove("Pod", "user")
		}},
		"a pod that it did not see": {restarts: true, interrupt: func(w *world) { w.flicker(usage.Key(configMap, "a", "x")) }},
		"a pod while no planner ran": {restarts: true, interrupt: func(w *world) {
			w.Stop()
			w.flicker(usage.Key(configMap, "a", "x"))
			w.Failover()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, configMap, "unused: true, for: 1h")
			w.flicker(usage.Key(configMap, "a", "x"))
			w.put(configMap, "x", "")
			w.Pass(40 * time.Minute)
			test.interrupt(w)
			w.Pass(19 * time.Minute)
			w.Expect()
			if test.restarts {
				w.Pass(39 * time.Minute)
				w.Expect()
			}
			w.Pass(3 * time.Minute)
			w.Expect("delete x")
		})
	}
}

func TestAPlannerThatKnowsOfFewerBreaksDoesNotStartForAgain(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 1h")
	w.flicker(usage.Key(configMap, "a", "x"))
	w.put(configMap, "x", "")
	w.Pass(50 * time.Minute)
	log := w.Log()
	for _, record := range log {
		if removal, isRemoval := record.(*pb.Removed); isRemoval {
			removal.Ended = nil // The removal has expired from the state.
		}
	}
	w.FailoverReading(log)
	w.Pass(12 * time.Minute)
	w.Expect("delete x")
}

func TestAnUnseenPodThatAServiceSelectedIsABreak(t *testing.T) {
	w := newWorld(t, service, "unused: true, for: 1h")
	w.put(service, "x", "spec: {selector: {app: x}}")
	w.put(service, "y", "spec: {selector: {app: z}}")
	w.Pass(50 * time.Minute)
	w.flicker(usage.LabelsKey("a", map[string]string{"app": "x", "more": "a"}))
	w.Pass(20 * time.Minute)
	w.Expect("delete y")
}

func TestAConditionThatWasFalseUnseenIsABreak(t *testing.T) {
	w := newWorld(t, configMap, "when: has(object.data), for: 1h")
	fact := w.put(configMap, "x", "data: {}")
	w.Pass(50 * time.Minute)
	for key := range fact.GetFields() {
		fact.Ended = map[string]*timestamppb.Timestamp{key: timestamppb.New(w.Now)}
	}
	w.Put(fact)
	w.Pass(59 * time.Minute)
	w.Expect()
	w.Pass(time.Minute)
	w.Expect("delete x")
}

func TestAChangeTouchesOnlyWhatItsReferencesName(t *testing.T) {
	for _, kind := range []string{configMap, service} {
		w := newWorld(t, kind, "unused: true, for: 1h")
		for i := range 200 {
			w.put(kind, fmt.Sprint("x", i), fmt.Sprintf("spec: {selector: {app: x%d, tier: front}}", i))
		}
		touchedBy := func(pod string) (ids []string) {
			cleanup.Job().Policy.Affected(w.View(), w.factOf(w.store("Pod", "user", pod)), func(id string) { ids = append(ids, id) })
			w.put("Pod", "user", pod)
			return slices.Compact(slices.Sorted(slices.Values(ids)))
		}
		const pod = "metadata: {labels: {app: %[1]s, tier: front}}, spec: {volumes: [{configMap: {name: %[1]s}}]}, status: {phase: %s}"
		for _, step := range []struct {
			name, phase string
			want        int
		}{{"x1", "Pending", 1}, {"x1", "Running", 0}, {"x2", "Running", 2}} {
			if ids := touchedBy(fmt.Sprintf(pod, step.name, step.phase)); len(ids) != step.want {
				t.Errorf("a pod that uses the %s %s and is %s touches %q", kind, step.name, step.phase, ids)
			}
		}
	}
}
