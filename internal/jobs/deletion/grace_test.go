package deletion_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// expectAfter demands no command until just this much time has passed, and then these.
func (w *expiring) expectAfter(d time.Duration, want ...string) {
	w.t.Helper()
	w.Pass(d - time.Second)
	w.Expect()
	w.Pass(time.Second)
	w.Expect(want...)
}

func TestNothingExpiresBeforeBothClocksSaySo(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct{ skew, after time.Duration }{
		"the clocks agree":         {0, day},
		"Sexton's clock is ahead":  {2 * day, day},
		"Sexton's clock is behind": {-2 * day, 3 * day},
	} {
		t.Run(name, func(t *testing.T) {
			w := newExpiring(t, "")
			w.Jump(c.skew)
			w.add("ConfigMap", "a", day)
			w.Settle()
			if c.skew > 0 {
				w.ExpectLedger("delete a waiting " + ledger.ClockSkew)
			}
			w.expectAfter(c.after, "delete a")
		})
	}
}

func TestAGraceCountsOnlyTheTimeThatWasSeen(t *testing.T) {
	listing := func(problem string) func(*expiring) {
		return func(w *expiring) {
			w.Kind("ConfigMap", func(state *pb.KindState) { state.Synced, state.Problem = nil, problem })
			w.Pass(time.Hour)
			w.Kind("ConfigMap", func(state *pb.KindState) { state.Synced, state.Problem = timestamppb.New(w.Now), "" })
		}
	}
	outages := map[string]func(*expiring){
		"no planner runs": func(w *expiring) {
			w.Stop()
			w.Pass(time.Hour)
			w.Failover()
		},
		"the watcher is silent": func(w *expiring) {
			w.Hear(view.Silent)
			w.Pass(time.Hour)
			w.Hear(view.Heard)
		},
		"the kind cannot be listed": listing("forbidden"),
		"the kind is being listed":  listing(""),
		"the clock jumps ahead":     func(w *expiring) { w.Jump(time.Hour) },
		"the clock jumps back":      func(w *expiring) { w.Jump(-time.Hour) },
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			w := newExpiring(t, "grace: 1m")
			w.overdue("a")
			w.Pass(20 * time.Second)
			outage(w)
			w.expectAfter(40*time.Second, "delete a")
		})
		t.Run(name+" once a shorter grace is over", func(t *testing.T) {
			w := newExpiring(t, "grace: 20s")
			w.overdue("a")
			w.expectAfter(20*time.Second, "delete a")
			outage(w)
			w.edit("grace: 1m")
			w.expectAfter(40*time.Second, "delete a")
		})
	}
}

func TestAPlannerThatDiesAsTheFirstGraceBeginsLeavesTheDowntimeKnown(t *testing.T) {
	w := newExpiring(t, "grace: 1m")
	w.overdue("a")
	w.Step()
	w.Stop()
	w.Pass(time.Hour)
	w.Failover()
	w.expectAfter(time.Minute, "delete a")
}

func TestTheGraceOfAnExpiryLeavesTimeForARenewal(t *testing.T) {
	w := newExpiring(t, "grace: 1m")
	w.overdue("renewed")
	w.add("ConfigMap", "due", time.Hour)
	w.Pass(59 * time.Second)
	w.objects["renewed"].Annotations[annotation.Expires] = "2030-01-01"
	w.Put(w.objects["renewed"])
	w.expectAfter(time.Hour+time.Second, "delete due") // Its grace began when it was due, and no earlier.
}

func TestWindowsGoByTheClustersClock(t *testing.T) {
	for _, skew := range []time.Duration{0, 3 * time.Hour, -2 * time.Hour} {
		w := newExpiring(t, "window: {cron: '0 3 * * *', duration: 1h}")
		w.overdue("a")
		w.Settle()
		w.Jump(skew)
		w.expectAfter(3*time.Hour, "delete a")
		w.Pass(time.Hour)
		w.Expect()
	}
}

func TestMendingTheClockFreesNoBudget(t *testing.T) {
	w := newExpiring(t, "brake: {deletes: 1, per: 10m}")
	w.Jump(-time.Hour)
	w.overdue("a")
	w.work()
	w.Settle()
	w.Jump(time.Hour)
	w.overdue("b")
	w.ExpectShown("b BrakeEngaged")
}

func TestAGraceThatAnOutageLengthensKeepsItsIDAndItsOneEntry(t *testing.T) {
	w := newExpiring(t, "")
	reaping := w.Rule(reap.RuleKind, "old", `{namespaces: [a], kinds: [{apiVersion: v1, kind: Service}],
		selector: {matchLabels: {a: b}}, instance: {key: id, current: {value: new}}}`)
	old := w.Object("v1", "Service", "a", "old")
	old.Labels = map[string]string{"a": "b"}
	old.Fields = map[string]*pb.Field{reap.Compile(reaping).Stamp.Key: {Text: "old"}}
	w.Put(old)
	w.Pass(20 * time.Second)
	before := w.Questions()[0].Shown
	w.Stop()
	w.Pass(time.Hour)
	w.Failover()
	w.ExpectLedger("delete old waiting Grace")
	if after := w.Questions()[0].Shown; after.GetId() != before.GetId() || after.GetMessage() == before.GetMessage() {
		t.Errorf("before the outage it stood as %v, and after it as %v", before, after)
	}
}

func TestAnObjectThatLeavesTheSelectorDuringItsGraceIsKept(t *testing.T) {
	w := newExpiring(t, "grace: 1h, selector: {matchExpressions: [{key: kept, operator: DoesNotExist}]}")
	w.overdue("a", "b")
	w.Pass(time.Minute)
	w.objects["a"].Labels = map[string]string{"kept": "yes"}
	w.Put(w.objects["a"])
	w.Pass(time.Hour)
	w.Expect("delete b")
}

// The CRD refuses a rule without kinds, but a CRD can be edited.
func TestAPendingDeleteDoesNotOutlastItsRulesKinds(t *testing.T) {
	w := newExpiring(t, "grace: 1h")
	w.overdue("a")
	w.Pass(time.Minute)
	w.rule.GetRule().SpecJson = `{"mode": "Enforce", "namespaces": ["*"], "grace": "1h"}`
	w.rule.Generation++
	w.Put(w.rule)
	w.Pass(3 * time.Hour)
	w.Expect()
}

func TestADeleteInAStageOfALaterReleaseIsLeftAsItIs(t *testing.T) {
	w := newExpiring(t, "grace: 1h")
	w.overdue("a", "b")
	w.Pass(time.Minute)
	rule := w.View().Rules.All()[0]
	key := view.Key{Job: expiry.Job().Name, UID: deletion.CaseID(w.objects["a"].GetRef(), rule)}
	later := proto.CloneOf(w.View().Case(key))
	later.Doom.Stage = 99
	w.Apply(later)
	w.Failover()
	w.Pass(2 * time.Hour)
	w.Expect("delete b")
	if stored := w.View().Case(key); !proto.Equal(stored, later) {
		t.Errorf("the case became %v", stored)
	}
}
