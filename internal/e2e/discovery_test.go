package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const readiness = `{.status.conditions[?(@.type=="Ready")]['status','reason','message']}`

func TestAKindIsWatchedFromWhenItIsServedUntilNoRuleNeedsIt(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var watches atomic.Int32
	s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/crews") && r.URL.Query().Get("watch") == "true" {
			watches.Add(1)
			defer watches.Add(-1)
		}
		apiServer.ServeHTTP(w, r)
	}))
	awaitWatches := func(want string) {
		t.Helper()
		s.awaitValue("open watches", want, func() string { return fmt.Sprint(watches.Load()) })
	}
	crd := rig.CRD{Group: s.ns + ".example.com", Kind: "Crew"}
	rule := "adoptionrule/" + s.ns
	owner := "owner: {apiVersion: " + crd.Group + "/v1, kind: Crew}"
	s.ruleOfKind("AdoptionRule", s.ns, "{"+owner+"}")
	s.awaitRuleStatus(rule, readiness, "False UnknownKind the cluster does not serve "+crd.Group+"/v1 Crew")
	s.get(s.sexton, "/readyz")

	for round := range 2 {
		s.install(crd)
		team := s.create(crd.Group+"/v1/Crew", "crew", "", fmt.Sprintf("spec: {selector: {round: '%d'}}", round))
		pod := s.pod(fmt.Sprint("pod", round), fmt.Sprintf("labels: {round: '%d'}", round))
		s.awaitController(pod, team)
		s.awaitRuleStatus(rule, readiness, "True InForce")
		if round == 0 {
			s.kubectl("", "delete", "crd", crd.Name())
			s.awaitRuleStatus(rule, readiness, "False UnknownKind")
		}
	}

	s.ruleOfKind("FinalizerRule", s.ns, "{"+owner+", inventory: {path: .status.objects}}")
	team := s.create(crd.Group+"/v1/Crew", "second", "", "")
	s.awaitFinalizers(team, s.finalizer())
	awaitWatches("1")
	s.kubectl("", "delete", rule, "finalizerrule/"+s.ns)
	s.awaitFinalizers(team)
	awaitWatches("0")
}

