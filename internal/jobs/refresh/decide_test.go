package refresh_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func noDigest(push *pb.Push)       { push.Digest = "" }
func local(push *pb.Push)          { push.Digest, push.Local = "", true }
func forced(push *pb.Push)         { push.Force = true }
func onDelete(spec *pb.Workload)   { spec.OnDelete = true }
func noReplicas(spec *pb.Workload) { spec.Replicas = 0 }

func pinned(spec *pb.Workload) {
	spec.Containers[0].Digest = digest(1)
	spec.Containers[0].PinnedBySexton = true
}

func (w *world) expect(a *app, actions, standing string) {
	w.t.Helper()
	if w.actions() != actions || w.standing(a) != standing {
		w.t.Fatalf("got %q and %q, want %q and %q", w.actions(), w.standing(a), actions, standing)
	}
}

func TestEachStrategyOnEachKindOfWorkloadAndPush(t *testing.T) {
	const refreshed = "done Refreshed"
	for i, c := range []struct {
		app               app
		push              func(*pb.Push)
		actions, standing string
	}{
		{app{annotation: "auto"}, nil, "rollout", refreshed},
		{app{annotation: "auto"}, noDigest, "rollout", refreshed},
		{app{annotation: "auto"}, local, "", "skipped AlwaysPulls"},
		{app{annotation: "auto", gitOps: "Flux"}, nil, "rollout", refreshed},
		{app{annotation: "auto", edit: onDelete}, nil, "evict evict", refreshed},
		{app{annotation: "auto", edit: noReplicas}, nil, "", "skipped NoPods"},
		{app{annotation: "auto", edit: pinned}, nil, "pin", refreshed},
		{app{annotation: "auto", edit: pinned}, noDigest, "", "skipped PullPolicyKeepsOldImage"},
		{app{annotation: "auto", kind: kinds.ReplicaSet}, nil, "evict evict", refreshed},
		{app{annotation: "auto", pullPolicy: cached}, nil, "pin", refreshed},
		{app{annotation: "auto", pullPolicy: cached}, noDigest, "", "skipped PullPolicyKeepsOldImage"},
		{app{annotation: "auto", pullPolicy: cached}, local, "rollout", refreshed},
		{app{annotation: "auto", pullPolicy: cached, gitOps: "Flux"}, nil, "", "skipped GitOpsManaged"},
		{app{annotation: "auto", pullPolicy: cached, edit: onDelete}, nil, "pin evict evict", refreshed},
		{app{annotation: "auto", pullPolicy: cached, edit: noReplicas}, nil, "pin", refreshed},
		{app{annotation: "auto", pullPolicy: cached, edit: pinned}, local, "", "skipped PinnedBySexton"},
		{app{annotation: "auto", pullPolicy: cached, kind: kinds.ReplicaSet}, nil, "", "skipped PullPolicyKeepsOldImage"},
		{app{annotation: "auto", pullPolicy: "Never"}, nil, "", "skipped PullPolicyKeepsOldImage"},
		{app{annotation: "auto", pullPolicy: "Never"}, local, "rollout", refreshed},
		{app{annotation: "Rollout", pullPolicy: cached}, nil, "rollout", "failed StillStale"},
		{app{annotation: "Rollout", pullPolicy: cached}, noDigest, "rollout", "failed StillStale"},
		{app{annotation: "Rollout", edit: pinned}, nil, "pin", refreshed},
		{app{annotation: "Rollout", edit: pinned}, noDigest, "", "skipped DigestUnknown"},
		{app{annotation: "Rollout", edit: onDelete}, nil, "", "skipped StrategyNotApplicable"},
		{app{annotation: "PIN"}, nil, "pin", refreshed},
		{app{annotation: "PIN", gitOps: "Flux"}, nil, "pin", refreshed},
		{app{annotation: "PIN"}, noDigest, "", "skipped DigestUnknown"},
		{app{annotation: "PIN", kind: kinds.ReplicaSet}, nil, "", "skipped StrategyNotApplicable"},
		{app{annotation: " evict\n"}, noDigest, "evict evict", refreshed},
		{app{annotation: "evict", pullPolicy: cached}, nil, "evict", "failed StillStale"},
		{app{annotation: "evict", edit: pinned}, nil, "", "skipped PinnedBySexton"},
		{app{annotation: "delete"}, nil, "delete delete", refreshed},
		{app{annotation: "delete", replicas: 250}, nil, strings.TrimSpace(strings.Repeat("delete ", 250)), refreshed},
		{app{annotation: "auto", injected: true, replicas: 1}, nil, "rollout", refreshed},
		{app{annotation: "auto", injected: true, pullPolicy: cached}, nil, "", "skipped PullPolicyKeepsOldImage"},
		{app{annotation: "delete", injected: true}, nil, "delete delete", refreshed},
		{app{annotation: "auto", custom: true, replicas: 1}, nil, "evict", refreshed},
		{app{annotation: "delete", custom: true}, nil, "delete delete", refreshed},
		{app{annotation: "true"}, nil, "", "skipped InvalidAnnotation"},
		{app{annotation: "Never"}, nil, "", ""},
		{app{}, nil, "", ""},
		{app{annotation: "auto"}, func(push *pb.Push) { push.Clusters = []string{"elsewhere"} }, "", " "},
	} {
		t.Run(fmt.Sprint(i, c.app.annotation), func(t *testing.T) {
			w := newWorld(t, &c.app)
			w.push(2, c.push)
			w.pass(time.Hour)
			w.expect(&c.app, c.actions, c.standing)
		})
	}
}

