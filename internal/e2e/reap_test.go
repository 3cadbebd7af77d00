package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// reapRule applies a rule for the scene's namespace, by default in Enforce mode and with no grace.
func (s *scene) reapRule(spec, current string) {
	s.Helper()
	for field, value := range map[string]string{"mode": "Enforce", "grace": "0s"} {
		if !strings.Contains(spec, field+":") {
			spec = field + ": " + value + ", " + spec
		}
	}
	s.ruleOfKind("ReapRule", s.ns, fmt.Sprintf(
		"{namespaces: [%s], selector: {matchLabels: {executorType: poolmgr}}, instance: {key: executorInstanceId, current: {%s}}, %s}",
		s.ns, current, spec))
}

var specs = map[string]string{
	"Pod":     idlePod,
	"Service": "spec: {clusterIP: None}",
	"Deployment": "spec: {replicas: 0, selector: {matchLabels: {app: fn}}, " +
		"template: {metadata: {labels: {app: fn}}, " + idlePod + "}}",
	"HorizontalPodAutoscaler": "spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}",
}

// stamped makes an object that the scene's rule selects.
func (s *scene) stamped(kind, name, id string) thing {
	s.Helper()
	return s.create(kind, name, fmt.Sprintf("labels: {executorType: poolmgr}, annotations: {executorInstanceId: %q}", id), specs[kind])
}

func (t thing) stamp(id string) {
	t.s.Helper()
	t.patch("{metadata: {annotations: {executorInstanceId: " + id + "}}}")
}

const reapConfigMaps = "kinds: [{apiVersion: v1, kind: ConfigMap}]"

func TestAChangeOfTheIDReapsTheFormerInstanceAndNothingElse(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	long := strings.Repeat("a.", 126) + "a"
	source := s.create("ConfigMap", long, "", fmt.Sprintf(`data: {id: "one\n", ballast: %s}`, strings.Repeat("x", 1<<20-4)))
	var former, kept []thing
	for kind := range specs {
		former = append(former, s.stamped(kind, "one", "one"),
			s.create(kind, "labelled", "labels: {executorType: poolmgr, executorInstanceId: one}", specs[kind]))
		kept = append(kept, s.stamped(kind, "empty", ""), s.create(kind, "unstamped", "labels: {executorType: poolmgr}", specs[kind]),
			s.create(kind, "unselected", "annotations: {executorInstanceId: one}", specs[kind]))
	}
	former = append(former, s.stamped("Pod", long, "one"))
	adopted := s.stamped("Deployment", "adopted", "one")
	kept = append(kept, adopted, s.stamped("Secret", "one", "one"),
		s.create("Pod", "elsewhere", "labels: {executorType: poolmgr, executorInstanceId: one}, namespace: "+s.neighbour("other"), idlePod),
		s.create("Pod", "protected",
			"labels: {executorType: poolmgr, executorInstanceId: one}, annotations: {sexton.dev/protect: 'true'}", idlePod))
	rule := "reaprule/" + s.ns
	current := fmt.Sprintf("configMapKeyRef: {namespace: %s, name: %s, key: id}", s.ns, long)
	s.reapRule("grace: 1h", current)
	s.awaitRuleStatus(rule, readiness, "True")

	source.patch("{data: {id: ''}}")
	s.awaitRuleStatus(rule, readiness, "False CurrentIdUnknown")
	source.patch("{data: {id: two}}")
	s.awaitRuleStatus(rule, "{.status.counts.waiting}", "10")
	adopted.stamp("two")
	s.awaitRuleStatus(rule, "{.status.counts.waiting}", "9")
	s.expectWrites()
	s.reapRule("grace: 0s", current)
	s.awaitGone(former...)
	s.awaitIdle()
	s.expectUntouched(kept...)
	s.expectWrites(append(append(times(4, "delete one"), times(4, "delete labelled")...), "delete "+long)...)
	s.awaitStory("delete one done OldInstance", "delete protected skipped Protected")
	s.awaitRuleStatus(rule, "{.status.counts.done}", "9")
}

