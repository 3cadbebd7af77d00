package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// The first release stayed the manager of the images that it pinned or unpinned, so that a server-side apply conflicted with it.
func TestWhatTheFirstReleasePinnedCanBeAppliedAfterAnUpgrade(t *testing.T) {
	ownsCluster(t) // Every Sexton on the cluster would give up those images.
	s := newScene(t)
	manifest := func(name, image string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, annotations: {sexton.dev/refresh: auto}}, spec: {
			selector: {matchLabels: {app: %[1]s}},
			template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: %[2]q}]}}}}`,
			name, image)
	}
	apply := []string{"apply", "--server-side", "--field-manager", "helm", "-n", s.ns, "-f", "-"}
	apps := map[string]rig.App{}
	for _, name := range []string{"pinned", "unpinned", "protected"} {
		apps[name] = rig.App{Namespace: s.ns, Name: name}
		s.kubectl(manifest(name, s.image), apply...)
		s.awaitBuild("v1", apps[name])
	}
	flags := []string{"run", "--data-dir", t.TempDir(), "--kubeconfig", s.cluster.Kubeconfig}
	start := func(binary rig.Binary) {
		process, err := binary.Launch(t.Context(), s.lab.Dir, s.ownLease(), flags...)
		s.must(err)
		s.sexton = s.own(process)
		s.must(process.AwaitReady(t.Context()))
	}
	released := s.binaryOf(releases[0])
	start(released)
	pin := s.image + "@" + s.ship("v2", 0, "3 workloads ready")
	s.sexton.Kill()
	unpin := []string{"unpin", "-n", s.ns, "--kubeconfig", s.cluster.Kubeconfig}
	s.expect(released.Run(t.Context(), nil, append(unpin, "deploy/unpinned")...), 0, "unpinned")
	s.kubectl("", "annotate", "--overwrite", "deploy/unpinned", "sexton.dev/refresh=never")
	s.kubectl("", "annotate", "deploy/protected", "sexton.dev/protect=true")
	if _, err := s.cluster.Kubectl(t.Context(), manifest("pinned", s.image), apply...); !strings.Contains(fmt.Sprint(err), "conflict") {
		t.Fatalf("before the upgrade, an apply got %v", err)
	}

	pods := s.pods(apps["pinned"])
	start(s.lab.Binary)
	s.awaitStory("disown pinned done OwnsImages", "disown unpinned done OwnsImages", "disown protected skipped Protected")
	s.must(apps["unpinned"].CheckNotOwned(t.Context(), s.cluster.Client))
	if now := s.pods(apps["pinned"]); len(now) != 1 || now[0].UID != pods[0].UID {
		t.Error("the disown has restarted a pod")
	}
	s.kubectl(manifest("pinned", s.image), apply...)
	s.awaitStory("repin pinned done PinTakenOff")
	s.expectImages("deploy/pinned", pin)
	s.awaitBuild("v2", apps["pinned"])
	s.must(apps["pinned"].CheckNotOwned(t.Context(), s.cluster.Client))
}
