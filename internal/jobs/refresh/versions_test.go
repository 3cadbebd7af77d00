package refresh_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const caret = "semver:^1.4"

// following returns a Deployment that is on 1.4.0 under the pull policy IfNotPresent, and has an annotation unless that is "".
func following(policy string, edits ...func(*pb.Workload)) *app {
	return &app{
		kind: kinds.Deployment, pullPolicy: cached, annotations: map[string]string{annotation.Follow: policy},
		edit: func(spec *pb.Workload) {
			onTag("1.4.0")(spec)
			for _, edit := range edits {
				edit(spec)
			}
		},
	}
}

func onTag(tag string) func(*pb.Workload) {
	return func(spec *pb.Workload) { spec.Containers[0].Image, spec.Containers[0].Tag = web+":"+tag, web+":"+tag }
}

func (a *app) tag() string {
	return imagename.BareTag(a.fact.GetWorkload().GetContainers()[0].GetTag())
}

// release pushes a build under a tag, and announces it. No two releases have the same date.
func (w *world) release(tag string, build int, edit func(*pb.Push)) *pb.Push {
	w.now = w.now.Add(time.Second)
	return w.pushTo(w.repositoryOf(web+":"+tag), build, edit)
}

// setTag changes an app's tag as a person would.
func (w *world) setTag(a *app, tag string) {
	w.now = w.now.Add(time.Second)
	spec := a.fact.GetWorkload()
	onTag(tag)(spec)
	spec.Containers[0].Digest, spec.Containers[0].PinnedBySexton = "", false
	a.fact.Generation++
	a.fact.OptInChanged = timestamppb.New(w.clock())
	w.publishApp(a)
}

// pollTwice lets a poll find a tag, and then that tag's digest.
func (w *world) pollTwice() {
	for range 2 {
		w.now = w.now.Add(time.Second)
		w.settle()
		w.lookUp(true)
	}
	w.settle()
}

// expectOn demands that an app has a tag, that all of its pods are ready on a build, and that these were all of the actions.
func (w *world) expectOn(a *app, tag string, build int, actions string) {
	w.t.Helper()
	isOff := func(pod *pb.Object) bool { return !runs(pod, build) || !pod.GetPod().GetReady() }
	if a.tag() != tag || slices.ContainsFunc(a.pods, isOff) || w.actions() != actions {
		w.logLedger()
		w.t.Fatalf("%s is on %s after %q, with the pods %v; want %s, build %d and %q", a.fact.GetRef().GetName(), a.tag(), w.actions(),
			a.pods, tag, build, actions)
	}
}

// expectRunning is expectOn, whatever the actions were.
func (w *world) expectRunning(a *app, tag string, build int) {
	w.t.Helper()
	w.expectOn(a, tag, build, w.actions())
}

func TestAPushOfAHigherVersionMovesTheContainerAndNothingElseDoes(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a).withLookUps()
	moved := w.release("1.10.0", 2, nil)
	w.pass(time.Minute)
	w.expectOn(a, "1.10.0", 2, "setImage")
	w.expect(a, "setImage", "done Refreshed")
	w.expectProgress(moved, "ready Refreshed")
	if pin := a.fact.GetWorkload().GetContainers()[0].GetDigest(); pin != "" || len(w.ledger) != 1 {
		t.Errorf("a plain move has pinned %q, and has left %v in the ledger", pin, w.ledger)
	}
	for _, tag := range []string{"1.9.0", "2.0.0", "1.11.0-rc.1", "1.11.0-alpine", "1.11", "latest"} {
		push := w.release(tag, 3, nil)
		w.pass(time.Minute)
		w.expectOn(a, "1.10.0", 2, "setImage")
		w.expectProgress(push, "ignored NotFollowed")
	}
}

