package refresh_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func (w *world) expectMessage(a *app, want string) {
	w.t.Helper()
	standings := w.caseOf(a).GetStandings()
	if got := standings[0].GetMessage(); !strings.Contains(got, want) {
		w.t.Fatalf("the message is %q, and lacks %q", got, want)
	}
}

func (w *world) expectProgress(push *pb.Push, want string) {
	w.t.Helper()
	if got := w.progress(push); !slices.Equal(got, []string{want}) {
		w.t.Fatalf("the progress is %q, not %q", got, want)
	}
}

func TestAnotherDigestOfTheSameImageCountsOnlyOnTheRegistrysWord(t *testing.T) {
	unpinnable := app{annotation: "auto", pullPolicy: cached, gitOps: "Flux"}
	for name, c := range map[string]struct {
		app                        app
		lookUps, down              bool
		actions, standing, message string
	}{
		"rolled":         {app{annotation: "auto"}, true, false, "rollout", "done Refreshed", "2 of 2"},
		"evicted":        {app{annotation: "evict"}, true, false, "evict", "done Refreshed", "2 of 2"},
		"cannot be done": {unpinnable, true, false, "", "skipped AlreadyCurrent", "already run"},
		"no answer":      {app{annotation: "auto"}, true, true, "rollout", "failed StillStale", "another digest, but it is down"},
		"not asked":      {app{annotation: "auto"}, false, false, "rollout", "failed StillStale", "no registry was asked"},
		"pinned unasked": {app{annotation: "pin"}, false, false, "pin", "done Refreshed", "2 of 2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, &c.app)
			if c.lookUps {
				w.withLookUps()
			}
			w.registryDown = c.down
			w.push(1+rebuilt, nil)
			w.pass(time.Hour)
			w.expect(&c.app, c.actions, c.standing)
			w.expectMessage(&c.app, c.message)
		})
	}
}

func TestAPodThatReportsAnEarlierDigestIsRevertedOnlyOnAnotherImage(t *testing.T) {
	a := &app{annotation: "auto"}
	w := newWorld(t, a).withLookUps()
	w.push(2, nil)
	w.pass(time.Minute)
	w.push(3, nil)
	w.pass(time.Minute)
	earlierNode := a.node
	a.node = nodeWith("")
	push := w.push(2+rebuilt, nil)
	w.pass(time.Minute)
	a.node = earlierNode
	w.remakePods(a)
	w.expect(a, "rollout rollout rollout", "done Refreshed")
	w.expectProgress(push, "ready Refreshed")
	w.registry = digest(3)
	w.remakePods(a)
	w.expect(a, "rollout rollout rollout", "failed Reverted")
}

func TestAFirstPollRestartsNothingForAnotherDigestOfTheSameImage(t *testing.T) {
	a := &app{annotation: "auto"}
	w := newWorld(t, a).withLookUps()
	w.registry = digest(1 + rebuilt)
	w.pollEvery(a, "1m")
	w.poll()
	w.expect(a, "", "skipped AlreadyCurrent")
}

func TestPodsThatComeBackOnTheOldImageWhileAPushWaitsLoseNoPush(t *testing.T) {
	old := func() string { return digest(1) }
	for name, c := range map[string]struct {
		app               app
		rule              string
		push              func(*pb.Push)
		actions, standing string
	}{
		"suspended":        {app{pullPolicy: cached}, suspended, nil, "pin", "done Refreshed"},
		"unapproved":       {app{pullPolicy: cached}, approving, nil, "pin", "done Refreshed"},
		"outside a window": {app{pullPolicy: cached}, windowed, nil, "pin", "done Refreshed"},
		"without a digest": {app{pullPolicy: cached}, suspended, noDigest, "", "skipped PullPolicyKeepsOldImage"},
		"from admission":   {app{pullPolicy: cached, admits: old}, suspended, nil, "pin", "done Refreshed"},
		"pulled":           {app{}, suspended, nil, "", "skipped AlreadyCurrent"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, &c.app)
			w.setRule(`{"maxConcurrent": 1` + c.rule + "}")
			w.push(2, c.push)
			w.pass(time.Minute)
			w.remakePods(&c.app)
			w.setRule("{}")
			w.pass(time.Hour)
			w.expect(&c.app, c.actions, c.standing)
		})
	}
}

// Only the registry can tell an unknown image that is old from a later push that nobody announced.
func TestAnUnknownImageLongAfterThePushIsPinnedOnlyIfTheRegistryAgrees(t *testing.T) {
	for _, asksRegistry := range []bool{true, false} {
		a := &app{kind: kinds.Deployment, annotation: "auto", pullPolicy: cached}
		w := newWorld(t, a)
		actions, standing := "", "skipped NewerThanPush"
		if asksRegistry {
			w.withLookUps()
			actions, standing = "pin", "done Refreshed"
		}
		w.push(1, nil)
		w.pass(24 * time.Hour)
		a.node = nodeWith(digest(9))
		w.remakePods(a)
		w.pass(time.Hour)
		w.expect(a, actions, standing)
	}
}

