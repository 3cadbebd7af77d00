package e2e_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/usage"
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
	const notifier = "notifier: {channelsSecret: channels, consoleURL: 'https://sexton.example.com', caConfigMap: other-ca}\n"
	for _, c := range []struct{ values, want, unwanted string }{
		{
			values: notifier,
			want:   "persistentvolumeclaim/sexton ingress.networking.k8s.io/sexton secret/sexton-api configmap/sexton-monitoring",
		},
		{
			values: notifier + "shape: distributed",
			want:   "deployment.apps/sexton-notifier networkpolicy.networking.k8s.io/sexton-notifier policy/sexton-notifier",
		},
		{
			values: "shape: distributed\nworkers: {autoscaling: {mode: cpu}}\nnats: {tlsSecret: tls, service: {type: LoadBalancer}}",
			want:   "horizontalpodautoscaler.autoscaling/sexton-adopter statefulset.apps/sexton-nats",
		},
		{
			values: "shape: distributed\nexistingSecret: own\nnats: {url: 'nats://a,nats://b', existingSecret: own}\n" +
				"grants: {namespaces: [" + s.ns + "]}",
			want:     "rolebinding.rbac.authorization.k8s.io/",
			unwanted: "nats notifier",
		},
		{
			values:   "shape: agent\ncluster: eu-1\nadopter: {replicas: 0}\nnats: {url: 'tls://a', existingSecret: own, caSecret: ca}",
			want:     "deployment.apps/sexton-watcher",
			unwanted: "adopter nats notifier",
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
	manifests, err := s.render("{shape: distributed, notifier: {channelsSecret: channels}}")
	s.must(err)
	var writes []string
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var role rbacv1.ClusterRole
		s.must(yaml.Unmarshal([]byte(document), &role))
		service := role.Labels["app.kubernetes.io/component"]
		needsNoRights := slices.Contains([]string{"gateway", "planner", "notifier", "nats"}, service)
		if strings.Contains(role.Kind, "Role") && (needsNoRights || containsAny(document, "*", "secrets")) {
			t.Errorf("this grants too much:\n%s", document)
		}
		writes = append(writes, writesOf(service, role)...)
	}
	want := []string{
		"deleter create pods/eviction", "deleter delete pods", "deleter patch poddisruptionbudgets/status",
		"restarter patch cronjobs", "restarter patch daemonsets", "restarter patch deployments", "restarter patch rollouts",
		"restarter patch statefulsets",
		"watcher create events", "watcher create leases/sexton", "watcher patch events", "watcher update leases/sexton",
	}
	slices.Sort(writes)
	if !slices.Equal(writes, want) {
		t.Errorf("the writes are %q", writes)
	}
}

// grantsOf lists what the chart's ClusterRoles allow with some grants, as "service verb resource". A service's rights in
// grants.namespaces are under "service-work".
func (s *scene) grantsOf(grants string) (all []string) {
	s.Helper()
	manifests, err := s.render("{shape: distributed, grants: " + grants + "}")
	s.must(err)
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var role rbacv1.ClusterRole
		s.must(yaml.Unmarshal([]byte(document), &role))
		service := role.Name[strings.LastIndexByte(role.Name, ':')+1:]
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				all = append(all, service+" "+verb+" "+strings.TrimSuffix(rule.Resources[0]+"."+rule.APIGroups[0], "."))
			}
		}
	}
	return slices.Compact(sorted(all))
}

func TestEachJobHasItsGrantInTheChart(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	text, err := os.ReadFile(chart + "/values.yaml")
	s.must(err)
	var values struct{ Grants map[string]any }
	s.must(yaml.Unmarshal(text, &values))
	// The rules of these jobs do not name the kinds that they delete in the usual way.
	special := []string{"refresh", "adoption", "finalizer", "anchor"}
	for _, job := range jobs.All {
		grant, _ := values.Grants[job.Name].(map[string]any)
		switch {
		case job.RuleKind == nil:
		case values.Grants[job.Name] == nil:
			t.Errorf("values.yaml lacks grants.%s", job.Name)
		case slices.Contains(special, job.Name) || !job.RuleKind.Deletes:
		case grant["kinds"] == nil:
			t.Errorf("values.yaml lacks grants.%s.kinds", job.Name)
		case !slices.Contains(s.grantsOf("{"+job.Name+": {kinds: [services]}}"), "deleter-work delete services"):
			t.Errorf("grants.%s.kinds does not let the deleter delete", job.Name)
		}
	}
}

