package refresh_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// teamWindow is open from 04:00 to 06:00, and so shares an hour with a rule that is windowed.
const teamWindow = "0 4 * * * 2h"

// annotate sets an annotation of an app, or with nil of the namespace.
func (w *world) annotate(a *app, key, value string) {
	if a == nil {
		w.namespace.Annotations[key] = value
		w.publish(w.namespace)
		return
	}
	a.fact.Annotations[key] = value
	w.publishApp(a)
}

func (w *world) isMarked(a *app, key, value string) bool {
	return slices.ContainsFunc([]*pb.Object{w.namespace, a.fact}, func(holder *pb.Object) bool { return holder.Annotations[key] == value })
}

func TestMarksBindARefreshThatHasNoRule(t *testing.T) {
	for _, c := range []struct{ key, value, standing, later string }{
		{annotation.Mode, "DryRun", "dryRun DryRun", ""},
		{annotation.Mode, "Approve", "held AwaitingApproval", ""},
		{annotation.Mode, "Later", "held InvalidAnnotation", ""},
		{annotation.Window, teamWindow, "waiting OutsideWindow", "rollout"},
	} {
		for _, onNamespace := range []bool{false, true} {
			a := &app{kind: kinds.Deployment, annotation: "auto"}
			w, holder := newWorld(t, a), a
			if onNamespace {
				holder = nil
			}
			w.annotate(holder, c.key, c.value)
			w.push(2, nil)
			w.pass(time.Minute)
			w.expect(a, "", c.standing)
			w.pass(24 * time.Hour)
			if w.actions() != c.later {
				t.Errorf("%+v: a day has brought %q", c, w.effects)
			}
			w.annotate(holder, c.key, "")
			w.pass(time.Minute)
			w.expect(a, "rollout", "done Refreshed")
		}
	}
}

func TestARejectedRefreshStaysOutOnceTheMarkIsGone(t *testing.T) {
	a := &app{kind: kinds.Deployment, annotation: "auto"}
	o := newOperator(newWorld(t, a))
	o.annotate(a, annotation.Mode, "Approve")
	o.push(2, nil)
	o.pass(time.Minute)
	o.answer(answers.Request{HeldOnly: true})
	o.annotate(a, annotation.Mode, "")
	o.pass(time.Hour)
	o.expect(a, "", "skipped RejectedByOperator")
}

func TestOperatorsCanAnswerAMarkThatOnlyAWorkerSees(t *testing.T) {
	for approve, want := range map[bool][2]string{true: {"evict evict", "done Refreshed"}, false: {"", "skipped RejectedByOperator"}} {
		a := &app{custom: true, replicas: 2}
		o := newOperator(newWorld(t, a))
		o.setRule(`{}`)
		o.annotate(a, annotation.Mode, "Approve")
		o.pass(time.Minute)
		o.push(2, nil)
		o.pass(time.Hour)
		o.expect(a, "", "held AwaitingApproval")
		o.answer(answers.Request{Approve: approve, HeldOnly: true})
		o.pass(time.Hour)
		o.expect(a, want[0], want[1])
	}
}

func TestARollbackObeysOnlyADryRunAndAnUndoNoMark(t *testing.T) {
	for _, c := range []struct{ key, value, actions string }{
		{annotation.Mode, "Approve", "setImage rollback"},
		{annotation.Window, teamWindow, "setImage rollback"},
		{annotation.Window, "soon", "setImage rollback"},
		{annotation.Mode, "DryRun", "setImage"},
		{annotation.Mode, "Later", "setImage"},
	} {
		a := following(caret)
		w := newWorld(t, a)
		w.setRule(rollingBack)
		w.release("1.5.0", brokenBuild, nil)
		w.pass(30 * time.Second)
		w.annotate(a, c.key, c.value)
		w.pass(time.Hour)
		if w.actions() != c.actions {
			t.Errorf("%+v: a stall has brought %q", c, w.effects)
		}

		a = following(caret)
		w = newWorld(t, a)
		push := w.release("1.5.0", 2, nil)
		w.pass(time.Minute)
		w.annotate(a, c.key, c.value)
		w.undo(a, push)
		w.pass(time.Minute)
		w.expectOn(a, "1.4.0", 1, "setImage rollback")
	}
}
