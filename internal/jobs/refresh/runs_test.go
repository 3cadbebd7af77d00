package refresh_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const cronJob = "CronJob"

func scheduled(pullPolicy, strategy string, edits ...func(*pb.Workload)) *app {
	return &app{kind: cronJob, pullPolicy: pullPolicy, annotation: strategy, edit: func(spec *pb.Workload) {
		noReplicas(spec)
		for _, edit := range edits {
			edit(spec)
		}
	}}
}

func TestACronJobIsPinnedOrNeedsNothing(t *testing.T) {
	const refreshed, nextRun = "done Refreshed", "skipped NextRun"
	tracked, protected := scheduled(cached, "auto"), scheduled(cached, "auto")
	tracked.gitOps, protected.annotations = "Flux", pairs("sexton.dev/protect=true")
	for name, c := range map[string]struct {
		app                         *app
		edit                        func(*pb.Push)
		actions, standing, progress string
	}{
		"cached":                 {scheduled(cached, "auto"), nil, "pin", refreshed, "ready Refreshed"},
		"pinned before":          {scheduled(always, "auto", pinned), nil, "pin", refreshed, "ready Refreshed"},
		"Pin":                    {scheduled(always, "pin"), nil, "pin", refreshed, "ready Refreshed"},
		"always pulls":           {scheduled(always, "auto"), nil, "", nextRun, "ready NextRun"},
		"always pulls, Delete":   {scheduled(always, "delete"), nil, "", nextRun, "ready NextRun"},
		"always pulls, Rollout":  {scheduled(always, "rollout"), noDigest, "", nextRun, "ready NextRun"},
		"cached, local":          {scheduled(cached, "auto"), local, "", nextRun, "ready NextRun"},
		"always pulls, local":    {scheduled(always, "auto"), local, "", "skipped AlwaysPulls", "failed AlwaysPulls"},
		"pinned, local":          {scheduled(cached, "auto", pinned), local, "", "skipped PinnedBySexton", "failed PinnedBySexton"},
		"cached, Evict":          {scheduled(cached, "evict"), nil, "", "skipped StrategyNotApplicable", "failed StrategyNotApplicable"},
		"cached, Rollout":        {scheduled(cached, "rollout"), nil, "", "skipped StrategyNotApplicable", "failed StrategyNotApplicable"},
		"cached, with no digest": {scheduled(cached, "pin"), noDigest, "", "skipped DigestUnknown", "failed DigestUnknown"},
		"tracked":                {tracked, nil, "", "skipped GitOpsManaged", "failed GitOpsManaged"},
		"protected":              {protected, nil, "", "skipped Protected", "failed Protected"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.app)
			push := w.push(2, c.edit)
			w.pass(time.Hour)
			w.expect(c.app, c.actions, c.standing)
			w.expectProgress(push, c.progress)
		})
	}
}

func TestACronJobsLostPinIsReportedAndItsFormerImageForgotten(t *testing.T) {
	a := scheduled(cached, "auto")
	w := newWorld(t, a)
	w.push(2, nil)
	w.settle()
	w.expectMessage(a, "the next Job runs "+image)
	container := a.fact.GetWorkload().GetContainers()[0]
	container.Digest, container.PinnedBySexton = digest(1), true
	w.publishApp(a)
	w.pass(time.Hour)
	w.expect(a, "pin", "failed Reverted")

	container.Tag, container.Digest, container.PinnedBySexton = sideImage, "", false
	w.publishApp(a)
	w.settle()
	if tracks := w.caseOf(a).GetRefresh().GetTracks(); len(tracks) != 1 || tracks[0].GetImage() != sideImage {
		t.Errorf("it has the tracks %v", tracks)
	}
}

func TestAChangeWritesNothingToACronJob(t *testing.T) {
	for annotations, notices := range map[string]int{"sexton.dev/reload=true": 0, "sexton.dev/reload=delete": 0, "R/auto=true": 1} {
		a := scheduled(cached, "", func(spec *pb.Workload) { spec.Sources = []string{settings} })
		a.annotations = pairs(annotations)
		w := newWorld(t, a)
		w.edit(w.source(settings, "a", ""), "b")
		w.pass(time.Hour)
		w.expect(a, "", "skipped NextRun")
		if got := w.count(ledger.Unsupported); got != notices || w.count(ledger.NextRun) != 1 {
			t.Errorf("%s: the ledger has %v", annotations, w.ledger)
		}
	}
}

func TestKeelsAnnotationsCountOnCronJobsAndRollouts(t *testing.T) {
	for _, a := range []*app{scheduled(cached, ""), canary(cached, "")} {
		a.annotations = pairs("keel.sh/policy=force keel.sh/match-tag=true")
		w := newWorld(t, a)
		w.push(2, nil)
		w.settle()
		if w.actions() != "pin" {
			t.Errorf("a %s got %q, and is %s", a.kind, w.actions(), w.standing(a))
		}
	}
}
