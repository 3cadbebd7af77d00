package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// as is the value of --cluster for the scene's cluster.
func (s *scene) as(name string) string { return "--cluster=" + name + "=" + s.cluster.Kubeconfig }

// launchCentre starts the services that need no cluster, and returns the bus.
func (s *scene) launchCentre() (nats, planner *rig.Process) {
	s.Helper()
	nats = s.launchNATS(nil)
	planner = s.serve(nil, nats, "planner", "--kubeconfig", "/missing")
	s.sexton = s.serve(nil, nats, "gateway", "--kubeconfig", "/missing")
	return nats, planner
}

func (s *scene) awaitCluster(name string, ready bool) {
	s.Helper()
	s.awaitOutput(fmt.Sprintf(`"name":%q,"ready":%t`, name, ready), "status", "-o", "json")
}

func TestAClusterJoinsByStartingItsServicesAndOneThatHangsDelaysNoOther(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, _ := s.launchCentre()
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hung.Close)
	s.serve(nil, nats, "watcher", "--cluster", "hung="+s.kubeconfigFor(hung.URL), s.as("eu.1"))
	s.reapRule("", "value: new")
	here := s.stamped("Service", "old", "old")
	s.eventually(func() error {
		status := s.cli(0, "", "status", "--cluster", "eu.1", "-o", "json").Stdout
		if !regexp.MustCompile(`"queued":1,.*"lagSeconds":[1-9]`).MatchString(status) {
			return fmt.Errorf("with no deleter, there is no lag: %s", status)
		}
		return nil
	})
	s.serve(nil, nats, "deleter", s.as("eu.1"))
	s.awaitGone(here)

	edge := s.in(edgeCluster)
	for _, service := range []string{"watcher", "deleter"} {
		edge.serve(nil, nats, service, "--cluster", "edge")
	}
	edge.reapRule("", "value: new")
	s.awaitGone(edge.stamped("Service", "old", "old"))
	table := strings.Join(strings.Fields(s.cli(0, "", "status").Stdout), " ")
	for _, row := range []string{"CLUSTER READY QUEUED LAG PROBLEM", "edge yes 0 0s -", "eu.1 yes 0 0s -", "hung no 0 0s Namespace:"} {
		if !strings.Contains(table, row) {
			t.Errorf("the status lacks %q: %s", row, table)
		}
	}
	s.cli(2, "2 clusters have ReapRule/"+s.ns, "reap", "svc/old", "-n", s.ns, "--rule", s.ns)
}

func TestANameThatComesBackAsAnotherClusterIsRefusedUntilItIsForgotten(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, _ := s.launchCentre()
	hub, rebuilt := s.in(hubCluster), s.in(edgeCluster)

	// The watcher keeps one address, and the cluster behind that address is replaced.
	var behind atomic.Pointer[httputil.ReverseProxy]
	route := func(config *rest.Config) { behind.Store(s.reverseProxy(config)) }
	route(hub.cluster.Config)
	address := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { behind.Load().ServeHTTP(w, r) }))
	t.Cleanup(address.Close)
	s.serve(nil, nats, "watcher", "--cluster", "management="+s.kubeconfigFor(address.URL))
	s.serve(nil, nats, "watcher", s.as("app"))
	s.anchorRule(shipperOwner)
	s.awaitRuleStatus("anchorrule/"+s.ns, readiness, "True")
	anchors := []thing{s.anchor(hub.target("web")), s.anchor(hub.target("db"))}

	// A deleter with the wrong cluster's credentials finds every target gone, and must not say so.
	impostor := s.serve(nil, nats, "deleter", rebuilt.as("app"))
	orphan := s.create("ConfigMap", "gone-anchor", "labels: {shipper-release: gone}", "data: {InstallationTargetUID: former}")
	s.awaitStory("delete gone waiting WrongCluster")
	impostor.Kill()
	s.serve(nil, nats, "deleter", s.as("app"))
	s.awaitGone(orphan)

	route(rebuilt.cluster.Config)
	address.CloseClientConnections()
	s.awaitOutput("sexton clusters forget management", "status")
	s.awaitRuleStatus("anchorrule/"+s.ns, readiness, "False")
	s.serve(nil, nats, "watcher", rebuilt.as("management")) // A new watcher is refused too.
	s.awaitValue("refused watchers", "2", func() string { return fmt.Sprint(strings.Count(s.cli(0, "", "status").Stdout, "is refused")) })
	s.expectUntouched(anchors...)

	s.cli(1, `no cluster "typo"`, "clusters", "forget", "typo")
	s.cli(0, "Forgot cluster management", "clusters", "forget", "management")
	s.awaitCluster("management", true)
	s.awaitStory("delete web held ClusterReplaced", "delete db held ClusterReplaced")
	s.awaitRuleStatus("anchorrule/"+s.ns, conditions, "Ready=True/InForce Held=True/ClusterReplaced")
	s.expectUntouched(anchors...)

	// One release was restored, and its anchor is mended by hand.
	anchors[0].patch(fmt.Sprintf("{data: {InstallationTargetUID: %s}}", rebuilt.target("web").GetUID()))
	s.awaitRuleStatus("anchorrule/"+s.ns, "{.status.counts.held}", "1")
	s.cli(0, "no longer held as a whole … Approved 1 action", "approve", "--rule", s.ns)
	s.awaitGone(anchors[1])
	s.awaitRuleStatus("anchorrule/"+s.ns, conditions, "Held=False")
	s.expectUntouched(anchors[0])
}

func TestAClusterThatIsGoneForGoodCanBeForgotten(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, planner := s.launchCentre()
	watcher := s.serve(nil, nats, "watcher", s.as("old"))
	s.reapRule("", "value: new")
	s.stamped("Service", "old", "old")
	s.awaitOutput("Queued", "queue")
	watcher.Kill()
	s.cli(0, "Forgot", "clusters", "forget", "old")
	for range 2 {
		s.cli(0, `"clusters":[],"rules":[]`, "status", "-o", "json")
		s.cli(0, "Nothing is waiting", "queue")
		planner.Drain()
		s.restart(planner)
	}
}
