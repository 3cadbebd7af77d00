package refresh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	stagingRule    = `{"selector": {"matchLabels": {"stage": "staging"}}, "follow": "semver:^1.4", "onStall": "Rollback", "timeout": "1m"}`
	productionRule = `{"selector": {"matchLabels": {"stage": "production"}}, "follow": "semver:^1.4",
		"after": {"rule": "rule", "soak": "10m"}%s}`
)

func inStage(stage string) func(*pb.Workload) {
	return func(spec *pb.Workload) { spec.TemplateLabels = map[string]string{"stage": stage} }
}

// staged returns a world whose first app is in staging, and whose second is in production. The clause ends production's rule.
func staged(t rapid.TB, clause string, edits ...func(*pb.Workload)) (w *world, staging, production *app) {
	staging, production = following("", append(edits, inStage("staging"))...), following("", append(edits, inStage("production"))...)
	w = newWorld(t, staging, production).withLookUps()
	w.setRules(stagingRule, fmt.Sprintf(productionRule, clause))
	w.pass(time.Minute)
	return w, staging, production
}

func (w *world) expectProgresses(push *pb.Push, want ...string) {
	w.t.Helper()
	if got := slices.Sorted(slices.Values(w.progress(push))); !slices.Equal(got, want) {
		w.logLedger()
		w.t.Fatalf("the progress is %q, not %q", got, want)
	}
}

// standingFor returns an app's standing on its latest cause.
func (w *world) standingFor(a *app) *pb.Standing {
	return slices.MaxFunc(w.caseOf(a).GetStandings(), func(x, y *pb.Standing) int {
		return x.GetSince().AsTime().Compare(y.GetSince().AsTime())
	})
}

func (w *world) expectHeld(a *app, message string) {
	w.t.Helper()
	if got := w.standingFor(a); got.GetReason() != ledger.AwaitingStage || !strings.Contains(got.GetMessage(), message) {
		w.t.Fatalf("it stands at %v, and is not held for %q", got, message)
	}
}

func TestProductionGetsAPushOnlyAfterStagingHasStayedReadyOnIt(t *testing.T) {
	for name, c := range map[string]struct {
		tag, action string
		edit        func(*pb.Push)
	}{
		"a new tag":               {"1.5.0", "setImage", nil},
		"a moved tag":             {"1.4.0", "pin", nil},
		"a forced push":           {"1.4.0", "pin", forced},
		"a push without a digest": {"1.5.0", "setImage", noDigest},
	} {
		t.Run(name, func(t *testing.T) {
			w, staging, production := staged(t, "")
			push := w.release(c.tag, 2, c.edit)
			w.pass(9 * time.Minute)
			w.expectOn(production, "1.4.0", 1, c.action)
			w.expectHeld(production, "has to stay so until")
			w.expectProgresses(push, "pending AwaitingStage", "ready Refreshed")

			// A pod that fails for a moment begins the soak again, whoever plans.
			w.removePod(staging, staging.pods[0])
			w.pass(9 * time.Minute)
			w.failOver(0)
			w.expectOn(production, "1.4.0", 1, c.action)
			w.pass(2 * time.Minute)
			w.expectOn(production, c.tag, 2, c.action+" "+c.action)
			w.expectProgresses(push, "ready Refreshed", "ready Refreshed")
		})
	}
}

func TestABuildThatFailsInStagingStaysOutOfProductionUntilAnOperatorApprovesThat(t *testing.T) {
	w, staging, production := staged(t, "")
	o := newOperator(w)
	w.beforeWrite = nil
	w.setPaused(true)
	push := w.release("1.5.0", brokenBuild, nil)
	w.pass(time.Minute)
	w.setPaused(false)
	w.pass(30 * time.Second)
	// An approval from before the failure does not cover that.
	stale := w.standingFor(production).GetId()
	w.pass(time.Hour)
	o.answer(answers.Request{Approve: true, IDs: []string{stale}})
	w.pass(time.Hour)
	w.expectOn(staging, "1.4.0", 1, "setImage rollback")
	w.expectHeld(production, "it has failed in Deployment shop/app0")
	w.expectProgresses(push, "failed AwaitingStage", "failed RolledBack")
	if report := policy.Reports(w.cluster())[1]; report.GetHeldReason() != ledger.AwaitingStage {
		t.Errorf("after the failure the rule's report is %v", report)
	}
	o.answer(answers.Request{Approve: true, IDs: []string{w.standingFor(production).GetId()}})
	w.pass(time.Minute)
	if production.tag() != "1.5.0" {
		t.Errorf("after an approval it stands at %v", w.standingFor(production))
	}
}

