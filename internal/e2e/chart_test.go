package e2e_test

import (
	"errors"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

const chart = "../../deploy/chart"

func (s *scene) render(values string) (string, error) {
	return s.cluster.Helm(s.Context(), values, "template", "sexton", chart, "-n", s.ns, "--values", "-", "--set", "crds.install=false")
}

// createAll leaves each object in the namespace that it names.
func (s *scene) createAll(manifests string, flags ...string) string {
	s.Helper()
	output, err := s.cluster.Kubectl(s.Context(), manifests, append([]string{"create", "-f", "-"}, flags...)...)
	if err != nil {
		s.Fatalf("%v\n%s", err, output)
	}
	return output
}

// The node tests install the chart and run it. This test covers the values that they leave out.
func TestTheAPIServerTakesTheChartWithEveryOption(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	s.kubectl("", "label", "namespace", s.ns, "pod-security.kubernetes.io/warn=restricted")
	common := `
dryRun: true
image: {digest: "` + someDigest + `", pullSecrets: [pull]}
env: [{name: OTEL_SERVICE_NAME, value: "a: b"}]
registries: {plainHTTP: ["a:1"], credentialsSecret: pull, caConfigMap: ca}
podLabels: {team: "1"}
tolerations: [{operator: Exists}]
podSecurityContext: null
storage: {className: fast, budget: 4Gi}
tagRetention: 30d
monitoring: {dashboard: true}
gateway: {tokensSecret: tokens, tlsSecret: tls, ingress: {host: sexton.example.com, tlsSecret: tls, className: nginx}}
`
	for _, c := range []struct{ values, want, unwanted string }{
		{want: "persistentvolumeclaim/sexton ingress.networking.k8s.io/sexton secret/sexton-api configmap/sexton-monitoring"},
		{
			values: "shape: distributed\nworkers: {autoscaling: {mode: cpu}}\nnats: {tlsSecret: tls, service: {type: LoadBalancer}}",
			want:   "horizontalpodautoscaler.autoscaling/sexton-adopter statefulset.apps/sexton-nats",
		},
		{
			values: "shape: distributed\nexistingSecret: own\nnats: {url: 'nats://a,nats://b', existingSecret: own}\n" +
				"grants: {namespaces: [" + s.ns + "]}",
			want:     "rolebinding.rbac.authorization.k8s.io/",
			unwanted: "nats",
		},
		{
			values:   "shape: agent\ncluster: eu-1\nadopter: {replicas: 0}\nnats: {url: 'tls://a', existingSecret: own, caSecret: ca}",
			want:     "deployment.apps/sexton-watcher",
			unwanted: "adopter nats",
		},
	} {
		values := c.values
		manifests, err := s.render(common + values)
		s.must(err)
		taken := s.createAll(manifests, "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-o", "name")
		for name := range strings.FieldsSeq(c.want) {
			if !strings.Contains(taken, name) {
				t.Errorf("with %q, %s is not among\n%s", values, name, taken)
			}
		}
		if again, _ := s.render(common + values); strings.Contains(values, "existingSecret") && again != manifests {
			t.Errorf("with %q it renders differently each time", values)
		}
		if containsAny(taken, strings.Fields(c.unwanted)...) {
			t.Errorf("with %q it has too much:\n%s", values, taken)
		}
	}
	manifests, err := s.render("{shape: distributed, deleter: {autoscaling: {mode: keda}}, monitoring: {prometheusOperator: true}}")
	s.must(err)
	if strings.Count(manifests, "kind: ScaledObject") != 1 || !strings.Contains(manifests, "alert: SextonNoPlanner") {
		t.Errorf("KEDA or the alerts are amiss:\n%s", manifests)
	}
}

// writesOf lists what a role may change besides the status of rules, as "service verb resource".
func writesOf(service string, role rbacv1.ClusterRole) (writes []string) {
	for _, rule := range role.Rules {
		for _, verb := range rule.Verbs {
			isRead := verb == "get" || verb == "list" || verb == "watch"
			if !isRead && !strings.HasSuffix(rule.Resources[0], "rules/status") {
				writes = append(writes, service+" "+verb+" "+path.Join(rule.Resources[0], path.Join(rule.ResourceNames...)))
			}
		}
	}
	return writes
}

func TestByDefaultOnlyTwoWorkersMayChangeAWorkloadAndNobodyReadsASecret(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	manifests, err := s.render("shape: distributed")
	s.must(err)
	var writes []string
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var role rbacv1.ClusterRole
		s.must(yaml.Unmarshal([]byte(document), &role))
		service := role.Labels["app.kubernetes.io/component"]
		needsNoRights := service == "gateway" || service == "planner" || service == "nats"
		if strings.Contains(role.Kind, "Role") && (needsNoRights || containsAny(document, "*", "secrets")) {
			t.Errorf("this grants too much:\n%s", document)
		}
		writes = append(writes, writesOf(service, role)...)
	}
	want := []string{
		"deleter create pods/eviction", "deleter delete pods", "deleter patch poddisruptionbudgets/status",
		"restarter patch daemonsets", "restarter patch deployments", "restarter patch statefulsets",
		"watcher create events", "watcher create leases/sexton", "watcher patch events", "watcher update leases/sexton",
	}
	slices.Sort(writes)
	if !slices.Equal(writes, want) {
		t.Errorf("the writes are %q", writes)
	}
}