func TestPushesInAnyOrderAndAnyNumberOfTimesEndOnTheSameTag(t *testing.T) {
	builds := map[string]int{"1.5.0": 2, "1.9.0": 3, "1.10.0": 4, "2.0.0": 5, "1.11.0-rc.1": 6}
	rapid.Check(t, func(t *rapid.T) {
		a := following(caret)
		w := newWorld(t, a).withLookUps()
		tags := slices.Sorted(maps.Keys(builds))
		for _, tag := range rapid.Permutation(append(tags, tags...)).Draw(t, "pushes") {
			w.release(tag, builds[tag], pick(t, nil, noDigest))
			pick(t, w.step, w.settle, func() {})()
		}
		w.pass(time.Minute)
		w.expectOn(a, "1.10.0", 4, w.actions())
		if len(w.effects) > 3 {
			t.Fatalf("three higher versions have led to %q", w.effects)
		}
	})
}

func TestAGlobTakesTheTagThatWasAnnouncedLast(t *testing.T) {
	a := following("glob:main-*")
	w := newWorld(t, a).withLookUps()
	early := timestamppb.New(w.now)
	for build, tag := range []string{"main-f", "main-a"} {
		w.release(tag, build+2, nil)
		w.pass(time.Minute)
	}
	w.release("pr-7", 4, nil)
	w.release("main-late", 5, func(push *pb.Push) { push.Dated = early })
	w.release("main-f", 2, func(push *pb.Push) { push.Dated = timestamppb.New(w.now) })
	w.release("main-f", 2, noDigest)
	w.pass(time.Minute)
	w.expectOn(a, "main-a", 3, "setImage setImage")
	w.release("main-f", 2, forced)
	w.pass(time.Minute)
	w.expectOn(a, "main-f", 2, "setImage setImage setImage")
}

func TestATagThatAPersonHasSetIsNotFoughtUntilANewerPush(t *testing.T) {
	for _, polls := range []bool{false, true} {
		a := following(caret)
		w := newWorld(t, a).withLookUps()
		if polls {
			w.pollEvery(a, "1m")
		}
		w.release("1.9.0", 2, nil)
		push := w.release("1.10.0", 3, nil)
		w.pollTwice()
		w.setTag(a, "1.9.0")
		w.pollTwice()
		w.failOver(0)
		w.release("1.10.0", 3, nil)
		w.pollTwice()
		w.expectOn(a, "1.9.0", 2, "setImage")
		w.expectProgress(push, "failed NoLongerWanted")
		w.release("1.9.1", 4, nil)
		w.pollTwice()
		w.expectOn(a, "1.9.1", 4, "setImage setImage")
	}
}

func TestAPollFindsTheHighestTagAndAfterAPersonsChangeOnlyAHigherOne(t *testing.T) {
	for policy, tags := range map[string][]string{
		caret:                 {"1.4.0", "1.9.0", "1.10.0", "1.11.0"},
		`regexp:^main-(\d+)$`: {"main-4", "main-9", "main-10", "main-11"},
	} {
		a := following(policy, onTag(tags[0]))
		w := newWorld(t)
		for build, tag := range tags[:3] {
			w.repositoryOf(web + ":" + tag).registry = digest(build + 1)
		}
		w.add(a)
		w.withLookUps().pollEvery(a, "1m")
		w.pollTwice()
		w.expectOn(a, tags[2], 3, "setImage")
		w.setTag(a, tags[0])
		w.pollTwice()
		w.expectOn(a, tags[0], 1, "setImage")
		w.repositoryOf(web + ":" + tags[3]).registry = digest(4)
		w.pollTwice()
		w.expectOn(a, tags[3], 4, "setImage setImage")
	}
}

func TestAPollDoesNotTakeBackALowerTagThatWasAnnouncedLast(t *testing.T) {
	a := following(`regexp:^main-(\d+)$`, onTag("main-8"))
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "1m")
	w.repositoryOf(web + ":main-10").registry = digest(3)
	w.pollTwice()
	w.pollTwice()
	w.release("main-9", 2, forced)
	w.pollTwice()
	w.pollTwice()
	w.expectOn(a, "main-9", 2, "setImage setImage")
	w.repositoryOf(web + ":main-11").registry = digest(4)
	w.pollTwice()
	w.expectOn(a, "main-11", 4, "setImage setImage setImage")
}

