package e2e_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestWhatOnlyALiveSearchShowsIsKeptByScanPlanAndTheDeleterAlike(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/configmaps/unreadable") {
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		apiServer.ServeHTTP(w, r)
	}))
	draft := func(spec string) string {
		return s.file(ruleYAML("CleanupRule", "draft", "{mode: DryRun, namespaces: ["+s.ns+"], "+spec+"}"))
	}

	// Within one second, the later name is the newer.
	const series = ofConfigMaps + ", selector: {matchLabels: {of: series}}, unused: true, keep: {newest: 1}, for: 0s"
	oldest := s.configMap("r1", "labels: {of: series}")
	spared, mentioned := s.configMap("r2", "labels: {of: series}"), s.configMap("r3", "labels: {of: series}")
	owner := s.configMap("owner", "labels: {of: series}")
	s.create("policy/v1/PodDisruptionBudget", "owned",
		"ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+string(owner.GetUID())+"}]", "spec: {}")
	s.create("Widget", "dashboard", "", "spec: {sources: [r3, seen]}")
	s.expectScan(s.cluster.Kubeconfig, []string{"-f", draft(series)}, "draft r1")
	s.expectPlanned(draft(series), "owner Mentioned", "r1 CleanedUp", "r2 AmongNewest", "r3 Mentioned")

	const mistake = `spec.search has "widgets.example.com", which matches no API group here and is likely meant for example.com`
	const mistaken = series + ", search: [widgets.example.com]"
	s.cli(0, "UnusedUnproven … "+mistake, "plan", "-f", draft(mistaken))
	s.expect(s.lab.Binary.Run(t.Context(), nil, "scan", "--kubeconfig", s.cluster.Kubeconfig, "-f", draft(mistaken)), 0, mistake)
	s.cleanupRule("series", mistaken)
	s.awaitStory("delete r1 held UnusedUnproven", "delete r2 held UnusedUnproven")
	s.cli(0, "-series: "+mistake, "doctor")
	s.expectWrites()

	s.cleanupRule("series", series)
	s.awaitGone(oldest)
	s.awaitOutput("AmongNewest … the next search for mentions", "why", "configmap/r2", "-n", s.ns)

	// The planner enters a mention that a look has found. The deleter would enter one that it found just before the delete.
	seen := s.configMap("seen", "labels: {of: another}")
	s.configMap("unreadable", "labels: {of: another}")
	s.cleanupRule("looked", ofConfigMaps+", selector: {matchLabels: {of: another}}, unused: true, for: 20s")
	s.awaitOutput("Mentioned … Widget "+s.ns+"/dashboard mentions it; the next search for mentions", "why", "configmap/seen", "-n", s.ns)
	s.cli(0, "dashboard mentions it; the next search for mentions", "log", "--rule", s.ns+"-looked")
	s.awaitStory("delete unreadable skipped SearchFailed")

	preview := s.neighbour("preview")
	const ofFlux = "labels: {kustomize.toolkit.fluxcd.io/name: a, kustomize.toolkit.fluxcd.io/namespace: b}"
	s.configMap("tracked", "namespace: "+preview+", "+ofFlux)
	s.ruleOfKind("CleanupRule", preview,
		"{mode: Enforce, namespaces: ["+preview+"], kinds: [{apiVersion: v1, kind: Namespace}], idle: true, for: 0s, irreversible: true}")
	s.awaitOutput("ProtectedContents … Flux tracks ConfigMap "+preview+"/tracked", "queue")

	s.expectUntouched(spared, mentioned, owner, seen)
	s.expectWrites("delete r1")
	story := s.story()
	for _, line := range []string{"delete r2 skipped AmongNewest", "delete seen skipped Mentioned"} {
		if others := slices.DeleteFunc(slices.Clone(story), func(other string) bool { return other == line }); len(others) != len(story)-1 {
			t.Errorf("the ledger does not have %q once: %q", line, story)
		}
	}
}

// expectPlanned demands that the plan of a file has just these entries, as "name reason".
func (s *scene) expectPlanned(file string, want ...string) {
	s.Helper()
	var got []string
	for _, entry := range s.entries("plan", "-f", file) {
		got = append(got, entry.Target.Name+" "+entry.Reason)
	}
	if !slices.Equal(sorted(got), want) {
		s.Errorf("the plan has %q, want %q", got, want)
	}
}
