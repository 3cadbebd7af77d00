package deletion_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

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
			w.ExpectShown("a BrakeEngaged", "late BrakeEngaged")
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

func TestAHoldOutlastsAnEditOfTheScopeThatIsUndone(t *testing.T) {
	const fields = "brake: {deletes: 2}"
	w := newExpiring(t, fields)
	w.overdue("a", "b", "c")
	w.Expect()
	w.remove("b", "c")
	editAndRestore("namespaces: [typo]")(w, fields)
	w.ExpectShown("a BrakeEngaged")
}

func TestAHoldForAReplacedClusterOutlastsARuleThatIsAppliedAnew(t *testing.T) {
	w := newExpiring(t, "")
	// Objects are created in 1970, so the rule is older than this, and the one that is applied anew is younger.
	rejoined := timestamppb.New(w.rule.GetCreated().AsTime().Add(time.Millisecond))
	w.Apply(&pb.Identity{Cluster: w.Name, Uid: "another", Forgotten: rejoined, Rejoined: rejoined})
	w.overdue("a")
	w.ExpectShown("a ClusterReplaced")
	w.recreate("")
	w.overdue("new")
	w.ExpectShown("a ClusterReplaced")
	w.Decide(answers.Request{Approve: true, Rule: expiryKey})
	w.Expect("delete a", "delete new")
}

func TestABudgetOutlastsARuleThatIsAppliedAnew(t *testing.T) {
	const fields = "brake: {deletes: 2, per: 10m}"
	w := newExpiring(t, fields)
	w.overdue("a", "b")
	w.work()
	w.recreate(fields)
	w.overdue("c")
	w.ExpectShown("c BrakeEngaged")
}
