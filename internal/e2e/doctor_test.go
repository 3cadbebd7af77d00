package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// It owns its cluster, since it has rules that need no push.
func TestDoctorPrintsJustTheRBACThatMakesEachJobWork(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats := s.launchNATS(nil)
	s.serve(nil, nats, "planner")
	s.serve(nil, nats, "watcher", "--kubeconfig", s.userWith("watcher", "list,watch "+readKinds+","+ruleKinds, "get namespaces"))
	s.sexton = s.serve(nil, nats, "gateway")
	s.awaitOutput(`"ready":true`, "status", "-o", "json")
	pool := "{apiVersion: example.com/v1, kind: Pool}"
	s.ruleOfKind("AdoptionRule", "pools", fmt.Sprintf("{namespaces: [%s], owner: %s}", s.ns, pool))
	s.ruleOfKind("FinalizerRule", s.ns, "{owner: {apiVersion: example.com/v1, kind: Stack}, "+
		"inventory: {path: '.status.objects[*].ref', kinds: [{apiVersion: v1, kind: ConfigMap}]}}")
	s.rule("")
	s.cli(1, "it is not running, and is needed for AdoptionRule/pools … "+
		"for AdoptionRule/pools, it lacks: list, watch pools.example.com … it asks for no credentials", "doctor")

	for _, worker := range []string{"deleter", "restarter", "adopter", "finalizer"} {
		kubeconfig, err := s.cluster.KubeconfigAs("system:serviceaccount:" + s.ns + ":" + worker)
		s.must(err)
		s.must(s.serve(nil, nats, worker, "--kubeconfig", kubeconfig).AwaitReady(s.Context()))
	}
	s.cli(1, "get, patch pods in "+s.ns+" … "+
		"if OwnerReferencesPermissionEnforcement is on, it lacks: delete pods … kind: RoleBinding", "doctor")
	for document := range strings.SplitSeq(s.cli(0, "sexton-doctor", "doctor", "--rbac").Stdout, "---") {
		createsConfigMaps := strings.Contains(document, "- create\n") && strings.Contains(document, "configmaps")
		coversAllDeployments := strings.Contains(document, "- deployments") && strings.Contains(document, "ClusterRole")
		if createsConfigMaps || coversAllDeployments {
			t.Errorf("it grants more than the rules need:\n%s", document)
		}
	}
	rbac := s.cli(0, "kind: ServiceAccount … kind: User", "doctor", "--rbac", "--optional").Stdout
	if strings.Contains(rbac, "*") || strings.Contains(rbac, "secrets") {
		t.Errorf("it grants too much:\n%s", rbac)
	}
	_, err := s.cluster.Kubectl(t.Context(), rbac, "apply", "-f", "-")
	s.must(err)
	s.awaitOutput("3 of 3 are ready", "doctor")
	if again := s.cli(0, "", "doctor", "--rbac").Stdout; again != "" {
		t.Errorf("this is still missing:\n%s", again)
	}

	s.deployAll(rig.App{Name: "pin", Policy: cached}, rig.App{Name: "evict", Refresh: "evict"})
	s.ship("v2", 0, "2 workloads ready")
	s.awaitController(s.pod("stray", "labels: {app: stray}"), s.pool("pool", "{app: stray}"))
	settings := s.configMap("settings", "")
	stack := s.stack("stack", settings.ref())
	stack.delete()
	s.awaitGone(stack, settings)

	nats.Kill()
	s.eventually(func() error {
		output := s.sexton.Client(s.Context(), "doctor")
		if output.Status != 1 || !strings.Contains(output.Stdout, "not connected to NATS") {
			return errors.New(output.String())
		}
		return nil
	})
}

func TestDoctorFindsCRDsThatAreAbsentOrOld(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	var err error
	s.cluster, err = s.lab.AddCluster(t.Context(), s.ns, false)
	s.must(err)
	defer s.cluster.Stop()
	s.run(s.cluster.Kubeconfig)
	s.awaitOutput("all are installed", "doctor")
	s.kubectl("", "delete", "crd", "reaprules.sexton.dev", "cleanuprules.sexton.dev")
	s.awaitOutput("not installed: ReapRule, CleanupRule; … upgrade the chart", "doctor")
	s.kubectl("", "patch", "crd", "refreshrules.sexton.dev", "--type", "json", "-p",
		`[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/poll"}]`)
	s.eventually(func() error {
		output := s.sexton.Client(s.Context(), "doctor")
		if output.Status != 1 || !strings.Contains(output.Stdout, "lack RefreshRule.spec.poll") {
			return errors.New(output.String())
		}
		return nil
	})
}