func TestAFailureInStagingEndsWithAForcedPushOrWithAPersonTryingAgain(t *testing.T) {
	for onStall, retry := range map[string]func(*world, *app){
		"Hold":     func(w *world, _ *app) { w.release("1.5.0", 2, forced) },
		"Rollback": func(w *world, staging *app) { w.setTag(staging, "1.5.0") },
	} {
		w, staging, production := staged(t, "")
		w.setRule(strings.Replace(stagingRule, "Rollback", onStall, 1))
		staging.isWedged = true
		w.release("1.5.0", 2, nil)
		w.pass(90 * time.Second)
		staging.isWedged = false
		w.pass(time.Hour)
		w.expectHeld(production, "it has failed")
		retry(w, staging)
		w.pass(time.Hour)
		w.expectOn(production, "1.5.0", 2, w.actions())
	}
}

func TestAnApprovalForTheModeDoesNotPassAStageThatBreaksAfterIt(t *testing.T) {
	w, staging, production := staged(t, approving+windowed)
	o := newOperator(w)
	w.beforeWrite = nil
	w.release("1.5.0", 2, nil)
	w.pass(time.Minute)
	w.agenda.Report(w.cluster(), w.clock())
	if report := policy.Reports(w.cluster())[1]; report.GetHeldReason() != "" || report.GetHeld() != 1 {
		t.Errorf("during the soak the rule's report is %v", report)
	}
	if o.answer(answers.Request{Approve: true, Rule: "RefreshRule/second"}) {
		t.Fatal("the approval of the whole rule has passed the stage")
	}
	w.pass(10 * time.Minute)
	w.expect(production, "setImage", "held AwaitingApproval")
	o.answer(answers.Request{Approve: true, HeldOnly: true})
	w.pass(time.Minute)
	staging.isWedged = true
	w.removePod(staging, staging.pods[0])
	w.pass(3 * time.Hour)
	w.expectOn(production, "1.4.0", 1, "setImage")
	w.expectHeld(production, "is not ready on it")
}

func TestTheApprovalOfARuleDoesNotPassAStageWhereAnAnnotationAsksForIt(t *testing.T) {
	w, _, production := staged(t, "")
	o := newOperator(w)
	o.annotate(production, annotation.Mode, "Approve")
	w.release("1.5.0", 2, nil)
	w.pass(time.Minute)
	if o.answer(answers.Request{Approve: true, Rule: "RefreshRule/second"}) || o.answer(answers.Request{Approve: true, HeldOnly: true}) {
		t.Fatal("an approval without ids has passed the stage")
	}
	w.pass(time.Hour)
	w.expect(production, "setImage", "held AwaitingApproval")
}

func TestAVersionThatHasPassedStagingGoesOnAfterALaterOneIsRolledBackThere(t *testing.T) {
	w, _, production := staged(t, "")
	w.release("1.5.0", 2, nil)
	w.pass(5 * time.Minute)
	w.release("1.6.0", brokenBuild, nil)
	w.pass(time.Hour)
	w.expectOn(production, "1.5.0", 2, "setImage setImage rollback setImage")
	w.expectHeld(production, "it has failed")
}

