package e2e_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// awaitEvent waits for an Event from Sexton on an object, given as "type reason".
func (s *scene) awaitEvent(object, want string) {
	s.Helper()
	s.eventually(func() error {
		options := metav1.ListOptions{FieldSelector: "source=sexton,involvedObject.name=" + object}
		events, err := s.cluster.Client.CoreV1().Events(s.ns).List(s.Context(), options)
		if err == nil && !slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return event.Type+" "+event.Reason == want }) {
			return fmt.Errorf("%s has no Event %q", object, want)
		}
		return err
	})
}

// awaitRuleStatus takes KIND/NAME, or the name of a RefreshRule.
func (s *scene) awaitRuleStatus(rule, path, want string) {
	s.Helper()
	if !strings.Contains(rule, "/") {
		rule = "refreshrule/" + rule
	}
	s.eventually(func() error {
		if got := s.kubectl("", "get", rule, "-o", "jsonpath="+path); !strings.Contains(got, want) {
			return fmt.Errorf("%s is %q, want %q", path, got, want)
		}
		return nil
	})
}

const conditions = `{.status.observedGeneration}{range .status.conditions[*]} {.type}={.status}/{.reason}{end}`

// It owns its cluster, since every Sexton on the cluster writes every rule's status.
func TestRuleStatusAndEventsTellWhatHappened(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.rule("maxConcurrent: 1, timeout: 1s, cooldown: 0s, debounce: 1w2d")
	s.awaitRuleStatus(s.ns, conditions, "1 Ready=True/InForce Held=False/NotHeld")
	apps := s.deployAll(rig.App{Name: "a"}, rig.App{Name: "b"}, rig.App{Name: "c"})

	// The first to stall holds the others.
	s.ship("broken", 1, "3 of 3 workloads not refreshed … Stalled … PushStalled")
	s.awaitRuleStatus(s.ns, conditions, "1 Ready=True/InForce Held=True/PushStalled")
	s.awaitRuleStatus(s.ns, "{.status.counts}", `{"done":0,"dryRun":0,"failed":1,"held":2,"matched":3,"skipped":0,"waiting":0}`)
	stalled := s.entries("log", "--rule", "RefreshRule/"+s.ns)
	first := stalled[slices.IndexFunc(stalled, func(entry rig.Entry) bool { return entry.Reason == "Stalled" })].Target.Name
	s.awaitEvent(first, "Warning Stalled")
	s.expectWrites("patch " + first)
	if held := s.entries("queue"); len(held) != 2 || held[0].Reason != "PushStalled" || held[0].Rule != s.ns {
		t.Errorf("the queue has %+v", held)
	}

	s.rule("maxConcurrent: 1")
	s.ship("v2", 0, "3 workloads ready")
	s.expectBuild("v2", apps...)
	s.awaitRuleStatus(s.ns, conditions, "2 Ready=True/InForce Held=False/NotHeld")
	s.awaitRuleStatus(s.ns, "{.status.counts.done}", "3")
	s.awaitEvent("a", "Normal ImagePushed")
	table := strings.Join(strings.Fields(s.kubectl("", "get", "sexton")), " ")
	if !strings.Contains(table, s.ns+" Enforce Auto True False 3 3 0 0") {
		t.Errorf("kubectl get sexton shows %q", table)
	}

	s.namedRule("broken", fmt.Sprintf("{namespaces: [%s], images: ['['], selector: {matchLabels: {'not a key': x}}}", s.ns))
	s.awaitRuleStatus("broken", conditions, "1 Ready=False/InvalidSpec")
	s.awaitRuleStatus("broken", "{.status.conditions[0].message}", "spec.selector")
	s.ship("v3", 0, "3 workloads ready")
}

