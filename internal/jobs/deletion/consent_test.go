package deletion_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// interruptions each leave the rule, which has these fields, as it was.
var interruptions = map[string]func(w *expiring, fields string){
	"a pause": func(w *expiring, _ string) {
		w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
		w.Pass(time.Second)
		w.Apply(&pb.Controls{})
	},
	"a suspension":    editAndRestore("suspend: true"),
	"a dry run":       editAndRestore("mode: DryRun"),
	"Approve mode":    editAndRestore("mode: Approve"),
	"an invalid spec": editAndRestore("namespaces: ['[']"),
	"a closed window": editAndRestore("window: {cron: '0 12 * * *', duration: 1h}"),
	"a kind that cannot be listed": func(w *expiring, _ string) {
		w.Kind("ConfigMap", func(state *pb.KindState) { state.Synced, state.Problem = nil, "forbidden" })
		w.Pass(time.Second)
		w.Kind("ConfigMap", func(state *pb.KindState) { state.Synced, state.Problem = timestamppb.New(w.Now), "" })
	},
	"a clock that is days behind": func(w *expiring, _ string) {
		w.Jump(-100 * time.Hour)
		w.Pass(time.Second)
		w.Jump(100 * time.Hour)
	},
	"a failover": func(w *expiring, _ string) { w.FailoverReading(jobtest.Compacted(w.Log())) },
}

func editAndRestore(field string) func(*expiring, string) {
	return func(w *expiring, fields string) {
		w.edit(field + ", " + fields)
		w.Pass(time.Second)
		w.edit(fields)
	}
}

func TestRefusalsAndDeadLettersOutlastInterruptions(t *testing.T) {
	const fields = "brake: {deletes: 5}"
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			w := newExpiring(t, fields)
			w.overdue("dead", "dropped", "rejected")
			ids := map[string]string{}
			for _, command := range w.Commands() {
				name := command.GetTarget().GetName()
				ids[name] = command.GetId()
				switch name {
				case "dead":
					w.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
				case "dropped":
					w.Drop(command)
				default:
					w.reject(command.GetId())
				}
			}
			w.Expect()
			interrupt(w, fields)
			w.Pass(time.Hour)
			w.Expect()
			w.approve(ids["dropped"], ids["rejected"])
			w.Expect("delete dropped", "delete rejected")
		})
	}
}

func TestARejectionOutlastsAWiderBrakeAndARuleThatIsAppliedAnew(t *testing.T) {
	w := newExpiring(t, "brake: {deletes: 2}")
	w.overdue("a", "b", "c", "d")
	w.Settle()
	w.reject(w.ids("a", "b", "c")...)
	w.edit("brake: {deletes: 100}")
	w.Expect("delete d")
	w.work()
	w.recreate("brake: {deletes: 0}")
	w.Expect()
	w.ExpectShown("a RejectedByOperator", "b RejectedByOperator", "c RejectedByOperator")
}

func TestAnApprovalOfTheRuleLeavesOutWhatWasRejectedWhileNoPlannerRan(t *testing.T) {
	w := newExpiring(t, "mode: Approve")
	w.overdue("a", "b", "c", "d", "e", "f")
	w.Settle()
	w.Stop()
	w.reject(w.ids("a", "b")...)
	if covered := w.Decide(answers.Request{Approve: true, Rule: expiryKey}); len(covered) != 4 {
		t.Errorf("the approval covers %d", len(covered))
	}
	w.FailoverReading(jobtest.Compacted(w.Log()))
	w.Expect("delete c", "delete d", "delete e", "delete f")
}

