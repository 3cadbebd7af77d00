package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func annotateTemplate(key, value string) func(*metav1.ObjectMeta, *corev1.PodTemplateSpec) {
	return func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) { template.Annotations[key] = value }
}

func TestOnlyThePushedTagOfOptedInWorkloadsIsWrittenTo(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	name := s.ns + "app"
	ported := "host:5000/" + name
	hub := "docker.io/library/" + name + ":latest"
	sidecar := s.image
	old := ""
	for _, image := range []string{ported, ported + ":other", "host:5001/" + name, "host/" + name, hub} {
		old = s.push(image, "v1")
	}
	matching := s.deployAll(
		rig.App{Name: "ported", Image: ported, Refresh: "auto"},
		rig.App{Name: "short", Image: name, Refresh: "auto"},
		rig.App{Name: "long", Image: "index.docker.io/library/" + name, Edit: annotateTemplate("sexton.dev/refresh", "rollout")},
	)
	addSetup := func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		template.Spec.InitContainers = []corev1.Container{{Name: "setup", Image: ported + ":latest"}}
	}
	initial := s.deploy(rig.App{Name: "init", Image: sidecar, Refresh: "auto", Edit: addSetup})
	decoys := s.deployAll(
		rig.App{Name: "othertag", Image: ported + ":other", Refresh: "auto"},
		rig.App{Name: "otherport", Image: "host:5001/" + name, Refresh: "auto"},
		rig.App{Name: "noport", Image: "host/" + name, Refresh: "auto"},
		rig.App{Name: "userpin", Image: ported + ":latest@" + old, Refresh: "auto"},
		rig.App{Name: "digestonly", Image: ported + "@" + old, Refresh: "pin"},
		rig.App{Name: "unasked", Image: ported},
		rig.App{Name: "nearest", Image: ported, Refresh: "auto", Edit: annotateTemplate("sexton.dev/refresh", "never")},
	)

	s.cli(0, "2 workloads ready … userpin in sandbox: PinnedByUser … unasked in sandbox: NotOptedIn",
		"notify", ported, "--digest", s.push(ported, "v2"), "--wait")
	s.cli(0, "2 workloads ready", "notify", hub, "--digest", s.push(hub, "v2"), "--wait")
	s.expectBuild("v2", matching...)
	s.expectBuild("v1", decoys...)
	if build := s.lab.Node.BuildOf(&s.pods(initial)[0], "setup"); build != "v2" {
		t.Errorf("the init container ran %q", build)
	}
	s.awaitIdle()
	s.expectWrites("patch ported", "patch short", "patch long", "patch init")
}

func TestAMirrorMatchesWithAnAliasAndOnlyThen(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	origin, mirror := "ghcr.io/org/"+s.ns+":dev", "mirror.test/gh/org/"+s.ns+":dev"
	s.push(mirror, "v1")
	s.rule("images: ['ghcr.io/org/*', 'mirror.test/*']")
	web := s.deploy(rig.App{Name: "web", Image: mirror, Policy: cached})
	s.cli(1, "no workload matched", "notify", origin+"@"+s.push(mirror, "v2"), "--wait") // The alias will not revive this push.
	s.rule("images: ['ghcr.io/org/*'], aliases: {mirror.test/gh: ghcr.io}")
	digest := s.push(mirror, "v3")
	s.cli(0, "1 workload ready", "notify", origin+"@"+digest, "--wait")
	s.expectBuild("v3", web)
	s.expectImages("deployment/web", mirror+"@"+digest)
	s.expectWrites("patch web")
}