func TestTheSchemaRefusesBadRules(t *testing.T) {
	sharesCluster(t)
	cluster := leaseOf(t).lab.Cluster
	for spec, field := range map[string]string{
		"{strategy: Sideways}": "spec.strategy",
		"{mode: dryrun}":       "spec.mode",
		"{maxConcurrent: -1}":  "spec.maxConcurrent",
		"{timeout: soon}":      "spec.timeout",
		"{timeout: 0s}":        "spec.timeout",
		"{debounce: -2s}":      "spec.debounce",
		"{namespaces: []}":     "spec.namespaces",
		"{images: ['']}":       "spec.images",
		"{namespace: [shop]}":  "spec.namespace",
		"{selector: {app: x}}": "spec.selector.app",
		"{selector: {matchExpressions: [{key: a, operator: In}]}}":   "need values",
		"{selector: {matchExpressions: [{key: a, operator: Near}]}}": "operator",
	} {
		output, err := cluster.Kubectl(t.Context(), ruleYAML("RefreshRule", "bad", spec), "apply", "--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(output, field) {
			t.Errorf("%s: want a refusal that names %s, got %s", spec, field, output)
		}
	}
}

func TestMaxConcurrentLimitsWorkloadsAtOnce(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("maxConcurrent: 2")
	s.namedRule(s.ns+"-looser", fmt.Sprintf("{namespaces: [%s], maxConcurrent: 5}", s.ns))
	var apps []rig.App
	for i := range 6 {
		apps = append(apps, rig.App{Name: fmt.Sprint("w", i), Refresh: "rollout"})
	}
	s.deployAll(apps...)
	most := 0
	stop := s.watchPods(func(pods map[types.UID]*corev1.Pod) {
		starting := 0
		for _, pod := range pods {
			if pod.DeletionTimestamp == nil && !rig.IsReady(pod) {
				starting++
			}
		}
		most = max(most, starting)
	})
	// Workloads whose replacements never get ready keep their slots, so the limit shows plainly.
	s.announce("broken", nil)
	s.eventually(func() error {
		if pods := strings.Fields(s.kubectl("", "get", "pods", "-o", "name")); len(pods) != 8 {
			return fmt.Errorf("the pods are %q", pods)
		}
		return nil
	})
	s.restart(s.sexton)
	s.awaitIdle()
	waiting := slices.DeleteFunc(s.entries("queue"), func(entry rig.Entry) bool { return entry.Reason != "ConcurrencyLimit" })
	stop()
	if most != 2 || len(waiting) != 4 {
		t.Errorf("%d workloads were refreshing at once, and %d waiting", most, len(waiting))
	}
	s.ship("v2", 0, "6 workloads ready")
	s.expectBuild("v2", apps...)
}

func TestDryRunAndSuspendUseUpNoPush(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("mode: DryRun")
	// An annotation chooses the strategy, and does not escape the rule's mode.
	apps := s.deployAll(rig.App{Name: "pin", Policy: cached}, rig.App{Name: "evict", Refresh: "evict", Replicas: 2})
	s.ship("v2", 1, "DryRun mode")
	rehearsal := []string{
		"pin pin dryRun ImagePushed", "refresh pin dryRun DryRun",
		"evict evict dryRun ImagePushed", "evict evict dryRun ImagePushed", "refresh evict dryRun DryRun",
	}
	s.restart(s.sexton)
	s.awaitIdle()
	s.expectStory(rehearsal...)

	s.rule("suspend: true")
	s.ship("v2", 1, "RuleSuspended")
	s.expectWrites()
	s.rule("")
	s.awaitBuild("v2", apps...)
	s.expectWrites("patch pin", "evict evict", "evict evict")
}

