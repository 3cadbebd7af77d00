package e2e_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

var listingConfigMaps = regexp.MustCompile(`sexton_watch_listing_seconds\{.*kind="ConfigMap"\} [1-9]`)

func TestAKindThatListsSlowlyHoldsOnlyWhatNeedsItAndIsNamed(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	for i := range 60 { // They are more than a first page has.
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler-", i)}}
		_, err := s.cluster.Client.CoreV1().ConfigMaps(s.ns).Create(s.Context(), object, metav1.CreateOptions{})
		s.must(err)
	}
	settings := s.create("ConfigMap", "settings", "", "data: {a: '1'}")
	s.create("ConfigMap", "a-preview", "labels: {preview: 'true'}", "")
	apps := s.deployAll(rig.App{Name: "web"}, s.reading("reader", reload, mountsSettings))
	s.applyRule(ruleYAML("RefreshRule", s.ns, fmt.Sprintf("{namespaces: [%s], cooldown: 0s}", s.ns)))
	s.applyRule(ruleYAML("ExpiryRule", s.ns, fmt.Sprintf(
		"{mode: Enforce, namespaces: [%s], kinds: [{apiVersion: v1, kind: ConfigMap}], "+
			"selector: {matchLabels: {preview: 'true'}}, ttl: 1s}", s.ns)))

	var throttled atomic.Bool
	hurry := make(chan struct{})
	s.run(s.proxy(s.lab.Cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if r.URL.Path == "/api/v1/configmaps" && r.URL.Query().Has("continue") {
			if !throttled.Swap(true) {
				w.Header().Set("Retry-After", "1")
				http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
				return
			}
			select {
			case <-hurry:
			case <-r.Context().Done():
			}
		}
		apiServer.ServeHTTP(w, r)
	}))

	s.ship("v2", 0, "2 workloads ready")
	s.expectBuild("v2", apps...)
	const named = "ConfigMap is being listed slowly … (50 so far) … API Priority and Fairness"
	s.awaitOutput("ConfigMap is being listed slowly", "status")
	s.cli(0, named, "status")
	s.cli(0, named, "why", "deploy/reader", "-n", s.ns)
	s.kubectl("", "wait", "expiryrule/"+s.ns, "--for", `jsonpath={.status.conditions[?(@.type=="Ready")].reason}=SlowList`)
	s.kubectl("", "wait", "refreshrule/"+s.ns, "--for", "condition=Ready")
	s.cli(1, named+" … it waits for ConfigMap", "doctor")
	s.expect(rig.Output{Stdout: s.sexton.Log()}, 0, "ConfigMap is being listed slowly … API Priority and Fairness")
	_, metrics, err := s.sexton.Request(s.Context(), http.MethodGet, "/metrics", nil, "")
	s.must(err)
	if !listingConfigMaps.MatchString(metrics) {
		t.Error("no metric shows the list")
	}
	s.expectWrites("patch web", "patch reader")

	close(hurry)
	s.kubectl("", "wait", "expiryrule/"+s.ns, "--for", "condition=Ready")
	s.awaitStory("delete a done Expired")
	if status := s.cli(0, "", "status").Stdout; strings.Contains(status, "slowly") {
		t.Errorf("the list has ended, and status says:\n%s", status)
	}
	s.awaitListed("deploy/reader", "cm/settings")
	settings.patch("{data: {a: '2'}}")
	s.awaitStory("rollout reader done ConfigChanged")
}
