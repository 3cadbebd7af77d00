package reap_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// annotate leaves a namespace with just one annotation.
func (w *world) annotate(namespace, key, value string) {
	fact := w.View().Namespace(namespace)
	w.Put(&pb.Object{Cluster: w.Name, Ref: fact.GetRef(), Created: fact.GetCreated(), Annotations: map[string]string{key: value}})
}

func expectPieces(t *testing.T, got string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if !strings.Contains(got, piece) {
			t.Errorf("want %q in:\n%s", piece, got)
		}
	}
}

func TestADeleteWaitsUntilItsNamespacesWindowAndItsRulesAreBothOpen(t *testing.T) {
	w := newTeams(t, "grace: 0s, window: {cron: '0 2 * * *', duration: 2h}")
	w.annotate("a", annotation.Window, "0 4 * * * 30m Europe/Berlin")
	w.pods(1, "old")
	w.Pass(3*time.Hour - time.Second)
	w.Expect()
	w.Pass(time.Second)
	w.Expect("delete pod0")
	w.Pass(30 * time.Minute) // No deleter has taken it.
	w.Expect()
}

func TestAPodObeysItsWorkloadAndARejectionOutlastsTheMark(t *testing.T) {
	w := newTeams(t, "grace: 0s")
	set := w.Object("apps/v1", "StatefulSet", "a", "db")
	set.Detail = &pb.Object_Workload{Workload: &pb.Workload{}}
	pod := w.pods(1, "old")[0]
	pod.Controller = set.GetRef()
	w.Put(set, pod)
	w.Expect("delete pod0")

	set.Annotations = map[string]string{annotation.Mode: "Approve"}
	w.Put(set)
	w.Expect()
	w.ExpectShown("pod0 AwaitingApproval")
	why := simulate.Explain(jobs.All, w.View(), pod.GetRef())
	expectPieces(t, strings.Join(why.GetNotes(), "\n"), "StatefulSet a/db is annotated sexton.dev/mode=Approve")

	w.RuleOnAll(rejected)
	set.Annotations = nil
	w.Put(set)
	w.Pass(time.Hour)
	w.Expect()
	w.ExpectShown("pod0 RejectedByOperator")
}

func TestWhatAMarkSwitchesOffHoldsNobodyElseUnderOneBrake(t *testing.T) {
	for key, value := range map[string]string{annotation.Mode: "DryRun", annotation.Window: "nightly"} {
		w := newTeams(t, byRule)
		w.oldIn("a", 4)
		w.expectDeletes(0)
		w.annotate("a", key, value)
		w.oldIn("b", 1)
		w.expectDeletes(1)
	}
}

func TestTheDoctorNamesWindowsThatNeverMeetAndValuesThatCannotBeRead(t *testing.T) {
	w := newTeams(t, "grace: 0s, window: {cron: '0 2 * * *', duration: 1h}")
	w.annotate("a", annotation.Window, "0 4 * * * 1h")
	w.annotate("b", annotation.Mode, "Aprove")
	w.pods(1, "old")
	cluster := rights.NewCluster(w.Name, nil)
	for decided := range w.View().Cases() {
		doctor.Survey(cluster, decided)
	}
	var got string
	for _, finding := range doctor.JobWarnings(cluster, services.Watcher) {
		got += finding.GetMessage() + "\n"
	}
	expectPieces(t, got, `Namespace b is annotated sexton.dev/mode="Aprove", which cannot be read: write Approve or DryRun`,
		"Pod a/pod0: would delete it", "the windows of Namespace a (sexton.dev/window) and ReapRule/old are not open together")
}

func TestAPlanNamesHeldNamespacesAndMarks(t *testing.T) {
	w := newTeams(t, "suspend: true")
	w.Put(w.Object("v1", "Namespace", "", "gone-1"))
	w.annotate("b", annotation.Mode, "DryRun")
	w.annotate("gone-1", annotation.Window, "0 3 * * * 1h")
	w.oldIn("a", 4)
	w.oldIn("b", 1)
	w.oldIn("gone-1", 1)
	spec := jobtest.Decode(t, "{"+w.scope+", instance: {key: id, current: {value: new}}, "+byNamespace+"}")
	plan := simulate.NewPlan(jobs.All, w.Name, []simulate.Draft{{Job: reap.Job(), Name: "draft", Spec: spec}}, w.Now)
	for _, record := range w.Log() {
		plan.Load(record)
	}
	report := plan.Run(t.Context())
	got := strings.Join(report.Notes, "\n")
	for _, entry := range report.Entries {
		got += "\n" + entry.GetTarget().GetNamespace() + " " + entry.GetResult() + " " + entry.GetTime().AsTime().Format(time.TimeOnly)
	}
	expectPieces(t, got, "at 3 in 10m for each namespace, would hold: 4", "ReapRule/draft would hold in namespace a.",
		"Namespace b is annotated sexton.dev/mode=DryRun", `Namespace gone-1 is annotated sexton.dev/window="0 3 * * * 1h"`,
		"a held", "b skipped", "gone-1 dryRun 03:00:00")
}
