package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	ofConfigMaps = "kinds: [{apiVersion: v1, kind: ConfigMap}]"
	ofWidgets    = "kinds: [{apiVersion: example.com/v1, kind: Widget}]"
)

// cleanupRule applies a rule in Enforce that is limited to the scene, and has the scene's name before its own.
func (s *scene) cleanupRule(name, spec string) {
	s.Helper()
	s.ruleOfKind("CleanupRule", s.ns+"-"+name, "{mode: Enforce, namespaces: ["+s.ns+"], "+spec+"}")
}

// podReading makes a pod that is never scheduled, and that refers to a ConfigMap.
func (s *scene) podReading(name, configMap string) thing {
	s.Helper()
	return s.create("Pod", name, "",
		"spec: {schedulerName: none, containers: [{name: app, image: app, envFrom: [{configMapRef: {name: "+configMap+"}}]}]}")
}

func TestWhatChangesBetweenTheDecisionAndTheDeleteSavesTheObject(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	// The deleter is the only one to read these by name. The watcher hears of no change until the test is over.
	var (
		beforeRead sync.Map
		deaf       atomic.Bool
	)
	s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if change, found := beforeRead.LoadAndDelete(path.Base(r.URL.Path)); found {
			change.(func())()
		}
		if r.URL.Query().Get("watch") != "" && !strings.Contains(r.URL.Path, "sexton.dev") {
			w = &deafWriter{ResponseWriter: w, deaf: &deaf}
		}
		apiServer.ServeHTTP(w, r)
	}))
	preview := s.neighbour("preview")
	wanted, mended := s.configMap("wanted", ""), s.create("Widget", "mended", "", "spec: {state: broken}")
	older, newer := s.create("Pool", "a-older", "", "spec: {}"), s.create("Pool", "b-newer", "", "spec: {}")
	s.cli(0, "", "pause")
	s.cleanupRule("unused", ofConfigMaps+", unused: true, for: 0s")
	s.cleanupRule("broken", ofWidgets+`, when: "object.spec.state == 'broken'", for: 0s`)
	s.cleanupRule("newest", "kinds: [{apiVersion: example.com/v1, kind: Pool}], when: 'true', keep: {newest: 1}, for: 0s")
	s.ruleOfKind("CleanupRule", preview,
		"{mode: Enforce, namespaces: ["+preview+"], kinds: [{apiVersion: v1, kind: Namespace}], idle: true, for: 0s, irreversible: true}")
	s.awaitValue("the paused deletes", "4", func() string { return fmt.Sprint(len(s.entries("queue"))) })

	deaf.Store(true)
	beforeRead.Store("wanted", func() { s.podReading("late", "wanted") })
	beforeRead.Store("mended", func() { mended.patch("{spec: {state: fine}}") })
	beforeRead.Store("a-older", func() { newer.delete() })
	beforeRead.Store(preview, func() { s.pod("debug", "namespace: "+preview) })
	s.cli(0, "", "resume")

	s.awaitStory("delete wanted skipped InUse", "delete mended skipped NoLongerWanted", "delete a skipped AmongNewest")
	s.awaitOutput("NoLongerWanted", "log", "--rule", preview)
	s.cli(0, "it is in use by Pod "+s.ns+"/late", "log", "-n", s.ns)
	s.expectUntouched(wanted, mended, older)
	s.expectWrites()
	if phase := s.kubectl("", "get", "namespace", preview, "-o", "jsonpath={.status.phase}"); phase != "Active" {
		t.Errorf("the namespace is %s", phase)
	}
}

// deafWriter drops what a watch sends while deaf is set.
type deafWriter struct {
	http.ResponseWriter
	deaf *atomic.Bool
}

func (w *deafWriter) Write(event []byte) (int, error) {
	if w.deaf.Load() {
		return len(event), nil
	}
	return w.ResponseWriter.Write(event)
}

