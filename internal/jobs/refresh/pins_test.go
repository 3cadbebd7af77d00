package refresh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// setPolicy installs Sexton's admission policy anew, or removes it.
func (w *world) setPolicy(installed bool) {
	w.hasPolicy = installed
	state := proto.CloneOf(w.cluster().State)
	state.Admission = &pb.AdmissionPolicy{Served: kinds.AdmissionPolicy.APIVersion}
	if installed {
		state.Admission.Installed = timestamppb.New(w.now)
	}
	w.tell("cluster", state)
	w.settle()
}

// apply takes the digests off a template and leaves Sexton's annotations, as `helm upgrade` does.
func (w *world) apply(a *app) {
	for _, container := range a.fact.GetWorkload().GetContainers() {
		if container.GetPinnedBySexton() {
			container.LostPin, container.Digest, container.PinnedBySexton = container.GetDigest(), "", false
			a.fact.Generation++
		}
	}
	w.publishApp(a)
}

func (w *world) ship(build int) {
	w.push(build, nil)
	w.pass(time.Minute)
}

func (w *world) expectBuild(a *app, build int) {
	w.t.Helper()
	if len(a.pods) == 0 || slices.ContainsFunc(a.pods, func(pod *pb.Object) bool { return !runs(pod, build) }) {
		w.t.Fatalf("not all pods run build %d after %q: %v", build, w.actions(), a.pods)
	}
}

func (w *world) entriesFor(reason string) (messages []string) {
	for _, entry := range w.ledger {
		if entry.GetReason() == reason {
			messages = append(messages, entry.GetMessage())
		}
	}
	return messages
}

func asVolume(spec *pb.Workload) { spec.Containers[0].Name = kinds.VolumePrefix + "model" }

func TestWhatEachWorkloadGetsWhereTheAdmissionPolicyIsInstalled(t *testing.T) {
	const refreshed = "done Refreshed"
	for i, c := range []struct {
		app               app
		push              func(*pb.Push)
		actions, standing string
		atAdmission       bool
	}{
		{app{annotation: "auto"}, nil, "pin", refreshed, true},
		{app{annotation: "auto", pullPolicy: cached}, nil, "pin", refreshed, true},
		{app{annotation: "auto", pullPolicy: cached, gitOps: "Flux"}, nil, "pin", refreshed, true},
		{app{annotation: "auto", pullPolicy: cached, edit: pinned}, nil, "pin", refreshed, true},
		{app{annotation: "auto", pullPolicy: cached, edit: asVolume}, nil, "pin", refreshed, true},
		{app{annotation: "auto", edit: onDelete}, nil, "pin evict evict", refreshed, true},
		{app{annotation: "auto", edit: noReplicas}, nil, "pin", refreshed, true},
		{app{annotation: "pin", pullPolicy: "Never"}, nil, "pin", refreshed, true},
		{app{annotation: "auto", pullPolicy: "Never"}, nil, "", "skipped PullPolicyKeepsOldImage", false},
		{app{annotation: "rollout"}, nil, "rollout", refreshed, false},
		{app{annotation: "evict"}, nil, "evict evict", refreshed, false},
		{app{annotation: "auto"}, noDigest, "rollout", refreshed, false},
		{app{annotation: "auto", pullPolicy: cached}, local, "rollout", refreshed, false},
		{app{annotation: "auto", kind: kinds.ReplicaSet}, nil, "evict evict", refreshed, false},
		{app{annotation: "auto", injected: true}, nil, "rollout", refreshed, false},

		{app{annotation: "auto", outsideBinding: true}, nil, "rollout", refreshed, false},
		{app{annotation: "auto", outsideBinding: true, edit: onDelete}, nil, "evict evict", refreshed, false},
		{app{annotation: "auto", outsideBinding: true, pullPolicy: cached}, nil, "pin", refreshed, false},
		{app{annotation: "auto", outsideBinding: true, pullPolicy: cached, gitOps: "Flux"}, nil, "", "skipped GitOpsManaged", false},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			a := &c.app
			w := newWorld(t, a)
			w.setPolicy(true)
			w.push(2, c.push)
			w.pass(time.Minute)
			w.expect(a, c.actions, c.standing)
			container := a.fact.GetWorkload().GetContainers()[0]
			if atAdmission := container.GetAdmissionDigest() == digest(2) && container.GetDigest() == ""; atAdmission != c.atAdmission {
				t.Errorf("the template has %v", container)
			}
			if notices := w.entriesFor(ledger.AdmissionNotInForce); (len(notices) == 1) != a.outsideBinding {
				t.Errorf("the notices are %q", notices)
			}
		})
	}
}