func TestARuleThatCannotWorkSaysWhyAndOthersGoOn(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	const (
		pool     = "owner: {apiVersion: example.com/v1, kind: Pool}"
		instance = "owner: {apiVersion: template.openshift.io/v1, kind: TemplateInstance}"
	)
	var rules, wants []string
	for i, c := range []struct{ kind, spec, want string }{
		{"AdoptionRule", pool + ", selectorPath: '.spec..selector'", `InvalidSpec spec.selectorPath: cannot read "..selector"`},
		{"AdoptionRule", pool + ", selectorPath: .spek.selector",
			"InvalidPath Pool: the schema has no .spek; the object has apiVersion, kind, metadata, spec, status"},
		{"AdoptionRule", "owner: {apiVersion: v1, kind: Service}, selectorPath: .spec.selektor",
			"InvalidPath Service: the schema has no .spec.selektor"},
		{"AdoptionRule", "owner: {apiVersion: apps/v1, kind: ReplicaSet}, selectorPath: .spec.replicas",
			"InvalidPath ReplicaSet: by the schema .spec.replicas is of type integer"},
		{"AdoptionRule", "owner: {apiVersion: example.com/v9, kind: Widget}",
			"InvalidPath Widget: the cluster serves this kind as example.com/v1"},
		{"AdoptionRule", "owner: {apiVersion: example.com/v1, kind: pools}",
			"UnknownKind the cluster does not serve example.com/v1 pools; the kind is spelled Pool"},
		{"AdoptionRule", pool + ", children: [{apiVersion: v1, kind: Deployment}]", "UnknownKind the cluster does not serve v1 Deployment"},
		{"AdoptionRule", pool + ", children: [{apiVersion: v1, kind: Node}]", "InvalidSpec Pool is namespaced, and cannot own Node"},
		{"AdoptionRule", pool + ", children: [{apiVersion: v1, kind: Binding}]", "CannotWatch cannot watch v1 Binding"},
		{"FinalizerRule", instance + ", inventory: {path: '.status.objcts[*].ref'}",
			"InvalidPath TemplateInstance: the schema has no .status.objcts"},
		{"FinalizerRule", instance + ", inventory: {path: .status.objects.ref}",
			"InvalidPath TemplateInstance: by the schema .status.objects is of type array"},
		{"FinalizerRule", instance + ", inventory: {path: '.status.objects[*]'}",
			"InvalidPath TemplateInstance: by the schema .status.objects[*] has ref"},
		{"FinalizerRule", instance + ", inventory: {path: '.status.objects[*].ref', kinds: [{apiVersion: v1, kind: Configmap}]}",
			"UnknownKind the cluster does not serve v1 Configmap"},
		{"FinalizerRule", "owner: {apiVersion: v1, kind: Secret}, inventory: {path: .data}",
			"InvalidSpec spec.inventory.path: Sexton does not read the contents of Secrets"},
		{"FinalizerRule", "namespaces: [a], owner: {apiVersion: example.com/v1, kind: Fleet}, inventory: {path: .status}",
			"InvalidSpec Fleet is cluster-scoped"},
	} {
		name := fmt.Sprint(s.ns, "-", i)
		s.applyRule(ruleYAML(c.kind, name, "{"+c.spec+"}"))
		rules = append(rules, c.kind+"/"+name)
		wants = append(wants, "False "+c.want)
	}
	instanceOwner := s.create("TemplateInstance", "instance", "", "")
	for i, rule := range rules {
		s.awaitRuleStatus(rule, readiness, wants[i])
	}
	s.adoptionRule("")
	s.settle()
	s.awaitFinalizers(instanceOwner)
	s.get(s.sexton, "/readyz")
}

func TestTheSchemasRefuseBadAdoptionAndFinalizerRules(t *testing.T) {
	sharesCluster(t)
	cluster := leaseOf(t).lab.Cluster
	const stack = "owner: {apiVersion: example.com/v1, kind: Stack}"
	for _, c := range []struct{ kind, name, spec, want string }{
		{"AdoptionRule", "bad", "{}", "spec.owner: Required"},
		{"AdoptionRule", "bad", "{owner: {kind: Pool}}", "spec.owner.apiVersion"},
		{"AdoptionRule", "bad", "{owner: {apiVersion: apps/v1, kind: StatefulSet}}", "by other rules"},
		{"AdoptionRule", "bad", "{owner: {apiVersion: batch/v1, kind: Job}}", "by other rules"},
		{"AdoptionRule", "bad", "{" + stack + ", children: []}", "spec.children"},
		{"FinalizerRule", "bad", "{" + stack + "}", "spec.inventory: Required"},
		{"FinalizerRule", "bad", "{" + stack + ", inventory: {path: ''}}", "spec.inventory.path"},
		{"FinalizerRule", "bad", "{" + stack + ", inventory: {path: .a}, finalizer: orphan}", "spec.finalizer"},
		{"FinalizerRule", "bad", "{" + stack + ", inventory: {path: .a}, finalizer: kubernetes.io/pvc-protection}",
			"belongs to Kubernetes"},
		{"FinalizerRule", "bad", "{" + stack + ", inventory: {path: .a}, propagationPolicy: Sideways}", "spec.propagationPolicy"},
		{"FinalizerRule", strings.Repeat("n", 64), "{" + stack + ", inventory: {path: .a}}", "set spec.finalizer"},
	} {
		output, err := cluster.Kubectl(t.Context(), ruleYAML(c.kind, c.name, c.spec), "apply", "--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(output, c.want) {
			t.Errorf("%s: want a refusal that names %s, got %s", c.spec, c.want, output)
		}
	}
}
