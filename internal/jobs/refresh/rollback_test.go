package refresh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const rollingBack = `{"onStall": "Rollback", "timeout": "1m"}`

// undo asks for the undo of what a push has done to an app, and returns the reason of a refusal.
func (w *world) undo(a *app, push *pb.Push) (refusal string) {
	entry := &pb.Entry{Action: ledger.Pin, Target: a.fact.GetRef(), Cause: push.GetId(), Pushed: timestamppb.New(pushes.TakenAt(push))}
	undoing, why := refresh.Job().Work.Undo(w.cluster(), entry)
	if why != nil {
		return why.Reason
	}
	w.serial++
	w.now = w.now.Add(time.Second)
	answer := &pb.Answer{Id: fmt.Sprint("undo", w.serial), Kind: pb.Ruling_KIND_REQUESTED, Actor: "ops", Time: timestamppb.New(w.clock())}
	w.tell("gateway", answers.Split(answer, []*pb.Ruling{undoing.Request})[0])
	return ""
}

// rollbackCase is a way for an app to get the push of a tag, with the actions that bring that in and take it back.
type rollbackCase struct {
	app          *app
	tag, actions string
}

func rollbackCases() map[string]rollbackCase {
	stateful := following(caret)
	stateful.kind = kinds.StatefulSet
	return map[string]rollbackCase{
		"a move":                  {following(caret), "1.5.0", "setImage rollback"},
		"a move of a StatefulSet": {stateful, "1.5.0", "setImage rollback evict"},
		"a pin":                   {&app{kind: kinds.Deployment, pullPolicy: cached}, "dev", "pin rollback"},
		"a rollout":               {&app{kind: kinds.Deployment}, "dev", "rollout rollback"},
	}
}

func TestAStalledPushIsRolledBackOnceAndTriedAgainOnlyIfForced(t *testing.T) {
	for name, c := range rollbackCases() {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.app).withLookUps()
			former := c.app.tag()
			w.setRule(rollingBack)
			w.pollEvery(c.app, "1m")
			w.pollTwice()
			push := w.release(c.tag, brokenBuild, nil)
			w.pass(30 * time.Second)
			w.expectProgress(push, "pending AwaitingReady")
			w.pass(time.Hour)
			w.expectOn(c.app, former, 1, c.actions)
			w.expectProgress(push, "failed RolledBack")
			w.expectMessage(c.app, "is not ready")

			// Neither a repeat, nor a poll, nor a rule that is applied anew, tries it again.
			w.release(c.tag, brokenBuild, noDigest)
			w.pollTwice()
			newOperator(w).deleteRule()
			w.beforeWrite = nil
			delete(c.app.fact.Annotations, annotation.Follow)
			w.publishApp(c.app)
			w.pass(time.Hour)
			w.setRule(`{"onStall": "Rollback", "timeout": "1m", "follow": "semver:^1.4"}`)
			w.pollTwice()
			w.pass(time.Hour)
			w.expectOn(c.app, former, 1, c.actions)

			w.release(c.tag, brokenBuild, forced)
			w.pass(time.Hour)
			if got := strings.Count(w.actions(), ledger.Rollback); got != 2 {
				t.Fatalf("after a forced push the actions are %q", w.actions())
			}
			// The node has the broken build under that tag.
			w.release(c.tag, 2, nil)
			w.pass(time.Hour)
			w.expectOn(c.app, c.tag, 2, w.actions())
		})
	}
}

func TestARollbackGoesBackToTheLastBuildThatFinished(t *testing.T) {
	for _, second := range []string{"1.6.0", "1.7.0"} { // The first is a pipeline that is run again.
		a := following(caret)
		w := newWorld(t, a)
		w.setRule(rollingBack)
		w.release("1.5.0", 2, nil)
		w.pass(time.Minute)
		w.release("1.6.0", brokenBuild, nil)
		w.pass(30 * time.Second)
		for _, pod := range slices.Clone(a.pods) { // No pod is left to show what ran before.
			w.removePod(a, pod)
		}
		w.release(second, brokenBuild, forced)
		w.pass(time.Hour)
		if a.tag() != "1.5.0" || w.standing(a) != "failed RolledBack" {
			t.Errorf("after %s it is on %s and stands at %s, after %q", second, a.tag(), w.standing(a), w.actions())
		}
	}
}

func TestAPodThatHasPulledThePushEarlyDoesNotHideTheFormerImage(t *testing.T) {
	a := &app{kind: kinds.Deployment}
	w := newWorld(t, a)
	w.setRule(`{}`)
	w.setPaused(true)
	push := w.release("dev", 2, nil)
	w.removePod(a, a.pods[0])
	w.pass(time.Minute)
	w.setPaused(false)
	w.pass(time.Minute)
	w.undo(a, push)
	w.pass(time.Minute)
	w.expectOn(a, "dev", 1, "rollout rollback")
}

func TestARollbackThatStallsTooIsTheEnd(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	w.setRule(rollingBack)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(30 * time.Second)
	a.isWedged = true
	w.pass(24 * time.Hour)
	w.expect(a, "setImage rollback", "failed Stalled")
	w.expectMessage(a, "has stalled too")
}