func TestAGraceSurvivesARestart(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.reapRule("grace: 4s", "value: new")
	old := s.stamped("Service", "old", "old")
	s.awaitStory("delete old waiting Grace")
	s.sexton.Drain()
	s.restart(s.sexton)
	s.awaitGone(old)
	s.awaitStory("delete old done OldInstance")
	s.expectStory("delete old waiting Grace", "delete old done OldInstance") // A new grace would have its own line.
	if waited := s.changes()[0].Time.Sub(old.GetCreationTimestamp().Time); waited < 4*time.Second {
		t.Errorf("it was deleted after %s", waited)
	}
}

func TestWhatIsStampedAnewOrRecreatedBeforeItsDeleteSurvives(t *testing.T) {
	ownsCluster(t)
	for name, meddle := range map[string]func(*scene, thing) thing{
		"stamped anew": func(_ *scene, old thing) thing {
			old.stamp("new")
			return old
		},
		"recreated": func(s *scene, old thing) thing {
			old.delete()
			return s.stamped("Service", "old", "new")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			intercepted := s.runIntercepted()
			s.reapRule("", "value: new")
			old := s.stamped("Service", "old", "old")
			s.awaitCaught(intercepted)
			survivor := meddle(s, old)
			intercepted.release <- false
			s.awaitRefusedWrite()
			s.expectUntouched(survivor)
		})
	}
}

// The watcher is dead while the Lease changes, so only the deleter's own read can save the object.
func TestTheCurrentIDIsConfirmedLive(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, _ := s.launchCentre()
	watcher := s.serve(nil, nats, "watcher")
	lease := s.create("Lease", "leader", "", "spec: {holderIdentity: two}")
	s.reapRule("", "leaseRef: {namespace: "+s.ns+", name: leader}")
	one := s.stamped("Service", "one", "one")
	s.awaitOutput("Queued", "queue")
	watcher.Kill()
	lease.patch("{spec: {holderIdentity: null}}")
	s.serve(nil, nats, "deleter")
	s.awaitStory("delete one waiting CurrentIdUnknown")
	lease.patch("{spec: {holderIdentity: one}}")
	s.awaitStory("delete one skipped NoLongerWanted")
	s.expectUntouched(one)
}

func TestReapQueuesOneObjectWithinTheRulesScope(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.reapRule("grace: 1h", "value: new")
	current := s.stamped("Deployment", "current", "new")
	unstamped := s.create("Service", "unstamped", "labels: {executorType: poolmgr}", specs["Service"])
	kept := []thing{
		s.stamped("Deployment", "bystander", "new"),
		s.pod("unselected", ""),
		s.pod("protected", "labels: {executorType: poolmgr}, annotations: {sexton.dev/protect: 'true'}"),
		s.pod("elsewhere", "labels: {executorType: poolmgr}, namespace: "+s.neighbour("other")),
		s.stamped("Secret", "secret", "old"),
	}
	reap := func(status int, want, target string, flags ...string) {
		t.Helper()
		s.cli(status, want, append([]string{"reap", target, "-n", s.ns, "--rule", s.ns}, flags...)...)
	}
	reap(2, "give KIND/NAME", "current")
	reap(1, "there is no ReapRule", "pod/unselected", "--rule", "typo")
	reap(1, "there is no pod "+s.ns+"/missing", "pod/missing")
	reap(1, "no kind called", "pud/unselected")
	reap(1, "the selector does not match", "pod/unselected")
	reap(1, "is annotated sexton.dev/protect", "po/protected")
	reap(1, "its namespace is not among", "pod/elsewhere", "-n", s.ns+"-other")
	reap(1, "Secret", "secret/secret")
	reap(0, "Queued: Deployment "+s.ns+"/current", "deploy/current")
	reap(0, "Queued", "Service/unstamped")
	s.awaitGone(current, unstamped)
	s.awaitStory("delete current done Requested")

	s.cli(0, "Paused", "pause")
	reap(0, "everything is paused", "deploy/bystander")
	s.cli(0, "Rejected 1 action … annotate it sexton.dev/protect", "reject", s.heldID("bystander"))
	s.cli(0, "Resumed", "resume")
	s.awaitStory("delete bystander skipped RejectedByOperator")

	s.reapRule("mode: DryRun", "value: new")
	reap(0, "It is not deleted yet … DryRun", "deployments.apps/bystander")
	s.awaitStory("delete bystander dryRun DryRun")
	s.reapRule("", "value: new")
	s.awaitIdle()
	s.expectUntouched(kept...)
}