func TestTheChartGrantsAllThatDoctorAsksForToDeleteWithCare(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	const granted = "[pods, namespaces, persistentvolumeclaims, statefulsets.apps, cronjobs.batch, widgets.example.com]"
	manifests, err := s.render("grants: {expiry: {kinds: " + granted + "}, " +
		"finalizer: {owners: [stacks.example.com], inventory: " + granted + "}}")
	s.must(err)
	roles := slices.DeleteFunc(strings.Split(manifests, "\n---\n"), func(document string) bool {
		return !strings.Contains(document, "rbac.authorization.k8s.io")
	})
	s.createAll(strings.Join(roles, "\n---\n"))
	kubeconfig, err := s.cluster.KubeconfigAs("system:serviceaccount:" + s.ns + ":sexton")
	s.must(err)
	s.run(kubeconfig)
	const kinds = `[{apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: Namespace}, {apiVersion: v1, kind: PersistentVolumeClaim},
		{apiVersion: apps/v1, kind: StatefulSet}, {apiVersion: batch/v1, kind: CronJob}, {apiVersion: example.com/v1, kind: Widget}]`
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Enforce, kinds: "+kinds+"}")
	s.ruleOfKind("FinalizerRule", s.ns, "{owner: {apiVersion: example.com/v1, kind: Stack}, "+
		"inventory: {path: .status.objects, kinds: "+kinds+"}}")
	s.awaitOutput("2 of 2 are ready", "doctor")
	if findings := s.cli(0, "may not list them … secrets", "doctor").Stdout; strings.Contains(findings, "it lacks") {
		t.Errorf("the chart grants too little:\n%s", findings)
	}
}

func TestTheChartGrantsJustTheOneLease(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	if manifests, err := s.render(""); err != nil || strings.Contains(manifests, "--lease") {
		t.Errorf("the default is passed as a flag, or: %v", err)
	}
	manifests, err := s.render("{shape: distributed, lease: " + s.ns + "/own}")
	s.must(err)
	if strings.Count(manifests, "--lease="+s.ns+"/own") != 5 {
		t.Errorf("the watcher and the four workers do not get the flag:\n%s", manifests)
	}
	roles := slices.DeleteFunc(strings.Split(manifests, "\n---\n"), func(document string) bool {
		return !strings.Contains(document, "\nkind: Role")
	})
	s.kubectl(strings.Join(roles, "\n---\n"), "create", "-f", "-")
	put := func(service, name string) error {
		_, err := s.cluster.Kubectl(s.Context(), `{"metadata": {"name": "`+name+`"}}`,
			"--as", "system:serviceaccount:"+s.ns+":sexton-"+service,
			"replace", "--validate=false", "--raw", "/apis/coordination.k8s.io/v1/namespaces/"+s.ns+"/leases/"+name, "-f", "-")
		return err
	}
	s.eventually(func() error { return put("watcher", "own") })
	s.kubectl("", "--as", "system:serviceaccount:"+s.ns+":sexton-deleter", "get", "lease", "own")
	if put("watcher", "other") == nil {
		t.Error("the watcher may create another Lease")
	}
}

func TestTheChartRefusesValuesThatCannotBeMeant(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	for values, want := range map[string]string{
		"shap: small":                                   "shap",
		"grants: {reap: {kinds: ['*']}}":                "/grants/reap/kinds",
		"grants: {reap: {kinds: [ConfigMap]}}":          "/grants/reap/kinds",
		"grants: {expiry: {kinds: [deployments]}}":      "/grants/expiry/kinds",
		"image: {tag: 20261225}":                        "/image/tag",
		"retention: 0s":                                 "/retention",
		"compat: [janitor]":                             "/compat",
		"shape: agent":                                  "an agent needs nats.url",
		"nats: {agents: [eu]}":                          "set shape: distributed",
		"deleter: {autoscaling: {mode: keda}}":          "for autoscaling, set shape: distributed",
		"{shape: distributed, nats: {url: 'nats://a'}}": "needs nats.existingSecret",
		"{shape: distributed, nats: {url: 'nats://u:p@a', existingSecret: own}}": "/nats/url",
		"{shape: distributed, nats: {service: {type: LoadBalancer}}}":            "needs nats.tlsSecret",
		"{shape: distributed, deleter: {replicas: 9, autoscaling: {mode: cpu}}}": "less than its replicas",
	} {
		if _, err := s.render(values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", values, err)
		}
	}
}

func TestEachAlertHasAnEntryInTheRunbook(t *testing.T) {
	alerts, err := os.ReadFile(chart + "/files/alerts.yaml")
	runbook, unread := os.ReadFile("../../docs/runbook.md")
	names := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(alerts), -1)
	if err = errors.Join(err, unread); err != nil || len(names) != strings.Count(string(runbook), "\n## Sexton") {
		t.Fatalf("there are %d alerts, and another number of entries: %v", len(names), err)
	}
	for _, name := range names {
		hasEntry := strings.Contains(string(runbook), "## "+name[1]+"\n")
		hasLink := strings.Contains(string(alerts), "runbook.md#"+strings.ToLower(name[1])+"\n")
		if !hasEntry || !hasLink {
			t.Errorf("%s has no entry, or no link to it", name[1])
		}
	}
}