func TestWhichPodsAreStale(t *testing.T) {
	for name, c := range map[string]struct {
		createdAfterPush          time.Duration
		pullPolicy, imageID, want string
	}{
		"older, on another digest":            {-time.Hour, always, "web@" + digest(9), "waiting Queued"},
		"older, on an unknown image":          {-time.Hour, always, "sha256:local", "waiting Queued"},
		"older, on the pushed digest":         {-time.Hour, always, "docker-pullable://web@" + digest(2), "skipped AlreadyCurrent"},
		"newer, within the skew allowance":    {time.Second, always, "", "waiting Queued"},
		"newer, on an unknown image":          {3 * time.Second, always, "sha256:local", "skipped NewerThanPush"},
		"newer, on another digest":            {time.Hour, always, "web@" + digest(9), "skipped NewerThanPush"},
		"newer, on a superseded digest":       {time.Hour, always, "web@" + digest(1), "waiting Queued"},
		"newer, on another digest, from disk": {time.Hour, cached, "web@" + digest(9), "waiting Queued"},
		"newer, on an unknown one, from disk": {time.Hour, cached, "sha256:local", "waiting Queued"},
		"newer, and yet to start":             {time.Hour, cached, "", "skipped NotReady"},
	} {
		t.Run(name, func(t *testing.T) {
			a := &app{annotation: "auto", replicas: 1, pullPolicy: c.pullPolicy}
			w := newWorld(t, a)
			w.push(1, nil)
			w.pass(time.Minute)
			w.removePod(a, a.pods[0]) // The watcher reports its replacement only after the push.
			w.push(2, nil)
			w.step()
			w.createPod(a)
			pod := a.pods[0]
			pod.Created = timestamppb.New(w.now.Add(c.createdAfterPush))
			pod.GetPod().Containers[0].ImageId = c.imageID
			pod.GetPod().Ready, w.news[kinds.Pod] = c.imageID != "", nil
			w.publish(pod)
			w.deliverAll()
			w.plan()
			w.expect(a, "", c.want)
		})
	}
}

func TestTheTimeoutCountsFromTheLastProgressAndNotWhileBlocked(t *testing.T) {
	a := &app{annotation: "evict", blocked: true}
	w := newWorld(t, a)
	w.push(brokenBuild, nil)
	w.pass(24 * time.Hour)
	w.expect(a, "", "waiting DisruptionBudget")
	a.blocked = false
	w.pass(10*time.Minute - time.Second)
	w.expect(a, "evict", "waiting AwaitingReady")
	w.pass(time.Second)
	w.expect(a, "evict", "failed Stalled")
	w.pass(24 * time.Hour)
	w.expect(a, "evict", "failed Stalled")
}

func TestAPodThatLosesReadinessIsWaitedForAndOneThatStaysDownIsEvicted(t *testing.T) {
	for annotation, before := range map[string]string{"evict": "", "rollout": "rollout"} {
		a := &app{annotation: annotation, replicas: 3}
		w := newWorld(t, a)
		down := a.pods[1]
		down.GetPod().Ready = false
		down.GetPod().LostReadiness = timestamppb.New(w.now)
		w.publish(down)
		w.push(2, nil)
		w.pass(29 * time.Second)
		w.expect(a, before, "waiting AwaitingReady")
		w.pass(time.Second)
		firstRemoval := w.effects[len(strings.Fields(before))]
		if !strings.HasPrefix(firstRemoval, "evict "+down.GetRef().GetName()) || w.standing(a) != "done Refreshed" {
			t.Errorf("%s: %q led to %s", annotation, w.effects, w.standing(a))
		}
	}
}

