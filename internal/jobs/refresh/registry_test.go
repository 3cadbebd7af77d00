package refresh_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAPushWithoutADigestIsPinnedAndItsEchoesChangeNothing(t *testing.T) {
	a := &app{annotation: "auto", pullPolicy: cached}
	w := newWorld(t, a).withLookUps()
	w.push(2, noDigest)
	for range 6 { // The echoes come all through the rollout.
		w.step()
		w.lookUp(false)
		w.step()
		w.control(a)
		w.push(2, noDigest)
	}
	w.pass(time.Hour)
	w.expect(a, "pin", "done Refreshed")
	if w.count("Superseded") > 0 {
		t.Error("an echo superseded the push")
	}
}

func TestARegistryThatIsDownLeavesPushesAsTheyWereAnnounced(t *testing.T) {
	a := &app{annotation: "pin"}
	w := newWorld(t, a).withLookUps()
	w.registryDown = true
	w.push(2, noDigest)
	w.pass(time.Minute)
	w.expect(a, "", "skipped DigestUnknown")
	w.push(3, nil)
	w.pass(time.Minute)
	w.expect(a, "pin", "done Refreshed")
}

func TestALateDeliveryIsNotPinnedAndStopsNothing(t *testing.T) {
	for steps := range 4 { // It must not matter how far the real push has come.
		a := &app{annotation: "pin"}
		w := newWorld(t, a).withLookUps()
		w.push(3, nil)
		for range steps {
			w.step()
			w.lookUp(false)
		}
		late := w.announce(2)
		w.pass(time.Hour)
		w.expect(a, "pin", "done Refreshed")
		progress := w.progress(late)
		isReported := w.count("TagMoved") == 1 && slices.Equal(progress, []string{"failed TagMoved"})
		if !runs(a.pods[0], 3) || !isReported || w.agenda.View.IsWatched(image) {
			t.Errorf("after %d steps: %v, %v", steps, progress, w.ledger)
		}
	}
}

func TestARegistryThatLagsBehindAPushDoesNotLoseIt(t *testing.T) {
	for _, lag := range []time.Duration{5 * time.Second, time.Hour} {
		a := &app{annotation: "pin"}
		w := newWorld(t, a).withLookUps()
		w.announce(2)
		w.pass(lag)
		w.registry = digest(2)
		if lag > pushes.RegistryLag {
			w.announce(2)
		}
		w.poll()
		w.expect(a, "pin", "done Refreshed")
	}
}

func TestAPodThatReportsItsPlatformsDigestIsCurrent(t *testing.T) {
	a := &app{annotation: "rollout"}
	w := newWorld(t, a).withLookUps()
	w.reportsChildren = true
	w.push(2, nil)
	for range 10 { // The pods are quicker than the registry.
		w.step()
		w.control(a)
	}
	w.pass(time.Hour)
	w.expect(a, "rollout", "done Refreshed")
}

func TestAFirstPollRefreshesOnlyWhatProvablyRunsAnotherImage(t *testing.T) {
	for imageID, want := range map[string]string{
		"registry.test/web@" + digest(1):                   "done Refreshed",
		"docker-pullable://registry.test/web@" + digest(1): "done Refreshed",
		"registry.test/web@" + digest(2):                   "skipped AlreadyCurrent",
		"registry.test/web@" + childOf(digest(2)):          "skipped AlreadyCurrent",
		"registry.test/other@" + digest(1):                 "skipped Baseline",
		digest(1):                                          "skipped Baseline",
		"":                                                 "skipped Baseline",
	} {
		for _, known := range []bool{false, true} { // The tag may have been announced before the workload opted in.
			a := &app{annotation: "never"}
			w := newWorld(t, a).withLookUps()
			w.registry = digest(2)
			if known {
				w.push(2, nil)
			}
			w.pass(time.Hour)
			for _, pod := range a.pods {
				pod.GetPod().GetContainers()[0].ImageId = imageID
				w.publish(pod)
			}
			a.fact.Annotations[annotation.Refresh] = "auto"
			a.fact.OptInChanged = timestamppb.New(w.now)
			w.pollEvery(a, "5m")
			w.poll()
			w.poll()
			actions := ""
			if want == "done Refreshed" {
				actions = "rollout"
			}
			w.expect(a, actions, want)
		}
	}
}

func TestAPollFindsEachMoveOnceAndAWebhookAddsNothing(t *testing.T) {
	a := &app{annotation: "auto", pullPolicy: cached}
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "1m")
	w.poll()
	for _, build := range []int{2, 1} {
		w.registry = digest(build)
		w.poll()
		w.announce(build)
		w.poll()
	}
	w.push(3, noDigest)
	w.poll()
	w.expect(a, "pin pin pin", "done Refreshed")
	if w.lookUp(true) {
		t.Error("a poll that found nothing new was stored")
	}
}

func TestAPollAnnotationThatCannotBeReadIsReportedOnceAndStopsNoPush(t *testing.T) {
	a := &app{annotation: "auto"}
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "@every 1m")
	w.push(2, nil)
	w.pass(time.Hour)
	w.expect(a, "rollout", "done Refreshed")
	if w.count("InvalidAnnotation") != 1 || w.agenda.View.IsWatched(image) {
		t.Errorf("the ledger has %v", w.ledger)
	}
}

func TestNoTagIsLookedUpForAWorkloadThatHasNotOptedIn(t *testing.T) {
	a := &app{}
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "1m")
	w.push(2, noDigest)
	w.poll()
	if w.tag.GetLookUp() != nil {
		t.Errorf("it was looked up: %v", w.tag)
	}
}

