package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func (s *scene) expiryRule(kinds string) {
	s.Helper()
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Enforce, namespaces: ["+s.ns+"], kinds: ["+kinds+"]}")
}

func TestObjectsExpireOnTimeAfterAnEventAndCanComeBack(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var lists atomic.Int32
	s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		// These are the watcher's lists. A deleter's search for dependents names a namespace.
		if strings.HasSuffix(r.URL.Path, "/example.com/v1/widgets") && r.Method == http.MethodGet && r.URL.Query().Get("watch") == "" {
			lists.Add(1)
		}
		apiServer.ServeHTTP(w, r)
	}))
	s.expiryRule("{apiVersion: apps/v1, kind: Deployment}, {apiVersion: example.com/v1, kind: Widget}")
	s.awaitRuleStatus("expiryrule/"+s.ns, readiness, "True")
	listed := lists.Load()
	if listed == 0 {
		t.Fatal("the proxy did not see the watcher's first list")
	}
	widget := func(name, annotations string) thing {
		return s.create("Widget", name, "annotations: {"+annotations+"}", "")
	}
	web := s.deploy(rig.App{Name: "web"})
	due, later := widget("due", "sexton.dev/ttl: 3s"), widget("later", "sexton.dev/ttl: 30m")
	kept := []thing{
		later,
		widget("plain", ""),
		widget("typo", "sexton.dev/ttl: 1 day"),
		widget("next", "sexton.dev/ttl: 1w"),
		s.configMap("other", "annotations: {sexton.dev/ttl: 1s}"),
		widget("protected", "sexton.dev/ttl: 1s, sexton.dev/protect: 'true'"),
		widget("tracked", "sexton.dev/ttl: 1s, argocd.argoproj.io/tracking-id: a"),
	}
	s.kubectl("", "annotate", "deployment/web", "sexton.dev/expires=2020-01-01")
	s.awaitEvent("later", "Warning Expiring")
	s.awaitGone(due)
	s.awaitValue("the Deployment's pods", "0", func() string { return fmt.Sprint(len(s.pods(web))) })
	s.awaitStory("delete due done Expired")
	s.expectStory("delete due waiting Expiring", "delete due done Expired", "delete later waiting Expiring", "delete web done Expired",
		"delete typo skipped InvalidAnnotation", "delete protected skipped Protected", "delete tracked skipped GitOpsManaged")
	for _, write := range s.changes() {
		isEarly := write.Name == "due" && write.Time.Before(due.GetCreationTimestamp().Add(3*time.Second))
		if isEarly || lists.Load() != listed {
			t.Errorf("it went at %s, after %d further lists", write.Time, lists.Load()-listed)
		}
	}
	s.cli(0, "it expires at", "why", "widget/next", "-n", s.ns)
	s.cli(0, "brought back", "undo", s.deleteOf(due).ID)
	s.awaitStory("delete due skipped Restored")
	s.expectUntouched(kept...)
}

func TestWhatIsRenewedOrGoneJustBeforeItsExpiryStopsNothing(t *testing.T) {
	ownsCluster(t)
	for name, want := range map[string]string{"renewed": "delete old waiting Expiring", "gone": "delete old skipped AlreadyGone"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			intercepted := s.runIntercepted()
			s.expiryRule("{apiVersion: v1, kind: ConfigMap}")
			old := s.configMap("old", "annotations: {sexton.dev/expires: '2020-01-01'}")
			s.awaitCaught(intercepted)
			if name == "gone" {
				old.delete()
			} else {
				old.patch("{metadata: {annotations: {sexton.dev/expires: null, sexton.dev/ttl: 30m}}}")
			}
			intercepted.release <- false
			s.awaitStory(want)
			s.awaitGone(s.configMap("next", "annotations: {sexton.dev/expires: '2020-01-01'}"))
			s.expectWrites("delete next")
		})
	}
}

func TestTheBrakeStopsATTLThatMatchesNearlyEverything(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	for i := range 18 {
		s.configMap(fmt.Sprint("settings-", i), "labels: {app: web}")
	}
	const spec = "mode: Enforce, kinds: [{apiVersion: v1, kind: ConfigMap}], ttl: 2s, brake: {deletes: 10}"
	output, err := s.cluster.Kubectl(t.Context(), ruleYAML("ExpiryRule", s.ns, "{"+spec+"}"), "create", "--dry-run=server", "-f", "-")
	if err == nil || !strings.Contains(output, "selector must not be empty") {
		t.Fatalf("a ttl with no selector: %s", output)
	}
	s.ruleOfKind("ExpiryRule", s.ns, "{namespaces: ["+s.ns+"], selector: {matchLabels: {app: web}}, "+spec+"}")
	s.awaitRuleStatus("expiryrule/"+s.ns, "{.status.counts.held}", "18")
	s.expectWrites()
}

func TestNATSRestartsDuringAThousandChangesAndEachIsHandled(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, _ := s.launchCentre()
	s.serve(nil, nats, "watcher")
	s.serve(nil, nats, "deleter")
	s.reapRule(reapConfigMaps+", brake: {deletes: 0}", "value: new")
	for i := range 1000 {
		s.stamped("ConfigMap", fmt.Sprint("many-", i), []string{"old", "new"}[i%2])
		switch i {
		case 400:
			nats.Kill()
		case 600:
			s.must(nats.Start(t.Context()))
		}
	}
	s.awaitValue("the objects that are left", "500", s.countStamped)
	s.expectWrites(times(500, "delete many")...)
}
