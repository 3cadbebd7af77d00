package refresh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// waitScene is a cluster that is shown fact by fact. Its workloads are not opted in, and have no controller.
type waitScene struct{ *world }

// containersOf makes a container of each image, as a watcher would. An image without a host is of registry.test.
func containersOf(images ...string) (containers []*pb.Container) {
	for i, spelled := range images {
		if !strings.Contains(spelled, "/") {
			spelled = "registry.test/" + spelled
		}
		name, _ := imagename.Parse(spelled)
		containers = append(containers, &pb.Container{
			Name: fmt.Sprint("c", i), Image: spelled, Tag: name.Tag, Digest: name.Digest, PullPolicy: cached,
		})
	}
	return containers
}

// workload adds a workload that wants some pods of these images.
func (s waitScene) workload(kind string, replicas int32, images ...string) *pb.Object {
	row := kinds.Workloads.Called(kind)
	fact := s.newObject(row.APIVersion, row.Name, "web")
	fact.Generation = 2
	spec := &pb.Workload{Containers: containersOf(images...), Replicas: replicas, ObservedGeneration: 2}
	fact.Detail = &pb.Object_Workload{Workload: spec}
	return s.show(fact)
}

// pod adds a ready pod whose containers report build 1. The owner may be nil.
func (s waitScene) pod(owner *pb.Object, images ...string) *pb.Object {
	fact := s.newObject("v1", kinds.Pod, "pod")
	fact.Controller, fact.ReadySince, fact.Labels = owner.GetRef(), timestamppb.New(s.now), owner.GetLabels()
	fact.Detail = &pb.Object_Pod{Pod: &pb.Pod{Containers: containersOf(images...), Ready: true}}
	for _, c := range fact.GetPod().GetContainers() {
		c.ImageId = "registry.test/web@" + digest(1)
	}
	return s.show(fact)
}

// show publishes a fact as it is when the scene is asked, so that a test can edit it until then.
func (s waitScene) show(fact *pb.Object) *pb.Object {
	s.news[kinds.Pod] = append(s.news[kinds.Pod], fact)
	return fact
}

// set adds a StatefulSet that wants a pod for each of some images, and has those.
func (s waitScene) set(template string, pods ...string) (spec *pb.Workload, last *pb.Object) {
	owner := s.workload(kinds.StatefulSet, int32(len(pods)), template)
	for _, image := range pods {
		last = s.pod(owner, image)
	}
	return owner.GetWorkload(), last
}

func (s waitScene) customOwner() *pb.Object { return s.newObject("example.com/v1", "Pool", "web") }

// rollout adds an Argo Rollout on web:1.5, with a ready pod of the revisions "old" and "new".
func (s waitScene) rollout(stage pb.ControllerStatus_Stage, revision, stable string) *pb.Object {
	owner := s.workload(argoRollout, 1, "web:1.5")
	owner.GetWorkload().Status = &pb.ControllerStatus{Stage: stage, Detail: "says so", Revision: revision, StableRevision: stable}
	for name, image := range map[string]string{"old": "web:1.4", "new": "web:1.5"} {
		between := s.workload(kinds.ReplicaSet, 1, image)
		between.Controller, between.Labels = owner.GetRef(), map[string]string{"rollouts-pod-template-hash": name}
		s.pod(between, image)
	}
	return owner
}

// readiness returns what `sexton wait` is told of each workload, as "state reason: message".
func (w *world) readiness(spelled string) string {
	name, _ := imagename.Parse(spelled)
	var lines []string
	for _, progress := range refresh.Readiness(w.cluster(), name, func(namespace string) bool { return namespace == "shop" }) {
		lines = append(lines, progress.GetState()+" "+progress.GetReason()+": "+progress.GetMessage())
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// expectReadiness takes the beginning of the one line that is wanted and, after " … ", a later part of it.
func (w *world) expectReadiness(spelled, want string) {
	w.t.Helper()
	w.settle()
	got := w.readiness(spelled)
	beginning, part, _ := strings.Cut(want, " … ")
	isOneLine := !strings.Contains(got, "\n") && (got == "") == (want == "")
	if !isOneLine || !strings.HasPrefix(got, beginning) || !strings.Contains(got, part) {
		w.t.Errorf("a wait for %s is told %q, want %q", spelled, got, want)
	}
}

type waitCase struct {
	want  string
	build func(waitScene)
}

func runWaitCases(t *testing.T, awaited string, cases map[string]waitCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := waitScene{newWorld(t)}
			c.build(s)
			s.expectReadiness(awaited, c.want)
		})
	}
}

