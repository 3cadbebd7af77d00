package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func (s *scene) countStamped() string {
	s.Helper()
	list, err := s.cluster.Client.CoreV1().ConfigMaps(s.ns).List(s.Context(), metav1.ListOptions{LabelSelector: "executorType"})
	s.must(err)
	return fmt.Sprint(len(list.Items))
}

// heldID returns the id of the held action on an object.
func (s *scene) heldID(name string) (id string) {
	s.Helper()
	s.eventually(func() error {
		queue := s.entries("queue")
		i := slices.IndexFunc(queue, func(e rig.Entry) bool {
			return e.Target.Namespace == s.ns && e.Target.Name == name && e.Result == "held"
		})
		if i < 0 {
			return fmt.Errorf("%s is not held: %+v", name, queue)
		}
		id = queue[i].ID
		return nil
	})
	return id
}

func TestARuleThatSuddenlyMatchesAThousandDeletesNoneUntilApproved(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, planner := s.launchCentre()
	services := []*rig.Process{planner, s.sexton, s.serve(nil, nats, "watcher")}
	for range 4 {
		services = append(services, s.serve(nil, nats, "deleter"))
	}
	source := s.create("ConfigMap", "instance", "", "data: {id: one}")
	for i := range 1000 {
		s.stamped("ConfigMap", fmt.Sprint("many-", i), "one")
	}
	rule := "reaprule/" + s.ns
	s.reapRule(reapConfigMaps, fmt.Sprintf("configMapKeyRef: {namespace: %s, name: instance, key: id}", s.ns))
	source.patch("{data: {id: two}}")
	s.awaitRuleStatus(rule, "{.status.counts.held}", "1000")
	s.awaitRuleStatus(rule, conditions, "Held=True/BrakeEngaged")
	s.awaitValue("the rule's Events", "Warning BrakeEngaged", func() string {
		return s.kubectl("", "get", "events", "-n", "default", "--field-selector", "involvedObject.name="+s.ns,
			"-o", "jsonpath={.items[*]['type','reason']}")
	})
	s.awaitValue("the metric", "true", func() string {
		return fmt.Sprint(strings.Contains(s.get(planner, "/metrics"), `sexton_rule_held{cluster="sandbox",rule="ReapRule/`+s.ns+`"} 1`))
	})

	everything := append([]*rig.Process{nats}, services...)
	for _, process := range everything {
		process.Kill()
	}
	for _, process := range everything {
		s.must(process.Start(t.Context()))
	}
	for _, process := range services {
		s.must(process.AwaitReady(t.Context()))
	}
	s.awaitIdle()
	s.expectWrites()

	s.cli(0, "Rejected 1 action", "reject", s.heldID("many-7"))
	s.awaitRuleStatus(rule, "{.status.counts.held}", "999")
	s.cli(0, "and 979 more … Approved 999 actions", "approve", "--rule", s.ns)
	late := s.stamped("ConfigMap", "late", "one")
	s.awaitValue("the objects that are left", "2", s.countStamped)
	s.heldID("late")
	s.expectUntouched(late)
	s.expectWrites(times(999, "delete many")...)
}

func TestARuleThatTricklesStopsAtItsBudgetAcrossAFailover(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, planner := s.launchCentre()
	s.must(planner.AwaitReady(t.Context()))
	s.serve(nil, nats, "planner")
	s.serve(nil, nats, "watcher")
	s.serve(nil, nats, "deleter")
	s.reapRule(reapConfigMaps+", brake: {deletes: 10, per: 1h}", "value: new")
	for i := range 10 {
		old := s.stamped("ConfigMap", fmt.Sprint("old-", i), "old")
		if i == 5 {
			planner.Kill() // This is about when it decides on the object.
		}
		s.awaitGone(old)
	}
	for i := range 3 {
		s.stamped("ConfigMap", fmt.Sprint("more-", i), "old")
		s.heldID(fmt.Sprint("more-", i))
	}
	s.awaitIdle()
	s.expectWrites(times(10, "delete old")...)
}

func TestInApproveModeEachActionOfEachJobWaits(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.rule("mode: Approve")
	apps := s.deployAll(rig.App{Name: "yes"}, rig.App{Name: "no"})
	s.ship("v2", 1, "AwaitingApproval")
	s.cli(2, "either an ID or --rule", "approve")
	s.cli(1, "nothing with the id", "approve", "0123")
	s.cli(0, "Rejected 1 action", "reject", s.heldID("no"))
	s.cli(0, "Approved 1 action", "approve", s.heldID("yes"))
	s.awaitStory("refresh yes done Refreshed", "refresh no skipped RejectedByOperator")
	s.expectBuild("v1", apps[1])
	s.ship("v3", 1, "2 of 2 workloads not refreshed") // Each push needs its own approval.
	s.cli(0, "Approved 2 actions", "approve", "--rule", s.ns)
	s.awaitBuild("v3", apps...)

	s.adoptionRule("mode: Approve")
	s.finalizerRule("mode: Approve")
	s.reapRule("mode: Approve", "value: new")
	settings := s.configMap("settings", "")
	pool, pod, old := s.pool("pool", "{app: web}"), s.pod("pod", "labels: {app: web}"), s.stamped("Service", "old", "old")
	stack := s.create("Stack", "stack", "finalizers: ["+s.finalizer()+"]", inventory(settings.ref()))
	stack.delete()
	stale := s.heldID("old")
	s.reapRule("mode: Approve, brake: {deletes: 7}", "value: new")
	s.eventually(func() error {
		if s.heldID("old") == stale {
			return fmt.Errorf("it is still held as %s", stale)
		}
		return nil
	})
	s.cli(1, "nothing with the id", "approve", stale)
	ids := []string{s.heldID("pod"), s.heldID("stack"), s.heldID("old")}
	s.awaitRuleStatus("adoptionrule/"+s.ns, conditions, "Held=True/AwaitingApproval")
	s.cli(2, "ambiguous", "approve", "--rule", s.ns)
	s.expectWrites("patch yes", "patch yes", "patch no")
	for _, id := range ids {
		s.cli(0, id, "log", "-o", "json")
		s.cli(0, "Approved 1 action", "approve", id)
	}
	s.awaitController(pod, pool)
	s.awaitGone(stack, settings, old)
}