func TestTheFissionPresetSparesANewerExecutor(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	source := s.create("ConfigMap", "executor-instance", "", "data: {id: second}")
	first, second := s.stamped("Deployment", "first", "first"), s.stamped("Pod", "second", "second")
	forScene := strings.NewReplacer(
		"  mode: DryRun", "  mode: Enforce",
		"grace: 1m", "grace: 0s",
		"[default]", "["+s.ns+"]",
		"namespace: fission", "namespace: "+s.ns,
	)
	s.applyRule(forScene.Replace(s.cli(0, "mode: DryRun", "preset", "fission").Stdout))
	s.awaitStory("delete first held UnknownOrder")
	third := s.create("Service", "third", "labels: {executorType: newdeploy}, annotations: {executorInstanceId: third}", specs["Service"])
	s.awaitStory("delete third skipped NewerInstance")
	s.sexton.Drain()
	s.restart(s.sexton)
	s.cli(0, "Deployment "+s.ns+"/first … Approved 1 action", "approve", "--rule", "fission")
	s.awaitGone(first)
	s.expectUntouched(second, third)
	source.patch("{data: {id: third}}")
	s.awaitGone(second)
	s.awaitIdle()
	s.expectUntouched(third)
}

func TestTheSchemasRefuseBadAnchorAndReapRules(t *testing.T) {
	sharesCluster(t)
	cluster := leaseOf(t).lab.Cluster
	const (
		reap   = "{mode: Enforce, namespaces: [a], selector: {matchLabels: {a: b}}, instance: {key: id, current: {value: v}}}"
		anchor = "{mode: Enforce, " + shipperOwner + ", anchor: {uidKey: uid}}"
	)
	kindOf := map[string]string{reap: "ReapRule", anchor: "AnchorRule"}
	for _, c := range []struct{ spec, from, to, want string }{
		{reap, "", "", ""}, {anchor, "", "", ""},
		{reap, "mode: Enforce, ", "", "spec.mode: Required"},
		{reap, "namespaces: [a], ", "", "spec.namespaces: Required"},
		{reap, "[a]", "[]", "spec.namespaces"},
		{reap, "selector: {matchLabels: {a: b}}, ", "", "spec.selector: Required"},
		{reap, "{matchLabels: {a: b}}", "{}", "must not be empty"},
		{reap, "{a: b}", "{}, matchExpressions: []", "must not be empty"},
		{reap, "value: v", "value: ''", "must not be empty"},
		{reap, "value: v", `value: " \n"`, "must not be empty"},
		{reap, "value: v", "", "exactly one"},
		{reap, "value: v", "value: v, leaseRef: {namespace: a, name: b}", "exactly one"},
		{reap, "value: v", "configMapKeyRef: {namespace: a, name: b}", "configMapKeyRef.key: Required"},
		{reap, "key: id", "key: ''", "spec.instance.key"},
		{reap, "mode: Enforce", "mode: Enforce, brake: {deletes: -1}", "spec.brake.deletes"},
		{reap, "mode: Enforce", "mode: Enforce, brake: {per: 0s}", "spec.brake.per"},
		{anchor, "mode: Enforce, ", "", "spec.mode: Required"},
		{anchor, ", nameLabel: shipper-release", "", "spec.owner.nameLabel: Required"},
		{anchor, "uidKey: uid", "nameSuffix: -x", "spec.anchor.uidKey: Required"},
		{anchor, "mode: Enforce", "mode: Enforce, grace: soon", "spec.grace"},
	} {
		spec := strings.Replace(c.spec, c.from, c.to, 1)
		output, err := cluster.Kubectl(t.Context(), ruleYAML(kindOf[c.spec], "bad", spec),
			"apply", "--dry-run=server", "-f", "-", "-o", "jsonpath={.spec.brake} {.spec.grace}")
		isAsWanted := err != nil && strings.Contains(output, c.want)
		if c.want == "" { // The rule is valid, and gets the defaults.
			isAsWanted = output == `{"deletes":100,"per":"10m"} 1m`
		}
		if !isAsWanted {
			t.Errorf("%s: want %q, got %s", spec, c.want, output)
		}
	}
}
