package cli

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// reportsOf returns what the planner has reported of the rules, and all that status, doctor and why say of one of them.
func reportsOf(t *testing.T, cluster *jobtest.Cluster, rule *pb.Object) (report *pb.RuleReport, said map[string]string) {
	t.Helper()
	cluster.Settle()
	status := &pb.StatusResponse{Rules: slices.Collect(maps.Values(cluster.View().Reports))}
	var printed strings.Builder
	cmd := &cobra.Command{}
	cmd.SetOut(&printed)
	out := newPrinter(cmd, "")
	out.printStatus(status)
	if err := out.flush(); err != nil {
		t.Fatal(err)
	}
	said = map[string]string{
		"status": printed.String(),
		"doctor": "",
		"why":    strings.Join(simulate.Explain(jobs.All, cluster.View(), rule.GetRef()).GetNotes(), "\n"),
	}
	for _, finding := range doctor.JudgeStatus(status) {
		if finding.GetResult() == doctor.Warning {
			said["doctor"] += finding.GetMessage()
		}
	}
	return status.GetRules()[0], said
}

func TestAnExpressionThatFailsShowsInStatusAndDoctorUntilItIsMended(t *testing.T) {
	const spec = "mode: Enforce, namespaces: [a], kinds: [{apiVersion: v1, kind: ConfigMap}], when: 'int(object.data.k) > 1', for: 1h"
	cluster := jobtest.New(t)
	rule := cluster.Rule(cleanup.RuleKind, "r", "{"+spec+"}")
	var failing []*pb.Object
	for _, name := range []string{"z", "first", "y"} {
		object := cluster.Object("v1", "ConfigMap", "a", name)
		object.Fields = map[string]*pb.Field{}
		for key := range cluster.View().KindState("ConfigMap").GetFields() {
			object.Fields[key] = &pb.Field{Problem: "spec.when fails at 1:16"}
		}
		failing = append(failing, object)
	}
	cluster.Put(failing...)
	const want = "an expression fails on 3 objects, such as ConfigMap a/first: it is kept, since spec.when fails at 1:16; " +
		"mend the expression, or leave such objects out with spec.selector"
	report, said := reportsOf(t, cluster, rule)
	if report.GetExpressionFailed() != 3 || report.GetProblem() != "" || report.GetHeldReason() != "" {
		t.Errorf("the report is %v", report)
	}
	for command, got := range said {
		if !strings.Contains(got, want) {
			t.Errorf("%s says %q", command, got)
		}
	}

	cluster.Remove(failing...)
	_, said = reportsOf(t, cluster, rule)
	for command, got := range said {
		if strings.Contains(got, "expression") {
			t.Errorf("%s still says %q", command, got)
		}
	}
}
