package cleanup_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// skip has the deleter end a command for a reason.
func (w *world) skip(command *pb.Command, reason string) {
	w.Apply(&pb.Outcome{Id: command.GetId(), Cluster: w.Name, CaseKey: command.GetCaseKey(),
		Entry: &pb.Entry{Result: ledger.Skipped, Reason: reason, Message: "the deleter says " + reason}})
}

// answerLooks ends each look for a reason, and returns how many there were.
func (w *world) answerLooks(reason string) (looks int) {
	for _, command := range w.Commands() {
		if ledger.OnlyLooks(command) {
			w.skip(command, reason)
			looks++
		}
	}
	return looks
}

// passFinding lets some minutes pass, in which each look finds the same. It returns how many there were.
func (w *world) passFinding(reason string, minutes int) (looks int) {
	for range minutes {
		w.Pass(time.Minute)
		looks += w.answerLooks(reason)
	}
	return looks
}

// Expect demands just these deletes, once a look that is under way has found nothing.
func (w *world) Expect(want ...string) {
	w.t.Helper()
	w.answerLooks(ledger.NotMentioned)
	w.Cluster.Expect(want...)
}

func TestLooksThatFindNothingLeaveNoTrace(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 1h")
	x := w.put(configMap, "x", "")
	before := w.why(x)
	w.Pass(15 * time.Minute)
	if during := w.why(x); len(w.Commands()) != 1 || during != before {
		t.Errorf("with the commands %v, why says %q, and said %q", w.Commands(), during, before)
	}
	w.Failover()
	if looks := w.passFinding(ledger.NotMentioned, 45); looks != 3 {
		t.Errorf("there were %d looks", looks)
	}
	w.Expect("delete x")
	w.ExpectLedger("delete x waiting Grace")
}

func TestAMentionThatLastsAQuarterOfForStartsItAgain(t *testing.T) {
	for begins := 0; begins < 45; begins += 4 {
		w := newWorld(t, configMap, "unused: true, for: 1h")
		w.put(configMap, "x", "")
		w.passFinding(ledger.NotMentioned, begins)
		w.passFinding(ledger.Mentioned, 15)
		minutes := 0
		for ; len(w.Commands()) == 0 && minutes < 180; minutes++ {
			w.passFinding(ledger.NotMentioned, 1)
		}
		if minutes < 60 || minutes > 120 {
			t.Errorf("after a mention from minute %d, it goes in %d minutes", begins, minutes)
		}
		w.ExpectLedger("delete x waiting Grace", "delete x skipped Mentioned", "delete x waiting Grace")
	}
}

func TestNobodyLooksForARuleThatIsHeldBackOrAnObjectThatWasRejected(t *testing.T) {
	const spec = "unused: true, for: 1h"
	for name, holdBack := range map[string]func(*world){
		"a dry run":   func(w *world) { w.Edit(w.rule, strings.Replace(ruleSpec(configMap, spec), "Enforce", "DryRun", 1)) },
		"suspended":   func(w *world) { w.Edit(w.rule, ruleSpec(configMap, spec+", suspend: true")) },
		"a pause":     func(w *world) { w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}}) },
		"a rejection": func(w *world) { w.Decide(answers.Request{IDs: []string{w.Questions()[0].Shown.GetId()}}) },
		"not unused":  func(w *world) { w.Edit(w.rule, ruleSpec(configMap, "when: 'true', for: 1h")) },
	} {
		w := newWorld(t, configMap, spec)
		w.put(configMap, "x", "")
		w.Settle()
		holdBack(w)
		if looks := w.passFinding(ledger.NotMentioned, 50); looks > 0 {
			t.Errorf("%s: there were %d looks", name, looks)
		}
	}
}

func TestAClosedWindowOrAWaitForAnApprovalHoldsNoLookBack(t *testing.T) {
	const spec = "unused: true, for: 40s"
	for _, rule := range []string{
		ruleSpec(configMap, spec+", window: {cron: '0 3 * * *', duration: 1h}"),
		strings.Replace(ruleSpec(configMap, spec), "Enforce", "Approve", 1),
	} {
		w := newWorld(t, configMap, spec)
		w.Edit(w.rule, rule)
		w.put(configMap, "x", "")
		w.Pass(10 * time.Second)
		w.answerLooks(ledger.Mentioned)
		w.ExpectShown("x Mentioned")
	}
}

func TestAnApprovalDoesNotOutlastAMention(t *testing.T) {
	const spec = "unused: true, for: 1m"
	w := newWorld(t, configMap, spec)
	w.Edit(w.rule, strings.Replace(ruleSpec(configMap, spec), "Enforce", "Approve", 1))
	w.put(configMap, "x", "")
	w.Pass(time.Minute)
	w.RuleOnAll(pb.Ruling_KIND_APPROVED)
	w.skip(w.Commands()[0], ledger.Mentioned)
	w.passFinding(ledger.NotMentioned, 3)
	w.Expect()
	w.ExpectShown("x AwaitingApproval")
}