func (w *deafWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// unusedSince returns the time that `sexton why` gives, or "" if it gives none.
func (s *scene) unusedSince(object string) string {
	s.Helper()
	_, rest, _ := strings.Cut(s.sexton.Client(s.Context(), "why", object, "-n", s.ns).Stdout, "has seen it unused since ")
	since, _, _ := strings.Cut(rest, ".")
	return since
}

func TestForOutlastsARestartAndBeginsAgainAfterABreakThatNoPlannerSaw(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var watched sync.Map
	kubeconfig := s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if r.URL.Query().Get("watch") != "" && !strings.Contains(r.URL.Path, "sexton.dev") {
			watched.Store(path.Base(r.URL.Path), true)
		}
		apiServer.ServeHTTP(w, r)
	})
	nats, planner := s.launchCentre()
	watcher := s.serve(nil, nats, "watcher", "--kubeconfig", kubeconfig)
	s.serve(nil, nats, "deleter", "--kubeconfig", s.cluster.Kubeconfig)
	steady, blinking, used := s.configMap("steady", ""), s.configMap("blinking", ""), s.configMap("used", "")
	s.podReading("reader", "used")
	s.cleanupRule("unused", ofConfigMaps+", unused: true, for: 7d")
	s.awaitStory("delete steady waiting Grace", "delete blinking waiting Grace")
	began := s.unusedSince("configmap/steady")
	s.cli(0, "its grace lasts until "+time.Now().Add(7*24*time.Hour).UTC().Format("2006-01-"), "why", "configmap/steady", "-n", s.ns)
	s.cli(0, "InUse … it is in use by Pod "+s.ns+"/reader", "why", "configmap/used", "-n", s.ns)

	var kinds []string
	for kind := range watched.Range {
		kinds = append(kinds, kind.(string))
	}
	slices.Sort(kinds)
	want := "configmaps controllerrevisions cronjobs daemonsets deployments jobs leases mutatingadmissionpolicies " +
		"mutatingadmissionpolicybindings namespaces pods replicasets replicationcontrollers statefulsets"
	if got := strings.Join(kinds, " "); got != want {
		t.Errorf("it watches %s, want %s", got, want)
	}

	planner.Drain()
	watcher.Drain()
	s.must(watcher.Start(s.Context()))
	s.must(watcher.AwaitReady(s.Context()))
	s.eventually(func() error { // The times in `why` have whole seconds.
		if time.Now().Add(-time.Second).UTC().Format(time.RFC3339) <= began {
			return fmt.Errorf("it is still %s", began)
		}
		return nil
	})
	podFacts := func() string {
		return regexp.MustCompile(`(?m)^sexton_facts_published_total.*kind="Pod"} (\d+)$`).FindStringSubmatch(s.get(watcher, "/metrics"))[1]
	}
	brief := s.podReading("brief", "blinking")
	s.awaitValue("the facts of pods that the new watcher has published", "1", podFacts)
	brief.delete()
	s.awaitValue("whether it has published the pod's end", "true", func() string { return fmt.Sprint(podFacts() != "1") })
	s.must(planner.Start(s.Context()))
	s.eventually(func() error {
		if since := s.unusedSince("configmap/blinking"); since <= began {
			return fmt.Errorf("it is unused since %q, as before the pod", since)
		}
		return nil
	})
	if since := s.unusedSince("configmap/steady"); since != began || since == "" {
		t.Errorf("the other is unused since %q, and was since %q", since, began)
	}

	s.cleanupRule("unused", ofConfigMaps+", unused: true, for: 1s")
	s.awaitGone(steady, blinking)
	s.awaitStory("delete steady done CleanedUp")
	s.cli(0, "brought back", "undo", s.deleteOf(steady).ID)
	s.awaitStory("delete steady skipped Restored")
	s.expectUntouched(used)
	s.expectFinishedWorkToComeBackWithoutRunning()
}

func (s *scene) expectFinishedWorkToComeBackWithoutRunning() {
	s.Helper()
	pod := s.pod("crashed", "labels: {ran: once}")
	pod.patch("{status: {phase: Failed}}", "status")
	job := s.create("batch/v1/Job", "migrate", "labels: {ran: once}",
		"spec: {completions: 0, template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}")
	s.kubectl("", "wait", "-n", s.ns, "job/migrate", "--for=condition=Complete")
	s.cleanupRule("finished", "kinds: [{apiVersion: v1, kind: Pod}, {apiVersion: batch/v1, kind: Job}], "+
		"selector: {matchLabels: {ran: once}}, when: 'true', for: 0s")
	s.awaitStory("delete crashed done CleanedUp", "delete migrate done CleanedUp")
	s.cli(0, "remove its spec.schedulingGates", "undo", s.deleteOf(pod).ID)
	s.cli(0, "The Job is suspended", "undo", s.deleteOf(job).ID)
	const held = "jsonpath={.items[0].spec.schedulingGates[0].name} {.items[1].spec.suspend}"
	if got := s.kubectl("", "get", "-n", s.ns, "pod/crashed", "job/migrate", "-o", held); got != "sexton.dev/restored true" {
		s.Errorf("they have come back with %q", got)
	}
}

