package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// userWith returns the kubeconfig of a user with just these rights, each given as "verbs resources".
func (s *scene) userWith(name string, rights ...string) string {
	s.Helper()
	user := s.ns + "-" + name
	for i, right := range rights {
		verbs, resources, _ := strings.Cut(right, " ")
		role := fmt.Sprint(user, "-", i)
		s.kubectl("", "create", "clusterrole", role, "--verb", verbs, "--resource", resources)
		s.kubectl("", "create", "clusterrolebinding", role, "--clusterrole", role, "--user", user)
	}
	kubeconfig, err := lab.Cluster.KubeconfigAs(user)
	s.must(err)
	return kubeconfig
}

const readKinds = "namespaces,pods,deployments,statefulsets,daemonsets,replicasets"

// Not parallel, since every Sexton on the cluster writes every rule's status.
func TestEachServiceNeedsOnlyItsDocumentedPermissions(t *testing.T) {
	s := newScene(t)
	nats := s.launchNATS(nil)
	for service, rights := range map[string][]string{
		"watcher":   {"list,watch " + readKinds + ",refreshrules", "get refreshrules", "update refreshrules/status", "create,patch events"},
		"restarter": {"get " + readKinds, "list pods,refreshrules", "patch deployments,statefulsets,daemonsets"},
		"deleter":   {"get " + readKinds, "list pods,refreshrules", "create pods/eviction", "delete pods"},
	} {
		s.serve(nil, nats, service, "--kubeconfig", s.userWith(service, rights...))
	}
	s.serve(nil, nats, "planner", "--kubeconfig", "/missing")
	s.sexton = s.serve(nil, nats, "gateway", "--kubeconfig", "/missing")
	s.rule("")
	s.deployAll(rig.App{Name: "pin", Policy: cached}, rig.App{Name: "evict", Refresh: "evict"}, rig.App{Name: "delete", Refresh: "delete"})
	s.ship("v2", 0, "3 workloads ready")
	s.awaitRuleStatus(s.ns, "{.status.counts.done}", "3")
	s.awaitEvent("pin", "Normal Refreshed")
}