func TestANewAnswerStaysAlthoughALapsedOneHasItsTicket(t *testing.T) {
	for name, givenAfterRemoval := range map[string]bool{"before the removal is stored": false, "after it": true} {
		t.Run(name, func(t *testing.T) {
			w := newExpiring(t, "mode: Approve")
			w.overdue("a")
			w.Settle()
			shown := w.Questions()[0].Ruling
			w.Say(pb.Ruling_KIND_APPROVED, false, shown)
			w.Expect("delete a")
			protect := func(value string) {
				w.objects["a"].Annotations[annotation.Protect] = value
				w.Put(w.objects["a"])
			}
			protect("true")
			if rulings := slices.Collect(w.View().Rulings()); len(rulings) > 0 {
				t.Fatalf("the approval has not lapsed: %v", rulings)
			}
			w.Say(pb.Ruling_KIND_REJECTED, false, shown)
			log := w.Log()
			if !givenAfterRemoval {
				last := len(log) - 1
				if _, isRemoval := log[last-1].(*pb.Removed); !isRemoval {
					t.Fatalf("the planner's last record is %v", log[last-1])
				}
				log[last-1], log[last] = log[last], log[last-1]
			}
			w.FailoverReading(jobtest.Compacted(log))
			protect("false")
			w.ExpectShown("a RejectedByOperator")
		})
	}
}

func TestARejectedCommandIsWithdrawnEvenWhileItsKindIsBeingListed(t *testing.T) {
	w := newExpiring(t, "")
	w.overdue("a", "b")
	rejected := slices.DeleteFunc(w.Commands(), func(command *pb.Command) bool { return command.GetTarget().GetName() != "a" })
	w.Kind("ConfigMap", func(state *pb.KindState) { state.Synced = nil })
	w.DecideWithoutRecall(answers.Request{IDs: []string{rejected[0].GetId()}})
	w.Expect("delete b")
}

func TestARejectionOutlastsItsClusterBeingForgotten(t *testing.T) {
	w := newExpiring(t, "mode: Approve")
	w.overdue("a", "b")
	namespace := w.View().Namespace("a")
	w.reject(w.ids("a")...)
	w.Forget()

	w.Apply(&pb.Identity{Cluster: w.Name, Uid: "the same"})
	w.Put(namespace, w.objects["a"], w.objects["b"])
	w.edit("")
	w.Expect("delete b")
}

func TestAnApprovalAcceptsEachHarmThatWasShown(t *testing.T) {
	w := newExpiring(t, "")
	w.overdue("a")
	for _, harm := range []string{"first", "second"} {
		command := w.Commands()[0]
		entry := ledger.ForCommand(command, ledger.Say(ledger.Held, ledger.ProtectedContents, "the %s harm", harm))
		entry.Id = harm
		w.Apply(&pb.Outcome{Id: command.GetId(), Cluster: w.Name, CaseKey: command.GetCaseKey(), Entry: entry, Objection: harm})
		w.Settle()
		w.approve(harm)
	}
	if waives := w.Commands()[0].GetRemoval().GetWaives(); waives != "first second" {
		t.Errorf("the command waives %q", waives)
	}
}

func TestADeleteThatWouldTakeARejectedObjectAlongIsHeld(t *testing.T) {
	w := newExpiring(t, "mode: Approve")
	w.overdue("parent", "child")
	w.objects["child"].Controller = w.objects["parent"].GetRef()
	w.Put(w.objects["child"])
	w.Settle()
	w.reject(w.ids("child")...)
	w.approve(w.ids("parent")...)
	w.Expect()
	w.edit("")
	w.ExpectShown("child RejectedByOperator", "parent ProtectedContents")
	w.approve(w.ids("parent")...)
	w.Expect("delete parent")
}

func TestAnAnnouncedExpiryCanBeRejected(t *testing.T) {
	w := newExpiring(t, "warnBefore: 1h")
	w.add("ConfigMap", "a", 30*time.Minute)
	w.ExpectShown("a Expiring")
	w.reject(w.ids("a")...)
	w.Pass(time.Hour)
	w.ExpectShown("a RejectedByOperator")
}

func TestRejectingARuleCoversWhatItsPauseHolds(t *testing.T) {
	w := newExpiring(t, "")
	w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
	w.overdue("a")
	w.Settle()
	w.Decide(answers.Request{Rule: expiryKey})
	w.Apply(&pb.Controls{})
	w.ExpectShown("a RejectedByOperator")
}
