package e2e_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const cached = corev1.PullIfNotPresent

func (s *scene) templateImages(workload string) string {
	s.Helper()
	return s.kubectl("", "get", workload, "-o",
		"jsonpath={.spec.template.spec.initContainers[*].image} {.spec.template.spec.containers[*].image}")
}

func (s *scene) expectImages(workload string, want ...string) {
	s.Helper()
	if got := s.templateImages(workload); got != strings.Join(want, " ") {
		s.Fatalf("%s has images %q, want %q", workload, got, want)
	}
}

func TestAutoRollsWhatAlwaysPullsAndEvictsWhatCannotRoll(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/refresh=auto")
	apps := s.deployAll(
		rig.App{Name: "deploy", Replicas: 2},
		rig.App{Name: "sts", Kind: "StatefulSet", Replicas: 2},
		rig.App{Name: "ds", Kind: "DaemonSet"},
		rig.App{Name: "ondelete", Kind: "StatefulSet", Replicas: 2, OnDelete: true},
		rig.App{Name: "rs", Kind: "ReplicaSet", Replicas: 2},
		rig.App{Name: "rc", Kind: "ReplicationController"},
	)
	s.ship("v2", 0, "6 workloads ready")
	s.expectBuild("v2", apps...)
	s.expectWrites("patch deploy", "patch sts", "patch ds", "evict ondelete", "evict ondelete", "evict rs", "evict rs", "evict rc")
	s.expectImages("deployment/deploy", s.image)
	s.awaitStory("rollout deploy done ImagePushed", "refresh deploy done Refreshed",
		"evict rc done ImagePushed", "refresh rc done Refreshed")
}

func TestAutoPinsWhatKeepsItsOldImageThroughPushesAndRollbacks(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	apps := s.deployAll(
		rig.App{Name: "deploy", Policy: cached, Refresh: "auto", Replicas: 2},
		rig.App{Name: "sts", Kind: "StatefulSet", Policy: cached, Refresh: "AUTO"},
		rig.App{Name: "ondelete", Kind: "StatefulSet", Policy: cached, Refresh: "Auto", OnDelete: true},
	)
	for _, build := range []string{"v2", "v3", "v2"} {
		digest := s.ship(build, 0, "3 workloads ready")
		s.expectBuild(build, apps...)
		s.expectImages("deployment/deploy", s.image+"@"+digest)
	}

	// Sexton reports a rollback by hand and does not fight it. The pin that comes back is still its own.
	s.kubectl("", "rollout", "undo", "deployment/deploy")
	s.awaitBuild("v3", apps[0])
	s.awaitStory("refresh deploy failed Reverted")
	s.ship("v2", 1, "already known … Reverted")
	s.ship("v4", 0, "3 workloads ready")
	s.expectBuild("v4", apps...)
	s.expectWrites(slices.Concat(
		times(4, "patch deploy"), times(4, "patch sts"), times(4, "patch ondelete"), times(4, "evict ondelete"))...)
}

func TestPinKeepsTheUsersSpellingAndOrderAndUnpinRestoresThem(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	other := s.newImage("other")
	s.image = s.ns + "app" // This name has no registry, path or tag.
	theirs := s.image + ":latest@" + s.push(s.image, "v1")
	web := s.deploy(rig.App{Name: "web", Refresh: "pin", Edit: func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		template.Spec.InitContainers = []corev1.Container{
			{Name: "z", Image: other}, {Name: "m", Image: "library/" + s.image}, {Name: "a", Image: theirs}, {Name: "k", Image: s.image},
		}
	}})
	digest := s.ship("v2", 0, "docker.io/library/"+s.image+":latest: 1 workload ready")
	pinned := s.image + ":latest@" + digest
	s.expectImages("deployment/web", other, "library/"+pinned, theirs, pinned, pinned)
	s.must(web.CheckNotOwned(t.Context(), s.cluster.Client))

	s.sexton.Kill() // The unpin command needs only a kubeconfig.
	unpin := func(status int, want string, args ...string) {
		t.Helper()
		args = append([]string{"unpin", "--kubeconfig", s.cluster.Kubeconfig, "-n", s.ns}, args...)
		s.expect(s.lab.Binary.Run(t.Context(), nil, args...), status, want)
	}
	unpin(0, "dryRun", "--all", "--dry-run")
	s.kubectl("", "annotate", "deployment/web", "sexton.dev/protect=true")
	unpin(1, "sexton.dev/protect … still pinned", "deploy/web")
	s.expectImages("deployment/web", other, "library/"+pinned, theirs, pinned, pinned)
	s.kubectl("", "annotate", "deployment/web", "sexton.dev/protect-")
	unpin(0, "unpinned", "Deployment/web")
	s.expectImages("deployment/web", other, "library/"+s.image, theirs, s.image, s.image)
	s.must(web.CheckNotOwned(t.Context(), s.cluster.Client))
	unpin(0, "Nothing is pinned", "--all")
	unpin(1, "there is no Deployment", "deploy/typo")
	unpin(2, "is not deployment/NAME", "pod/web")
}

