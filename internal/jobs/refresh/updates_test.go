package refresh_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const awaitsPromotion = "waiting AwaitingPromotion"

// setKindState replaces what the watcher says of a kind.
func (w *world) setKindState(kind string, state *pb.KindState) {
	state.Kind = kinds.Workloads.Called(kind).Key()
	cluster := proto.CloneOf(w.cluster().State)
	for i := range cluster.GetKinds() {
		if cluster.GetKinds()[i].GetKind() == state.GetKind() {
			cluster.Kinds[i] = state
		}
	}
	w.tell("cluster", cluster)
	w.settle()
}

func TestARolloutIsWrittenUnlessItsStrategyRemovesPods(t *testing.T) {
	for _, c := range []struct{ pullPolicy, strategy, actions, standing string }{
		{always, "auto", "rollout", awaitsPromotion},
		{cached, "auto", "pin", awaitsPromotion},
		{always, "pin", "pin", awaitsPromotion},
		{cached, "rollout", "rollout", "failed StillStale"},
		{always, "evict", "evict evict", "done Refreshed"},
		{always, "delete", "delete delete", "done Refreshed"},
	} {
		t.Run(c.pullPolicy+" "+c.strategy, func(t *testing.T) {
			a := canary(c.pullPolicy, c.strategy)
			w := newWorld(t, a)
			w.push(2, nil)
			w.pass(72 * time.Hour)
			w.expect(a, c.actions, c.standing)
		})
	}
}

func TestHowTheUpdateOfARolloutEnds(t *testing.T) {
	for name, c := range map[string]struct {
		stage            pb.ControllerStatus_Stage
		keepsOld         bool
		standing, others string
	}{
		"promoted":                     {healthy, false, "done Refreshed", "done Refreshed"},
		"promoted, with old pods left": {healthy, true, "done Refreshed", "done Refreshed"},
		"aborted":                      {aborted, false, "failed Aborted", "held PushStalled"},
		"degraded":                     {degraded, false, "failed Degraded", "held PushStalled"},
		"resumed, with no progress":    {progressing, false, "failed Stalled", "held PushStalled"},
	} {
		t.Run(name, func(t *testing.T) {
			a, other := canary(always, "auto"), &app{annotation: "auto"}
			a.stages.keepsOld = c.keepsOld
			w := newWorld(t, a, other)
			w.setRule(`{"maxConcurrent": 1}`)
			w.pass(time.Minute)
			w.push(2, nil)
			w.pass(5 * time.Minute)
			w.expect(a, "rollout", awaitsPromotion)
			w.expect(other, "rollout", "waiting ConcurrencyLimit")

			w.moveTo(a, c.stage)
			w.pass(time.Hour)
			if got, others := w.standing(a), w.standing(other); got != c.standing || others != c.others {
				t.Errorf("got %q and %q, want %q and %q", got, others, c.standing, c.others)
			}
			if writes := a.fact.GetGeneration() - 1; writes != 1 {
				t.Errorf("the Rollout was written %d times", writes)
			}
		})
	}
}

func TestACanaryThatWaitsGivesUpItsSlotAfterOneTimeout(t *testing.T) {
	a, other := canary(always, "auto"), &app{annotation: "auto"}
	w := newWorld(t, a, other)
	w.setRule(`{"maxConcurrent": 1, "timeout": "3m"}`)
	w.pass(time.Minute)
	w.push(2, nil)
	w.pass(4 * time.Minute)
	w.expect(a, "rollout rollout", awaitsPromotion)
	w.expect(other, "rollout rollout", "done Refreshed")
}

func TestARolloutIsCompleteOnlyOnTheWordOfBothControllerAndPods(t *testing.T) {
	a := canary(always, "auto")
	w := newWorld(t, a)
	push := w.push(brokenBuild, nil)
	w.settle()
	w.expectProgress(push, "pending AwaitingPromotion")
	w.moveTo(a, healthy)
	w.expect(a, "rollout", "waiting AwaitingReady")

	push = w.push(2, nil)
	w.settle()
	a.stages.stopped = true
	// The pods are all there, but the status is of an earlier generation.
	a.fact.Generation++
	a.fact.GetWorkload().Status.Stage = healthy
	a.fact.GetWorkload().Status.StableRevision = a.fact.GetWorkload().GetStatus().GetRevision()
	w.scaleRevisions(a, a.fact.GetWorkload().GetStatus())
	w.publishApp(a)
	w.settle()
	w.expectMessage(a, "has yet to see its last edit")
	a.stages.stopped = false
	w.settle()
	w.expectProgress(push, "ready Refreshed")
}

