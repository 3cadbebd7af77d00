package refresh_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// step lets the planner and the workers act once, while the controllers stand still.
func (w *world) step() {
	w.deliverAll()
	w.plan()
	for _, command := range slices.Clone(w.queue) {
		w.work(command, false)
	}
	w.deliverAll()
	w.plan()
}

func (w *world) progress(push *pb.Push) (states []string) {
	for _, workload := range refresh.Progress(w.cluster(), push) {
		states = append(states, workload.GetState()+" "+workload.GetReason())
	}
	return states
}

func TestAnImageThatOnlyThePodsNameIsRefreshedOnceAcrossAGapInPods(t *testing.T) {
	for annotation, action := range map[string]string{"evict": "evict", "delete": "delete", "rollout": "rollout"} {
		a := &app{annotation: annotation, injected: true, pullPolicy: cached, replicas: 1}
		w := newWorld(t, a)
		w.push(1, nil)
		w.pass(time.Minute)
		push := w.push(2, nil) // This supersedes the digest that the node keeps bringing back.
		for range 10 {
			w.step()
			if len(a.pods) == 0 && len(w.progress(push)) != 1 {
				t.Fatalf("%s: the workload is missing from the progress while it has no pods", annotation)
			}
			w.control(a)
		}
		w.removePod(a, a.pods[0])
		w.step()
		w.pass(time.Hour)
		w.expect(a, action, "failed StillStale")
	}
}

func TestAnOwnerThatVanishesInMidRefreshLeavesNothingBehind(t *testing.T) {
	gone, waiting := &app{custom: true, replicas: 1}, &app{}
	w := newWorld(t, gone, waiting)
	w.setRule(`{"maxConcurrent": 1}`)
	first := w.push(2, nil)
	w.step()
	gone.fact.GetWorkload().Replicas = 0
	w.pass(10 * time.Minute)
	w.expect(gone, "evict rollout", "skipped TargetGone")
	w.pass(time.Minute)
	w.expect(gone, "evict rollout", "")
	if states := w.progress(first); !slices.Equal(states, []string{"ready Refreshed"}) {
		t.Errorf("the progress is %q", states)
	}
}

func TestAStallAlsoHoldsAnEvictionThatIsStillBlocked(t *testing.T) {
	blocked, stalls := &app{blocked: true}, &app{}
	w := newWorld(t, blocked, stalls)
	w.setRule(`{"strategy": "Evict"}`)
	w.push(brokenBuild, nil)
	w.pass(time.Hour)
	blocked.blocked = false
	w.pass(time.Hour)
	w.expect(blocked, "evict", "held PushStalled")
}

func TestASupersededRolloutKeepsItsSlotWhileItsPodsAreReplaced(t *testing.T) {
	first, second := &app{}, &app{}
	w := newWorld(t, first, second)
	w.setRule(`{"maxConcurrent": 1}`)
	w.push(2, nil)
	w.step()
	w.push(3, noDigest)
	w.step()
	w.now = w.now.Add(time.Minute)
	w.step()
	w.expect(second, "rollout rollout", "waiting ConcurrencyLimit")
	if w.effects[1][:12] != "rollout app0" {
		t.Errorf("the effects are %q", w.effects)
	}
}

func TestAStalePodThatIsReportedLateIsEvictedToo(t *testing.T) {
	for _, evictedAlready := range []bool{false, true} {
		a := &app{annotation: "evict"}
		w := newWorld(t, a)
		w.setRule(`{"debounce": "0"}`)
		w.settle()
		a.fact.GetWorkload().Replicas = 3
		w.createPod(a)
		w.control(a)
		late := w.news[kinds.Pod]
		w.news[kinds.Pod], w.now = nil, w.now.Add(5*time.Second)
		w.push(2, noDigest)
		w.deliverAll()
		w.plan()
		if evictedAlready {
			w.work(w.queue[0], false)
		}
		w.publishApp(a)
		w.news[kinds.Pod] = append(late, w.news[kinds.Pod]...)
		w.pass(time.Minute)
		w.expect(a, "evict evict evict", "done Refreshed")
	}
}

func TestPausingADeploymentInMidRolloutIsNoStall(t *testing.T) {
	a := &app{annotation: "auto"}
	w := newWorld(t, a)
	w.push(2, nil)
	w.step()
	spec := a.fact.GetWorkload()
	spec.Paused = true
	w.publishApp(a)
	w.step()
	w.now = w.now.Add(time.Hour)
	w.step()
	w.expect(a, "rollout", "skipped DeploymentPaused")
	spec.Paused = false
	w.publishApp(a)
	w.settle()
	w.expect(a, "rollout", "done Refreshed")
}