func TestAFailedProbeIsRepeatedOnlyWhileThePolicyLoadsOrAfterNews(t *testing.T) {
	a := &app{annotation: "auto", pullPolicy: cached, gitOps: "Argo CD", outsideBinding: true}
	w := newWorld(t, a)
	w.setPolicy(true)
	w.push(2, nil)
	w.pass(5 * time.Second)
	w.expect(a, "", "waiting AdmissionNotInForce")
	w.pass(time.Hour)
	w.expect(a, "", "skipped GitOpsManaged")

	a.outsideBinding = false
	w.pass(time.Hour)
	w.expect(a, "", "skipped GitOpsManaged")
	w.setPolicy(true)
	w.expect(a, "pin", "done Refreshed")

	a.outsideBinding = true
	w.ship(3)
	w.expect(a, "pin", "skipped GitOpsManaged")
	a.outsideBinding = false
	w.ship(4)
	w.expect(a, "pin pin", "done Refreshed")
	w.expectBuild(a, 4)
}

func TestAPinAtAdmissionKeepsAnUnapprovedImageFromNewPods(t *testing.T) {
	a := &app{}
	w := newWorld(t, a)
	w.setRule(`{"mode": "Enforce"}`)
	w.setPolicy(true)
	w.pass(time.Minute)
	w.ship(2)
	w.setRule(`{"mode": "Approve"}`)
	w.ship(3)
	w.remakePods(a)
	w.expect(a, "pin", "held AwaitingApproval")
	w.expectBuild(a, 2)

	if objection := policy.ObjectToReplacing(a.pods[0], policy.HeldImages(w.caseOf(a))); objection != nil {
		t.Errorf("another job may not replace a pinned pod: %+v", objection)
	}
	w.setPolicy(false)
	if policy.ObjectToReplacing(a.pods[0], policy.HeldImages(w.caseOf(a))) == nil {
		t.Error("another job may replace the pod, although nothing would pin the next")
	}
}

func TestAPolicyThatIsRemovedIsReportedAndItsPinDoesNotOutliveTheNextPush(t *testing.T) {
	a := &app{annotation: "auto"}
	w := newWorld(t, a)
	w.setPolicy(true)
	w.ship(2)
	w.setPolicy(false)
	if notices := w.entriesFor(ledger.AdmissionNotInForce); len(notices) != 1 || !strings.Contains(notices[0], "not installed") {
		t.Errorf("the notices are %q", notices)
	}
	w.ship(3)
	w.setPolicy(true)
	w.remakePods(a)
	w.expect(a, "pin rollout", "done Refreshed")
	w.expectBuild(a, 3)
}

func TestAnImageVolumeIsRefreshedThoughNoNodeTellsItsDigest(t *testing.T) {
	for _, c := range []struct{ pullPolicy, strategy, actions, standing string }{
		{always, "auto", "rollout", "done Refreshed"},
		{cached, "auto", "pin", "done Refreshed"},
		{cached, "rollout", "rollout", "failed StillStale"},
	} {
		a := &app{annotation: c.strategy, pullPolicy: c.pullPolicy, edit: asVolume}
		w := newWorld(t, a)
		w.setPaused(true)
		w.ship(2)
		if c.pullPolicy == cached { // These pods are newer than the push, and have the node's old copy all the same.
			w.remakePods(a)
		}
		w.setPaused(false)
		w.pass(time.Minute)
		w.expect(a, c.actions, c.standing)
	}
}