// It owns its cluster, since every Sexton on the cluster writes every rule's status.
func TestTheDryRunFlagWritesNothingAtAll(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.sexton = s.launch(nil, "run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", t.TempDir())
	s.restart(s.sexton, "--dry-run")
	s.kubectl(ruleYAML("RefreshRule", s.ns, "{namespaces: ["+s.ns+"]}"), "apply", "-f", "-")
	defer s.kubectl("", "delete", "refreshrule", s.ns)
	web := s.deploy(rig.App{Name: "web"})
	s.ship("v2", 1, "--dry-run")
	s.awaitIdle()
	s.expectStory("rollout web dryRun ImagePushed", "refresh web dryRun DryRun")
	writes := s.audited()
	status := s.kubectl("", "get", "refreshrule", s.ns, "-o", "jsonpath={.status}")
	if len(writes) > 0 || status != "" {
		t.Errorf("a dry run wrote %v and the status %q", writes, status)
	}
	s.restart(s.sexton)
	s.awaitBuild("v2", web)
}

func TestCooldownKeepsOnlyTheNewestPush(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("cooldown: 1d")
	web := s.deploy(rig.App{Name: "web", Policy: cached})
	s.ship("v2", 0, "Refreshed")
	s.announce("v3", nil)
	s.awaitStory("refresh web waiting Cooldown")
	s.announce("v4", nil)
	s.rule("cooldown: 1ms")
	s.awaitBuild("v4", web)
	s.expectWrites("patch web", "patch web")
}

// It owns its cluster: a pause that rule status mirrors would be restored by every other Sexton, and kube-system is shared.
func TestPausesHoldWorkAndOutlastTheLossOfTheBus(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	data := t.TempDir()
	s.sexton = s.launch(nil, "run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", data)
	s.rule("selector: {matchLabels: {app: ruled}}")
	apps := s.deployAll(rig.App{Name: "ruled"}, rig.App{Name: "annotated", Refresh: "auto"})

	s.cli(1, `there is no rule "typo"`, "pause", "--rule", "typo")
	s.cli(1, `there is no cluster "typo"`, "pause", "--cluster", "typo")
	s.cli(0, "Paused: rule "+s.ns, "pause", "--rule", s.ns)
	s.ship("v2", 1, "1 of 2 workloads not refreshed … Paused")
	s.cli(0, "Resumed", "resume", "--rule", "refreshrule/"+s.ns)
	s.awaitBuild("v2", apps...)

	s.cli(0, "Paused: everything", "pause")
	s.cli(1, "stays paused, because everything is", "resume", "--rule", s.ns)
	s.awaitRuleStatus(s.ns, conditions, "Held=True/Paused")
	s.sexton.Kill()
	s.must(os.RemoveAll(data))
	s.restart(s.sexton)
	s.cli(0, "Paused: everything.", "status")
	s.ship("v3", 1, "2 of 2 workloads not refreshed … Paused")

	s.kubectl("", "annotate", "namespace", "kube-system", "sexton.dev/paused=true")
	defer s.kubectl("", "annotate", "namespace", "kube-system", "sexton.dev/paused-")
	s.awaitOutput("by the annotation on kube-system", "status")
	s.cli(1, "Resumed: everything … cluster sandbox stays paused", "resume")
	s.ship("v3", 1, "kube-system is annotated")
	s.expectWrites("patch ruled", "patch annotated")
	s.kubectl("", "annotate", "namespace", "kube-system", "sexton.dev/paused=false", "--overwrite")
	s.awaitBuild("v3", apps...)
	s.awaitRuleStatus(s.ns, conditions+" {.status.pauses}.", "Held=False/NotHeld .")
}

// It owns its cluster, since it removes the CRD.
func TestAnnotationsWorkWithoutTheCRDAndRulesOnceItIsInstalled(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.kubectl("", "delete", "crd", "refreshrules.sexton.dev")
	defer func() { s.must(s.lab.Binary.InstallCRDs(t.Context(), s.cluster)) }()
	s.run(s.cluster.Kubeconfig)
	apps := s.deployAll(rig.App{Name: "annotated", Refresh: "auto"}, rig.App{Name: "ruled"})
	s.ship("v2", 0, "1 workload ready")

	s.must(s.lab.Binary.InstallCRDs(t.Context(), s.cluster))
	s.rule("")
	s.ship("v3", 0, "2 workloads ready")
	s.expectBuild("v3", apps...)
}
