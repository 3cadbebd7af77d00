package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// lastUndoable returns the id of the newest entry with an action that `sexton undo` takes.
func (s *scene) lastUndoable(action string) string {
	s.Helper()
	for _, entry := range slices.Backward(s.entries("log", "-n", s.ns)) {
		if entry.Action == action && entry.Undoable {
			return entry.ID
		}
	}
	s.Fatalf("the ledger has no %s to undo: %q", action, s.story())
	return ""
}

// deployFollower deploys an app on the tag 1.4.0, which follows the later versions.
func (s *scene) deployFollower(name, image string) rig.App {
	s.Helper()
	image = strings.TrimSuffix(image, "dev") + "1.4.0"
	s.push(image, "v1")
	return s.deploy(rig.App{Name: name, Image: image, Edit: func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
		meta.Annotations["sexton.dev/follow"] = "semver:^1.4"
	}})
}

// shipTag is ship for another tag of the scene's image.
func (s *scene) shipTag(tag, build string, status int, want string, flags ...string) {
	s.Helper()
	image := s.imageTagged(tag)
	s.cli(status, want, append([]string{"notify", image, "--digest", s.push(image, build), "--wait"}, flags...)...)
}

func TestUndoTakesBackAChangeOfTagOnceAndDuringAPause(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.runForOperators("--kubeconfig", s.cluster.Kubeconfig)
	web := s.deployFollower("web", s.image)
	s.shipTag("1.5.0", "v2", 0, "1 workload ready")
	move := s.lastUndoable("setImage")
	s.cli(0, "(sexton undo "+move+")", "why", "deploy/web", "-n", s.ns)
	s.cli(0, "would put back … web:1.4.0@sha256:", "undo", move, "--dry-run")
	s.expectWrites("patch web")

	s.cli(0, "", "pause")
	s.cli(0, "The template is written", "undo", move, "--reason", "it is slow", "--token", onCallSecret)
	s.cli(0, "1 workload ready", "wait", s.imageTagged("1.4.0"))
	s.expectBuild("v1", web)
	s.cli(1, "RolledBack", "wait", s.imageTagged("1.5.0"))
	s.cli(1, "is left as it is", "undo", move)
	if got := s.signatures("log", "-n", s.ns); !slices.Contains(got, "rollback on-call it is slow") {
		t.Errorf("the operators' entries are %q", got)
	}
	s.cli(0, "", "resume")
	s.awaitIdle()
	s.expectWrites("patch web", "patch web")
}

func TestUndoTakesBackAPinUnlessAPersonHasChangedTheImage(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Refresh: "auto", Policy: cached})
	s.ship("v2", 0, "1 workload ready")
	s.cli(0, "The template is written", "undo", s.lastUndoable("pin"))
	s.awaitBuild("v1", web)
	s.awaitStory("refresh web failed RolledBack")
	s.cli(1, "RolledBack", "wait", s.image)

	s.ship("v3", 0, "1 workload ready")
	byHand := s.imageTagged("by-hand")
	s.push(byHand, "v4")
	s.kubectl("", "set", "image", "deployment/web", "app="+byHand)
	s.cli(0, "1 workload ready", "wait", byHand)
	s.cli(1, "is left as it is", "undo", s.lastUndoable("pin"))
	s.cli(1, "that entry is a rollback", "undo", s.idIn(s.entries("log", "-n", s.ns), "web", "Requested"))
	s.expectWrites(times(3, "patch web")...)
}

func TestAPushTokenMovesOnlyTheImagesAndClustersInItsScope(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	const here, elsewhere = "0123456789abcdef-here", "0123456789abcdef-elsewhere"
	tokens := s.file(fmt.Sprintf("tokens: [{name: here, scope: push, token: %s, images: [%q], clusters: [staging]}, "+
		"{name: elsewhere, scope: push, token: %s, clusters: [production]}]", here, s.imageTagged("*"), elsewhere))
	s.sexton = s.launch([]string{"SEXTON_TOKEN=0123456789abcdef-root"},
		"run", "--data-dir", t.TempDir(), "--kubeconfig", s.cluster.Kubeconfig, "--cluster", "staging", "--tokens-file", tokens)
	s.must(s.sexton.AwaitReady(t.Context()))
	web, bank := s.deployFollower("web", s.image), s.deployFollower("bank", s.newImage("bank"))

	foreign := strings.Replace(bank.Image, ":1.4.0", ":1.5.0", 1)
	s.cli(1, "is not for", "notify", foreign, "--digest", s.push(foreign, "v2"), "--token", here)
	s.cli(1, "is not for", "wait", foreign, "--token", here)
	highest := s.imageTagged("1.9.0")
	s.cli(0, "accepted", "notify", highest, "--digest", s.push(highest, "v9"), "--token", elsewhere)
	s.cli(1, "production: no watcher", "wait", web.Image, "--token", elsewhere, "--timeout", "1s")

	s.shipTag("1.5.0", "v2", 0, "1 workload ready", "--token", here)
	s.cli(0, "1 workload ready", "wait", s.imageTagged("1.5.0"), "--token", here)
	s.cli(1, "needs admin", "undo", s.lastUndoable("setImage"), "--token", here)
	s.expectBuild("v2", web)
	s.expectWrites("patch web")
}