func TestTheGrantsForCleanUpsGoNoFurtherThanAsked(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	// A null takes a value away, and so stands for `--reuse-values` from a release that did not have it.
	if absent, usual := s.grantsOf("{cleanup: null}"), s.grantsOf("{}"); !slices.Equal(absent, usual) {
		t.Errorf("without grants.cleanup it grants %q, and by default %q", absent, usual)
	}
	bare := s.grantsOf("{cleanup: {kinds: [secrets], unused: null, idle: null, keep: null, search: null}}")
	if expiry := s.grantsOf("{expiry: {kinds: [secrets]}}"); !slices.Equal(bare, expiry) {
		t.Errorf("kinds alone grants %q, and for another job %q", bare, expiry)
	}
	if !slices.Contains(s.grantsOf("{cleanup: {kinds: [secrets], keep: true}}"), "deleter-work list secrets") {
		t.Error("keep does not let the deleter list Secrets")
	}
	all := s.grantsOf(`{cleanup: {kinds: [configmaps, persistentvolumeclaims, serviceaccounts, services, namespaces],
		unused: true, idle: true, keep: true, search: {groups: [example.com], kinds: [a.example.org], clusterKinds: [b.example.org]}}}`)
	if i := slices.IndexFunc(all, func(right string) bool { return strings.HasSuffix(right, " secrets") }); i >= 0 {
		t.Errorf("it grants: %s", all[i])
	}
	for _, resource := range []string{"pods", "configmaps", "roles." + rbacv1.GroupName, "*.example.com", "a.example.org"} {
		if slices.Contains(all, "deleter list "+resource) || !slices.Contains(all, "deleter-work list "+resource) {
			t.Errorf("the deleter's right to list %s is missing, or goes beyond grants.namespaces", resource)
		}
	}
}

// grant makes the chart's roles for the distributed shape just those of some grants.
func (s *scene) grant(grants string) {
	s.Helper()
	manifests, err := s.render("{shape: distributed, grants: " + grants + "}")
	s.must(err)
	roles := slices.DeleteFunc(strings.Split(manifests, "\n---\n"), func(document string) bool {
		return !strings.Contains(document, "rbac.authorization.k8s.io")
	})
	const group = rbacv1.GroupName + "/v1/"
	output, err := s.cluster.Kubectl(s.Context(), strings.Join(roles, "\n---\n"), "apply", "-f", "-",
		"--prune", "-l", "app.kubernetes.io/instance=sexton",
		"--prune-allowlist", group+"ClusterRole", "--prune-allowlist", group+"ClusterRoleBinding")
	if err != nil {
		s.Fatalf("%v\n%s", err, output)
	}
}

var lackOfRule = regexp.MustCompile(`Rule/.*it lacks`)

// awaitNoLack waits until doctor prints each piece of want, and finds no right missing for a rule. It returns the findings.
func (s *scene) awaitNoLack(want string) (findings string) {
	s.Helper()
	s.eventually(func() error {
		output := s.sexton.Client(s.Context(), "doctor")
		findings = output.Stdout
		isAbsent := func(piece string) bool { return !strings.Contains(findings, piece) }
		if output.Status != 0 || lackOfRule.MatchString(findings) || slices.ContainsFunc(strings.Split(want, " … "), isAbsent) {
			return fmt.Errorf("the chart grants too little, or doctor does not say %q: %s", want, output)
		}
		return nil
	})
	return findings
}

// Each service has its own ServiceAccount, so that the rights of one cannot make up for those of another.
func TestTheChartGrantsAllThatDoctorAsksForToDeleteWithCare(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	const granted = "[pods, namespaces, persistentvolumeclaims, statefulsets.apps, cronjobs.batch, widgets.example.com]"
	s.grant("{expiry: {kinds: " + granted + "}, finalizer: {owners: [stacks.example.com], inventory: " + granted + "}}")
	nats, _ := s.launchCentre()
	for _, service := range []string{"watcher", "deleter", "finalizer"} {
		kubeconfig, err := s.cluster.KubeconfigAs("system:serviceaccount:" + s.ns + ":sexton-" + service)
		s.must(err)
		s.serve(nil, nats, service, "--kubeconfig", kubeconfig)
	}
	const kinds = `[{apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: Namespace}, {apiVersion: v1, kind: PersistentVolumeClaim},
		{apiVersion: apps/v1, kind: StatefulSet}, {apiVersion: batch/v1, kind: CronJob}, {apiVersion: example.com/v1, kind: Widget}]`
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Enforce, kinds: "+kinds+"}")
	s.ruleOfKind("FinalizerRule", s.ns, "{owner: {apiVersion: example.com/v1, kind: Stack}, "+
		"inventory: {path: .status.objects, kinds: "+kinds+"}}")
	if findings := s.awaitNoLack("2 of 2 are ready … may not list them … secrets"); strings.Contains(findings, "it lacks") {
		t.Errorf("the chart grants too little:\n%s", findings)
	}
	s.kubectl("", "delete", "expiryrules,finalizerrules", s.ns)

	s.checkGrantsForPresets()
	s.checkGrantsForUnusedInOneNamespace()
}