func TestTheAbortOfTheRevisionBeforeIsNotTakenForThatOfAWrite(t *testing.T) {
	a := canary(always, "auto")
	w := newWorld(t, a)
	w.push(2, nil)
	w.settle()
	w.moveTo(a, aborted)
	a.stages.stopped = true
	w.push(3, nil)
	w.settle()
	a.fact.GetWorkload().ObservedGeneration = a.fact.GetGeneration()
	w.publishApp(a)
	w.settle()
	w.expect(a, "rollout rollout", "waiting AwaitingReady")
	a.stages.stopped = false
	w.settle()
	w.moveTo(a, healthy)
	w.expect(a, "rollout rollout", "done Refreshed")
}

func TestAPushLeavesSomebodyElsesUpdateAlone(t *testing.T) {
	a := canary(always, "auto")
	w := newWorld(t, a)
	w.push(2, nil)
	w.settle()
	w.push(3, nil) // This one takes the place of Sexton's own canary.
	w.settle()
	w.moveTo(a, healthy)
	w.expect(a, "rollout rollout", "done Refreshed")

	w.editTemplate(a)
	w.pass(time.Minute)
	push := w.push(4, nil)
	w.pass(time.Hour)
	w.expect(a, "rollout rollout", "waiting UpdateInProgress")
	w.moveTo(a, aborted)
	w.expect(a, "rollout rollout", "skipped UpdateFailed")
	w.expectProgress(push, "failed UpdateFailed")

	a.stages.edits-- // They roll back.
	w.settle()
	w.expect(a, "rollout rollout rollout", awaitsPromotion)
}

func TestNoPodOfARolloutIsRemovedDuringAnUpdate(t *testing.T) {
	a := canary(always, "evict")
	w := newWorld(t, a)
	w.editTemplate(a)
	w.pass(time.Minute)
	w.push(2, nil)
	w.pass(time.Hour)
	w.expect(a, "", "waiting UpdateInProgress")
	w.moveTo(a, aborted)
	w.pass(time.Hour)
	w.expect(a, "", "waiting UpdateInProgress")

	a.stages.edits-- // They roll back.
	w.pass(time.Hour)
	w.expect(a, "evict evict", "done Refreshed")
}

func TestAHeldWriteLeavesAnUpdateAloneThatHasBegunMeanwhile(t *testing.T) {
	a := canary(always, "auto")
	w := newWorld(t, a)
	w.push(2, nil)
	w.deliverAll()
	w.plan()
	w.setPaused(true)
	w.editTemplate(a)
	w.setPaused(false)
	w.settle()
	w.expect(a, "", "waiting UpdateInProgress")
}

func TestAReloadOfARollout(t *testing.T) {
	start := func(t *testing.T) (*world, *app, *pb.Object) {
		a := canary(always, "auto")
		a.annotations, a.edit = pairs("sexton.dev/reload=true"), func(spec *pb.Workload) { spec.Sources = []string{settings} }
		w := newWorld(t, a)
		return w, a, w.source(settings, "a", "")
	}
	t.Run("follows an update whose pods lack the change", func(t *testing.T) {
		w, a, source := start(t)
		w.editTemplate(a)
		w.pass(time.Minute)
		w.edit(source, "b")
		w.pass(time.Hour)
		w.expect(a, "", "waiting UpdateInProgress")
		w.moveTo(a, healthy)
		w.expect(a, "rollout", awaitsPromotion)
	})
	t.Run("keeps the revision if Reloader was asked to", func(t *testing.T) {
		a := canary(always, "")
		a.annotations = pairs("reloader.stakater.com/auto=true reloader.stakater.com/rollout-strategy=restart")
		a.edit = func(spec *pb.Workload) { spec.Sources = []string{settings} }
		w := newWorld(t, a)
		w.edit(w.source(settings, "a", ""), "b")
		w.pass(time.Hour)
		w.expect(a, "evict evict", "done Refreshed")
	})
	t.Run("is needless after an update that came with the change", func(t *testing.T) {
		w, a, source := start(t)
		a.stages.keepsOld = true
		w.edit(source, "b")
		w.pass(time.Second)
		w.editTemplate(a)
		w.pass(time.Hour)
		w.moveTo(a, healthy)
		w.expect(a, "", "skipped NewerThanChange")
	})
	t.Run("does not try an aborted image again", func(t *testing.T) {
		w, a, source := start(t)
		w.push(2, nil)
		w.settle()
		w.moveTo(a, aborted)
		w.edit(source, "b")
		w.pass(time.Hour)
		w.expect(a, "rollout", "skipped UpdateFailed")
	})
}

