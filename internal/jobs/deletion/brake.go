package deletion

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A rule's brake allows so many deletes in a period. It counts those that were issued lately (budget.go), and those that
// are known to be coming. If the sum is too large it holds every target that has not been let through, and it stays
// engaged for as long as it holds any. A brake by namespace does all of that in each namespace on its own.

func brakeOf(rule *rules.Deleting) *pb.Brake {
	return &pb.Brake{Deletes: int32(rule.BrakeDeletes), Per: durationpb.New(rule.BrakePer), ByNamespace: rule.BrakeByNamespace}
}

// budget returns the budget that the target counts against.
func (d *pendingDelete) budget() *view.Budget {
	whole := d.cluster.Budget(d.rule.Ref)
	if d.rule.BrakeByNamespace {
		return whole.In(namespaces.Of(d.object.GetRef()))
	}
	return &whole.Budget
}

// restage begins the target's count afresh, under the rule as it is now. Of its former stage only a hold stays, and only
// until an operator answers.
func (d *pendingDelete) restage(consent tracker.Consent) {
	staysBraked := d.wasBraked() && !consent.IsAnswered()
	d.state.Rule = d.rule.Ref
	d.state.Brake = brakeOf(d.rule)
	d.state.Stage = stageUncounted
	if staysBraked {
		d.state.Stage = stageBraked
	}
}

// wasBraked reports whether the brake that the rule has now holds the target. A change of the brake ends a hold, and no
// other edit of the rule does.
func (d *pendingDelete) wasBraked() bool {
	if !d.hasBrakeHold() {
		return false
	}
	// A rule that cannot be read shows no brake, and an earlier release stored a hold without one. Neither is a change.
	cannotCompare := d.rule.Problem != "" || d.state.GetBrake() == nil
	return cannotCompare || proto.Equal(d.state.GetBrake(), brakeOf(d.rule))
}

// needsBudget reports whether the brake has a say in the delete. It has none in what operators decide one by one.
func (d *pendingDelete) needsBudget(consent tracker.Consent) bool {
	operatorDecides := consent.Ask != nil || consent.IsAnswered()
	return !operatorDecides && d.rule.BrakeDeletes > 0 && !d.hasPassedBrake()
}

// brakeHolds reports whether a delete that needs budget has to be held.
func (d *pendingDelete) brakeHolds() bool {
	if d.hasBrakeHold() || d.budget().Engaged(brakeOf(d.rule)) {
		return true
	}
	return d.secondPass && d.budget().Exceeds(d.rule.BrakeDeletes)
}

// approachBrake counts a delete that the brake does not hold as a known one. In the second pass it lets it through, if
// nothing else makes it wait.
func (d *pendingDelete) approachBrake(intent *tracker.Intent) {
	switch {
	case !intent.HasCommand():
		d.state.Stage = stageWaiting
	case !d.secondPass:
		d.state.Stage = stageDue
		intent.Quiet = true
		intent.Unless(ledger.Say(ledger.Waiting, ledger.Queued, "the brake has yet to be asked"))
	default:
		d.state.Passed = d.passageID()
	}
}

// hasPassedBrake reports whether the brake has let this very delete through, and the delete has not given its budget back.
// One that the deleter objects to has given it back, but keeps its command.
func (d *pendingDelete) hasPassedBrake() bool {
	return d.state.GetPassed() == d.passageID() && (d.state.GetSpent() || d.isObjectedTo(d.stored))
}

// passageID identifies the grace and the rule's generation. If either changes, the brake is asked again.
func (d *pendingDelete) passageID() string {
	return policy.Ticket(d.under(), d.state.GetCause(), d.state.GetSince().AsTime().Format(time.RFC3339Nano))
}

// atTheBrake returns the ids of a rule's cases that the second pass decides: those that are due, and if the brake must
// hold them, the other known ones too. They are in the order of the rule's kinds, which is that of their deletes.
func atTheBrake(cluster *view.Cluster, rule *rules.Deleting) (ids []string) {
	whole := cluster.Budget(rule.Ref)
	cases := slices.Collect(whole.At(stageDue))
	for _, budget := range budgetsToCheck(whole, rule) {
		if budget.Engaged(brakeOf(rule)) || budget.Exceeds(rule.BrakeDeletes) {
			cases = slices.AppendSeq(cases, budget.At(stageWaiting))
		}
	}
	if len(cases) == 0 || policy.Unready(cluster, &rule.Common) != nil {
		return nil
	}
	byRank := map[int][]string{}
	for _, decided := range cases {
		rank := rule.Rank(decided.GetSubject())
		byRank[rank] = append(byRank[rank], decided.GetKey().GetUid())
	}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		ids = append(ids, slices.Sorted(slices.Values(byRank[rank]))...)
	}
	return ids
}

// budgetsToCheck returns those of a rule's budgets in which the brake may have to hold cases that wait.
func budgetsToCheck(whole *view.RuleBudget, rule *rules.Deleting) (budgets []*view.Budget) {
	if !rule.BrakeByNamespace {
		return []*view.Budget{&whole.Budget}
	}
	for namespace := range whole.Strained() {
		budgets = append(budgets, whole.In(namespace))
	}
	return budgets
}