func TestALookThatFailsChangesNothing(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 1h")
	w.put(configMap, "x", "")
	w.passFinding(ledger.SearchFailed, 60)
	w.Expect("delete x")
	w.skip(w.Commands()[0], ledger.Mentioned)
	if looks := w.passFinding(ledger.SearchFailed, 120); looks != 2 {
		t.Errorf("there were %d looks", looks)
	}
	w.ExpectShown("x Mentioned")
}

func TestADeadLetterShowsWhileALongerForCallsForLooks(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 0s")
	x := w.put(configMap, "x", "")
	w.Answer(w.Commands()[0], ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Edit(w.rule, ruleSpec(configMap, "unused: true, for: 1h"))
	w.Pass(30 * time.Minute)
	w.Cluster.Expect()
	if why := w.why(x); !strings.HasPrefix(why, ledger.Failed) {
		t.Error(why)
	}
}

func TestAnEditOfTheRuleHasAMentionedObjectLookedAtNow(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 1h")
	w.put(configMap, "x", "")
	w.passFinding(ledger.Mentioned, 20)
	w.Edit(w.rule, ruleSpec(configMap, "unused: true, for: 1h, search: []"))
	if first, second := w.answerLooks(ledger.Mentioned), w.answerLooks(ledger.Mentioned); first != 1 || second != 0 {
		t.Errorf("there were %d looks, and then %d", first, second)
	}
}

func TestMentionsThatEndTogetherAreOneBurstForTheBrake(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 1d, brake: {deletes: 2, per: 10m}")
	for _, name := range []string{"a", "b", "c"} {
		w.put(configMap, name, "")
		w.passFinding(ledger.Mentioned, 7*60)
	}
	w.passFinding(ledger.NotMentioned, 2*24*60)
	w.ExpectShown("a BrakeEngaged", "b BrakeEngaged", "c BrakeEngaged")
}

func TestLooksDoNotHideABurstFromTheBrake(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 30s, brake: {deletes: 2, per: 10m}")
	w.put(configMap, "a", "")
	w.put(configMap, "b", "")
	w.Pass(10 * time.Second)
	if commands := w.Commands(); len(commands) != 2 {
		t.Fatalf("the looks are %v", commands)
	}
	w.put(configMap, "c", "")
	w.ExpectShown("a BrakeEngaged", "b BrakeEngaged", "c BrakeEngaged")
}

func TestAMentionedObjectIsLookedAtOnceInForAndOutsideTheBrake(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 1h, brake: {deletes: 2, per: 1d}")
	x := w.put(configMap, "x", "")
	w.put(configMap, "y", "")
	w.Pass(time.Hour)
	w.Expect("delete x", "delete y")
	for _, command := range w.Commands() {
		w.skip(command, ledger.Mentioned)
	}
	w.put(configMap, "z", "")
	w.Failover()
	w.Pass(59 * time.Minute)
	w.Expect()
	why := w.why(x)
	if !strings.Contains(why, "for mentions is due at 2026-01-01T02:00:00Z") || strings.Contains(why, "unused since") {
		t.Error(why)
	}

	w.Pass(time.Minute)
	if looks := w.answerLooks(ledger.Mentioned); looks != 2 {
		t.Errorf("there were %d looks", looks)
	}
	w.Expect("delete z")
	if slices.Contains(w.Ledger, "delete x skipped Mentioned") {
		t.Errorf("the planner repeats what the deleter has recorded: %q", w.Ledger)
	}
	w.remove(configMap, "y")
	w.skip(w.Commands()[0], ledger.AlreadyGone)
	w.remove(configMap, "z")
	w.passFinding(ledger.NotMentioned, 119)
	w.Expect()
	w.Pass(time.Minute)
	w.Expect("delete x")
}

func TestAMentionedOrProtectedObjectTakesNoPlaceAmongTheNewest(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 0s, keep: {newest: 1}")
	for _, name := range []string{"first", "second", "mentioned"} {
		w.put(configMap, name, "")
	}
	w.put(configMap, "protected", "metadata: {annotations: {sexton.dev/protect: 'true'}}")
	w.Expect("delete first", "delete second")
	for _, command := range w.Commands() {
		if name := command.GetTarget().GetName(); w.isBorneOut(command) != (name == "first") {
			t.Errorf("the deleter is wrong about the %s", name)
		}
	}
}

func TestWhatTheDeleterSparesForAMentionIsOnlyLookedAtAgain(t *testing.T) {
	for _, since := range []string{"", ", since: object.metadata.creationTimestamp"} {
		w := newWorld(t, configMap, "unused: true, for: 1h, keep: {newest: 1}"+since)
		older := w.put(configMap, "older", "")
		w.put(configMap, "mentioned", "")
		w.Pass(time.Hour)
		w.skip(w.Commands()[0], ledger.AmongNewest)
		w.Settle()
		entries := len(w.Ledger)
		w.passFinding(ledger.AmongNewest, 300)
		w.Cluster.Expect()
		if why := w.why(older); !strings.HasPrefix(why, "skipped AmongNewest") || len(w.Ledger) != entries {
			t.Errorf("why says %q, and the ledger has %q", why, w.Ledger)
		}
	}
}