func TestARolloutWithoutATemplateIsRefreshedThroughItsDeployment(t *testing.T) {
	for _, c := range []struct{ name, pullPolicy, onOwner, onRollout, actions, ofOwner, ofRollout string }{
		{"restarted", always, "auto", "", "rollout", awaitsPromotion, ""},
		{"pinned", cached, "auto", "sexton.dev/refresh=auto", "pin", awaitsPromotion, ""},
		{"protected", always, "auto", "sexton.dev/protect=true", "", "skipped Protected", ""},
		{"opted out", cached, "auto", "sexton.dev/refresh=never", "", "skipped NotOptedIn", ""},
		{"opted in alone", always, "", "sexton.dev/refresh=auto", "", "", "skipped StrategyNotApplicable"},
	} {
		t.Run(c.name, func(t *testing.T) {
			owner, a := &app{kind: kinds.Deployment, pullPolicy: c.pullPolicy, annotation: c.onOwner, edit: noReplicas}, canary("", "")
			a.stages.owner, a.annotations = owner, pairs(c.onRollout)
			w := newWorld(t, owner, a)
			push := w.push(2, nil)
			w.pass(time.Hour)
			w.expect(owner, c.actions, c.ofOwner)
			w.expect(a, c.actions, c.ofRollout)
			if c.actions != "" {
				w.moveTo(a, healthy)
				w.expectProgress(push, "ready Refreshed")
				w.expectMessage(owner, "2 of 2 pods")
			}
		})
	}
}

func TestARolloutThatMayNoLongerBeListedIsLeftAloneAndSaysSo(t *testing.T) {
	a, other := canary(always, "auto"), &app{annotation: "auto"}
	w := newWorld(t, a, other)
	w.setKindState(argoRollout, &pb.KindState{OnDemand: true, Problem: "forbidden"})
	w.push(2, nil)
	w.pass(time.Hour)
	w.expect(a, "rollout", "skipped CannotWatch")
	w.expect(other, "rollout", "done Refreshed")

	w.setKindState(argoRollout, &pb.KindState{Synced: timestamppb.New(w.now)})
	w.expect(a, "rollout rollout", awaitsPromotion)
}

// The released version took each ReplicaSet of a Rollout for a workload, and evicted its pods.
func TestAStoredEvictionOfARolloutsPodIsWithdrawn(t *testing.T) {
	a := canary(always, "")
	w := newWorld(t, a)
	set := a.stages.revisions["/0"]
	set.fact.Controller, set.fact.Annotations[annotation.Refresh] = nil, "auto"
	a.fact.Annotations[annotation.Refresh] = "auto"
	w.publish(set.fact)
	w.settle()
	w.pass(time.Minute)
	w.push(2, nil)
	w.deliverAll()
	w.plan()
	key := view.Key{Job: "refresh", UID: set.fact.GetRef().GetUid()}
	commands := w.cluster().Case(key).GetCommands()
	if len(commands) != 1 || commands[0].GetAction() != ledger.Evict {
		t.Fatalf("the ReplicaSet has the commands %v", commands)
	}

	// The new watcher lists Rollouts for the first time.
	w.now = w.now.Add(time.Minute)
	set.fact.Controller = a.fact.GetRef()
	w.publish(set.fact)
	w.publishApp(a)
	w.setKindState(argoRollout, &pb.KindState{Synced: timestamppb.New(w.now)})
	w.pass(time.Hour)
	w.expect(a, "", "skipped OptedInAfterPush")
	if stored := w.cluster().Case(key); stored != nil {
		t.Errorf("the ReplicaSet still has the case %v", stored)
	}
}
