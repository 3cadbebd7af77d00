package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// awaitsApproval is the message of a rule that has actions which wait for an operator's answer.
const awaitsApproval = "actions are held; `sexton queue` lists them, and `sexton approve` or `sexton reject` answers"

// Reports sums up each of a cluster's rules. While a rule's kinds are being listed, its former report stands, unless the
// list is slow.
func Reports(cluster *view.Cluster) []*pb.RuleReport {
	var reports []*pb.RuleReport
	fresh := map[string]*pb.RuleReport{}
	for _, rule := range cluster.Rules.All() {
		unready := Unready(cluster, rule)
		if unready == Pending {
			unready = cmp.Or(slowList(cluster, rule), Pending)
		}
		if unready != Pending {
			fresh[rule.Key] = newReport(cluster, rule, unready)
			reports = append(reports, fresh[rule.Key])
		} else if former := cluster.Reports[rule.Ref.GetUid()]; former != nil {
			reports = append(reports, former)
		}
	}
	CountCases(cluster, fresh)
	noteFailingPolls(cluster, fresh)
	return reports
}

// CountCases counts a cluster's cases in the reports of their rules, which are keyed by KIND/NAME.
func CountCases(cluster *view.Cluster, reports map[string]*pb.RuleReport) {
	examples, held := map[string]string{}, heldNamespaces{}
	for decided := range cluster.Cases() {
		standings := cluster.Standings(decided)
		countCase(reports, standings)
		held.add(decided.GetSubject(), standings)
		countFailedExpressions(reports, examples, decided.GetSubject(), standings)
	}
	for key, example := range examples {
		reports[key].Note = describeFailedExpressions(reports[key].GetExpressionFailed(), example)
	}
	for _, report := range reports {
		held.addTo(report)
	}
}

// countFailedExpressions counts an object for each rule whose expression fails on it. Of each rule's failures, examples
// keeps the first by name, so that the report does not depend on the order of the cases.
func countFailedExpressions(reports map[string]*pb.RuleReport, examples map[string]string, object *pb.Ref, standings []*pb.Standing) {
	for _, standing := range standings {
		if standing.GetReason() != ledger.ExpressionFailed {
			continue
		}
		example := ledger.Describe(object) + ": " + standing.GetMessage()
		for _, key := range standing.GetRules() {
			if report := reports[key]; report != nil {
				report.ExpressionFailed++
				examples[key] = min(cmp.Or(examples[key], example), example)
			}
		}
	}
}

func describeFailedExpressions(count int32, example string) string {
	objects := "1 object,"
	if count > 1 {
		objects = fmt.Sprintf("%d objects, such as", count)
	}
	return fmt.Sprintf("an expression fails on %s %s; mend the expression, or leave such objects out with spec.selector", objects, example)
}

// newReport returns a rule's report without its counts.
func newReport(cluster *view.Cluster, rule *rules.Common, unready *ledger.Verdict) *pb.RuleReport {
	report := &pb.RuleReport{
		Cluster: cluster.Name,
		Rule:    rule.Ref,
		Mode:    string(rule.Mode),
	}
	report.Pauses, report.NamespacePauses = pauses.Mirror(Pauses(cluster.View.Controls, cluster.Name, []string{rule.Key}))
	if unready != nil {
		report.ProblemReason, report.Problem = unready.Reason, unready.Message
	}
	if ticket, hold := wholeRuleHoldOf(cluster, rule); hold != nil {
		report.HeldReason, report.HeldMessage = hold.Reason, hold.Message
		if unready == nil { // A rule that is not ready cannot show what an approval would let it delete.
			report.Ticket = ticket
		}
	}
	if rule.Suspend {
		report.HeldReason, report.HeldMessage = ledger.RuleSuspended, "the rule is suspended"
	} else if pause := SurroundingsIn(cluster, "").Pause([]string{rule.Key}); pause != nil {
		report.HeldReason, report.HeldMessage = pause.Reason, pause.Message
	}
	return report
}

// wholeRuleHoldOf is WholeRuleHold for any rule. One that has no brake is never held as a whole.
func wholeRuleHoldOf(cluster *view.Cluster, rule *rules.Common) (ticket string, hold *ledger.Verdict) {
	if braked := rules.As[rules.Braked](rule); braked != nil {
		return WholeRuleHold(cluster, braked.Brake())
	}
	return "", nil
}

// countCase counts a case once in the report of each of its rules, by the standing that most needs attention.
func countCase(reports map[string]*pb.RuleReport, standings []*pb.Standing) {
	worst := map[string]*pb.Standing{}
	for _, standing := range standings {
		for _, key := range standing.GetRules() {
			if worst[key] == nil || severity(standing) > severity(worst[key]) {
				worst[key] = standing
			}
		}
	}
	for key, standing := range worst {
		if report := reports[key]; report != nil {
			countResult(report, standing)
			noteHold(report, standing)
		}
	}
}

// resultsBySeverity lists the results from the one that least needs attention to the one that most does.
var resultsBySeverity = []string{ledger.Skipped, ledger.Done, ledger.DryRun, ledger.Waiting, ledger.Held, ledger.Failed}

func severity(standing *pb.Standing) int {
	return slices.Index(resultsBySeverity, standing.GetResult())
}

func countResult(report *pb.RuleReport, standing *pb.Standing) {
	report.Matched++
	switch standing.GetResult() {
	case ledger.Done:
		report.Done++
	case ledger.Waiting:
		report.Waiting++
	case ledger.Held:
		report.Held++
	case ledger.Failed:
		report.Failed++
	case ledger.Skipped:
		report.Skipped++
	case ledger.DryRun:
		report.DryRun++
	}
}

// noteHold marks a rule as held if one of its standings waits for an operator, unless the report has a hold already.
func noteHold(report *pb.RuleReport, standing *pb.Standing) {
	// An operator can approve past a stage that is at work, but need not. So a soak sets off no alert.
	if standing.GetTicket() != "" && !AwaitsStage(standing) {
		report.AwaitingApproval++
		// Of several reasons the first by name is shown, so that the report does not depend on the order of the cases.
		comesFirst := report.GetHeldMessage() == awaitsApproval && standing.GetReason() < report.GetHeldReason()
		if report.GetHeldReason() == "" || comesFirst {
			report.HeldReason, report.HeldMessage = standing.GetReason(), awaitsApproval
		}
	}
	if standing.GetReason() == ledger.PushStalled && report.GetHeldReason() == "" {
		report.HeldReason = ledger.PushStalled
		report.HeldMessage = "a push stalled, and its other workloads are held; `sexton queue` lists them"
	}
}