func TestWhyAndTheDoctorTellOfAWorkloadThatCanNeverMove(t *testing.T) {
	for want, a := range map[string]*app{"is no version": following(caret, onTag("latest")), "is not semver:": following("semver ^1")} {
		w := newWorld(t, a)
		isSilent := func(entry *pb.Entry) bool { return !strings.Contains(entry.GetMessage(), want) }
		outlook := slices.DeleteFunc(refresh.Outlook(w.cluster(), a.fact.GetRef().GetUid()), isSilent)
		if warnings := w.warnings(a); len(outlook) != 1 || len(warnings) != 1 || !strings.Contains(warnings[0].Message, want) {
			t.Errorf("of %q, why says %v and the doctor %v", want, outlook, warnings)
		}
	}
}

func TestAPlanWarnsThatAFirstPollMayMoveAWorkloadAtOnce(t *testing.T) {
	a := following("")
	w := newWorld(t, a)
	w.agenda.View.Simulated = true
	w.setRule(`{"follow": "semver:^1.4", "poll": "5m"}`)
	w.settle()
	if got := refresh.Job().Simulation.Caveats(w.caseOf(a)); len(got) != 1 || !strings.Contains(got[0], "first poll moves it at once") {
		t.Errorf("the caveats are %q", got)
	}
}

func TestATagThatNoPollHadFoundDoesNotFightAPersonEither(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "1h")
	w.repositoryOf(web + ":1.5.0").registry = digest(2)
	w.pollTwice()
	w.repositoryOf(web + ":1.6.0").registry = digest(3)
	w.setTag(a, "1.4.0")
	w.pollTwice()
	w.expectOn(a, "1.4.0", 1, "setImage")
}

func TestAPolledTagThatIsDeletedBeforeItsMoveIsForgotten(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "1m")
	w.repositoryOf(web + ":1.6.0").registry = digest(2)
	w.settle()
	w.repositoryOf(web + ":1.6.0").registry = ""
	w.pollTwice()
	if failing := w.caseOf(a).GetFailingLookUps(); len(failing) > 0 {
		t.Errorf("it still reports %v", failing)
	}
	w.repositoryOf(web + ":1.5.0").registry = digest(3)
	w.pollTwice()
	w.expectOn(a, "1.5.0", 3, "setImage")
}

func TestATagThatTheRegistryLacksIsNotWrittenAndKeepsNoOtherWaiting(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a).withLookUps()
	typo := w.release("1.99.0", 2, nil)
	w.repositoryOf(typo.GetImage()).registry = ""
	w.pass(time.Minute)
	w.expectOn(a, "1.4.0", 1, "")
	w.expectProgress(typo, "failed TagNotFound")
	w.release("1.5.0", 3, nil)
	w.pass(time.Hour)
	w.expectOn(a, "1.5.0", 3, "setImage")
	if w.count(ledger.TagNotFound) != 1 || len(w.caseOf(a).GetWatches()) > 0 {
		t.Errorf("the ledger has %v, and the case still watches %v", w.ledger, w.caseOf(a).GetWatches())
	}
}

func TestWhileTheRegistryIsDownOnlyAPushWithADigestMoves(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a).withLookUps()
	w.registryDown = true
	w.release("1.5.0", 2, nil)
	unproven := w.release("1.6.0", 3, noDigest)
	w.pass(time.Hour)
	w.expectOn(a, "1.5.0", 2, "setImage")
	w.expectProgress(unproven, "failed DigestUnknown")
	w.registryDown = false
	w.pollTwice()
	w.expectOn(a, "1.6.0", 3, "setImage setImage")
	w.expectProgress(unproven, "ready Refreshed")
}