func TestAWaitGoesByTheTemplateTheControllerAndThePods(t *testing.T) {
	const old, awaited = "web:1.4", "web:1.5"
	runWaitCases(t, "registry.test/web:1.5", map[string]waitCase{
		"ready":               {"ready … 2 of 2 pods are ready on web:1.5", func(s waitScene) { s.set(awaited, awaited, awaited) }},
		"not changed yet":     {"pending … its template has web:1.4", func(s waitScene) { s.set(old, old) }},
		"changed back":        {"pending … its template has web:1.4", func(s waitScene) { s.set(old, awaited) }},
		"an old pod is left":  {"pending … pod pod has web:1.4", func(s waitScene) { s.set(awaited, awaited, old) }},
		"of another image":    {"pending … pod pod has api:1.5", func(s waitScene) { s.set(awaited, "api:1.5") }},
		"moved to a mirror":   {"ready", func(s waitScene) { s.set(awaited, "mirror.test/shop/web:1.5") }},
		"another repository":  {"", func(s waitScene) { s.set("web-api:1.5", "web-api:1.5") }},
		"another host's name": {"ready", func(s waitScene) { s.set("registry.test:443/web:1.5", "registry.test:443/web:1.5") }},
		"another namespace":   {"", func(s waitScene) { s.workload(kinds.StatefulSet, 1, old).Ref.Namespace = "bank" }},
		"being deleted":       {"", func(s waitScene) { s.workload(kinds.StatefulSet, 1, old).Deleting = true }},
		"no pod yet":          {"pending … 0 of 1 pods", func(s waitScene) { s.workload(kinds.Deployment, 1, awaited) }},
		"an alias": {"pending … has shop-web:1.4", func(s waitScene) {
			s.setRule(`{"aliases": {"mirror.test/shop-web": "registry.test/web"}}`)
			s.set("mirror.test/shop-web:1.4", "mirror.test/shop-web:1.4")
		}},
		"not observed": {"pending … yet to see its last edit", func(s waitScene) {
			spec, _ := s.set(awaited, awaited)
			spec.ObservedGeneration = 1
		}},
		"an old pod is surplus": {"pending … 1 of 1 pods are ready on web:1.5; pod pod has web:1.4", func(s waitScene) {
			spec, _ := s.set(awaited, awaited, old)
			spec.Replicas = 1
		}},
		"an old pod is terminating": {"ready", func(s waitScene) {
			spec, pod := s.set(awaited, awaited, old)
			spec.Replicas, pod.Deleting = 1, true
		}},
		"OnDelete": {"pending … only once it is deleted", func(s waitScene) {
			spec, _ := s.set(awaited, old)
			spec.OnDelete = true
		}},
		"minReadySeconds": {"pending … minReadySeconds", func(s waitScene) {
			spec, _ := s.set(awaited, awaited)
			spec.MinReadySeconds = 30
		}},
		"broken": {"pending … is not ready (ErrImagePull)", func(s waitScene) {
			_, pod := s.set(awaited, old, awaited)
			pod.GetPod().Ready, pod.GetPod().Trouble = false, "ErrImagePull"
		}},
		"admission took the tag off": {"pending … give the digest", func(s waitScene) { s.set(awaited, "web@"+digest(1)) }},
		"its kind is being listed": {"pending … yet to list", func(s waitScene) {
			s.set(awaited, awaited)
			s.setKindState(kinds.StatefulSet, &pb.KindState{})
		}},
	})
}

func TestAWaitForEachSortOfWorkload(t *testing.T) {
	const old, awaited = "web:1.4", "web:1.5"
	both := func(images ...string) func(waitScene) {
		return func(s waitScene) { s.pod(s.workload(kinds.StatefulSet, 1, images...), images...) }
	}
	runWaitCases(t, "registry.test/web:1.5", map[string]waitCase{
		"scaled to zero":           {"ready … 0 of 0", func(s waitScene) { s.set(awaited) }},
		"scaled to zero, and old":  {"ignored NoPods … has web:1.4", func(s waitScene) { s.set(old) }},
		"a CronJob":                {"ready … the next Job runs web:1.5", func(s waitScene) { s.workload(cronJob, 0, awaited) }},
		"an old CronJob":           {"pending … has web:1.4", func(s waitScene) { s.workload(cronJob, 0, old) }},
		"a bare pod":               {"ignored BarePod", func(s waitScene) { s.pod(nil, old) }},
		"a Job's pod":              {"", func(s waitScene) { s.pod(s.customOwner(), old).GetPod().RunsToCompletion = true }},
		"a custom owner":           {"ready … 1 of 1", func(s waitScene) { s.pod(s.customOwner(), awaited) }},
		"an old custom owner":      {"pending … pod pod has web:1.4", func(s waitScene) { s.pod(s.customOwner(), old) }},
		"an injected container":    {"pending", func(s waitScene) { s.pod(s.workload(kinds.DaemonSet, 1, "api:1"), "api:1", old) }},
		"beside another variant":   {"ready", both(awaited, "web:1.4-nginx")},
		"beside a lower version":   {"pending … web:1.4 in container c1", both(awaited, old)},
		"neither variant has it":   {"pending", both(old, "web:1.5-nginx")},
		"a Rollout at a step":      {"pending … says so", func(s waitScene) { s.rollout(pb.ControllerStatus_STAGE_WAITING, "new", "old") }},
		"a promoted Rollout":       {"ready … 1 of 1", func(s waitScene) { s.rollout(healthy, "new", "new") }},
		"an aborted Rollout":       {"failed Aborted", func(s waitScene) { s.rollout(aborted, "new", "old") }},
		"a degraded Rollout":       {"failed Degraded", func(s waitScene) { s.rollout(degraded, "new", "old") }},
		"an earlier abort":         {"pending", func(s waitScene) { s.rollout(aborted, "old", "older") }},
		"an earlier healthy state": {"pending … has web:1.4", func(s waitScene) { s.rollout(healthy, "old", "old") }},
		"a Rollout with a workloadRef": {"failed Aborted", func(s waitScene) {
			s.workload(kinds.Deployment, 0, awaited)
			spec := s.rollout(aborted, "new", "old").GetWorkload()
			spec.Containers, spec.Status.TemplateKind, spec.Status.TemplateName = nil, kinds.Deployment, "web"
		}},
		"a custom owner between pods": {"pending … is terminating", func(s waitScene) {
			owner := s.customOwner()
			s.pod(owner, awaited)
			s.pod(owner, old).Deleting = true
		}},
	})
}

