package refresh_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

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

func TestAnUndoWaitsForNoOtherTrack(t *testing.T) {
	t.Run("that is paused", func(t *testing.T) {
		a := following(caret, func(spec *pb.Workload) { spec.Sources = []string{settings} })
		w := newWorld(t, a)
		w.setRule(`{"triggers": ["image", "config"]}`)
		config := w.source(settings, "", "")
		w.pass(time.Minute)
		push := w.release("1.5.0", brokenBuild, nil)
		w.edit(config, "new")
		w.pass(time.Minute)
		w.setPaused(true)
		w.undo(a, push)
		w.pass(time.Minute)
		w.expectOn(a, "1.4.0", 1, "setImage setImage rollback")
	})
	t.Run("that has no slot", func(t *testing.T) {
		a := following(caret, withSidecar(cached))
		w := newWorld(t, a, &app{kind: kinds.Deployment})
		w.setRule(`{"timeout": "3h", "maxConcurrent": 1}`)
		push := w.release("1.5.0", 2, nil)
		w.pass(time.Minute)
		w.release("dev", brokenBuild, nil)
		w.pass(time.Minute)
		w.pushTo(&w.side, 7, nil)
		w.pass(time.Minute)
		w.undo(a, push)
		w.pass(time.Minute)
		w.expectOn(a, "1.4.0", 1, "setImage rollout rollback")
	})
}
