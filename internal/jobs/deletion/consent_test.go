package deletion_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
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
	expectReasons(t, w.Cluster, "a RejectedByOperator", "b RejectedByOperator", "c RejectedByOperator")
}

func TestAHoldOutlastsAllButAChangeOfTheBrake(t *testing.T) {
	const fields = "brake: {deletes: 2}"
	check := func(name string, interrupt func(*expiring, string)) {
		t.Run(name, func(t *testing.T) {
			w := newExpiring(t, fields)
			w.overdue("a", "b", "c")
			w.Expect()
			w.remove("b", "c")
			interrupt(w, fields)
			w.overdue("late")
			expectReasons(t, w.Cluster, "a BrakeEngaged", "late BrakeEngaged")
			w.edit("brake: {deletes: 3}")
			w.Expect("delete a", "delete late")
		})
	}
	for name, interrupt := range interruptions {
		check(name, interrupt)
	}
	check("the rule is applied anew", (*expiring).recreate)
	check("the rule is applied anew after months", func(w *expiring, fields string) {
		w.Pass(100 * 24 * time.Hour)
		w.recreate(fields)
	})
}

func TestABudgetOutlastsARuleThatIsAppliedAnew(t *testing.T) {
	const fields = "brake: {deletes: 2, per: 10m}"
	w := newExpiring(t, fields)
	w.overdue("a", "b")
	w.work()
	w.recreate(fields)
	w.overdue("c")
	expectReasons(t, w.Cluster, "c BrakeEngaged")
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
			if last := len(log) - 1; !givenAfterRemoval {
				if _, isRemoval := log[last-1].(*pb.Removed); !isRemoval {
					t.Fatalf("the planner's last record is %v", log[last-1])
				}
				log[last-1], log[last] = log[last], log[last-1]
			}
			w.FailoverReading(jobtest.Compacted(log))
			protect("false")
			expectReasons(t, w.Cluster, "a RejectedByOperator")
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

func TestAHoldForAReplacedClusterOutlastsARuleThatIsAppliedAnew(t *testing.T) {
	w := newExpiring(t, "")
	// Objects are created in 1970, so the rule is older than this, and the one that is applied anew is younger.
	rejoined := timestamppb.New(w.rule.GetCreated().AsTime().Add(time.Millisecond))
	w.Apply(&pb.Identity{Cluster: w.Name, Uid: "another", Forgotten: rejoined, Rejoined: rejoined})
	w.overdue("a")
	expectReasons(t, w.Cluster, "a ClusterReplaced")
	w.recreate("")
	w.overdue("new")
	expectReasons(t, w.Cluster, "a ClusterReplaced")
	w.Decide(answers.Request{Approve: true, Rule: expiryKey})
	w.Expect("delete a", "delete new")
}

func TestAnIDThatWasShownForOneOwnerDoesNotApproveAnother(t *testing.T) {
	c := jobtest.New(t)
	rule := adoption.Compile(c.Rule(adoption.RuleKind, "pools",
		"{mode: Approve, owner: {apiVersion: example.com/v1, kind: Pool}, children: [{apiVersion: v1, kind: Pod}]}"))
	pod := c.Object("v1", "Pod", "a", "pod")
	pod.Labels = map[string]string{"app": "x"}
	c.Put(pod)
	addPool := func(name string) *pb.Object {
		pool := c.Object("example.com/v1", "Pool", "a", name)
		pool.Fields = map[string]*pb.Field{rule.Selector.Key: {Selector: "app=x"}}
		c.Put(pool)
		expectReasons(t, c, "pod AwaitingApproval")
		return pool
	}
	first := addPool("first")
	shown := c.Questions()[0].Shown.GetId()
	c.Remove(first)
	c.Settle()
	addPool("second")
	c.Decide(answers.Request{Approve: true, IDs: []string{shown}})
	c.Expect()
}

// deletedStack returns a FinalizerRule with these fields, and an owner that has been deleted under it.
func deletedStack(c *jobtest.Cluster, fields string) (rule, stack *pb.Object) {
	const spec = "owner: {apiVersion: example.com/v1, kind: Stack}, inventory: {path: .status.objects}"
	rule = c.Rule(finalizer.RuleKind, "stacks", "{"+spec+", "+fields+"}")
	stack = c.Object("example.com/v1", "Stack", "a", "stack")
	stack.Finalizers, stack.Deleting = []string{"sexton.dev/stacks"}, true
	c.Put(stack)
	return rule, stack
}

func TestAnApprovalToTakeAFinalizerOffDoesNotCoverTheInventory(t *testing.T) {
	c := jobtest.New(t)
	rule, stack := deletedStack(c, "mode: Approve")
	stack.Fields = map[string]*pb.Field{finalizer.Compile(rule).Inventory.Key: {Entries: 1, Sample: []*pb.Ref{{Name: "settings"}}}}
	stack.Annotations = map[string]string{annotation.Protect: "true"}
	c.Put(stack)
	c.RuleOnAll(pb.Ruling_KIND_APPROVED)
	c.Expect("finalize stack")
	stack.Annotations = nil
	c.Put(stack)
	c.Expect()
	expectReasons(t, c, "stack AwaitingApproval")
}

func TestTheFinalizersOfAPausedRuleStayWhenItIsDeleted(t *testing.T) {
	c := jobtest.New(t)
	c.Apply(&pb.Controls{Pauses: []*pb.Pause{{Rule: "stacks"}}})
	rule, _ := deletedStack(c, "")
	c.Expect()
	c.Remove(rule)
	c.Expect()
	c.Failover()
	expectReasons(t, c, "stack Paused")
	c.Apply(&pb.Controls{})
	c.Expect("finalize stack")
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

func TestAnApprovalOfAFinalizationCoversNoLongerInventory(t *testing.T) {
	c := jobtest.New(t)
	rule, stack := deletedStack(c, "mode: Approve")
	list := func(names ...string) {
		inventory := &pb.Field{Entries: int32(len(names))}
		for _, name := range names {
			inventory.Sample = append(inventory.Sample, &pb.Ref{ApiVersion: "v1", Kind: "ConfigMap", Name: name})
			inventory.Hashes = append(inventory.Hashes, uint32(name[0]))
		}
		stack.Fields = map[string]*pb.Field{finalizer.Compile(rule).Inventory.Key: inventory}
		c.Put(stack)
	}
	list("a", "b")
	c.RuleOnAll(pb.Ruling_KIND_APPROVED)
	list("a")
	c.Expect("finalize stack")
	for _, unseen := range [][]string{{"a", "b", "c"}, {"a", "c"}} {
		list(unseen...)
		expectReasons(t, c, "stack AwaitingApproval")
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
	expectReasons(t, w.Cluster, "child RejectedByOperator", "parent ProtectedContents")
	w.approve(w.ids("parent")...)
	w.Expect("delete parent")
}

func TestAHoldOutlastsAnEditOfTheScopeThatIsUndone(t *testing.T) {
	const fields = "brake: {deletes: 2}"
	w := newExpiring(t, fields)
	w.overdue("a", "b", "c")
	w.Expect()
	w.remove("b", "c")
	editAndRestore("namespaces: [typo]")(w, fields)
	expectReasons(t, w.Cluster, "a BrakeEngaged")
}

func TestAnAnnouncedExpiryCanBeRejected(t *testing.T) {
	w := newExpiring(t, "warnBefore: 1h")
	w.add("ConfigMap", "a", 30*time.Minute)
	expectReasons(t, w.Cluster, "a Expiring")
	w.reject(w.ids("a")...)
	w.Pass(time.Hour)
	expectReasons(t, w.Cluster, "a RejectedByOperator")
}

func TestRejectingARuleCoversWhatItsPauseHolds(t *testing.T) {
	w := newExpiring(t, "")
	w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
	w.overdue("a")
	w.Settle()
	w.Decide(answers.Request{Rule: expiryKey})
	w.Apply(&pb.Controls{})
	expectReasons(t, w.Cluster, "a RejectedByOperator")
}

func TestWhatAwaitsAnOperatorOutlastsARuleThatIsAppliedAnew(t *testing.T) {
	w := newExpiring(t, "")
	w.overdue("a")
	w.Answer(w.Commands()[0], ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	rule, _ := deletedStack(w.Cluster, "mode: Approve")
	w.Settle()
	w.Remove(w.rule, rule)
	w.Pass(policy.ReapplyTime - time.Second)
	w.Expect()
	w.Put(w.rule)
	w.Pass(time.Second)
	w.Expect("finalize stack") // That rule has stayed away, so its finalizer comes off.
}