func TestASecondPushOfTheTagThatAMoveHasWrittenIsRefreshedLikeAnyOther(t *testing.T) {
	for name, between := range map[string]func(*world){"during the move": (*world).step, "after it": (*world).settle} {
		a := following(caret)
		w := newWorld(t, a)
		w.release("1.5.0", 2, nil)
		between(w)
		between(w)
		again := w.release("1.5.0", 3, nil)
		w.pass(time.Minute)
		w.expectOn(a, "1.5.0", 3, w.actions())
		w.expectProgress(again, "ready Refreshed")
		if len(w.effects) != 2 || w.count(ledger.Reverted)+w.count(ledger.StillStale) > 0 {
			t.Errorf("%s, it has led to %q and %v", name, w.effects, w.ledger)
		}
	}
}

func TestWhatKeepsAContainerFromMoving(t *testing.T) {
	const byRule, moved = `{"follow": "semver:^1.4"}`, "ready Refreshed"
	sidecarOn := func(tag string) func(*pb.Workload) {
		return func(spec *pb.Workload) {
			spec.Containers = append(spec.Containers, &pb.Container{Name: "side", Image: sideImage, Tag: sideImage})
			onTag(tag)(spec)
		}
	}
	for name, c := range map[string]struct {
		app         *app
		edit        func(*app)
		rule, other string
		// want is the progress of a push of 1.5.0, or "" if the workload is not listed.
		want string
	}{
		"nothing, under a rule":     {app: following(""), rule: byRule, want: moved},
		"nothing, below the range":  {app: following(caret, onTag("1.2.0")), want: moved},
		"nothing, beside a sidecar": {app: following(caret, sidecarOn("1.4.0")), want: moved},
		"nothing, in a CronJob":     {app: following(caret, noReplicas), edit: func(a *app) { a.kind = cronJob }, want: moved},
		"a misfit beside a sidecar": {app: following(caret, sidecarOn("1.2.0"))},
		"a tag that is no version":  {app: following(caret, onTag("latest")), want: "ignored NotFollowed"},
		"a digest of the user's":    {app: following(caret, func(spec *pb.Workload) { spec.Containers[0].Digest = digest(1) })},
		"Flux":                      {app: following(caret), edit: func(a *app) { a.gitOps = "Flux" }, want: "failed GitOpsManaged"},
		"refresh: never":            {app: following(caret), edit: func(a *app) { a.annotation = "never" }},
		"follow: never":             {app: following("never"), rule: byRule},
		"follow: false":             {app: following("false"), rule: byRule},
		"a bad range":               {app: following("semver:one"), rule: byRule, want: "failed InvalidAnnotation"},
		"a bad rule":                {app: following(""), rule: `{"follow": "regexp:("}`},
		"rules that disagree":       {app: following(""), rule: byRule, other: `{"follow": "semver:~1.4"}`, want: "failed Contested"},
		"a rule's images":           {app: following(""), rule: `{"follow": "glob:*", "images": ["*:1.4.*"]}`, want: "ignored NotFollowed"},
		"a hold on the new tag":     {app: following(caret), rule: `{"images": ["*:1.5.*"]` + dry + `}`, want: "failed Contested"},
		"another rule's mode":       {app: following(caret), rule: `{"mode": "Approve"}`, want: "failed AwaitingApproval"},
		"another rule's window":     {app: following(caret), rule: `{"suspend": false` + windowed + `}`, want: "pending OutsideWindow"},
		"a dry run":                 {app: following(caret), rule: `{"mode": "DryRun"}`, want: "failed DryRun"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.edit != nil {
				c.edit(c.app)
			}
			w := newWorld(t, c.app)
			w.setRules(c.rule, c.other)
			w.pass(time.Minute)
			push := w.release("1.5.0", 2, nil)
			w.pass(time.Minute)
			got := strings.Join(w.progress(push), ", ")
			if got != c.want || (c.app.tag() == "1.5.0") != (c.want == moved) {
				t.Errorf("it is on %s, and the progress is %q, not %q", c.app.tag(), got, c.want)
			}
		})
	}
}