func TestWhereTheFormerImageCannotBeNamedAStallHolds(t *testing.T) {
	for want, prepare := range map[string]func(*world, *app){
		"its pods ran several images": func(w *world, a *app) {
			a.pods[0].GetPod().Containers[0].ImageId = web + "@" + digest(7)
			w.publish(a.pods[0])
		},
		"reported no digest": func(w *world, a *app) {
			a.pods[0].GetPod().Containers[0].ImageId = digest(1)
			w.publish(a.pods[0])
		},
		"Flux would revert": func(w *world, a *app) {
			a.fact.Gitops = "Flux"
			w.publishApp(a)
		},
	} {
		a := &app{kind: kinds.Deployment}
		w := newWorld(t, a)
		w.setRule(rollingBack)
		prepare(w, a)
		w.pass(time.Minute)
		w.push(brokenBuild, nil)
		w.pass(time.Hour)
		w.expect(a, "rollout", "failed Stalled")
		w.expectMessage(a, want)
	}
}

func TestARollbackWaitsForAPauseButForNoApprovalWindowCooldownOrLaterPush(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	o := newOperator(w)
	w.beforeWrite = nil
	w.setRule(`{"onStall": "Rollback", "timeout": "3h", "cooldown": "1d"` + approving + windowed + `}`)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Minute)
	o.answer(answers.Request{Approve: true, HeldOnly: true})
	w.pass(3 * time.Hour)
	later := w.release("1.6.0", 2, nil)
	w.pass(time.Minute)
	w.expectProgress(later, "pending Queued")
	w.setPaused(true)
	w.pass(3 * time.Hour)
	w.expect(a, "setImage", "held Paused")
	w.setPaused(false)
	w.pass(time.Minute)
	w.expectOn(a, "1.4.0", 1, "setImage rollback")
	w.expect(a, "setImage rollback", "held AwaitingApproval")
}

func TestAHeldRollbackIsDroppedIfThePodsRecover(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	w.setRule(rollingBack)
	a.isWedged = true
	w.release("1.5.0", 2, nil)
	w.settle()
	w.setPaused(true)
	w.pass(time.Hour)
	a.isWedged = false
	w.pass(time.Hour)
	w.setPaused(false)
	w.pass(time.Hour)
	w.expectOn(a, "1.5.0", 2, "setImage")
}

func TestARollbackHoldsThePushBackFromOtherWorkloads(t *testing.T) {
	first, second := following(caret), following(caret)
	w := newWorld(t, first, second)
	w.setRule(`{"onStall": "Rollback", "timeout": "1m", "maxConcurrent": 1}`)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Hour)
	w.expect(first, "setImage rollback", "failed RolledBack")
	w.expect(second, "setImage rollback", "held PushStalled")
}

func TestUndoPutsBackWhatRanBeforeEvenDuringAPause(t *testing.T) {
	for name, c := range rollbackCases() {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.app).withLookUps()
			former, first := c.app.tag(), strings.Fields(c.actions)[0]
			w.setRule(`{}`)
			w.pollEvery(c.app, "1m")
			w.pollTwice()
			push := w.release(c.tag, 2, nil)
			w.pass(time.Minute)
			w.setPaused(true)
			w.undo(c.app, push)
			w.undo(c.app, push)
			w.failOver(0)
			w.pass(time.Minute)
			w.expectOn(c.app, former, 1, first+" rollback")
			w.setPaused(false)
			w.pollTwice()
			w.expect(c.app, first+" rollback", "failed RolledBack")
			if refusal := w.undo(c.app, push); refusal != ledger.AlreadyDone {
				t.Errorf("a further undo is answered with %q", refusal)
			}
		})
	}
}

func TestUndoGivesACronJobTheLastBuildOfItsFormerTag(t *testing.T) {
	a := following(caret, noReplicas)
	a.kind = cronJob
	w := newWorld(t, a)
	first := w.release("1.5.0", 2, nil)
	w.pass(time.Minute)
	if refusal := w.undo(a, first); refusal != ledger.StrategyNotApplicable {
		t.Errorf("the undo to a tag whose build is unknown is answered with %q", refusal)
	}
	second := w.release("1.6.0", 3, nil)
	w.pass(time.Minute)
	w.undo(a, second)
	w.pass(time.Minute)
	w.expect(a, "setImage setImage rollback", "failed RolledBack")
	if got := a.templateDigest(); got != web+":1.5.0@"+digest(2) {
		t.Errorf("its template has %s", got)
	}
}

func TestUndoNeverOverwritesALaterChange(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	first := w.release("1.5.0", 2, nil)
	w.pass(time.Minute)
	second := w.release("1.6.0", 3, nil)
	w.pass(time.Minute)
	if refusal := w.undo(a, first); refusal != ledger.Superseded {
		t.Errorf("the undo of an earlier move is answered with %q", refusal)
	}
	w.undo(a, second)
	w.setTag(a, "1.4.0")
	w.deliver(kinds.Deployment)
	w.pass(time.Minute)
	w.expectOn(a, "1.4.0", 1, "setImage setImage")
	if refusal := w.undo(a, second); refusal != ledger.NoLongerWanted {
		t.Errorf("an undo after a person's change is answered with %q", refusal)
	}
}

func TestUndoOfAPinLeavesALaterPushWaitingAsItWas(t *testing.T) {
	a := &app{kind: kinds.Deployment, pullPolicy: cached}
	w := newWorld(t, a)
	w.setRule(`{}`)
	push := w.release("dev", 2, nil)
	w.pass(time.Minute)
	w.setRule(`{"mode": "Approve"}`)
	w.release("dev", 3, nil)
	w.pass(time.Minute)
	w.undo(a, push)
	w.pass(time.Minute)
	w.expectOn(a, "dev", 1, "pin rollback")
	w.expect(a, "pin rollback", "held AwaitingApproval")
}