func TestWhatIsNoSuccessInAStage(t *testing.T) {
	editStaging := func(from, to string) func(*world, *app) {
		return func(w *world, _ *app) { w.setRule(strings.Replace(stagingRule, from, to, 1)) }
	}
	for want, prepare := range map[string]func(*world, *app){
		"has no workload that uses": func(w *world, _ *app) { w.setRule(`{"images": ["other.test/*"]}`) },
		"has any pods": func(w *world, staging *app) {
			staging.fact.GetWorkload().Replicas = 0
			w.publishApp(staging)
			w.remakePods(staging)
		},
		"does not get it (AwaitingApproval": editStaging("{", `{"mode": "Approve", `),
		"does not get it (NotFollowed":      editStaging("^1.4", "~1.4"),
		"which is not ready: spec.follow":   editStaging("^1.4", "one"),
		"does not run it yet":               editStaging(`"follow": "semver:^1.4", `, ""),
		"there is no RefreshRule/rule":      func(w *world, _ *app) { newOperator(w).deleteRule() },
		"leads in a circle":                 editStaging("{", `{"after": {"rule": "second"}, `),
	} {
		t.Run(want, func(t *testing.T) {
			w, staging, production := staged(t, "")
			prepare(w, staging)
			w.pass(time.Minute)
			w.release("1.5.0", 2, nil)
			w.pass(time.Hour)
			w.expectOn(production, "1.4.0", 1, w.actions())
			w.expectHeld(production, want)
		})
	}
}

func TestARuleWhoseStageIsUnknownOrLeadsBackToItIsNotReady(t *testing.T) {
	for after, want := range map[string]string{
		`{"rule": "rule"}`:                    "",
		`{"rule": "rule", "cluster": "test"}`: "",
		`{"rule": "none"}`:                    ledger.UnknownStage,
		`{"rule": "rule", "cluster": "none"}`: ledger.UnknownStage,
		`{"rule": "second"}`:                  ledger.StageCycle,
	} {
		w := newWorld(t)
		w.setRules(`{}`, `{"after": `+after+`}`)
		w.settle()
		if got := policy.Reports(w.cluster())[1].GetProblemReason(); got != want {
			t.Errorf("after %s the rule's problem is %q, not %q", after, got, want)
		}
	}
}

// hearFrom gives a world the facts and cases that another has stored since a position, as those of a second cluster.
func (w *world) hearFrom(other *world, from int) (position int) {
	for _, stored := range other.log[from:] {
		record := proto.Clone(stored)
		switch r := record.(type) {
		case *pb.Cluster:
			r.Name = "far"
		case *pb.Object:
			r.Cluster = "far"
		case *pb.Case:
			r.Cluster = "far"
		case *pb.Removed:
			r.Cluster = "far"
		default:
			continue
		}
		w.tell("cluster", record)
	}
	w.settle()
	return len(other.log)
}

func TestAStageInAnotherClusterCountsOnlyWhileItsWatcherReachesIt(t *testing.T) {
	far, production := newWorld(t, following(caret)), following(caret)
	far.setRule(`{}`)
	far.settle()
	w := newWorld(t, production)
	position := w.hearFrom(far, 0)
	w.setRule(`{"after": {"rule": "rule", "cluster": "far", "soak": "10s"}}`)
	far.release("1.5.0", 2, nil)
	w.release("1.5.0", 2, nil)
	w.settle()
	w.expectHeld(production, "does not run it")
	far.settle()
	w.hearFrom(far, position)
	there := w.agenda.View.Cluster("far")
	there.Reached = w.clock()
	w.pass(15 * time.Second)
	w.expectHeld(production, "has to stay so")
	w.pass(time.Minute)
	w.expectHeld(production, "has stopped answering")
	w.agenda.Hear(there, view.Silent)
	w.pass(time.Hour)
	w.expectHeld(production, "its cluster is silent")
	there.Reached = w.clock()
	w.agenda.Hear(there, view.Heard)
	w.settle()
	w.expectOn(production, "1.5.0", 2, "setImage")
}

