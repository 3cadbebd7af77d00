package policy

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// SurroundingsIn gathers a namespace's surroundings from the view.
func SurroundingsIn(cluster *view.Cluster, namespace string) Surroundings {
	return Surroundings{
		Cluster: cluster.Name, OwnNamespace: cluster.State.GetOwnNamespace(), Compat: cluster.State.GetCompat(),
		DryRun: cluster.View.DryRun, Controls: cluster.View.Controls, Now: cluster.ClusterTime(cluster.View.Now),
		KubeSystem: cluster.Namespace(KubeSystem), Namespace: cluster.Namespace(namespace),
	}
}

// Reports sums up each of a cluster's rules. Of one whose kinds are being listed, the former report stands
// unless that takes long.
func Reports(cluster *view.Cluster) []*pb.RuleReport {
	var reports []*pb.RuleReport
	byKey := map[string]*pb.RuleReport{}
	for _, rule := range cluster.Rules.All() {
		unready := Unready(cluster, rule)
		if unready == Pending {
			unready = cmp.Or(SlowList(cluster, rule), Pending)
		}
		if unready != Pending {
			byKey[rule.Key] = newReport(cluster, rule, unready)
			reports = append(reports, byKey[rule.Key])
		} else if former := cluster.Reports[rule.Ref.GetUid()]; former != nil {
			reports = append(reports, former)
		}
	}
	for decided := range cluster.Cases() {
		// A case counts once per rule, by its standing that most needs attention.
		worst := map[string]*pb.Standing{}
		for _, standing := range cluster.Standings(decided) {
			for _, key := range standing.GetRules() {
				if worst[key] == nil || severity(standing) > severity(worst[key]) {
					worst[key] = standing
				}
			}
		}
		for key, standing := range worst {
			if report := byKey[key]; report != nil {
				count(report, standing)
			}
		}
	}
	return reports
}

func newReport(cluster *view.Cluster, rule *rules.Common, unready *ledger.Verdict) *pb.RuleReport {
	report := &pb.RuleReport{
		Cluster: cluster.Name, Rule: rule.Ref, Mode: string(rule.Mode),
		Pauses: slices.DeleteFunc(Pauses(cluster.View.Controls, cluster.Name, []string{rule.Key}), pauses.IsHold),
	}
	if unready != nil {
		report.ProblemReason, report.Problem = unready.Reason, unready.Message
	}
	for _, deleting := range cluster.Rules.Deleting() {
		if ticket, hold := WholeRuleHold(cluster, deleting); &deleting.Common == rule && hold != nil {
			if report.HeldReason, report.HeldMessage = hold.Reason, hold.Message; unready == nil { // or nobody could see what they approve
				report.Ticket = ticket
			}
		}
	}
	if rule.Suspend {
		report.HeldReason, report.HeldMessage = ledger.RuleSuspended, "the rule is suspended"
	} else if pause := SurroundingsIn(cluster, "").Pause([]string{rule.Key}); pause != nil {
		report.HeldReason, report.HeldMessage = pause.Reason, pause.Message
	}
	return report
}

const forApproval = "actions are held; `sexton queue` lists them, and `sexton approve` or `sexton reject` answers"

func severity(standing *pb.Standing) int {
	return slices.Index([]string{ledger.Skipped, ledger.Done, ledger.DryRun, ledger.Waiting, ledger.Held, ledger.Failed}, standing.GetResult())
}

func count(report *pb.RuleReport, standing *pb.Standing) {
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
	if standing.GetTicket() != "" {
		// The first by name, so that the report does not depend on the order of the cases.
		if report.AwaitingApproval++; report.GetHeldReason() == "" || report.GetHeldMessage() == forApproval && standing.GetReason() < report.GetHeldReason() {
			report.HeldReason, report.HeldMessage = standing.GetReason(), forApproval
		}
	}
	if standing.GetReason() == ledger.PushStalled && report.GetHeldReason() == "" {
		report.HeldReason, report.HeldMessage = ledger.PushStalled, "a push stalled, and its other workloads are held; `sexton queue` lists them"
	}
}