// checkGrantsForPresets enforces every preset that is a CleanupRule. None of them comes to a delete within a day.
func (s *scene) checkGrantsForPresets() {
	files, err := fs.Glob(deploy.Manifests, "presets/*.yaml")
	s.must(err)
	enforce := strings.NewReplacer("mode: DryRun", "mode: Enforce", "irreversible: false", "irreversible: true")
	var presets []string
	for _, file := range files {
		text, err := deploy.Manifests.ReadFile(file)
		s.must(err)
		if strings.Contains(string(text), "\nkind: CleanupRule\n") {
			presets = append(presets, enforce.Replace(string(text)))
		}
	}
	if len(presets) < 8 {
		s.Fatalf("there are only %d presets", len(presets))
	}
	s.grant(`{refresh: false, reload: false, contents: [], cleanup: {unused: true, idle: true, search: {kinds: [pools.example.com]},
		kinds: [pods, jobs.batch, persistentvolumes, persistentvolumeclaims, configmaps, secrets, namespaces]}}`)
	s.createAll(strings.Join(presets, "---\n"))
	findings := s.awaitNoLack(fmt.Sprintf("%d of %[1]d are ready … ", len(presets)) +
		"for CleanupRule/unused-claims, CleanupRule/unused-configmaps, CleanupRule/unused-secrets, it may not list … " +
		"held as UnusedUnproven … grants.cleanup.search … spec.search: fleets.example.com, … stacks.example.com")
	for line := range strings.Lines(findings) {
		if strings.Contains(line, "UnusedUnproven") && containsAny(line, "pools.example.com", "sexton.dev", "k8s.io") {
			s.Errorf("doctor names a kind that may be listed, or is not searched: %s", line)
		}
	}
	s.kubectl("", "delete", "cleanuprules", "--all")
}

// checkGrantsForUnusedInOneNamespace deletes an object of each kind that can be unused there, under grants.namespaces.
func (s *scene) checkGrantsForUnusedInOneNamespace() {
	grant := func(search string) {
		s.grant("{refresh: false, reload: false, contents: [], namespaces: [" + s.ns + "], cleanup: {unused: true, keep: true, " +
			"kinds: [configmaps, secrets, persistentvolumeclaims, serviceaccounts, services], search: " + search + "}}")
	}
	grant("{groups: [example.com]}")
	var kinds []string
	for _, usable := range usage.Usables {
		if usable.Name != "Namespace" {
			kinds = append(kinds, "{apiVersion: v1, kind: "+usable.Name+"}")
		}
	}
	const junk = "labels: {junk: 'yes'}"
	unused := []thing{
		s.configMap("unused-map", junk),
		s.create("Secret", "unused-secret", junk, ""),
		s.create("ServiceAccount", "unused-account", junk, ""),
		s.create("Service", "unused-service", junk, "spec: {selector: {app: none}, ports: [{port: 80}]}"),
		s.create("PersistentVolumeClaim", "unused-claim", junk,
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}"),
	}
	mentioned := s.configMap("mentioned", junk)
	s.create("Widget", "reader", "", "spec: {settings: mentioned}")
	s.ruleOfKind("CleanupRule", s.ns, "{mode: Enforce, irreversible: true, namespaces: ["+s.ns+"], "+
		"kinds: ["+strings.Join(kinds, ", ")+"], selector: {matchLabels: {junk: 'yes'}}, unused: true, search: ['example.*'], for: 1s}")

	// A RoleBinding gives no right to a cluster-scoped kind, and doctor says so before the deleter does.
	s.awaitNoLack("narrow spec.search: fleets.example.com\n")
	s.awaitStory("delete unused held UnusedUnproven")
	s.expectUntouched(unused...)
	s.cli(0, "kind: ClusterRole … - fleets", "doctor", "--rbac", "--optional")

	grant("{groups: [example.com], clusterKinds: [fleets.example.com]}")
	s.awaitGone(unused...)
	s.awaitStory("delete mentioned skipped Mentioned")
	s.expectUntouched(mentioned)
	if findings := s.awaitNoLack("1 of 1 are ready"); strings.Contains(findings, "has to search") {
		s.Errorf("doctor still warns:\n%s", findings)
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
		"shap: small":                                                            "shap",
		"grants: {reap: {kinds: ['*']}}":                                         "/grants/reap/kinds",
		"grants: {reap: {kinds: [ConfigMap]}}":                                   "/grants/reap/kinds",
		"grants: {expiry: {kinds: [deployments]}}":                               "/grants/expiry/kinds",
		"grants: {cleanup: {search: {groups: ['*']}}}":                           "/grants/cleanup/search/groups",
		"grants: {cleanup: {search: {kinds: [secrets]}}}":                        "/grants/cleanup/search/kinds",
		"grants: {cleanup: {search: {groups: [a.io]}}}":                          "only for grants.cleanup.unused",
		"grants: {cleanup: {kinds: [pods], unused: true}}":                       "needs one of these",
		"grants: {cleanup: {idle: true}}":                                        "idle needs namespaces",
		"image: {tag: 20261225}":                                                 "/image/tag",
		"retention: 0s":                                                          "/retention",
		"compat: [janitor]":                                                      "/compat",
		"shape: agent":                                                           "an agent needs nats.url",
		"notifier: {consoleURL: sexton.example.com}":                             "/notifier/consoleURL",
		"{shape: agent, notifier: {channelsSecret: own}}":                        "an agent has no notifier",
		"gateway: {serviceAccountToken: true}":                                   "no use without gateway.tokensSecret",
		"nats: {agents: [eu]}":                                                   "set shape: distributed",
		"deleter: {autoscaling: {mode: keda}}":                                   "for autoscaling, set shape: distributed",
		"{shape: distributed, nats: {url: 'nats://a'}}":                          "needs nats.existingSecret",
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
