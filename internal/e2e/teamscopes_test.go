package e2e_test

import (
	"os"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// It owns its cluster, since every other Sexton would restore the pause that rule status mirrors.
func TestAPauseForANamespaceHoldsNoOtherAndOutlastsTheLossOfTheBus(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	data := t.TempDir()
	s.sexton = s.launch(nil, "run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", data)
	s.namedRule(s.ns, "{namespaces: ['"+s.ns+"*']}")
	apps := s.deployAll(rig.App{Name: "paused"}, rig.App{Name: "other", Namespace: s.neighbour("b")})

	s.cli(2, "-n: each namespace must be", "pause", "-n", "")
	s.cli(0, "Paused: namespace "+s.ns+".", "pause", "-n", s.ns)
	s.awaitRuleStatus(s.ns, conditions+" {.status.pauses}{.status.namespacePauses[0].namespaces[0]}", "Held=False/NotHeld "+s.ns)
	s.sexton.Kill()
	s.must(os.RemoveAll(data))
	s.restart(s.sexton)
	s.cli(0, "Paused: namespace "+s.ns+".", "status")
	s.ship("v2", 1, "1 of 2 workloads not refreshed … `sexton resume --exact -n "+s.ns+"`")
	s.cli(0, "There is no pause of namespace "+s.ns+"-b … Still paused", "resume", "-n", s.ns+"-b")
	s.expectBuild("v1", apps[0])
	s.cli(0, "Resumed: namespace "+s.ns+".", "resume", "-n", s.ns+"*")
	s.awaitBuild("v2", apps...)
	s.awaitRuleStatus(s.ns, "({.status.namespacePauses})", "()")
}

func TestATeamsPushRefreshesOnlyItsNamespaces(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	const secret = "0123456789abcdef-team"
	tokens := s.file("tokens: [{name: team, scope: push, token: " + secret + ", namespaces: ['" + s.ns + "-b*']}]")
	s.sexton = s.launch([]string{"SEXTON_TOKEN=0123456789abcdef-root"},
		"run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", t.TempDir(), "--tokens-file", tokens)
	s.must(s.sexton.AwaitReady(t.Context()))
	apps := s.deployAll(rig.App{Name: "other", Refresh: "auto", Policy: cached},
		rig.App{Name: "own", Refresh: "auto", Policy: cached, Namespace: s.neighbour("b")})

	digest := s.push(s.image, "v2")
	s.cli(0, "1 workload", "notify", s.image, "--wait", "--token", secret)
	s.expectBuild("v2", apps[1])
	s.expectBuild("v1", apps[0])
	s.cli(0, "2 workloads", "notify", s.image, "--digest", digest, "--wait")
	s.expectBuild("v2", apps...)
}

func TestAPausedWorkloadIsHeldInTheQueueUntilItsMarkIsGone(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	s.kubectl("", "annotate", "deployment", "web", "sexton.dev/paused=true")
	s.awaitOutput("It is paused: Deployment "+s.ns+"/web is annotated sexton.dev/paused", "why", "deployment/web", "-n", s.ns)
	s.ship("v2", 1, "Paused")
	s.cli(0, "Paused … is annotated sexton.dev/paused", "queue")
	s.expectBuild("v1", web)
	s.kubectl("", "annotate", "deployment", "web", "sexton.dev/paused-")
	s.awaitBuild("v2", web)
}
