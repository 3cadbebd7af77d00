package reap_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	byNamespace = "grace: 0s, brake: {deletes: 3, per: 10m, by: Namespace}"
	byRule      = "grace: 0s, brake: {deletes: 3, per: 10m}"
)

// newTeams is newWorld with a rule for all namespaces, and for a kind that is in none.
func newTeams(t jobtest.T, spec string) *world {
	w := newWorld(t, spec)
	w.scope = `namespaces: ["*"], selector: {matchLabels: {app: fn}}, kinds: [{apiVersion: v1, kind: Service},
		{apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: Namespace}, {apiVersion: v1, kind: Node}]`
	w.edit(spec)
	return w
}

// oldIn makes Services of a former instance in a namespace.
func (w *world) oldIn(namespace string, n int) (all []*pb.Object) {
	for range n {
		all = append(all, w.stampedIn(namespace, "Service", fmt.Sprint(namespace, len(w.objects)), "old"))
	}
	return all
}

// answerIn answers all that the rule holds in a namespace.
func (w *world) answerIn(namespace string, approve bool) {
	w.Settle()
	w.Decide(answers.Request{Approve: approve, Rule: "ReapRule/old", Namespaces: namespaces.Set{namespace}})
}

func (w *world) expectDeletes(want int, heldIn ...string) {
	w.t.Helper()
	if got := w.work(); got != want || !slices.Equal(w.report().GetHeldNamespaces(), heldIn) {
		w.t.Fatalf("%d were deleted, want %d with a hold in %q; the report is %v", got, want, heldIn, w.report())
	}
}

func TestOneNamespacesFloodHoldsNoOthersDelete(t *testing.T) {
	for _, approve := range []bool{true, false} {
		w := newTeams(t, byNamespace)
		w.oldIn("a", 4)
		w.oldIn("b", 3)
		w.expectDeletes(3, "a")
		w.oldIn("b", 1)
		w.expectDeletes(0, "a", "b")
		if report := w.report(); report.GetHeldReason() != ledger.Brake || !strings.Contains(report.GetHeldMessage(), "namespaces a, b;") {
			t.Fatalf("the report is %v", report)
		}
		const want = "but namespace a would pass the rule's brake of 3 in 10m for each namespace; `sexton approve --rule old -n a` releases"
		if shown := w.Questions()[0].Shown; !strings.Contains(shown.GetMessage(), want) || policy.BrakedNamespace(shown) != "a" {
			t.Fatalf("operators are shown %v", shown)
		}

		w.Pass(time.Hour)
		w.answerIn("a", approve)
		w.expectDeletes(map[bool]int{true: 4}[approve], "b")
		w.Pass(time.Hour)
		w.oldIn("a", 1)
		w.oldIn("b", 1) // This joins the hold, although the budget is free again.
		w.expectDeletes(1, "b")
	}
}

func TestANamespacesHoldOutlastsAllButAnAnswerOrAChangeOfTheBrake(t *testing.T) {
	for name, happen := range map[string]func(*world){
		"a failover": func(w *world) { w.ExpectNothingNewAfterFailover() },
		"an edit":    func(w *world) { w.edit(byNamespace + ", mode: Enforce") },
		"suspending": func(w *world) {
			w.edit(byNamespace + ", suspend: true")
			w.Pass(time.Hour)
			w.edit(byNamespace)
		},
		"applying anew": func(w *world) {
			w.Remove(w.rule)
			w.Pass(time.Hour)
			w.rule = w.Object(rules.APIVersion, reap.RuleKind, "", "old")
			w.edit(byNamespace)
		},
		"a dry run of the namespace": func(w *world) {
			w.annotate("a", annotation.Mode, "DryRun")
			w.Pass(time.Hour)
			w.annotate("a", annotation.Mode, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTeams(t, byNamespace)
			flood := w.oldIn("a", 4)
			w.Settle()
			w.Remove(flood[1:]...) // What is left would be within the budget.
			w.Settle()
			happen(w)
			w.oldIn("b", 1)
			w.expectDeletes(1, "a")
		})
	}
}

func TestAChangeOfWhatTheBrakeGoesByAsksAfreshAndGivesNoNewBudget(t *testing.T) {
	w := newTeams(t, byRule)
	w.oldIn("a", 3)
	w.expectDeletes(3)
	w.oldIn("a", 1)
	w.oldIn("b", 1)
	w.expectDeletes(0)
	if shown := w.Questions()[0].Shown; shown.GetReason() != ledger.Brake || policy.BrakedNamespace(shown) != "" {
		t.Fatalf("operators are shown %v", shown)
	}
	w.edit(byNamespace)
	w.expectDeletes(1, "a")
	w.oldIn("b", 1)
	w.edit(byRule)
	w.expectDeletes(0)

	// To write the default out is no change.
	w.Pass(time.Hour)
	w.edit("grace: 0s, brake: {deletes: 3, per: 10m, by: Rule}")
	w.expectDeletes(0)
}

func TestTargetsInTheirGraceAreHeldWithTheirNamespace(t *testing.T) {
	w := newTeams(t, "grace: 1m, brake: {deletes: 3, by: Namespace}")
	w.oldIn("a", 4)
	w.oldIn("b", 3)
	if w.report().GetHeld() != 4 || w.report().GetWaiting() != 3 {
		t.Fatalf("the report is %v", w.report())
	}
	if strained := slices.Collect(w.View().Budget(w.compiled().Ref).Strained()); len(strained) > 0 {
		t.Errorf("each round of decisions would look at %q", strained)
	}
}

func TestANamespaceCountsInItselfAndOtherClusterScopedObjectsTogether(t *testing.T) {
	w := newTeams(t, "grace: 0s, brake: {deletes: 20, by: Namespace}")
	w.stamped("Namespace", "gone-1", "old")
	w.stamped("Namespace", "gone-2", "old")
	w.oldIn("gone-2", 1)
	for i := range 21 {
		w.stampedIn("", "Node", fmt.Sprint("node", i), "old")
	}
	w.expectDeletes(1, "gone-2")
	if w.report().GetHeld() != 23 {
		t.Errorf("the report is %v", w.report())
	}
	w.answerIn("gone-2", true)
	w.expectDeletes(2)
}

func TestAReportListsABoundedNumberOfHeldNamespaces(t *testing.T) {
	w := newTeams(t, "grace: 0s, brake: {deletes: 1, by: Namespace}")
	for i := range 60 {
		name := fmt.Sprintf("gone-%02d", i)
		w.Put(w.Object("v1", "Namespace", "", name))
		w.oldIn(name, 2)
	}
	report := w.report()
	if len(report.GetHeldNamespaces()) != 50 || report.GetHeldNamespaceCount() != 60 ||
		!strings.Contains(report.GetHeldMessage(), "gone-04, and 55 more") {
		t.Errorf("the report is %v", report)
	}
}

func TestReleasingAWholeRuleLiftsNoNamespacesBrake(t *testing.T) {
	w := newTeams(t, byNamespace)
	w.Apply(&pb.Identity{Cluster: w.Name, Uid: "new", Forgotten: timestamppb.New(w.Now), Rejoined: timestamppb.New(w.Now)})
	w.oldIn("a", 1)
	w.oldIn("b", 1)
	w.answerIn("a", true)
	w.expectDeletes(1)
	if w.report().GetHeldReason() != ledger.ClusterReplaced {
		t.Fatalf("one namespace's approval has released the rule: %v", w.report())
	}
	w.Decide(answers.Request{Approve: true, Rule: "ReapRule/old"})
	w.oldIn("a", 3)
	w.expectDeletes(1, "a")
}