func TestProtectedAndOwnerlessThingsAreLeftAlone(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/refresh=auto")
	apps := s.deployAll(
		rig.App{Name: "onepod", Replicas: 2},
		rig.App{Name: "paused"},
		rig.App{Name: "workload"},
		rig.App{Name: "template", Edit: annotateTemplate("sexton.dev/protect", "true")},
		rig.App{Name: "typo", Refresh: "yes"},
		rig.App{Name: "bare", Kind: "Pod"},
		rig.App{Name: "mirror", Kind: "Pod", Edit: func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
			meta.Annotations[corev1.MirrorPodAnnotationKey] = "hash"
			template.Spec.NodeName = s.lab.Node.Name
		}},
		rig.App{Name: "some", Refresh: "evict", Replicas: 2},
	)
	s.kubectl("", "create", "job", "job", "--image", s.image)
	s.kubectl("", "wait", "job/job", "--for", "jsonpath={.status.ready}=1")
	s.kubectl("", "annotate", "deployment/workload", "pod/"+s.pods(apps[0])[0].Name, "pod/"+s.pods(apps[7])[0].Name,
		"sexton.dev/protect=true")
	s.kubectl("", "rollout", "pause", "deployment/paused")
	s.kubectl("", "wait", "deployment/paused", "--for", "jsonpath={.status.observedGeneration}=2")

	s.ship("v2", 1, "6 of 6 workloads not refreshed")
	s.expectStory("refresh onepod skipped Protected", "refresh paused skipped DeploymentPaused", "refresh workload skipped Protected",
		"refresh template skipped Protected", "refresh typo skipped InvalidAnnotation", "refresh bare skipped BarePod",
		"refresh mirror skipped Protected", "evict some done ImagePushed", "refresh some skipped Protected")
	s.expectWrites("evict some")

	// A skip does not use the push up.
	s.kubectl("", "annotate", "deployment/workload", "sexton.dev/protect-")
	s.awaitBuild("v2", apps[2])
	s.rule("barePods: true")
	s.awaitStory("refresh bare done PodRemoved")
	s.awaitIdle()
	s.expectWrites("evict some", "patch workload", "evict bare")
}

func TestSystemAndProtectedNamespacesNeedMoreThanAWildcard(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	s.run(s.cluster.Kubeconfig, "--own-namespace", s.ns)
	guarded := newScene(t)
	guarded.kubectl("", "annotate", "namespace", guarded.ns, "sexton.dev/protect=true")
	apps := s.deployAll(rig.App{Name: "own"}, rig.App{Name: s.ns, Namespace: "kube-system"}, rig.App{Name: "web", Namespace: guarded.ns})

	s.namedRule(s.ns, fmt.Sprintf("{images: [%q]}", s.image))
	s.ship("v2", 1, "1 of 1 workload not refreshed … own in sandbox: ProtectedNamespace … "+
		"kube-system/"+s.ns+" in sandbox: ProtectedNamespace")
	s.awaitIdle()
	s.expectBuild("v1", apps...)

	s.namedRule(s.ns, fmt.Sprintf("{images: [%q], namespaces: [kube-system, %s, 't*']}", s.image, guarded.ns))
	s.awaitBuild("v2", apps[1])
	s.awaitIdle()
	s.expectWrites()
	guarded.expectWrites()
}

func TestAPushFromBeforeTheOptInDoesNothing(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	apps := s.deployAll(rig.App{Name: "annotated"}, rig.App{Name: "ruled"}, rig.App{Name: "relented", Refresh: "never"})
	s.ship("v2", 1, "no workload matched … NotOptedIn")
	s.kubectl("", "annotate", "deployment/annotated", "sexton.dev/refresh=auto")
	s.rule("")
	s.kubectl("", "annotate", "deployment/relented", "sexton.dev/refresh-")
	s.eventually(func() error {
		output := s.sexton.Client(t.Context(), "notify", s.image, "--digest", s.push(s.image, "v2"), "--wait")
		if !strings.Contains(output.Stderr, "3 of 3") {
			return fmt.Errorf("not all three are opted in yet: %s", output)
		}
		return nil
	})
	s.restart(s.sexton)
	s.ship("v2", 1, "OptedInAfterPush")
	s.expectWrites()
	s.expectStory()

	s.ship("v2", 0, "3 workloads ready", "--force")
	s.expectBuild("v2", apps...)
}

func TestPodsThatAlreadyRunTheDigestAreNotRestarted(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.deploy(rig.App{Name: "web", Policy: cached, Refresh: "auto"})
	s.ship("v1", 0, "AlreadyCurrent … 1 workload ready")
	s.ship("v1", 0, "accepted … AlreadyCurrent", "--force")
	s.expectWrites()
}
