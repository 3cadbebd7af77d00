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
	kubeconfig, err := s.cluster.KubeconfigAs(user)
	s.must(err)
	return kubeconfig
}

const (
	readKinds = "namespaces,pods,deployments,statefulsets,daemonsets,replicasets"
	ruleKinds = "refreshrules,adoptionrules,finalizerrules,anchorrules,reaprules,expiryrules,cleanuprules"
)

// It owns its cluster, since every Sexton on the cluster writes every rule's status.
func TestEachServiceNeedsOnlyItsDocumentedPermissions(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats := s.launchNATS(nil)
	for service, rights := range map[string][]string{
		"watcher": {
			"list,watch " + readKinds + "," + ruleKinds,
			"get namespaces," + ruleKinds,
			"update " + strings.ReplaceAll(ruleKinds, "rules", "rules/status"),
			"create,patch events", "list,watch pools,stacks,configmaps,leases", "get pools",
		},
		"restarter": {"get " + readKinds, "list pods,refreshrules", "patch deployments,statefulsets,daemonsets"},
		"deleter": {
			"get " + readKinds, "list pods,refreshrules", "create pods/eviction", "delete pods",
			"list anchorrules,reaprules,expiryrules,cleanuprules", "get,delete configmaps", "get leases",
		},
		"adopter":   {"get namespaces", "list adoptionrules", "get,list pools", "update pools/finalizers", "get,patch,delete pods"},
		"finalizer": {"get namespaces", "list finalizerrules", "get,patch stacks", "get,delete configmaps"},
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

	s.adoptionRule("")
	pool, pod := s.pool("pool", "{app: stray}"), s.pod("stray", "labels: {app: stray}")
	s.awaitController(pod, pool)
	pod.patch("{metadata: {labels: {app: other}}}")
	s.awaitOwners(pod, "")

	s.finalizerRule("")
	settings := s.configMap("settings", "")
	stack := s.stack("stack", settings.ref())
	stack.delete()
	s.awaitGone(stack, settings)

	s.anchorRule("owner: {apiVersion: example.com/v1, kind: Pool, nameLabel: shipper-release}")
	anchor := s.anchor(pool)
	pool.delete()
	s.awaitGone(anchor)

	s.create("Lease", "leader", "", "spec: {holderIdentity: new}")
	s.reapRule("kinds: [{apiVersion: v1, kind: Pod}]", "leaseRef: {namespace: "+s.ns+", name: leader}")
	s.awaitGone(s.stamped("Pod", "old", "old"))

	s.ruleOfKind("CleanupRule", s.ns, "{mode: Enforce, namespaces: ["+s.ns+"], kinds: [{apiVersion: v1, kind: ConfigMap}], "+
		"when: \"object.metadata.name == 'spent'\", for: 1s}")
	s.awaitGone(s.configMap("spent", ""))
}
