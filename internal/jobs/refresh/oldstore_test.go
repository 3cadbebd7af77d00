package refresh_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// copyStore returns a function that puts the store back as it is now, with its hold lifted already. The watcher's news of
// what has changed in the cluster is then on its way.
func (w *world) copyStore() (putBack func()) {
	log := slices.Clone(w.log)
	queue := slices.Clone(w.queue)
	outcomes := maps.Clone(w.outcomes)
	tag, sideTag := w.tag, w.side.tag
	return func() {
		w.now = w.now.Add(time.Hour)
		later := w.log[len(log):]
		w.log = log
		w.queue = queue
		w.outcomes = outcomes
		w.tag, w.side.tag = tag, sideTag
		w.effects, w.ledger = nil, nil
		lookUps := w.agenda.View.LookUps
		w.agenda = newAgenda(w.t)
		w.agenda.View.LookUps = lookUps
		for _, record := range log {
			w.agenda.View.Apply(record)
		}
		controls, hold := pauses.Hold(nil, ledger.StoreRestored, "some of it", w.clock())
		w.controls = pauses.Lift(controls, []*pb.Pause{hold})
		w.agenda.View.Apply(w.controls)
		w.agenda.Review()
		last := map[string]proto.Message{}
		for _, record := range later {
			if object, ok := record.(*pb.Object); ok {
				last[object.GetRef().GetUid()] = object
			} else if removed, ok := record.(*pb.Removed); ok && removed.GetObject() != nil {
				last[removed.GetObject().GetUid()] = removed
			}
		}
		for _, uid := range slices.Sorted(maps.Keys(last)) {
			w.tell("cluster", last[uid])
		}
	}
}

func (a *app) pin() string { return a.fact.GetWorkload().GetContainers()[0].GetDigest() }

func TestAnOldStoreDoesNotPinAnOlderPush(t *testing.T) {
	moments := map[string]func(*world){
		"held": func(w *world) {
			w.setPaused(true)
			w.push(2, nil)
			w.settle()
		},
		"stored and not decided": func(w *world) {
			w.push(2, nil)
			w.deliverAll()
		},
		"queued": func(w *world) {
			w.push(2, nil)
			w.deliverAll()
			w.plan()
		},
		"written": func(w *world) {
			w.push(2, nil)
			w.deliverAll()
			w.plan()
			w.work(w.queue[0], false)
			w.deliverAll()
			w.plan()
		},
		"finished": func(w *world) {
			w.push(2, nil)
			w.settle()
		},
		"needless": func(w *world) {
			w.push(1, nil)
			w.settle()
		},
	}
	for name, reach := range moments {
		for _, factsLag := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, facts lag %t", name, factsLag), func(t *testing.T) {
				checkOldStoreKeepsTheLaterPin(t, reach, factsLag, name == "finished")
			})
		}
	}
}

// checkOldStoreKeepsTheLaterPin copies the store at the moment that reach leads to, and puts it back after a later push.
func checkOldStoreKeepsTheLaterPin(t *testing.T, reach func(*world), factsLag, hadFinished bool) {
	t.Helper()
	a := &app{annotation: "pin", pullPolicy: cached}
	w := newWorld(t, a)
	reach(w)
	putBack := w.copyStore()
	w.setPaused(false)
	w.pass(time.Minute)
	w.push(3, nil)
	w.pass(time.Minute)
	putBack()
	if factsLag {
		w.plan()
		for _, command := range slices.Clone(w.queue) {
			w.work(command, false)
		}
	}
	w.pass(time.Hour)
	if w.actions() != "" || a.pin() != digest(3) || slices.ContainsFunc(w.ledger, ledger.NeedsAttention) {
		t.Errorf("got %q, %q and a pin of %s", w.actions(), w.standing(a), a.pin())
	}
	if want := "skipped Superseded"; w.standing(a) != want && !hadFinished {
		t.Errorf("it stands as %q", w.standing(a))
	}

	w.push(2, func(push *pb.Push) { push.Force = true })
	w.pass(time.Hour)
	if w.actions() != "pin" || a.pin() != digest(2) {
		t.Errorf("a forced push got %q and %q", w.actions(), w.standing(a))
	}
}

func TestAnOldStoreFinishesWhatNothingHasOvertaken(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(*world)
		pin           int
	}{
		"a push that stayed held": {func(*world) {}, func(*world) {}, 2},
		"a push that is repeated before the workload's news": {func(w *world) {
			w.setPaused(false)
			w.push(3, nil)
		}, func(w *world) {
			w.push(4, nil)
			w.deliver("gateway")
			w.plan()
			w.work(w.queue[0], false)
		}, 4},
	} {
		a := &app{annotation: "pin", pullPolicy: cached}
		w := newWorld(t, a)
		w.push(5, nil)
		w.pass(time.Minute)
		w.setPaused(true)
		w.push(2, nil)
		w.pass(time.Minute)
		putBack := w.copyStore()
		c.before(w)
		w.pass(time.Minute)
		putBack()
		c.after(w)
		w.pass(time.Hour)
		if w.actions() != "pin" || a.pin() != digest(c.pin) || w.standing(a) != "done Refreshed" {
			t.Errorf("%s: got %q, %q and a pin of %s", name, w.actions(), w.standing(a), a.pin())
		}
	}
}

