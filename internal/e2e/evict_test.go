package e2e_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// watchPods calls each with all of the namespace's pods after every change, until the returned function is called.
func (s *scene) watchPods(each func(map[types.UID]*corev1.Pod)) (stop func()) {
	s.Helper()
	client := s.cluster.Client.CoreV1().Pods(s.ns)
	list, err := client.List(s.Context(), metav1.ListOptions{})
	s.must(err)
	pods := map[types.UID]*corev1.Pod{}
	for _, pod := range list.Items {
		pods[pod.UID] = &pod
	}
	ctx, cancel := context.WithCancel(s.Context())
	events, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	s.must(err)
	ended := make(chan bool, 1)
	go func() {
		for event := range events.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				pods[pod.UID] = pod
				if event.Type == watch.Deleted {
					delete(pods, pod.UID)
				}
				each(pods)
			}
		}
		ended <- ctx.Err() == nil
	}()
	return func() {
		s.Helper()
		cancel()
		if <-ended {
			s.Fatal("the watch of pods ended early")
		}
	}
}

// watchReady returns a function that says how few pods were ready at any time since.
func (s *scene) watchReady() func() int {
	s.Helper()
	fewest := math.MaxInt
	stop := s.watchPods(func(pods map[types.UID]*corev1.Pod) {
		ready := 0
		for _, pod := range pods {
			if rig.IsReady(pod) {
				ready++
			}
		}
		fewest = min(fewest, ready)
	})
	return func() int {
		stop()
		return fewest
	}
}

func (s *scene) awaitBlocked(app string) {
	s.Helper()
	s.awaitStory("evict " + app + " waiting DisruptionBudget")
}

func TestEvictKeepsAllButOneReplicaReady(t *testing.T) {
	sharesCluster(t)
	for _, kind := range []string{"Deployment", "StatefulSet", "ReplicationController"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := running(t)
			web := s.deploy(rig.App{Name: "web", Kind: kind, Replicas: 4, Edit: annotateTemplate("sexton.dev/refresh", "evict")})
			fewestReady := s.watchReady()
			s.ship("v2", 0, "4 of 4 pods are ready")
			if fewest := fewestReady(); fewest != 3 {
				t.Errorf("at one time %d of 4 pods were ready", fewest)
			}
			s.expectBuild("v2", web)
			s.expectWrites(times(4, "evict web")...)
		})
	}
}

func TestEvictWaitsOutABudgetWithoutHoldingUpOthers(t *testing.T) {
	sharesCluster(t)
	// There is one slot, one command at a time and one attempt, so a wait that took up any of them would show.
	s := running(t, "--concurrency", "1", "--max-attempts", "1")
	s.rule("strategy: Evict, maxConcurrent: 1, timeout: 30s")
	other := s.newImage("other")
	apps := s.deployAll(rig.App{Name: "blocked", Replicas: 2}, rig.App{Name: "free", Replicas: 2, Image: other})
	s.budget(apps[0])
	s.announce("v2", nil)
	s.awaitBlocked("blocked")
	s.cli(0, "DisruptionBudget … The disruption budget blocked needs 2 healthy pods", "queue")

	s.cli(0, "1 workload ready", "notify", other+"@"+s.push(other, "v2"), "--wait")
	s.expectBuild("v2", apps[1])
	s.eventually(func() error {
		refused := count(s.audited(), func(w sandbox.Write) bool { return w.Code == http.StatusTooManyRequests })
		if refused < 3 {
			return fmt.Errorf("only %d evictions were refused", refused)
		}
		return nil
	})
	s.ship("v2", 1, "timed out after 3s … DisruptionBudget", "--timeout", "3s")
	s.expectBuild("v1", apps[0])

	s.kubectl("", "delete", "pdb", "blocked")
	s.ship("v2", 0, "Refreshed")
	s.expectWrites("evict blocked", "evict blocked", "evict free", "evict free")
	if waits := count(s.story(), func(line string) bool { return line == "evict blocked waiting DisruptionBudget" }); waits != 1 {
		t.Errorf("the unchanged wait was recorded %d times", waits)
	}
}