func TestAnAliasThatComesOrGoesDoesNotBringBackAPush(t *testing.T) {
	a := &app{annotation: "rollout", pullPolicy: cached}
	w := newWorld(t, a)
	w.push(1, nil)
	w.push(2, nil)
	for _, spec := range []string{`{}`, `{"aliases": {"registry.test": "origin.test"}}`, `{}`} {
		w.setRule(spec)
		w.pass(time.Hour)
		w.expect(a, "rollout", "failed StillStale")
	}
}

func TestAPinThatIsLostAfterSeveralPushesIsReverted(t *testing.T) {
	a := &app{annotation: "auto", pullPolicy: cached}
	w := newWorld(t, a)
	for _, build := range []int{2, 3} {
		w.push(build, nil)
		w.pass(time.Minute)
	}
	container := a.fact.GetWorkload().GetContainers()[0]
	container.Digest, container.PinnedBySexton = "", false
	w.publishApp(a)
	w.removePod(a, a.pods[0]) // It comes back on the node's copy, which was never announced.
	w.pass(time.Minute)
	w.expect(a, "pin pin", "failed Reverted")
}

func TestAWorkloadAtZeroReplicasCountsOnlyIfItWasPinned(t *testing.T) {
	for policy, want := range map[string]string{always: "ignored NoPods", cached: "ready Refreshed"} {
		w := newWorld(t, &app{annotation: "auto", pullPolicy: policy, edit: noReplicas})
		push := w.push(2, nil)
		w.settle()
		if !slices.Equal(w.progress(push), []string{want}) {
			t.Errorf("with %s the progress is %q", policy, w.progress(push))
		}
	}
}

func TestAPodThatTheWatcherReportsLateIsNotTakenForTheReplacement(t *testing.T) {
	for _, strategy := range []string{"evict", "delete"} {
		a := &app{annotation: strategy, replicas: 1}
		w := newWorld(t, a)
		withoutPods := func() {
			pods := w.news[kinds.Pod]
			w.news[kinds.Pod] = nil
			w.step()
			w.news[kinds.Pod] = append(pods, w.news[kinds.Pod]...)
		}
		w.push(2, nil)
		w.deliverAll()
		w.plan()
		w.work(w.queue[0], true)
		for w.control(a) {
			continue
		}
		w.push(3, nil)
		withoutPods()
		w.pass(time.Hour)
		w.expect(a, strategy+" "+strategy, "done Refreshed")
	}
}

func TestAWriteWhoseReplyWasLostIsUncoveredByTheOneThatOvertakesIt(t *testing.T) {
	a := &app{annotation: "pin"}
	w := newWorld(t, a)
	w.push(2, nil)
	w.deliverAll()
	w.plan()
	lost := w.queue[0]
	w.work(lost, true)
	for build := 3; build < 10; build++ {
		w.push(build, nil)
		w.deliver("gateway")
		w.plan()
	}
	live := &refresh.Workload{Object: a.fact}
	if uncovered := live.WithdrawnButWritten(w.queue[len(w.queue)-1]); uncovered.GetId() != lost.GetId() {
		t.Errorf("it uncovers %v", uncovered)
	}
	w.pass(time.Hour)
	for decided := range w.cluster().Cases() {
		if left := decided.GetRefresh().GetUnconfirmed(); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestAPodThatWasSparedIsReplacedOnceItIsNoLongerProtected(t *testing.T) {
	a := &app{annotation: "evict"}
	w := newWorld(t, a)
	spared := a.pods[0]
	spared.Annotations[annotation.Protect] = "true"
	w.publish(spared)
	w.push(2, nil)
	w.pass(time.Hour)
	w.expect(a, "evict", "skipped Protected")
	delete(spared.Annotations, annotation.Protect)
	w.publish(spared)
	w.settle()
	w.expect(a, "evict evict", "done Refreshed")
}

func TestAPushUnderAnotherNameOfTheRegistryCounts(t *testing.T) {
	a := &app{annotation: "auto", edit: func(spec *pb.Workload) { spec.Containers[0].Tag = "registry.test:443/web:dev" }}
	w := newWorld(t, a)
	push := w.push(2, nil)
	w.settle()
	w.expectProgress(push, "ready Refreshed")
}