func TestAPinIsPutBackUntilItIsFoughtOver(t *testing.T) {
	for _, c := range []struct {
		gitOps   string
		interval time.Duration
		repins   int
		standing string
	}{
		{"", time.Second, 5, "failed Reverted"},
		{"", 10 * time.Minute, 5, "failed Reverted"},
		{"", 2 * time.Hour, 12, "done Refreshed"},
		{"Flux", 2 * time.Hour, 5, "failed Reverted"},
	} {
		a := &app{annotation: "pin", pullPolicy: cached, gitOps: c.gitOps, kind: kinds.Deployment}
		w := newWorld(t, a)
		w.ship(2)
		for range 12 {
			w.apply(a)
			w.pass(c.interval)
		}
		w.expect(a, "pin"+strings.Repeat(" repin", c.repins), c.standing)

		w.effects = nil
		w.ship(3)
		w.apply(a)
		w.pass(time.Minute)
		w.expect(a, "pin repin", "done Refreshed")
		w.expectBuild(a, 3)
	}
}

func TestWhichLostPinsArePutBack(t *testing.T) {
	const closed = `"window": {"cron": "0 0 1 7 *", "duration": "1h"}`
	for name, c := range map[string]struct {
		before    func(*world, *app)
		after     func(*world, *app)
		isPutBack bool
	}{
		"a later push awaits approval": {before: func(w *world, _ *app) { w.setRule(`{"mode": "Approve"}`); w.ship(3) }, isPutBack: true},
		"the window is closed":         {before: func(w *world, _ *app) { w.setRule(`{` + closed + `}`) }, isPutBack: true},
		"it is paused":                 {before: func(w *world, _ *app) { w.setPaused(true) }},
		"the rule is in DryRun":        {before: func(w *world, _ *app) { w.setRule(`{"mode": "DryRun"}`) }},
		"it is protected":              {before: func(_ *world, a *app) { a.fact.Annotations[annotation.Protect] = "true" }},
		"it has opted out":             {before: func(_ *world, a *app) { a.fact.Annotations[annotation.Refresh] = "never" }},
		"it now evicts":                {before: func(_ *world, a *app) { a.fact.Annotations[annotation.Refresh] = "evict" }},
		"it was paused": {
			before:    func(w *world, _ *app) { w.setPaused(true) },
			after:     func(w *world, _ *app) { w.setPaused(false) },
			isPutBack: true,
		},
		"it was paused until the window closed": {
			before: func(w *world, _ *app) { w.setRule(`{` + closed + `}`); w.setPaused(true) },
			after:  func(w *world, _ *app) { w.setPaused(false) },
		},
		"a pod fails on it": {before: func(w *world, a *app) {
			a.pods[0].GetPod().Trouble = "CrashLoopBackOff"
			w.publish(a.pods[0])
		}},
	} {
		t.Run(name, func(t *testing.T) {
			a := &app{annotation: "auto", pullPolicy: cached}
			w := newWorld(t, a)
			w.ship(2)
			c.before(w, a)
			w.settle()
			w.apply(a)
			w.pass(time.Minute)
			if c.after != nil {
				c.after(w, a)
			}
			w.pass(time.Hour)
			if isPutBack := w.actions() == "pin repin"; isPutBack != c.isPutBack {
				t.Fatalf("the actions are %q", w.actions())
			}
			if c.isPutBack {
				w.expectBuild(a, 2)
			}
		})
	}
}

func TestAnApplyIsTheWayOutOfAPinThatStalled(t *testing.T) {
	a := &app{annotation: "auto", pullPolicy: cached, kind: kinds.Deployment}
	w := newWorld(t, a)
	w.push(brokenBuild, nil)
	w.pass(time.Hour)
	w.apply(a)
	w.pass(time.Hour)
	w.expect(a, "pin", "failed Stalled")
	w.expectBuild(a, 1)
}