func TestAPushWithoutADigestOutlastsARegistryThatLagsOrFails(t *testing.T) {
	for _, fails := range []bool{false, true} {
		a := &app{annotation: "pin"}
		w := newWorld(t, a).withLookUps()
		w.push(2, nil)
		w.pass(time.Hour)
		w.push(2, noDigest)
		w.registryDown = fails
		w.pass(5 * time.Second)
		w.registry, w.registryDown = digest(3), false
		w.poll()
		w.pass(time.Hour)
		w.expect(a, "pin pin", "done Refreshed")
		if !runs(a.pods[0], 3) || w.agenda.View.IsWatched(image) {
			t.Errorf("fails=%t: the ledger has %v", fails, w.ledger)
		}
	}
}

func TestAPollAddsNoRolloutToAPushWhoseDigestWasNotFound(t *testing.T) {
	a := &app{annotation: "rollout"}
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "1m")
	w.poll()
	w.registryDown = true
	w.push(2, noDigest)
	w.settle()
	w.now = w.now.Add(time.Minute)
	w.step()
	w.registryDown = false
	w.poll()
	w.expect(a, "rollout", "skipped AlreadyCurrent")
}

func TestWebhooksThatWereQueuedWhileAPollOvertookThemRestartNothing(t *testing.T) {
	a := &app{annotation: "rollout"}
	w := newWorld(t, a).withLookUps()
	w.pollEvery(a, "1m")
	w.poll()
	dated := func(push *pb.Push) { push.Dated = timestamppb.New(w.now.Add(-90 * time.Second)) }
	w.registry = digest(3)
	w.poll()
	for _, build := range []int{2, 3} {
		w.push(build, dated)
		w.registry = digest(3)
		w.pass(time.Second)
	}
	w.expect(a, "rollout", "skipped AlreadyCurrent")
}

func TestOnePlatformsDigestIsNeverPinnedInPlaceOfItsIndex(t *testing.T) {
	for _, knownAtFirst := range []bool{true, false} {
		a := &app{annotation: "pin"}
		w := newWorld(t, a).withLookUps()
		w.setPaused(true)
		w.registryDown = !knownAtFirst
		w.push(2, func(push *pb.Push) { push.Digest = childOf(digest(2)) })
		w.pass(time.Minute)
		w.registryDown = false
		w.setPaused(false)
		w.settle()
		w.poll()
		w.expect(a, "pin", "done Refreshed")
		if !runs(a.pods[0], 2) {
			t.Errorf("it runs %v", a.pods[0])
		}
	}
}

func TestAPinThatTheRestarterRefusesEndsOnlyIfThePlannerFindsTheSame(t *testing.T) {
	for build, want := range map[int][2]string{2: {"pin", "done Refreshed"}, 3: {"", "skipped TagMoved"}} {
		a := &app{annotation: "pin"}
		w := newWorld(t, a).withLookUps()
		w.setPaused(true)
		w.push(2, nil)
		w.pass(time.Hour)
		w.registry = digest(1)
		w.setPaused(false)
		w.settle()
		w.registry = digest(build)
		w.poll()
		w.expect(a, want[0], want[1])
	}
}

func TestAnAliasBringsBackNoEarlierPushThatNeedsALookUp(t *testing.T) {
	a := &app{annotation: "pin", edit: func(spec *pb.Workload) { spec.Containers[0].Tag = "mirror.test/web:dev" }}
	w := newWorld(t, a).withLookUps()
	w.push(2, nil)
	w.pass(time.Minute)
	w.setRule(`{"aliases": {"mirror.test": "registry.test"}}`)
	w.pass(time.Minute)
	w.expect(a, "", "skipped OptedInAfterPush")
}

func TestALookUpThatFailsTakesNoRefutationBack(t *testing.T) {
	a := &app{annotation: "pin"}
	w := newWorld(t, a).withLookUps()
	w.push(3, nil)
	w.pass(time.Hour)
	w.announce(2)
	w.pass(time.Second)
	w.registryDown = true
	w.poll()
	w.expect(a, "pin", "done Refreshed")
}

func TestARefutedPushMakesNoOtherLate(t *testing.T) {
	a := &app{annotation: "pin"}
	w := newWorld(t, a).withLookUps()
	pushed := timestamppb.New(w.now)
	w.registry = digest(3)
	w.pass(time.Second)
	w.announce(2)
	w.pass(time.Second)
	w.push(3, func(push *pb.Push) { push.Dated = pushed })
	w.pass(time.Minute)
	w.expect(a, "pin", "done Refreshed")
}

func TestATagsFirstPushWithoutADigestOutlastsARegistryThatLags(t *testing.T) {
	a := &app{annotation: "rollout"}
	w := newWorld(t, a).withLookUps()
	w.push(1, noDigest)
	w.pass(3 * time.Second)
	w.registry = digest(2)
	w.poll()
	w.expect(a, "rollout", "done Refreshed")
}

func TestARealRollbackCountsAfterLateDeliveriesOfItsDigest(t *testing.T) {
	a := &app{annotation: "rollout"}
	w := newWorld(t, a).withLookUps()
	w.push(3, nil)
	for range 3 { // Only the first late delivery is taken on trust.
		w.pass(time.Hour)
		w.announce(2)
	}
	w.pass(time.Hour)
	w.push(2, nil)
	w.pass(time.Hour)
	w.expect(a, "rollout rollout rollout", "done Refreshed")
}

func TestAPollAnnouncesNothingForATagThatOnlyALateDeliveryMoved(t *testing.T) {
	a := &app{annotation: "pin"}
	w := newWorld(t, a).withLookUps()
	w.push(3, nil)
	w.pollEvery(a, "1m")
	late := w.announce(2)
	w.pass(time.Minute)
	w.poll()
	if pushes.Current(w.tag, clusterName).GetId() != late.GetId() {
		t.Errorf("the tag has %v", w.tag)
	}
	w.expect(a, "pin", "done Refreshed")
}