func TestAVariantOrAWorkloadOfBothRulesHoldsNoStageUp(t *testing.T) {
	staging, alpine, production := following(caret), following(caret, onTag("1.4.0-alpine")), following(caret, inStage("production"))
	w := newWorld(t)
	w.repositoryOf(web + ":1.4.0-alpine").registry = digest(9)
	w.add(staging, alpine, production)
	w.setRules(`{}`, fmt.Sprintf(productionRule, ""))
	w.release("1.5.0", 2, nil)
	w.pass(time.Hour)
	w.expectOn(production, "1.5.0", 2, "setImage setImage")
}

func TestAPullPolicyThatLetsAHeldImageInIsNamedAndNoReloadDoesThat(t *testing.T) {
	pulls := func(spec *pb.Workload) { spec.Containers[0].PullPolicy, spec.Sources = always, []string{settings} }
	w, _, production := staged(t, `, "triggers": ["image", "config"]`, pulls)
	config := w.source(settings, "", "")
	if warnings := w.warnings(production); len(warnings) != 1 || !strings.Contains(warnings[0].Message, "pull policy Always") {
		t.Fatalf("the doctor says %v", warnings)
	}
	w.pass(time.Minute)
	w.release("1.4.0", 2, nil)
	w.edit(config, "new")
	w.pass(5 * time.Minute)
	w.expectOn(production, "1.4.0", 1, "rollout")
	if w.count(ledger.WouldPullHeldImage) != 1 {
		t.Errorf("the ledger has %v", w.ledger)
	}
	if w, _, cautious := staged(t, ""); len(w.warnings(cautious)) > 0 {
		t.Errorf("under IfNotPresent the doctor says %v", w.warnings(cautious))
	}
}

func TestAPushWithoutADigestGoesOnOnceStagingHasBeenRefreshedForIt(t *testing.T) {
	for _, c := range []struct {
		tag, pullPolicy string
		edit            func(*pb.Push)
	}{{"1.5.0", cached, noDigest}, {"1.5.0", cached, local}, {"1.4.0", always, noDigest}} {
		pulls := func(spec *pb.Workload) { spec.Containers[0].PullPolicy = c.pullPolicy }
		staging, production := following("", pulls, inStage("staging")), following("", pulls, inStage("production"))
		w := newWorld(t, staging, production)
		w.setRules(stagingRule, fmt.Sprintf(productionRule, ""))
		w.release(c.tag, 2, c.edit)
		w.pass(5 * time.Minute)
		w.expectHeld(production, "has to stay so")
		w.pass(time.Hour)
		w.expectOn(production, c.tag, 2, w.actions())
	}
}

func TestAnImageVolumeMovesThroughAStage(t *testing.T) {
	w, _, production := staged(t, "", asVolume)
	push := w.release("1.5.0", 2, nil)
	w.pass(time.Hour)
	w.expect(production, "setImage setImage", "done Refreshed")
	w.expectProgresses(push, "ready Refreshed", "ready Refreshed")
}

func TestAFailureStandsWhateverStagingGoesOnTo(t *testing.T) {
	w, _, production := staged(t, windowed)
	o := newOperator(w)
	w.beforeWrite = nil
	w.setRule(strings.Replace(stagingRule, "^1.4", ">=1.4", 1))
	w.release("1.5.0", brokenBuild, nil)
	w.pass(10 * time.Second)
	if !o.answer(answers.Request{Approve: true, IDs: []string{w.standingFor(production).GetId()}}) {
		t.Fatal("nothing was approved")
	}
	w.pass(10 * time.Minute)
	w.release("2.0.0", 2, nil)
	w.pass(3 * time.Hour)
	w.expectOn(production, "1.4.0", 1, "setImage rollback setImage")
	w.expectHeld(production, "it has failed")
}

func TestAPolledVersionGoesOnAfterALaterOneIsRolledBackInStaging(t *testing.T) {
	w, _, production := staged(t, `, "poll": "1m"`)
	w.setRule(strings.Replace(stagingRule, "{", `{"poll": "1m", `, 1))
	w.repositoryOf(web + ":1.5.0").registry = digest(2)
	w.pollTwice()
	w.pass(5 * time.Minute)
	w.repositoryOf(web + ":1.6.0").registry = digest(brokenBuild)
	for range 4 {
		w.pollTwice()
		w.pass(10 * time.Minute)
	}
	w.expectOn(production, "1.5.0", 2, "setImage setImage rollback setImage")
}

