package refresh_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const rollingBack = `{"onStall": "Rollback", "timeout": "1m"}`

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
	for _, hold := range []func(w *world, a *app, holds bool){
		func(w *world, _ *app, holds bool) { w.setPaused(holds) },
		func(w *world, a *app, holds bool) {
			a.fact.Annotations[annotation.Protect] = strconv.FormatBool(holds)
			w.publishApp(a)
		},
	} {
		a := following(caret)
		w := newWorld(t, a)
		w.setRule(rollingBack)
		a.isWedged = true
		w.release("1.5.0", 2, nil)
		w.settle()
		hold(w, a, true)
		w.pass(time.Hour)
		a.isWedged = false
		w.pass(time.Hour)
		hold(w, a, false)
		w.pass(time.Hour)
		w.expectOn(a, "1.5.0", 2, "setImage")
	}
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

func withSidecar(pullPolicy string) func(*pb.Workload) {
	return func(spec *pb.Workload) {
		spec.Containers = append(spec.Containers, &pb.Container{Name: "side", Image: sideImage, Tag: sideImage, PullPolicy: pullPolicy})
	}
}

func TestARollbackPullsARejectedSidecarOnlyWithAnApproval(t *testing.T) {
	a := following(caret, withSidecar(always))
	w := newWorld(t, a)
	o := newOperator(w)
	w.beforeWrite = nil
	w.setRules(`{"onStall": "Rollback", "timeout": "5m", "images": ["*/web"]}`, `{"mode": "Approve", "images": ["*/side"]}`)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Minute)
	w.pushTo(&w.side, 7, nil)
	w.pass(time.Minute)
	o.answer(answers.Request{HeldOnly: true})
	w.pass(time.Hour)
	if got := w.standingFor(a); got.GetReason() != ledger.WouldPullHeldImage || w.actions() != "setImage" {
		t.Fatalf("it stands at %v after %q", got, w.actions())
	}
	o.answer(answers.Request{Approve: true, HeldOnly: true})
	w.pass(time.Hour)
	w.expectOn(a, "1.4.0", 1, "setImage rollback")
}

func TestARolledBackVersionStaysOutAfterAFixAndAnEditOfThePolicy(t *testing.T) {
	const rule = `{"onStall": "Rollback", "timeout": "1m", "follow": "semver:^1.4", "poll": "1m"}`
	a := following("")
	w := newWorld(t, a).withLookUps()
	w.setRule(rule)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Hour)
	w.release("1.4.1", 2, nil)
	w.pass(time.Hour)
	w.setRule(strings.Replace(rule, "^1.4", ">=1.4 <3", 1))
	w.pollTwice()
	w.pass(time.Hour)
	w.expectOn(a, "1.4.1", 2, "setImage rollback setImage")
}

func TestAFixWithoutADigestTakesARollbacksPinOff(t *testing.T) {
	a := &app{kind: kinds.Deployment}
	w := newWorld(t, a)
	w.setRule(rollingBack)
	w.release("dev", brokenBuild, noDigest)
	w.pass(time.Hour)
	w.release("dev", 2, noDigest)
	w.pass(time.Hour)
	w.expectOn(a, "dev", 2, "rollout rollback rollout")
}

func TestContainersThatAMoveHasJoinedGoBackToTheirOwnTags(t *testing.T) {
	for _, tags := range [][]string{{"1.4.0", "1.4.5"}, {"1.4.5", "1.4.0"}} {
		a := following(caret, onTag(tags[0]), func(spec *pb.Workload) {
			spec.Containers = append(spec.Containers, &pb.Container{Name: "two", Tag: web + ":" + tags[1], PullPolicy: cached})
		})
		w := newWorld(t, a)
		w.setRule(rollingBack)
		push := w.release("1.5.0", brokenBuild, nil)
		w.pass(time.Hour)
		w.expectOn(a, tags[0], 1, "setImage rollback")
		w.expectProgress(push, "failed RolledBack")
		if second := a.fact.GetWorkload().GetContainers()[1].GetTag(); second != web+":"+tags[1] {
			t.Errorf("the second container is on %s", second)
		}
	}
}

func TestARollbackPinsTheIndexAndNotOnePlatform(t *testing.T) {
	a := &app{kind: kinds.Deployment}
	w := newWorld(t, a).withLookUps()
	w.reportsChildren = true
	w.setRule(rollingBack)
	w.release("dev", 2, nil)
	w.pass(time.Minute)
	a.isWedged = true
	w.release("dev", 3, nil)
	w.pass(90 * time.Second)
	if got := a.templateDigest(); got != image+"@"+digest(2) {
		t.Errorf("the template has %s", got)
	}
}

func TestABrokenVersionIsRolledBackIfThePushThatOvertookItIsNeverWritten(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	o := newOperator(w)
	w.beforeWrite = nil
	w.setRule(`{"onStall": "Rollback", "timeout": "5m"}`)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Minute)
	w.release("1.6.0", 2, nil)
	w.deliverAll()
	w.plan()
	o.answer(answers.Request{IDs: []string{w.caseOf(a).GetCommands()[0].GetId()}})
	w.pass(3 * time.Minute)
	w.expect(a, "setImage", "skipped RejectedByOperator")
	w.pass(time.Hour)
	w.expectOn(a, "1.4.0", 1, "setImage rollback")
	w.expect(a, "setImage rollback", "failed RolledBack")
}

func TestAWorkloadWithoutPodsGoesBackWithThoseThatStall(t *testing.T) {
	scheduled, idle := following(caret, noReplicas), following(caret, noReplicas)
	scheduled.kind = cronJob
	w := newWorld(t, following(caret), scheduled, idle).withLookUps()
	w.setRule(rollingBack)
	push := w.release("1.5.0", brokenBuild, nil)
	w.pollTwice()
	if scheduled.tag() != "1.5.0" {
		t.Fatalf("the CronJob has not moved after %q", w.effects)
	}
	w.pass(time.Hour)
	for _, a := range w.apps {
		if got := a.templateDigest(); got != web+":1.4.0@"+digest(1) {
			t.Errorf("%s has %s after %q", a.fact.GetRef().GetName(), got, w.effects)
		}
	}
	w.expectProgresses(push, "failed RolledBack", "failed RolledBack", "failed RolledBack")
}

func TestAnAbortedCanaryIsRolledBack(t *testing.T) {
	a := canary(cached, "auto")
	w := newWorld(t, a)
	w.setRule(rollingBack)
	w.release("dev", 2, nil)
	w.pass(5 * time.Minute)
	w.moveTo(a, aborted)
	w.pass(time.Hour)
	if got := a.templateDigest(); got != image+"@"+digest(1) || w.actions() != "pin rollback" {
		t.Errorf("the template has %s after %q", got, w.actions())
	}
}