func TestAStallHoldsWhatHasNotBegunUntilAForcedPush(t *testing.T) {
	first, second := &app{}, &app{}
	w := newWorld(t, first, second)
	w.setRule(`{"maxConcurrent": 1}`)
	w.push(brokenBuild, nil)
	w.pass(time.Hour)
	w.expect(second, "rollout", "held PushStalled")

	w.tell(kinds.StatefulSet, &pb.Removed{Cluster: clusterName, Record: &pb.Removed_Object{Object: first.fact.GetRef()}})
	w.pass(time.Hour)
	w.expect(second, "rollout", "held PushStalled")
	w.push(brokenBuild, forced)
	w.settle()
	w.expect(second, "rollout rollout", "waiting AwaitingReady")
}

func TestBlockedWorkloadsTakeTurnsAtTheOneSlot(t *testing.T) {
	first, second := &app{blocked: true}, &app{blocked: true}
	w := newWorld(t, first, second)
	w.setRule(`{"maxConcurrent": 1, "strategy": "Evict"}`)
	w.push(2, nil)
	w.pass(time.Hour)
	if len(w.ledger) > 1 {
		t.Errorf("taking turns filled the ledger: %v", w.ledger)
	}
	for i, a := range w.apps {
		a.blocked = false
		w.pass(time.Minute)
		w.expect(a, strings.TrimSpace(strings.Repeat("evict evict ", i+1)), "done Refreshed")
	}
}

func TestARevertedTemplateIsReportedAndNotFought(t *testing.T) {
	a := &app{annotation: "auto", pullPolicy: cached}
	w := newWorld(t, a)
	w.push(2, nil)
	w.deliver("gateway")
	w.plan()
	w.work(w.queue[0], true) // The worker writes, and crashes before it can say so.
	spec := a.fact.GetWorkload()
	a.fact.Generation++
	spec.TemplateAnnotations[annotation.RefreshedFor] = ""
	spec.Containers[0].Digest = ""
	spec.Containers[0].PinnedBySexton = false
	w.publish(a.fact)
	w.pass(time.Hour)
	w.expect(a, "pin", "failed Reverted")
}

func TestAnOvertakenCommandWritesNothing(t *testing.T) {
	a := &app{annotation: "pin"}
	w := newWorld(t, a)
	w.push(2, nil)
	w.deliver("gateway")
	w.plan()
	overtaken := w.queue[0]
	w.now = w.now.Add(-time.Minute) // The next planner's clock is behind.
	w.push(3, nil)
	w.settle()
	if verdict := w.attempt(a, overtaken); verdict.Reason != "Superseded" {
		t.Errorf("got %v", verdict)
	}
	w.expect(a, "pin", "done Refreshed")
}

func TestChangingTheStrategyFreesABlockedWorkload(t *testing.T) {
	a := &app{blocked: true}
	w := newWorld(t, a)
	w.setRule(`{"strategy": "Evict"}`)
	w.push(2, nil)
	w.settle()
	w.setRule(`{"strategy": "Rollout"}`)
	w.settle()
	w.expect(a, "rollout", "done Refreshed")
}

func TestABrokenRuleOptsNothingInButStillRestrains(t *testing.T) {
	annotated, plain := &app{annotation: "auto"}, &app{}
	w := newWorld(t, annotated, plain)
	w.setRule(`{"images": ["["], "mode": "DryRun"}`)
	w.push(2, nil)
	w.settle()
	w.expect(annotated, "", "dryRun DryRun")
	w.setRule(`{"images": ["["]}`)
	w.settle()
	w.expect(plain, "rollout", "")
}

func TestProgressIsReadyOnlyForPodsOnThatImage(t *testing.T) {
	w := newWorld(t, &app{annotation: "auto"})
	states := func(push *pb.Push) string {
		progress := refresh.Progress(w.cluster(), push)[0]
		return progress.GetState() + " " + progress.GetReason()
	}
	second := w.push(2, nil)
	got := []string{states(second)}
	w.settle()
	got = append(got, states(second))

	pod := w.apps[0].pods[0]
	pod.GetPod().Ready = false
	w.publish(pod)
	w.deliver(kinds.Pod)
	got = append(got, states(second))
	w.push(3, nil)
	w.settle()
	got = append(got, states(second))
	if want := "pending Queued, ready Refreshed, pending AwaitingReady, failed Superseded"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
