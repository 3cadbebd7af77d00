package e2e_test

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// imageTagged returns the scene's image under another tag.
func (s *scene) imageTagged(tag string) string { return strings.TrimSuffix(s.image, "dev") + tag }

// runningWait is a `sexton wait` that has been started.
type runningWait struct {
	*exec.Cmd
	s     *scene
	lines *bufio.Scanner
}

func (s *scene) beginWait(args ...string) runningWait {
	s.Helper()
	cmd := s.lab.Binary.Command(s.Context(), s.sexton.ClientEnv(), append([]string{"wait", "--timeout", rig.Patience.String()}, args...)...)
	output, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() }) // The end of the test has killed it, if it was still running.
	return runningWait{cmd, s, bufio.NewScanner(output)}
}

func (w runningWait) readUntil(want string) {
	w.s.Helper()
	for w.lines.Scan() {
		w.s.Log(w.lines.Text())
		if strings.Contains(w.lines.Text(), want) {
			return
		}
	}
	w.s.Fatalf("the wait has ended without saying %q", want)
}

func TestWaitFollowsATagThatSomeoneElseMoves(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	production := s.neighbour("production")
	staging := s.deployAll(rig.App{Name: "web", Replicas: 2}, rig.App{Name: "web", Namespace: production})[0]
	good, broken := s.imageTagged("1.5.0"), s.imageTagged("1.6.0")
	digest := s.push(good, "v2")
	s.push(broken, "broken")

	waiting := s.beginWait(good, "--digest", digest, "-n", s.ns)
	waiting.readUntil("its template has web:dev")
	s.kubectl("", "set", "image", "deployment/web", "app="+good)
	waiting.readUntil("1 workload ready")
	s.must(waiting.Wait())
	s.expectBuild("v2", staging)
	s.cli(0, `"state":"ready"`, "wait", good, "-n", s.ns, "-o", "json")
	s.cli(1, "timed out … "+production+"/web", "wait", good, "--timeout", "1s")
	s.cli(1, "none in namespace typo uses this repository", "wait", good, "-n", "typo", "--timeout", "2s")
	s.cli(2, "not the name of a namespace", "wait", good, "-n", "")

	s.kubectl("", "set", "image", "deployment/web", "app="+s.imageTagged("absent"))
	s.beginWait(s.imageTagged("absent"), "-n", s.ns).readUntil("is not ready (ErrImagePull)")
	s.kubectl("", "set", "image", "deployment/web", "app="+broken)
	s.beginWait(broken, "-n", s.ns).readUntil("0 of 2 pods are ready on web:1.6.0; pod")
	s.cli(1, "timed out … 0 of 2 pods are ready on web:1.6.0", "wait", broken, "-n", s.ns, "--timeout", "1s")
	s.expectWrites()
	s.expectStory()
}

func TestANamespaceNarrowsTheWaitOfNotifyAndNotItsPush(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	production := s.neighbour("production")
	apps := s.deployAll(
		rig.App{Name: "web", Refresh: "auto"},
		rig.App{Name: "web", Namespace: production, Refresh: "auto"},
		rig.App{Name: "stuck", Namespace: production, Refresh: "evict"},
	)
	s.kubectl("", "-n", production, "create", "pdb", "stuck", "--selector", "app=stuck", "--max-unavailable", "0")
	s.cli(2, "-n needs --wait", "notify", s.image, "-n", s.ns)
	s.ship("v2", 0, "1 workload ready … no workload matched in namespace typo", "-n", s.ns, "-n", "typo")
	s.awaitBuild("v2", apps[:2]...)
	s.ship("v2", 1, "timed out … "+production+"/stuck", "-n", s.ns, "-n", production, "--timeout", "2s")
}
