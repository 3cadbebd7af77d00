package refresh_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/answers"
)

// These tests are of what else may happen to a workload between a broken push and its rollback, and after that.

func TestACronJobGoesBackToWhatItsNeighbourRanAndNotToAnotherBrokenBuild(t *testing.T) {
	deployment, cron := following(caret), following(caret, noReplicas)
	cron.kind = cronJob
	w := newWorld(t, deployment, cron).withLookUps()
	w.setRule(`{"onStall": "Rollback", "timeout": "5m"}`)
	w.release("1.5.0", brokenBuild, nil)
	w.pollTwice()
	w.pass(time.Minute)
	deployment.isWedged = true
	w.release("1.6.0", 3, nil)
	w.pollTwice()
	w.pass(5*time.Minute + 10*time.Second)
	deployment.isWedged = false
	w.pass(time.Hour)
	w.expectRunning(cron, "1.4.0", 1)
}

func TestAWorkloadThatRanAPushIsNotRolledBackWhenItIsScaledToZero(t *testing.T) {
	good, bad := following(caret), following(caret)
	w := newWorld(t, good, bad).withLookUps()
	w.setRule(rollingBack)
	bad.isWedged = true
	w.release("1.5.0", 2, nil)
	w.pass(70 * time.Second)
	bad.isWedged = false
	w.pass(72 * time.Hour)
	good.fact.GetWorkload().Replicas = 0
	w.publishApp(good)
	w.remakePods(good)
	w.pass(time.Hour)
	w.expectRunning(bad, "1.4.0", 1)
	w.expectRunning(good, "1.5.0", 2)
}

func TestABrokenPushIsRolledBackBeforeADeadLetterAfterItIsTriedAgain(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	m := &model{operator: newOperator(w)}
	w.beforeWrite = nil
	w.setRule(`{"onStall": "Rollback", "timeout": "5m"}`)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Minute)
	w.release("1.6.0", 2, nil)
	w.deliverAll()
	w.plan()
	m.giveUp(w.caseOf(a).GetCommands()[0])
	w.pass(24 * time.Hour)
	w.expectOn(a, "1.6.0", 2, "setImage rollback setImage")
}

func TestABrokenPushIsRolledBackAfterTheNextIsRejectedAndAReloadHasComeBetween(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	a.fact.GetWorkload().Sources = []string{settings}
	w.publishApp(a)
	config, o := w.source(settings, "", ""), newOperator(w)
	w.beforeWrite = nil
	w.setRule(`{"onStall": "Rollback", "timeout": "5m", "triggers": ["image", "config"]}`)
	w.pass(time.Minute)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Minute)
	w.release("1.6.0", 2, nil)
	w.deliverAll()
	w.plan()
	o.answer(answers.Request{IDs: []string{w.caseOf(a).GetCommands()[0].GetId()}})
	w.pass(time.Minute)
	w.edit(config, "new")
	w.pass(time.Hour)
	w.expectRunning(a, "1.4.0", 1)
}

func TestAFixWithoutADigestThatCameBeforeTheRollbackGoesInAfterIt(t *testing.T) {
	a := &app{kind: kinds.Deployment}
	w := newWorld(t, a)
	w.setRule(`{"onStall": "Rollback", "timeout": "5m", "cooldown": "10m"}`)
	w.release("dev", brokenBuild, noDigest)
	w.pass(2 * time.Minute)
	w.release("dev", 2, noDigest)
	w.pass(3 * time.Hour)
	w.expectRunning(a, "dev", 2)
}

func TestAnUndoOfASidecarDoesNotKeepABrokenPushFromBeingRolledBack(t *testing.T) {
	for _, limit := range []string{``, `, "cooldown": "1d"`, windowed} {
		a := &app{kind: kinds.Deployment, pullPolicy: cached, edit: withSidecar(cached), replicas: 1}
		w := newWorld(t, a)
		w.setRule(`{"onStall": "Rollback", "timeout": "10m"}`)
		w.pass(time.Minute)
		side := w.pushTo(&w.side, 7, nil)
		w.pass(time.Minute)
		w.release("dev", brokenBuild, nil)
		w.pass(time.Minute)
		w.setRule(`{"onStall": "Rollback", "timeout": "10m"` + limit + `}`)
		w.pass(time.Second)
		if why := w.undo(a, side); why != "" {
			t.Fatalf("with %q the undo is refused: %s", limit, why)
		}
		w.pass(time.Hour)
		w.expectRunning(a, "dev", 1)
	}
}

func TestARollbackOutlastsAnApplyOfTheManifest(t *testing.T) {
	for name, c := range rollbackCases() {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.app).withLookUps()
			w.setRule(rollingBack)
			w.release(c.tag, brokenBuild, nil)
			w.pass(time.Hour)
			former := c.app.tag()
			w.apply(c.app)
			w.pass(time.Hour)
			w.expectRunning(c.app, former, 1)
		})
	}
}

func TestAVersionThatWasRolledBackIsNotTriedAgainWithoutADigest(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	w.setRule(rollingBack)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Hour)
	w.release("1.5.0", brokenBuild, noDigest)
	w.pass(time.Hour)
	w.expectOn(a, "1.4.0", 1, "setImage rollback")
}

func TestAPollFindsAnotherBuildOfAVersionThatWasRolledBack(t *testing.T) {
	a := following("")
	w := newWorld(t, a).withLookUps()
	w.setRule(`{"onStall": "Rollback", "timeout": "1m", "follow": "semver:^1.4", "poll": "1m"}`)
	for _, build := range []int{brokenBuild, 2, 2} {
		w.repositoryOf(web + ":1.5.0").registry = digest(build)
		w.pollTwice()
		w.pass(time.Hour)
	}
	w.expectOn(a, "1.5.0", 2, "setImage rollback setImage")
}