func TestPinsFollowAPushWithNoPodsAndAreNeverMerelyRolled(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Policy: cached, Refresh: "auto"})
	s.ship("v2", 0, "Refreshed")
	s.cli(0, "1 workload ready", "notify", s.image, "--wait") // The registry says that it is the same push.
	s.cli(1, "PinnedBySexton", "notify", s.image, "--local", "--wait")
	s.kubectl("", "scale", "deployment/web", "--replicas", "0")
	s.kubectl("", "wait", "--for", "delete", "pod", "-l", "app=web")
	s.expectImages("deployment/web", s.image+"@"+s.ship("v3", 0, "1 workload ready"))
	s.kubectl("", "scale", "deployment/web", "--replicas", "1")
	s.awaitBuild("v3", web)
	s.expectWrites("patch web", "patch web")
}

func TestAutoSkipsWhatItCannotPin(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("debounce: 10ms")
	s.deployAll(
		rig.App{Name: "argo", Policy: cached, Edit: func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
			meta.Annotations["argocd.argoproj.io/tracking-id"] = "shop:apps/Deployment:" + s.ns + "/argo"
		}},
		rig.App{Name: "flux", Policy: cached, Edit: func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
			meta.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"}
		}},
		rig.App{Name: "rs", Kind: "ReplicaSet", Policy: cached},
	)
	s.ship("v2", 1, "3 of 3 workloads not refreshed")
	s.expectStory("refresh argo skipped GitOpsManaged", "refresh flux skipped GitOpsManaged", "refresh rs skipped PullPolicyKeepsOldImage")
	s.expectWrites()
}

func TestDeleteRemovesAllPodsAtOnceWhateverTheBudget(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Replicas: 3, Refresh: "delete"})
	s.budget(web)
	s.rule("timeout: 1s")
	// None of the replacements gets ready, so all three can only go if none waits for another.
	s.ship("broken", 1, "Stalled")
	s.expectWrites(times(3, "delete web")...)
	s.rule("timeout: 10m")
	s.ship("v2", 0, "Refreshed")
	s.expectBuild("v2", web)
}

func TestARestartThatKeepsTheOldImageIsStillStaleAndNotRepeated(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	apps := s.deployAll(
		rig.App{Name: "roll", Policy: cached, Refresh: "rollout"},
		rig.App{Name: "evict", Policy: cached, Refresh: "evict", Replicas: 3},
	)
	s.ship("v2", 1, "StillStale")
	s.awaitIdle()
	s.awaitBuild("v1", apps...)
	s.expectWrites("patch roll", "evict evict")
	s.awaitStory("refresh roll failed StillStale", "refresh evict failed StillStale")
}

func TestALocalPushRestartsWithoutPinningAndSkipsWhatAlwaysPulls(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	preset := s.cli(0, "kind: RefreshRule", "preset", "freshpod").Stdout
	forScene := strings.NewReplacer(`namespaces: ["*"]`, "namespaces: ["+s.ns+"]", "name: freshpod", "name: "+s.ns)
	s.kubectl(forScene.Replace(preset), "apply", "-f", "-")
	defer s.kubectl("", "delete", "refreshrule", s.ns)
	apps := s.deployAll(rig.App{Name: "cached", Policy: cached, Replicas: 2}, rig.App{Name: "always"})
	for _, build := range []string{"v2", "v3"} {
		s.must(s.lab.Node.Load(s.image, sandbox.Build{Name: build}))
		s.cli(1, "AlwaysPulls … Refreshed", "notify", s.image, "--local", "--wait")
		s.expectBuild(build, apps[0])
	}
	s.expectImages("deployment/cached", s.image)
	s.expectWrites("patch cached", "patch cached")
}

func TestPushesWithoutADigestAreDebouncedIntoOneRollout(t *testing.T) {
	sharesCluster(t)
	s := running(t, "--registry-lookups=false")
	s.rule("debounce: 1h")
	web := s.deploy(rig.App{Name: "web"})
	s.push(s.image, "v2")
	s.cli(0, "accepted", "notify", s.image)
	s.cli(0, "accepted", "notify", s.image)
	s.awaitOutput("Debounce", "queue")
	s.expectWrites()
	s.rule("debounce: 10ms")
	s.awaitStory("refresh web done Refreshed")
	s.expectBuild("v2", web)
	s.expectWrites("patch web")
}

func TestTwoImagesOfOneWorkloadShareARollout(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	migrate := s.newImage("migrate")
	addMigrate := func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		template.Spec.InitContainers = []corev1.Container{{Name: "migrate", Image: migrate, ImagePullPolicy: cached}}
	}
	web := s.deploy(rig.App{Name: "web", Policy: cached, Refresh: "auto", Edit: addMigrate})
	pins := []string{migrate + "@" + s.push(migrate, "m2"), s.image + "@" + s.push(s.image, "v2")}
	s.cli(0, "Paused", "pause")
	s.cli(0, "accepted", append([]string{"notify"}, pins...)...)
	s.cli(0, "Resumed", "resume")
	s.awaitStory("refresh web done Refreshed")
	s.cli(0, "migrate:dev: 1 workload ready … web:dev: 1 workload ready", append([]string{"notify", "--wait"}, pins...)...)
	s.expectImages("deployment/web", pins...)
	s.expectBuild("v2", web)
	s.expectWrites("patch web")
}

func TestANewerPushFreesAStatefulSetThatABadOneLeftStuck(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("timeout: 1s")
	db := s.deploy(rig.App{Name: "db", Kind: "StatefulSet", Policy: cached, Replicas: 2})
	s.ship("broken", 1, "Stalled")
	s.kubectl("", "wait", "pod/db-1", "--for", "create")
	s.rule("timeout: 10m")
	s.ship("v2", 0, "Refreshed")
	s.expectBuild("v2", db)
}