func TestEvictStopsAtAReplacementThatNeverGetsReady(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("strategy: Evict, timeout: 4s")
	web := s.deploy(rig.App{Name: "web", Replicas: 3})
	s.ship("broken", 1, "Stalled … is not ready")
	s.awaitIdle()
	s.expectWrites("evict web")

	// The fix replaces the broken pod first, and so never takes a second one down.
	s.rule("strategy: Evict")
	fewestReady := s.watchReady()
	s.ship("v2", 0, "Refreshed")
	if fewest := fewestReady(); fewest != 2 {
		t.Errorf("at one time %d of 3 pods were ready", fewest)
	}
	s.expectBuild("v2", web)
	s.expectWrites(times(4, "evict web")...)
}

func TestAWaitingEvictionDoesNotOutliveItsReason(t *testing.T) {
	sharesCluster(t)
	// The refusal is what a deleter must say on its own, with no watcher or planner to withdraw the command.
	patchRule := func(patch string) []string {
		return []string{"patch", "refreshrule", "RULE", "--type=merge", "-p", patch}
	}
	for name, c := range map[string]struct {
		change  []string
		refusal string
	}{
		"rule suspended":    {patchRule(`{"spec":{"suspend":true}}`), "held RuleSuspended"},
		"rule made dry":     {patchRule(`{"spec":{"mode":"DryRun"}}`), "dryRun DryRun"},
		"rule deleted":      {[]string{"delete", "refreshrule", "RULE"}, "waiting NotOptedIn"},
		"workload opts out": {[]string{"annotate", "deployment/web", "sexton.dev/refresh=never"}, "waiting NotOptedIn"},
		"pods protected":    {[]string{"annotate", "pods", "--all", "sexton.dev/protect=true"}, "waiting Protected"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			fleet := s.launchFleet(nil, 1)
			s.rule("strategy: Evict")
			web := s.deploy(rig.App{Name: "web", Replicas: 2})
			s.budget(web)
			s.announce("v2", nil)
			s.awaitBlocked("web")

			fleet.watcher.Drain()
			fleet.planner.Drain()
			if i := slices.Index(c.change, "RULE"); i >= 0 {
				c.change[i] = s.ns
			}
			s.kubectl("", c.change...)
			s.awaitStory("evict web " + c.refusal)
			s.kubectl("", "delete", "pdb", "web")

			s.restart(fleet.planner)
			s.restart(fleet.watcher)
			s.awaitStory("evict web skipped NoLongerWanted")
			s.awaitIdle()
			s.expectWrites()
			s.expectBuild("v1", web)
		})
	}
}

func TestAWaitingEvictionDoesNotBlockANewerPush(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("strategy: Evict")
	web := s.deploy(rig.App{Name: "web", Replicas: 2})
	s.budget(web)
	first := s.announce("v2", nil)
	s.awaitBlocked("web")
	second := s.announce("v3", nil)
	const blocked = `"reason":"DisruptionBudget","message":"The disruption budget web needs 2 healthy pods and has 2 currently"`
	s.awaitOutput(blocked+`,"attempts":1,"cause":"`+second, "queue", "-o", "json")

	s.kubectl("", "delete", "pdb", "web")
	s.ship("v3", 0, "Refreshed")
	s.expectBuild("v3", web)
	s.expectWrites("evict web", "evict web")
	for _, entry := range s.entries("log") {
		if entry.Cause == first && entry.Result != "waiting" && entry.Result != "skipped" {
			t.Errorf("the superseded push led to %+v", entry)
		}
	}
	s.awaitStory("refresh web skipped Superseded")
}

func TestAQueuedEvictionChecksThePodAndItsSiblingsAgain(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	fleet := s.launchFleet(nil, 1)
	apps := s.deployAll(
		rig.App{Name: "db", Kind: "StatefulSet", Refresh: "evict"},
		rig.App{Name: "pair", Kind: "StatefulSet", Replicas: 2, Refresh: "evict"},
	)
	fleet.deleters[0].Drain()
	s.announce("v2", nil)
	s.awaitOutput(`"queued":2`, "status", "-o", "json")
	fleet.watcher.Drain()
	fleet.planner.Drain()

	// Behind Sexton's back, one pod is recreated under its name, and the other's sibling fails.
	s.kubectl("", "delete", "pod", "db-0", "--wait=false")
	s.awaitBuild("v2", apps[0])
	s.kubectl("", "annotate", "pod", "pair-1", sandbox.UnreadyAnnotation+"=true")
	s.kubectl("", "wait", "pod/pair-1", "--for", "condition=Ready=false")
	s.restart(fleet.deleters[0])
	s.awaitStory("evict db skipped AlreadyGone", "evict pair waiting AwaitingReady")
	s.expectWrites()
}