func TestAMentionKeepsAnObjectAndAKindThatCannotBeSearchedHoldsIt(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var forbidden atomic.Bool
	s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if forbidden.Load() && strings.HasSuffix(r.URL.Path, "/stacks") {
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		apiServer.ServeHTTP(w, r)
	}))
	mentioned := s.configMap("mentioned", "labels: {app: web}")
	widget := s.create("Widget", "dashboard", "", "spec: {sources: [{from: '"+s.ns+"/mentioned'}]}")
	const spec = ofConfigMaps + ", selector: {matchLabels: {app: web}}, unused: true, for: 0s"
	file := s.file(ruleYAML("CleanupRule", s.ns+"-unused", "{mode: DryRun, namespaces: ["+s.ns+"], "+spec+"}"))
	s.cli(0, "skipped … Mentioned … Widget "+s.ns+"/dashboard mentions it … 0 actions", "plan", "-f", file)

	s.cleanupRule("unused", spec+", brake: {deletes: 1}") // What is kept uses none of that.
	s.awaitStory("delete mentioned skipped Mentioned")
	s.awaitOutput("Mentioned … Widget "+s.ns+"/dashboard", "why", "configmap/mentioned", "-n", s.ns)
	s.awaitValue("the queue", "0", func() string { return fmt.Sprint(len(s.entries("queue"))) })

	forbidden.Store(true)
	unproven := s.configMap("unproven", "labels: {app: web}")
	s.awaitOutput("held … UnusedUnproven … stacks.example.com", "queue")
	s.cli(0, "held … UnusedUnproven", "plan", "-f", file)
	s.expectWrites()
	s.eventually(func() error {
		for _, held := range s.entries("queue") {
			if held.Reason == "UnusedUnproven" && s.sexton.Client(s.Context(), "approve", held.ID).Status == 0 {
				return nil
			}
		}
		return errors.New("there is nothing to approve")
	})
	s.awaitGone(unproven)
	if story := s.story(); slices.Contains(story, "delete unproven skipped NoLongerWanted") {
		t.Errorf("the ledger calls an approved delete withdrawn: %q", story)
	}
	s.cli(0, "unproven … dryRun … CleanedUp … The log lacks what mentions", "backtest", "-f", file, "--since", "1m")
	s.expectUntouched(mentioned)

	s.ruleOfKind("CleanupRule", s.ns+"-idle",
		"{mode: DryRun, namespaces: ["+s.ns+"], kinds: [{apiVersion: v1, kind: Namespace}], idle: true, for: 7d}")
	s.downAPI("meters.example.net")
	const down = "while the cluster does not answer for meters.example.net/v1"
	s.awaitOutput("-unused, it cannot finish its search for mentions, and deletes wait for approval as UnusedUnproven, "+down+
		" … -idle, it cannot see all that a delete takes along, and the delete of a Namespace waits for approval, "+down, "doctor")

	s.cleanupRule("unused", spec+", search: ['*.booking.com']")
	widget.delete()
	s.awaitGone(mentioned)
	s.expectWrites("delete unproven", "delete mentioned")
	if report := s.sexton.Client(s.Context(), "doctor").Stdout; strings.Contains(report, "its search for mentions") {
		t.Errorf("doctor warns of a group that is not searched:\n%s", report)
	}
}

