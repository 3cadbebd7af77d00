package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const formerInstance = "labels: {executorType: poolmgr}, annotations: {executorInstanceId: old}"

// reapByNamespace applies a rule with a brake by namespace, for the scene's namespace and another.
func (s *scene) reapByNamespace(deletes int, other string) {
	s.Helper()
	s.ruleOfKind("ReapRule", s.ns, fmt.Sprintf("{mode: Enforce, grace: 0s, namespaces: [%s, %s], brake: {deletes: %d, by: Namespace}, "+
		"%s, selector: {matchLabels: {executorType: poolmgr}}, instance: {key: executorInstanceId, current: {value: new}}}",
		s.ns, other, deletes, reapConfigMaps))
}

func TestEachNamespaceHasItsOwnBrakeAndOwnersHaveTheirSay(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	flooded, rule := s.neighbour("flooded"), "reaprule/"+s.ns
	var flood []thing
	for i := range 4 {
		flood = append(flood, s.create("ConfigMap", fmt.Sprint("many-", i), "namespace: "+flooded+", "+formerInstance, ""))
	}
	// No rule has Widgets watched, so only the deleter sees their marks.
	ownedBy := func(name, mode string) (owner, owned thing) {
		owner = s.create("Widget", name, "annotations: {sexton.dev/mode: "+mode+"}", "")
		reference := fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, name: %s, uid: %s}", name, owner.GetUID())
		return owner, s.configMap(name, formerInstance+", ownerReferences: ["+reference+"]")
	}
	_, asking := ownedBy("asking", "Approve")
	dryOwner, dry := ownedBy("dry", "DryRun")
	single := s.configMap("single", formerInstance)
	s.reapByNamespace(3, flooded)

	s.awaitGone(single)
	s.awaitRuleStatus(rule, "{.status.heldNamespaces[*]}", flooded)
	s.awaitMetric(s.sexton, `sexton_namespaces_held{cluster="sandbox",rule="ReapRule/`+s.ns+`"} 1`)
	if strings.Contains(s.get(s.sexton, "/metrics"), flooded) {
		t.Errorf("the metrics, which need no token, name the namespace %s", flooded)
	}
	s.awaitValue("whether an Event names the namespace", "true", func() string {
		events := s.kubectl("", "get", "events", "-n", "default", "--field-selector", "involvedObject.name="+s.ns)
		return fmt.Sprint(strings.Contains(events, "the brake holds in namespace "+flooded))
	})
	s.awaitOutput("Widget "+s.ns+"/dry is annotated sexton.dev/mode=DryRun", "queue")
	s.awaitRuleStatus(rule, "{.status.counts.held}", "5")
	s.expectUntouched(asking, dry)

	s.cli(0, "Approved 1 action", "approve", s.heldID("asking"))
	dryOwner.patch("{metadata: {annotations: {sexton.dev/mode: null}}}")
	s.awaitGone(asking, dry)
	s.expectUntouched(flood...)
	s.cli(0, "`sexton approve --rule "+s.ns+" -n "+flooded+"`", "queue")
	s.cli(0, "Approved 4 actions", "approve", "--rule", s.ns, "-n", flooded)
	s.awaitGone(flood...)
}

func TestAModeHoldsARefreshAndAnInventory(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	app := s.deploy(rig.App{Name: "web", Refresh: "auto", Edit: func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
		meta.Annotations["sexton.dev/mode"] = "Approve"
	}})
	s.ship("v2", 1, "Deployment "+s.ns+"/web is annotated sexton.dev/mode=Approve")
	s.expectWrites()
	s.cli(0, "Approved 1 action", "approve", s.heldID("web"))
	s.awaitBuild("v2", app)

	s.finalizerRule("addFinalizer: true")
	settings := s.configMap("settings", "annotations: {sexton.dev/mode: Approve}")
	stack := s.stack("stack", settings.ref())
	stack.delete()
	s.awaitStuck(stack, "AwaitingApproval", "ConfigMap "+s.ns+"/settings is annotated sexton.dev/mode=Approve")
	s.expectUntouched(settings)
	s.eventually(func() error {
		if output := s.sexton.Client(s.Context(), "approve", "--rule", s.ns); !strings.Contains(output.Stdout, "Approved 1 action") {
			return fmt.Errorf("the planner has yet to ask: %s", output)
		}
		return nil
	})
	s.awaitGone(stack, settings)
}
