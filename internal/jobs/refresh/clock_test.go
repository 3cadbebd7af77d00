package refresh_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// wrongClocks holds how far Sexton's clock is ahead, before and after it is set. A skew of 8 s is too small for
// the planner to notice.
var wrongClocks = [][2]time.Duration{
	{time.Hour, 0}, {-time.Hour, 0}, {0, time.Hour}, {0, -time.Hour}, {time.Hour, time.Hour}, {-time.Hour, -time.Hour},
	{-8 * time.Second, -8 * time.Second},
}

func TestAWrongOrMendedClockLosesAndDelaysNoPushOrChange(t *testing.T) {
	for name, cause := range map[string]func(w *world, source *pb.Object, n int){
		"a push":                  func(w *world, _ *pb.Object, n int) { w.push(n, nil) },
		"a push without a digest": func(w *world, _ *pb.Object, n int) { w.push(n, noDigest) },
		"a dated push": func(w *world, _ *pb.Object, n int) {
			w.push(n, func(push *pb.Push) { push.Dated = timestamppb.New(w.clock()) })
		},
		"a change": func(w *world, source *pb.Object, n int) { w.edit(source, fmt.Sprint(n)) },
	} {
		for _, clocks := range wrongClocks {
			t.Run(fmt.Sprint(name, clocks), func(t *testing.T) {
				a := reader("")
				w := newWorld(t, a)
				w.ahead = clocks[0]
				source := w.source(settings, "1", "")
				w.setRule(`{"triggers": ["image", "config"], "cooldown": "30s"}`)
				w.pass(time.Minute)
				cause(w, source, 2)
				w.pass(time.Minute)
				w.remakePods(a)
				w.pass(3 * time.Second)
				w.ahead = clocks[1]
				cause(w, source, 3)
				w.pass(time.Minute)
				if w.actions() != "rollout rollout" || w.count("Refreshed") != 2 {
					t.Errorf("the actions are %q, and the ledger has %v", w.actions(), w.ledger)
				}
			})
		}
	}
}

func TestAWrongOrMendedClockLosesNoPushUnderAnotherName(t *testing.T) {
	for _, name := range []string{"mirror.test/web:dev", "registry.test:443/web:dev"} {
		for _, clocks := range wrongClocks {
			t.Run(fmt.Sprint(name, clocks), func(t *testing.T) {
				a := &app{annotation: "auto"}
				w := newWorld(t, a)
				w.ahead = clocks[0]
				w.setRule(`{"aliases": {"registry.test": "mirror.test"}}`)
				w.pass(time.Minute)
				first := w.push(2, nil)
				w.pass(time.Minute)

				w.ahead, w.registry = clocks[1], digest(3)
				second := w.pushTo(&repository{name: name}, 3, nil)
				w.pass(time.Minute)
				w.expect(a, "rollout rollout", "done Refreshed")
				w.expectProgress(first, "failed Superseded")
				w.expectProgress(second, "ready Refreshed")

				third := w.push(4, nil)
				w.pass(2 * time.Hour)
				w.expect(a, "rollout rollout rollout", "done Refreshed")
				w.expectProgress(second, "failed Superseded")
				w.expectProgress(third, "ready Refreshed")
			})
		}
	}
}

func TestAClockThatJumpsNeitherEndsATimeoutNorPutsItOff(t *testing.T) {
	for _, jump := range []time.Duration{time.Hour, 9 * time.Minute, -time.Hour} {
		a := &app{annotation: "evict"}
		w := newWorld(t, a)
		w.push(brokenBuild, nil)
		w.pass(time.Minute)
		w.ahead = jump
		w.pass(9 * time.Minute)
		w.expect(a, "evict", "waiting AwaitingReady")
		w.pass(time.Minute)
		w.expect(a, "evict", "failed Stalled")
	}
}

func TestTimeThatThePlannerHasNotSeenEndsNoTimeout(t *testing.T) {
	a := &app{annotation: "evict"}
	w := newWorld(t, a)
	w.push(brokenBuild, nil)
	w.settle()
	w.now = w.now.Add(time.Hour)
	w.settle()
	w.expect(a, "evict", "waiting AwaitingReady")
}

func TestAClockThatIsAheadEvictsNoReplacement(t *testing.T) {
	a := &app{annotation: "evict"}
	w := newWorld(t, a)
	w.ahead = time.Hour
	w.push(2, noDigest)
	w.pass(time.Minute)
	w.expect(a, "evict evict", "done Refreshed")
}

func TestALateDeliveryCountsIfTheRegistryBearsItOut(t *testing.T) {
	for build, actions := range map[int]string{2: "rollout", 3: "rollout rollout"} {
		a := &app{annotation: "auto"}
		w := newWorld(t, a).withLookUps()
		w.push(2, nil)
		w.pass(time.Minute)
		w.push(3, func(push *pb.Push) { push.Dated = timestamppb.New(w.now.Add(-time.Hour)) })
		w.registry = digest(build)
		w.pass(time.Minute)
		w.expect(a, actions, "done Refreshed")
		if w.agenda.View.IsWatched(image) {
			t.Error("the tag is still watched")
		}
	}
}

func TestAVersionIsFollowedAfterTheClockHasBeenPutBackPastTheLastOne(t *testing.T) {
	for _, policy := range []string{caret, "glob:1.*"} {
		a := following(policy)
		w := newWorld(t, a).withLookUps()
		w.ahead = time.Hour
		w.release("1.5.0", 2, nil)
		w.pass(5 * time.Minute)
		w.ahead = 0
		w.pass(time.Minute)
		w.release("1.6.0", 3, nil)
		w.pass(3 * time.Hour)
		w.expectOn(a, "1.6.0", 3, "setImage setImage")
	}
}

func TestAForcedPushIsTriedAfterTheClockHasBeenPutBackPastARollback(t *testing.T) {
	a := &app{kind: kinds.Deployment}
	w := newWorld(t, a)
	w.setRule(rollingBack)
	w.ahead = time.Hour
	w.release("dev", brokenBuild, noDigest)
	w.pass(5 * time.Minute)
	w.ahead = 0
	w.pass(time.Minute)
	w.release("dev", 2, func(p *pb.Push) { p.Digest, p.Force = "", true })
	w.pass(3 * time.Hour)
	w.expectRunning(a, "dev", 2)
}