func TestAnOldStoreReplacesNoPodThatCameAfterItsLastPush(t *testing.T) {
	moments := map[string]func(*world){
		"stored and not decided": func(w *world) { w.deliverAll() },
		"queued": func(w *world) {
			w.deliverAll()
			w.plan()
		},
		"finished": func(w *world) { w.settle() },
	}
	for name, reach := range moments {
		for _, strategy := range []string{"evict", "delete"} {
			t.Run(name+", "+strategy, func(t *testing.T) {
				a := &app{annotation: strategy}
				w := newWorld(t, a)
				w.pass(time.Minute)
				w.push(2, nil)
				reach(w)
				putBack := w.copyStore()
				w.pass(time.Minute)
				w.push(3, nil)
				w.pass(time.Minute)
				putBack()
				w.deliverAll()
				w.pass(time.Hour)
				if w.actions() != "" {
					t.Errorf("got %q and %q", w.actions(), w.standing(a))
				}
			})
		}
	}
}

func TestAnOldStoreReplacesThePodsThatItsLastPushHasNotReached(t *testing.T) {
	a := &app{annotation: "delete"}
	w := newWorld(t, a)
	w.pass(time.Minute)
	w.push(2, nil)
	w.deliverAll()
	w.copyStore()()
	w.pass(time.Hour)
	if w.actions() == "" || w.standing(a) != "done Refreshed" {
		t.Errorf("got %q and %q", w.actions(), w.standing(a))
	}
}

func TestAnOldStoreRollsOnlyForAnEditThatHasNotRolled(t *testing.T) {
	// found publishes a source as a watcher does that finds it changed. The API server may have a date for that.
	found := func(w *world, source *pb.Object, hash string, dated bool) {
		made := source.GetContents().GetDated()
		w.edit(source, hash)
		if dated {
			source.Contents.Dated = made
		}
		news := slices.DeleteFunc(w.news["cluster"], func(record proto.Message) bool {
			object, _ := record.(*pb.Object)
			return object.GetContents() != nil
		})
		w.news["cluster"], w.news["ConfigMap"] = news, nil
		w.publish(source)
	}
	for name, c := range map[string]struct {
		heldInCopy, dated bool
		contents, actions string
	}{
		"an edit that the API server dates": {false, true, "2", ""},
		"an edit that it does not":          {false, false, "2", ""},
		"an edit that the copy holds":       {true, true, "2", ""},
		"a further edit":                    {false, false, "3", "rollout"},
	} {
		a := reader("sexton.dev/reload=true")
		w := newWorld(t, a)
		source := w.source(settings, "1", "")
		w.setPaused(true)
		w.settle()
		putBack := w.copyStore()
		w.edit(source, "2")
		w.pass(time.Minute)
		if c.heldInCopy {
			putBack = w.copyStore()
		}
		w.setPaused(false)
		w.pass(time.Hour)
		putBack()
		if !c.heldInCopy {
			found(w, source, c.contents, c.dated)
		}
		w.pass(time.Hour)
		if w.actions() != c.actions {
			t.Errorf("%s: got %q and %q", name, w.actions(), w.standing(a))
		}

		w.effects = nil
		for _, contents := range []string{"1", "2"} {
			w.edit(source, contents)
			w.pass(time.Hour)
		}
		if w.actions() != "rollout rollout" {
			t.Errorf("%s: later edits got %q", name, w.actions())
		}
	}
}

func TestAPollWithAnOldStoreDoesNotFightATagThatAPersonHasSetBack(t *testing.T) {
	a := following("")
	w := newWorld(t, a).withLookUps()
	w.setRule(`{"follow": "semver:^1.4", "poll": "1m"}`)
	w.pollTwice()
	putBack := w.copyStore()
	w.release("1.5.0", 2, nil)
	w.pollTwice()
	w.pass(time.Hour)
	w.setTag(a, "1.4.0")
	w.pass(time.Hour)
	putBack()
	w.repositoryOf(web+":1.5.0").tag, w.list = nil, nil
	w.pollTwice()
	w.pollTwice()
	w.pass(time.Hour)
	w.expectRunning(a, "1.4.0", 1)
	w.repositoryOf(web + ":1.6.0").registry = digest(3)
	w.pollTwice()
	w.pass(time.Hour)
	w.expectRunning(a, "1.6.0", 3)
}

// copiedBeforeARollback returns a world whose store was copied while a broken version was rolling out.
func copiedBeforeARollback(t *testing.T) (w *world, a *app, putBack func()) {
	t.Helper()
	a = following(caret)
	w = newWorld(t, a).withLookUps()
	w.setRule(rollingBack)
	w.release("1.5.0", brokenBuild, nil)
	w.pass(30 * time.Second)
	return w, a, w.copyStore()
}

func TestARollbackThatAnOldStoreLacksIsNotTakenForAPersonsChange(t *testing.T) {
	w, a, putBack := copiedBeforeARollback(t)
	w.pass(time.Hour)
	putBack()
	w.pass(time.Hour)
	w.expectOn(a, "1.4.0", 1, "")
	w.expect(a, "", "failed RolledBack")
}

func TestTheRollbackOfALaterPushThatAnOldStoreLacksIsNoPersonsChangeEither(t *testing.T) {
	// A record that names only another image does not explain why this one is back on its former tag.
	for recorded, want := range map[string]string{"web:": "skipped Superseded", "sidecar:": "failed Reverted"} {
		w, a, putBack := copiedBeforeARollback(t)
		w.release("1.6.0", brokenBuild, nil)
		w.pass(time.Hour)
		w.annotate(a, annotation.RolledBack, strings.ReplaceAll(a.fact.GetAnnotations()[annotation.RolledBack], "web:", recorded))
		putBack()
		w.pass(time.Hour)
		w.expectOn(a, "1.4.0", 1, "")
		w.expect(a, "", want)
	}
}
