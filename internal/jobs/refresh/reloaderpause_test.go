package refresh_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const wayOut = "`kubectl rollout resume -n shop deployment/app0` and " +
	"`kubectl annotate -n shop deployment/app0 deployment.reloader.stakater.com/paused-at-`"

func (w *world) warnings(a *app) []job.Warning {
	cluster, diagnosis := rights.NewCluster(clusterName, nil), refresh.Job().Diagnosis
	diagnosis.Survey(cluster, w.caseOf(a))
	return diagnosis.Warnings(cluster)
}

func TestADeploymentThatReloaderLeftPausedIsNamedWithTheWayOut(t *testing.T) {
	const pausedAt = "deployment.R/paused-at=2026-01-01T00:00:00Z "
	hasWayOut := func(entry *pb.Entry) bool { return strings.Contains(entry.GetMessage(), wayOut) }
	for _, c := range []struct {
		annotations    string
		edited, isTold bool
		onceResumed    string
	}{
		{pausedAt, false, true, ""},
		{pausedAt + "sexton.dev/refresh=never", true, true, ""},
		{pausedAt + "R/auto=true", false, true, ""},
		{pausedAt + "R/auto=true", true, true, "rollout"},
		{"R/auto=true", true, false, "rollout"},
	} {
		a := reader(c.annotations, func(spec *pb.Workload) { spec.Paused = true })
		a.kind = kinds.Deployment
		w := newWorld(t, a)
		source := w.source(settings, "1", "")
		if c.edited {
			w.edit(source, "2")
		}
		w.pass(time.Hour)
		outlook, warnings := refresh.Outlook(w.cluster(), a.fact.GetRef().GetUid()), w.warnings(a)
		isWarnedOf := len(warnings) == 1 && strings.Contains(warnings[0].Message, wayOut)
		if slices.ContainsFunc(outlook, hasWayOut) != c.isTold || isWarnedOf != c.isTold || w.actions() != "" {
			t.Errorf("%+v: got %q, %v and %v", c, w.actions(), outlook, warnings)
		}
		if c.onceResumed != "" && c.isTold {
			w.expectMessage(a, wayOut)
		}

		a.fact.GetWorkload().Paused = false
		w.publishApp(a)
		w.pass(time.Hour)
		if w.actions() != c.onceResumed || len(w.warnings(a)) > 0 {
			t.Errorf("%+v: once it is resumed, got %q and %v", c, w.actions(), w.warnings(a))
		}
	}
}