func TestAWaitWithADigestNeedsThePodsToRunIt(t *testing.T) {
	const tag = "web:dev"
	pinnedTo := func(build int) string { return tag + "@" + digest(build) }
	runWaitCases(t, image+"@"+digest(2), map[string]waitCase{
		"another build":         {"pending … pod pod has sha256:", func(s waitScene) { s.set(tag, tag) }},
		"pinned to it":          {"ready", func(s waitScene) { s.set(pinnedTo(2), pinnedTo(2)) }},
		"pinned to another":     {"pending … its template has web:dev@", func(s waitScene) { s.set(pinnedTo(1), pinnedTo(1)) }},
		"in the tag's place":    {"ready", func(s waitScene) { s.set(tag, "web@"+digest(2)) }},
		"a CronJob's other pin": {"pending", func(s waitScene) { s.workload(cronJob, 0, pinnedTo(1)) }},
		"reported": {"ready", func(s waitScene) {
			_, pod := s.set(tag, tag)
			pod.GetPod().Containers[0].ImageId = "registry.test/web@" + digest(2)
		}},
		"not reported": {"pending … an unknown image", func(s waitScene) {
			_, pod := s.set(tag, tag)
			pod.GetPod().Containers[0].ImageId = ""
		}},
		"not pulled": {"pending … ErrImagePull", func(s waitScene) {
			_, pod := s.set(tag, tag)
			pod.GetPod().Containers[0].ImageId, pod.GetPod().Ready, pod.GetPod().Trouble = "", false, "ErrImagePull"
		}},
		"a platform of it": {"ready", func(s waitScene) {
			s.set(tag, tag)
			s.tell("gateway", &pb.Tag{Image: image, LookUp: &pb.LookUp{Digest: digest(2), Children: []string{digest(1)}}})
		}},
	})
}

func TestAWaitHeedsSextonsOwnVerdictOnTheTag(t *testing.T) {
	w := newWorld(t, &app{annotation: "auto"})
	w.setPaused(true)
	w.push(2, nil)
	w.expectReadiness(image, "pending Paused")
	w.expectReadiness(image+"@"+digest(2), "pending Paused")
	w.expectReadiness(image+"@"+digest(1), "ready")

	w.setPaused(false)
	w.expectReadiness(image, "ready")
	w.expectReadiness(image+"@"+digest(2), "ready")

	w.push(brokenBuild, nil)
	w.expectReadiness(image, "pending AwaitingReady … is not ready")
	w.pass(time.Hour)
	w.expectReadiness(image, "failed Stalled")
	w.expectReadiness(image+"@"+digest(brokenBuild), "failed Stalled")
	w.expectReadiness(image+"@"+digest(3), "pending")

	w.push(3, nil)
	w.pass(time.Minute)
	w.expectReadiness(image, "ready")
}

func TestAWaitFailsForPodsThatAreReadyWithoutThePushOfTheirTag(t *testing.T) {
	a := &app{annotation: "rollout", pullPolicy: cached}
	w := newWorld(t, a)
	w.push(2, nil)
	w.expectReadiness(image, "failed StillStale")
	w.expectReadiness(image+"@"+digest(1), "ready")
}

func TestAWaitIsPendingWhileAPushOfItsTagIsLookedUp(t *testing.T) {
	w := newWorld(t, &app{annotation: "auto"})
	w.agenda.View.LookUps = true
	w.push(2, noDigest)
	w.deliverAll()
	w.plan()
	if got := w.readiness(image); !strings.HasPrefix(got, "pending Queued") {
		t.Errorf("a wait is told %q", got)
	}
}

func TestAWaitFindsATemplateThatNamesOnlyADigest(t *testing.T) {
	s := waitScene{newWorld(t)}
	s.set("web@"+digest(1), "web@"+digest(1))
	s.expectReadiness(image, "ignored PinnedByUser")
	s.expectReadiness(image+"@"+digest(1), "ready")
	s.expectReadiness(image+"@"+digest(2), "pending … its template has sha256:")
}