func TestAStageWhoseTagGitSetsCountsOnceItsPodsAreAvailable(t *testing.T) {
	w, staging, production := staged(t, "", func(spec *pb.Workload) { spec.MinReadySeconds, spec.Replicas = 30, 0 })
	w.setRules("", strings.Replace(fmt.Sprintf(productionRule, ""), "10m", "0", 1))
	staging.fact.Gitops = "Flux"
	w.publishApp(staging)
	w.release("1.5.0", 2, nil)
	w.pollTwice()
	staging.fact.GetWorkload().Replicas = 1
	w.setTag(staging, "1.5.0")
	w.pass(20 * time.Second)
	w.expectHeld(production, "has yet to stay ready")
	w.pass(20 * time.Second)
	w.expectOn(production, "1.5.0", 2, "setImage")
}

func TestAReloadDoesNotWaitForAStageThatBreaks(t *testing.T) {
	w, staging, production := staged(t, `, "triggers": ["image", "config"]`, func(spec *pb.Workload) { spec.Sources = []string{settings} })
	config := w.source(settings, "", "")
	w.pass(time.Minute)
	w.release("1.5.0", 2, nil)
	w.pass(9 * time.Minute)
	w.edit(config, "new")
	w.deliverAll()
	w.plan()
	w.now = w.now.Add(2 * time.Minute) // The restarter is slow, so both share a rollout.
	w.plan()
	staging.isWedged = true
	w.removePod(staging, staging.pods[0])
	w.pass(time.Hour)
	w.expectOn(production, "1.4.0", 1, "setImage rollout")
}

func TestAStageIsNotAskedAgainForWhatHappensInALaterOne(t *testing.T) {
	w, staging, production := staged(t, "")
	w.release("1.5.0", 2, nil)
	w.pass(time.Minute)
	other := following("", inStage("production"))
	w.add(other)
	w.settle()
	for pod, want := range map[*pb.Object]bool{staging.pods[0]: true, other.pods[0]: false} {
		isTouched := false
		refresh.Job().Policy.Affected(w.cluster(), pod, func(uid string) {
			isTouched = isTouched || uid == production.fact.GetRef().GetUid()
		})
		if isTouched != want {
			t.Errorf("for %s, production is decided again: %t", pod.GetRef().GetName(), isTouched)
		}
	}
}

func TestRejectingABrokenVersionInProductionKeepsTheGoodOneBeforeIt(t *testing.T) {
	w, _, production := staged(t, "")
	o := newOperator(w)
	w.beforeWrite = nil
	w.release("1.5.0", 2, nil)
	w.pass(5 * time.Minute)
	w.release("1.6.0", brokenBuild, nil)
	w.pass(20 * time.Second)
	o.answer(answers.Request{IDs: []string{w.standingFor(production).GetId()}})
	w.pass(time.Hour)
	w.expectRunning(production, "1.5.0", 2)
}

func TestAVersionThatGitHasTakenOutOfStagingAgainDoesNotPass(t *testing.T) {
	for _, edit := range []func(*pb.Push){nil, noDigest} {
		staging, production := following("", inStage("staging")), following("", inStage("production"))
		staging.gitOps = "Flux"
		w := newWorld(t, staging, production)
		w.setRules(stagingRule, fmt.Sprintf(productionRule, ""))
		w.pass(time.Minute)
		w.release("1.5.0", brokenBuild, edit)
		w.pass(time.Minute)
		w.setTag(staging, "1.5.0")
		w.pass(3 * time.Minute)
		w.setTag(staging, "1.4.0")
		w.pass(time.Minute)
		w.remakePods(staging)
		w.pass(time.Hour)
		w.expectOn(production, "1.4.0", 1, "")
	}
}