func TestAMistakenExpressionSaysWhereAndNoContentsReachTheBus(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	for spec, want := range map[string]string{
		ofConfigMaps:                                            "one of when, unused and idle is required",
		ofWidgets + ", unused: true":                            "unused is only for the kinds ConfigMap, Secret",
		ofConfigMaps + ", idle: true":                           "idle is only for the kind Namespace",
		ofConfigMaps + ", when: ''":                             "spec.when",
		ofConfigMaps + ", keep: {newest: 0}, unused: true":      "spec.keep.newest",
		"kinds: [{apiVersion: v1, kind: Secret}], unused: true": "needs irreversible: true",
		"kinds: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}], when: 'true'": "needs irreversible: true",
	} {
		rule := ruleYAML("CleanupRule", s.ns, "{mode: Enforce, namespaces: ["+s.ns+"], for: 1h, "+spec+"}")
		output, err := s.cluster.Kubectl(t.Context(), rule, "create", "--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %s, want %q", spec, output, want)
		}
	}

	t.Run("applied", func(t *testing.T) {
		ownsCluster(t)
		s := newScene(t)
		data := t.TempDir()
		s.sexton = s.launch(nil, "run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", data, "--log-level", "debug")
		s.must(s.sexton.AwaitReady(t.Context()))
		s.expectMistakes()

		kept := []thing{
			s.create("ConfigMap", "undated", "", "data: {at: hunter2-a, key: hunter2-b}"),
			s.create("Widget", "no-spec", "annotations: {note: hunter2-c}", ""),
			s.create("Secret", "other-type", "", "stringData: {a: hunter2-d}"),
			s.create("Pod", "app", "", "spec: {schedulerName: none, containers: [{name: app, image: app, args: [hunter2-e]}]}"),
		}
		s.kubectl(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "scratch", "namespace": "`+s.ns+`"},
			"type": "example.com/scratch", "stringData": {"a": "hunter2-f"}}`, "apply", "-f", "-")
		s.cleanupRule("dated", ofConfigMaps+`, when: "has(object.data.at)", since: "timestamp(object.data.at)", for: 1s`)
		s.cleanupRule("keyed", ofConfigMaps+`, when: "has(object.data.key) && object.data[object.data.key] == ''", for: 1s`)
		s.cleanupRule("widgets", ofWidgets+`, when: "object.spec.state == 'broken'", for: 0s`)
		// It would keep the Secret if it could see kubectl's record of the file, which has the data.
		s.cleanupRule("secrets", `kinds: [{apiVersion: v1, kind: Secret}], unused: true, irreversible: true, for: 0s, `+
			`when: "object.type == 'example.com/scratch' && object.metadata.annotations.exists(key, value, value == '')"`)
		s.awaitStory("delete scratch done CleanedUp", "delete no skipped ExpressionFailed", "delete undated skipped ExpressionFailed")
		s.awaitEvent("no-spec", "Warning ExpressionFailed")
		s.cli(0, `spec.when fails at 1:12: the object has no "spec" there`, "why", "widget/no-spec", "-n", s.ns)
		s.cli(0, "spec.since fails at 1:10: a value is not of the form that is needed … the object has no such key",
			"why", "configmap/undated", "-n", s.ns)
		s.expectUntouched(kept...)
		s.expectNothingStored(data, "hunter2", "aHVudGVyMi")
	})
}

// expectMistakes applies rules that only Sexton can find fault with, and demands that each says why it is not ready.
func (s *scene) expectMistakes() {
	s.Helper()
	const pods, secrets = "kinds: [{apiVersion: v1, kind: Pod}]", "kinds: [{apiVersion: v1, kind: Secret}], irreversible: true"
	mistakes := []struct{ spec, want string }{
		{pods + `, when: "object.status.phase =="`, "InvalidSpec spec.when: at 1:23: Syntax error"},
		{pods + `, when: "object.status.phse == 'Failed'"`, "InvalidExpression Pod: spec.when: at 1:14: undefined field 'phse'"},
		{pods + `, when: "object.status.phase"`, "InvalidExpression Pod: spec.when: it must give a boolean, and gives the type string"},
		{pods + `, when: "true", since: "object.spec.priority"`, "InvalidExpression Pod: spec.since: it must give a time"},
		{pods + `, when: "lists.range(1000).all(a, lists.range(1000).all(b, a != -b))"`, "InvalidSpec spec.when: it costs too much"},
		{secrets + `, when: "!has(object.data)"`, "an expression sees only the metadata and the type"},
	}
	var rules []string
	for i, mistake := range mistakes {
		spec := "{mode: Enforce, namespaces: [" + s.ns + "], for: 0s, " + mistake.spec + "}"
		rules = append(rules, ruleYAML("CleanupRule", fmt.Sprint("mistake-", i), spec))
	}
	s.kubectl(strings.Join(rules, "\n---\n"), "apply", "-f", "-")
	for i, mistake := range mistakes {
		s.awaitRuleStatus(fmt.Sprint("cleanuprule/mistake-", i), readiness, mistake.want)
	}
}
