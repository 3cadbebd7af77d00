package e2e_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// cronJob makes a suspended CronJob that opts in on its job template.
func (s *scene) cronJob(name, pullPolicy string) {
	s.Helper()
	s.create("batch/v1/CronJob", name, "", fmt.Sprintf("spec: {schedule: '@yearly', suspend: true, "+
		"jobTemplate: {metadata: {annotations: {sexton.dev/refresh: auto}}, spec: {template: {metadata: {labels: {app: %s}}, "+
		"spec: {restartPolicy: Never, containers: [{name: app, image: '%s', imagePullPolicy: %s}]}}}}}", name, s.image, pullPolicy))
}

func TestACronJobIsPinnedForItsNextJobAndARunningOneIsLeftAlone(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.cronJob("cached", "IfNotPresent")
	s.cronJob("pulls", "Always")
	s.kubectl("", "create", "job", "before", "--from", "cronjob/cached")
	runs := rig.App{Namespace: s.ns, Name: "cached", Image: s.image}
	s.awaitBuild("v1", runs)
	s.kubectl("", "annotate", "pods", "--all", "sexton.dev/protect=true")
	s.awaitOutput("would lead to: pin", "why", "cronjob/cached", "-n", s.ns)
	s.awaitOutput("NextRun … needs no write", "why", "cj/pulls", "-n", s.ns)

	s.ship("v2", 0, "2 workloads ready")
	digest := s.ship("v3", 0, "the next Job runs … 2 workloads ready")
	s.awaitStory("pin cached done ImagePushed", "refresh cached done Refreshed", "refresh pulls skipped NextRun")
	s.expectWrites("patch cached", "patch cached")
	s.expectBuild("v1", runs)
	if jobs := s.kubectl("", "get", "jobs", "-o", "name"); jobs != "job.batch/before" {
		t.Errorf("there are the Jobs %s", jobs)
	}

	s.kubectl("", "delete", "job", "before")
	s.kubectl("", "create", "job", "after", "--from", "cronjob/cached")
	s.awaitBuild("v3", runs)

	const path = "jsonpath={.spec.jobTemplate.spec.template.spec.containers[0].image}"
	pinned := s.kubectl("", "get", "cronjob/cached", "-o", path)
	s.cli(0, "done", "unpin", "cronjob/cached", "-n", s.ns, "--kubeconfig", s.cluster.Kubeconfig)
	if unpinned := s.kubectl("", "get", "cronjob/cached", "-o", path); pinned != s.image+"@"+digest || unpinned != s.image {
		t.Errorf("its image was %s, and is %s", pinned, unpinned)
	}
}

// It owns its cluster, since it installs a CRD.
func TestARolloutIsPinnedAndThenLeftToItsController(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.awaitIdle()
	s.install(rolloutCRD)
	web := s.canary("web", "IfNotPresent")
	s.awaitOutput("would lead to: pin", "why", "rollout/web", "-n", s.ns)
	s.planOf(0, "Rollout "+s.ns+"/web", "RefreshRule", "{namespaces: ["+s.ns+"]}")

	s.announce("v2", nil)
	web.begin()
	s.awaitOutput("AwaitingPromotion … waits at a pause step of its canary", "why", "rollout/web", "-n", s.ns)
	web.promote()
	s.ship("v2", 0, "1 workload ready")
	s.awaitBuild("v2", web.app())

	s.announce("v3", nil)
	web.begin()
	web.abort()
	s.ship("v3", 1, "Aborted … has been aborted")
	s.awaitStory("refresh web done Refreshed", "refresh web failed Aborted")
	s.expectWrites("patch web", "patch web")

	s.cli(0, "Rollout "+s.ns+"/web … done", "unpin", "--all", "-n", s.ns, "--kubeconfig", s.cluster.Kubeconfig)
	s.expectImages("rollout/web", s.image)
	if env := s.kubectl("", "get", "rollout/web", "-o", "jsonpath={.spec.template.spec.containers[0].env[0].value}"); env != "b" {
		t.Errorf("the patches have left the environment as %q", env)
	}

	s.kubectl("", "delete", "crd", rolloutCRD.Name())
	s.awaitIdle()
}

func TestRolesWithoutCronJobsAndRolloutsServeForAllElse(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.install(rolloutCRD)
	web := s.canary("web", "Always")
	s.cronJob("nightly", "IfNotPresent")
	s.kubectl("", "patch", "cronjob/nightly", "-p", `{"spec": {"jobTemplate": {"metadata": {"annotations": null}}}}`)
	s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/refresh=auto")
	s.run(s.userWith("sexton", "get,list,watch "+readKinds+","+ruleKinds, "list,watch cronjobs", "create,patch events",
		"update "+strings.ReplaceAll(ruleKinds, "rules", "rules/status"),
		"patch deployments,statefulsets,daemonsets", "create pods/eviction", "delete pods"))
	plain := s.deploy(rig.App{Name: "plain", Refresh: "auto"})
	// The Rollout's ReplicaSet is a workload of its own, as it was before Sexton knew the kind.
	s.awaitOutput("would lead to: evict", "why", "pod/"+s.pods(web.app())[0].Name, "-n", s.ns)

	s.ship("v2", 0, "2 workloads ready")
	s.awaitOutput("Forbidden", "why", "cronjob/nightly", "-n", s.ns)
	s.expectBuild("v2", plain, web.app())
	s.expectWrites(append(times(int(cmp.Or(web.app().Replicas, 1)), "evict web"), "patch plain")...)
	s.cli(0, "if cronjobs are to be refreshed, it lacks … if rollouts are to be refreshed, it lacks", "doctor")
}