// setRules applies the rule and the second rule, each unless it is "".
func (w *world) setRules(first, second string) {
	if first != "" {
		w.setRule(first)
	}
	if second == "" {
		return
	}
	if w.secondRule == nil {
		w.secondRule = w.newObject(rules.APIVersion, refresh.RuleKind, "second")
	}
	w.secondRule.Generation++
	w.secondRule.OptInChanged = timestamppb.New(w.clock())
	w.secondRule.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: second}}
	w.publish(w.secondRule)
}

func TestAPushFromBeforeTheOptInOrForAnotherClusterMovesNothing(t *testing.T) {
	a := following("")
	w := newWorld(t, a)
	early := w.release("1.6.0", 2, nil)
	w.pass(time.Minute)
	w.setRule(`{"follow": "semver:^1.4"}`)
	w.release("1.7.0", 3, func(push *pb.Push) { push.Clusters = []string{"other"} })
	w.pass(time.Minute)
	w.expectOn(a, "1.4.0", 1, "")
	w.expectProgress(early, "failed OptedInAfterPush")
	w.release("1.6.0", 2, forced)
	w.pass(time.Minute)
	w.expectOn(a, "1.6.0", 2, "setImage")
}

func TestARejectedVersionKeepsNoLaterPushWaiting(t *testing.T) {
	a := following(caret)
	w := newWorld(t, a)
	o := newOperator(w)
	w.beforeWrite = nil
	w.setRule(`{"mode": "Approve"}`)
	w.release("1.6.0", 2, nil)
	w.pass(time.Minute)
	o.answer(answers.Request{HeldOnly: true})
	w.pass(time.Minute)
	w.expect(a, "", "skipped RejectedByOperator")
	w.release("1.5.0", 3, nil)
	w.pass(time.Minute)
	o.answer(answers.Request{Approve: true, HeldOnly: true})
	w.pass(time.Minute)
	w.expectOn(a, "1.5.0", 3, "setImage")
	w.expect(a, "setImage", "done Refreshed")
}

func TestAHeldVersionOutlastsItsRuleBeingAppliedAnew(t *testing.T) {
	a := following("")
	w := newWorld(t, a)
	o := newOperator(w)
	w.beforeWrite = nil
	w.setRule(`{"follow": "semver:^1.4", "suspend": true}`)
	w.release("1.6.0", 2, nil)
	w.pass(time.Minute)
	o.deleteRule()
	w.pass(10 * time.Second)
	w.setRule(`{"follow": "semver:^1.4"}`)
	w.pass(time.Minute)
	w.expectOn(a, "1.6.0", 2, "setImage")
}

func TestAWorkloadWithoutPodsGainsNoTrackWithEachMove(t *testing.T) {
	a := following(caret, noReplicas)
	w := newWorld(t, a)
	for build, tag := range []string{"1.5.0", "1.6.0", "1.7.0"} {
		w.release(tag, build+2, nil)
		w.pass(time.Minute)
	}
	if tracks := w.caseOf(a).GetRefresh().GetTracks(); a.tag() != "1.7.0" || len(tracks) != 2 {
		t.Errorf("it is on %s, with the tracks %v", a.tag(), tracks)
	}
}

func TestOnlyTheTagsThatAWorkloadHasOrWaitsForAreKept(t *testing.T) {
	w := newWorld(t, following("glob:*"))
	var images []string
	for build, tag := range []string{"a", "b", "c"} {
		images = append(images, w.release(tag, build+2, nil).GetImage())
		w.pass(time.Minute)
	}
	if unused, _ := w.agenda.UnusedTags(images); !slices.Equal(unused, images[:2]) {
		t.Errorf("the unused tags are %q", unused)
	}
}