func TestADigestFromAdmissionIsToldFromAPinByTheTemplate(t *testing.T) {
	for name, c := range map[string]struct {
		app               app
		cache             bool
		push              func(*pb.Push)
		actions, progress string
	}{
		"always pulls":     {app{annotation: "auto"}, false, nil, "rollout", "ready Refreshed"},
		"can be pinned":    {app{annotation: "auto", pullPolicy: cached}, true, nil, "pin", "ready Refreshed"},
		"cannot be pinned": {app{annotation: "auto", pullPolicy: cached, gitOps: "Flux"}, false, nil, "rollout", "ready Refreshed"},
		"without a digest": {app{annotation: "auto", pullPolicy: cached}, false, noDigest, "rollout", "ready Refreshed"},
		"on delete":        {app{annotation: "auto", edit: onDelete}, false, nil, "evict evict", "ready Refreshed"},
		"a stale cache":    {app{annotation: "evict"}, true, nil, "evict", "failed StillStale"},
		"a local push":     {app{annotation: "auto", pullPolicy: cached}, false, local, "", "failed AlwaysPulls"},
		"no template":      {app{annotation: "auto", custom: true}, false, nil, "", "failed PinnedByUser"},
	} {
		t.Run(name, func(t *testing.T) {
			admitted := digest(1)
			c.app.admits = func() string { return admitted }
			w := newWorld(t, &c.app)
			if !c.cache {
				admitted = digest(2)
			}
			push := w.push(2, c.push)
			w.pass(time.Hour)
			w.expectProgress(push, c.progress)
			if w.actions() != c.actions {
				t.Errorf("the actions are %q", w.actions())
			}
		})
	}
}

func TestAStandingSaysWhatThePodsDoAtPresent(t *testing.T) {
	cases := map[int][2]string{1: {"skipped NotReady", "skipped AlreadyCurrent"}, 2: {"done Refreshed", "done Refreshed"}}
	for build, standings := range cases {
		a := &app{annotation: "auto"}
		w := newWorld(t, a)
		w.push(build, nil)
		w.pass(time.Minute)
		actions, entries, pod := w.actions(), len(w.ledger), a.pods[0]
		pod.GetPod().Ready = false
		pod.GetPod().LostReadiness = timestamppb.New(w.now)
		pod.GetPod().Trouble = "CrashLoopBackOff"
		w.publish(pod)
		w.settle()
		w.expect(a, actions, standings[0])
		w.expectMessage(a, "1 of 2 pods are ready")
		w.expectMessage(a, "is not ready (CrashLoopBackOff)")
		pod.GetPod().LostReadiness = nil
		w.settle()
		w.expect(a, actions, standings[1])
		if len(w.ledger) != entries {
			t.Errorf("the ledger has grown by %v", w.ledger[entries:])
		}
	}
}

func TestEachReplacementBecomesAvailableFirstEvenIfThatOutlastsTheTimeout(t *testing.T) {
	actionsOf := map[string]string{"evict": "evict evict", "rollout": "rollout", "pin": "pin", "delete": "delete delete"}
	for strategy, actions := range actionsOf {
		first := &app{annotation: strategy, edit: func(spec *pb.Workload) { spec.MinReadySeconds = 600 }}
		second := &app{annotation: "rollout"}
		w := newWorld(t, first, second)
		w.setRule(`{"timeout": "1m", "maxConcurrent": 1}`)
		push := w.push(2, nil)
		rounds := 2
		if strategy == "delete" {
			rounds = 1
		}
		w.pass(time.Duration(rounds) * 10 * time.Minute)
		w.expect(first, actions, "waiting AwaitingReady")
		w.expectMessage(first, "minReadySeconds")
		w.expect(second, actions, "waiting ConcurrencyLimit")
		if slices.Contains(w.progress(push), "ready Refreshed") {
			t.Errorf("%s: the progress is %q", strategy, w.progress(push))
		}
		w.pass(2 * time.Second)
		w.expect(first, actions+" rollout", "done Refreshed")
	}
}

// The first choice is the pod that has yet to be available. Its worker may be in the middle of the eviction when that changes.
func TestThePlannerDoesNotTurnToAnotherPodWhileAnEvictionIsOut(t *testing.T) {
	a := &app{annotation: "evict", edit: func(spec *pb.Workload) { spec.MinReadySeconds = 30 }}
	w := newWorld(t, a)
	a.pods[1].ReadySince = timestamppb.New(w.now)
	w.publish(a.pods[1])
	w.push(2, nil)
	for range 2 {
		w.deliverAll()
		w.plan()
		if commands := w.caseOf(a).GetCommands(); len(commands) != 1 || commands[0].GetTarget().GetUid() != a.pods[1].GetRef().GetUid() {
			t.Fatalf("the commands are %v", commands)
		}
		w.now = w.now.Add(time.Minute)
	}
}

func TestAWorkerEvictsNothingWhileAnotherPodHasYetToBeAvailable(t *testing.T) {
	a := &app{annotation: "evict", edit: func(spec *pb.Workload) { spec.MinReadySeconds = 30 }}
	w := newWorld(t, a)
	w.push(2, nil)
	w.deliverAll()
	w.plan()
	a.pods[1].ReadySince = timestamppb.New(w.now)
	if verdict := w.attempt(a, w.queue[0]); verdict.Reason != "AwaitingReady" {
		t.Errorf("got %v", verdict)
	}
}

func TestARestartWaitsIfAdmissionWouldBringInARefusedImage(t *testing.T) {
	a := reader(annotation.Reload + "=true")
	a.annotation = "rollout"
	a.pullPolicy = cached
	a.admits = func() string { return digest(1) }
	w := newWorld(t, a)
	source, person := w.source(settings, "1", ""), newOperator(w)
	w.setPaused(true)
	w.push(2, nil)
	w.settle()
	person.answer(answers.Request{IDs: person.ids()})
	w.setPaused(false)
	w.edit(source, "2")
	w.pass(time.Hour)
	w.expect(a, "", "held WouldPullHeldImage")
}