func TestARecordThatWasLeftBehindBringsNoOldBuildBack(t *testing.T) {
	a := &app{annotation: "auto", edit: func(spec *pb.Workload) { spec.Containers[0].LostPin = digest(7) }}
	w := newWorld(t, a)
	w.pass(time.Hour)
	w.ship(2)
	w.expect(a, "rollout", "done Refreshed")
}

func TestSextonGivesUpImagesThatItWasLeftOwningEvenWithoutAnOptIn(t *testing.T) {
	a := &app{}
	w := newWorld(t, a)
	w.setPaused(true)
	a.fact.GetWorkload().ImagesOwned = timestamppb.New(w.now)
	w.publishApp(a)
	w.pass(time.Hour)
	w.expect(a, "", "")
	w.setPaused(false)
	w.pass(time.Hour)
	w.expect(a, "disown", "")
	for decided := range w.cluster().Cases() {
		t.Errorf("a case is left: %v", decided)
	}
}

// moveAtRandom has a controller, the planner or the workers take a step, or lets the planner hear of one.
func (w *world) moveAtRandom(t *rapid.T, a *app) {
	switch rapid.IntRange(1, 9).Draw(t, "move") {
	case 1, 2:
		w.control(a)
	case 3, 4:
		w.plan()
	case 5:
		for _, command := range slices.Clone(w.queue) {
			w.work(command, rapid.Bool().Draw(t, "crash"))
		}
	default:
		w.deliver(rapid.SampledFrom([]string{"gateway", "workers", a.kind, kinds.ReplicaSet, kinds.Pod}).Draw(t, "source"))
	}
}

// Applies come at any moment of a rollout, and the planner learns of them, of pods and of outcomes in any order.
func TestAFewAppliesNeverCostAPush(t *testing.T) {
	const applies = 4
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{kinds.Deployment, kinds.StatefulSet}).Draw(t, "kind")
		a := &app{annotation: "auto", pullPolicy: cached, kind: kind}
		w := newWorld(t, a)
		w.setPolicy(rapid.Bool().Draw(t, "at admission"))
		w.push(2, nil)
		for range applies {
			for range rapid.IntRange(0, 60).Draw(t, "moves") {
				w.moveAtRandom(t, a)
			}
			w.apply(a)
		}
		w.pass(time.Hour)
		w.expectBuild(a, 2)
		if w.standing(a) != "done Refreshed" || strings.Count(w.actions(), "repin") > applies {
			t.Fatalf("it stands at %q after %q", w.standing(a), w.actions())
		}
	})
}

func TestACronJobsPinIsPutBackAndMovesToAdmission(t *testing.T) {
	a := scheduled(cached, "auto")
	w := newWorld(t, a)
	w.ship(2)
	w.apply(a)
	w.pass(time.Minute)
	w.expect(a, "pin repin", "done Refreshed")
	w.setPolicy(true)
	w.ship(3)
	w.expect(a, "pin repin pin", "done Refreshed")
	if container := a.fact.GetWorkload().GetContainers()[0]; container.GetAdmissionDigest() != digest(3) || container.GetDigest() != "" {
		t.Errorf("the template has %v", container)
	}
}

func TestTheDoctorAsksForPinsAndPullSecretsOnlyWhereAnImageIsFollowed(t *testing.T) {
	for _, c := range []struct {
		app        *app
		namespaces int
	}{{reader("sexton.dev/reload=true"), 0}, {&app{annotation: "auto"}, 1}} {
		w := newWorld(t, c.app)
		cluster := rights.NewCluster("local", nil)
		if w.caseOf(c.app) == nil {
			t.Fatal("the workload has no case")
		}
		refresh.Job().Diagnosis.Survey(cluster, w.caseOf(c.app))
		if len(cluster.FollowingImages) != c.namespaces {
			t.Errorf("with %v, images are followed in %q", c.app.annotations, cluster.FollowingImages)
		}
	}
}
