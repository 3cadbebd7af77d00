//go:build node && linux

package node_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const soak = 5 * time.Second

// stageRule takes a name, which is also that of its namespace, and further fields.
const stageRule = `{apiVersion: sexton.dev/v1alpha1, kind: RefreshRule, metadata: {name: %[1]s},
  spec: {namespaces: [%[1]s], follow: "semver:^1.4", onStall: Rollback, %s}}`

// newStages installs one chart at 1.4.0 in two namespaces, under rules by which the second comes after the first.
func newStages(t *testing.T) (staging, production *shop) {
	t.Helper()
	c := newSite(t, "staging", nil)
	c.must(c.binary.InstallCRDs(t.Context(), machine.Cluster))
	crds := c.run("crds")
	t.Cleanup(func() { c.kubectl(crds, "delete", "-f", "-") })
	c.must(rig.CreateNamespace(t.Context(), machine.Cluster.Client, "production"))
	t.Cleanup(func() { c.kubectl("", "delete", "namespace", "production", "--wait=false") })

	staging = newShop(c)
	production = new(*staging)
	production.namespace, production.app.Namespace = "production", "production"
	staging.push(staging.onTag("1.4.0"), "1.4.0")
	for _, s := range []*shop{staging, production} {
		s.helm(1, "1.4.0", "install", "web", s.chart, "--set", "tag=1.4.0")
	}
	c.kubectl(fmt.Sprintf(stageRule, "staging", "timeout: 20s"), "apply", "-f", "-")
	c.kubectl(fmt.Sprintf(stageRule, "production", fmt.Sprintf("after: {rule: staging, soak: %s}", soak)), "apply", "-f", "-")
	c.kubectl("", "wait", "refreshrule/staging", "refreshrule/production", "--for", "condition=Ready", "--timeout", "90s")
	return staging, production
}

func TestVersionsReachStagingAndThenProductionAndABrokenOneIsRolledBack(t *testing.T) {
	staging, production := newStages(t)
	references := map[string]string{}
	for _, tag := range []string{"1.10.0", "1.9.0", "2.0.0", "1.11.0-rc.1"} {
		references[tag] = staging.push(staging.onTag(tag), tag)
		staging.run("notify", references[tag])
	}
	staging.run("notify", "--wait", references["1.10.0"])
	for _, s := range []*shop{staging, production} {
		s.expectToRun("1.10.0", s.onTag("1.10.0").Image)
		s.must(rig.Eventually(t.Context(), func() error { return s.app.CheckNotOwned(t.Context(), machine.Cluster.Client) }))
	}
	production.expectWritesAfterSoakOf(staging, 1)

	staging.shipBroken("1.12.0", "broken", production)
	staging.expectToRun("1.10.0", references["1.10.0"])

	// The node has the broken build under this tag, and pulls only what it lacks.
	fixed := staging.push(staging.onTag("1.12.0"), "fixed")
	staging.run("notify", "--wait", fixed)
	staging.expectToRun("fixed", fixed)
	production.expectToRun("fixed", fixed)
	production.expectWritesAfterSoakOf(staging, 2)

	// This time the tag stays, and only its digest goes back.
	staging.shipBroken("1.12.0", "broken again", production)
	staging.expectToRun("fixed", fixed)

	staging.push(staging.onTag("1.13.0"), "1.13.0")
	for _, s := range []*shop{staging, production} {
		s.helm(1, "1.13.0", "upgrade", "web", s.chart, "--set", "tag=1.13.0")
	}
}

// expectToRun demands an image in both containers of the template, and a build in the pods.
func (s *shop) expectToRun(build, image string) {
	s.Helper()
	if images := s.templateImages(); images != image+" "+image {
		s.Fatalf("%s has %s, not %s", s.namespace, images, image)
	}
	s.must(checkPrinted(s.Context(), build, []rig.App{s.app}, "init", "app"))
}

// rolledBack matches the verdict on a broken build. A kubelet shows a container that keeps failing with two reasons in turn.
var rolledBack = regexp.MustCompile(`failed +Deployment staging/web .*RolledBack: .*\((CrashLoopBackOff|Error, exit code 3)\)`)

// shipBroken demands that a build fails here with its pod's reason, and that the next stage is not touched.
func (s *shop) shipBroken(tag, build string, next *shop) {
	s.Helper()
	generation := func() string {
		return next.kubectl("", "get", "deployment/web", "-o", "jsonpath={.metadata.generation}")
	}
	generationBefore, writesBefore := generation(), len(next.sextonsWrites())
	output := s.sexton.Client(s.Context(), "notify", "--wait", s.push(s.onTag(tag), build))
	if output.Status != 1 || !rolledBack.MatchString(output.Stdout) {
		s.Fatalf("notify --wait for the build %q: %s", build, output)
	}
	s.await(1, "AwaitingStage", "queue")
	if writes := next.sextonsWrites(); len(writes) != writesBefore || generation() != generationBefore {
		s.Fatalf("%s was written to: %+v", next.namespace, writes[writesBefore:])
	}
}

// sextonsWrites returns what the audit log has of Sexton's in the namespace, apart from Events and disowns.
func (s *shop) sextonsWrites() []sandbox.Write {
	s.Helper()
	writes, err := machine.Cluster.Writes()
	s.must(err)
	return slices.DeleteFunc(writes, func(w sandbox.Write) bool {
		isSextons := w.Namespace == s.namespace && strings.HasPrefix(w.UserAgent, "sexton")
		return !isSextons || w.Resource == "events" || w.IsDisown()
	})
}

// expectWritesAfterSoakOf demands so many writes in all, the last of them after the stage's pod had been ready for the soak.
func (s *shop) expectWritesAfterSoakOf(stage *shop, want int) {
	s.Helper()
	pods, err := stage.app.CheckReady(s.Context(), machine.Cluster.Client)
	s.must(err)
	conditions := pods[0].Status.Conditions
	i := slices.IndexFunc(conditions, func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodReady })
	soaked := conditions[i].LastTransitionTime.Add(soak)
	writes := slices.DeleteFunc(s.sextonsWrites(), func(w sandbox.Write) bool { return w.Code != http.StatusOK })
	if len(writes) != want || writes[want-1].Time.Before(soaked) {
		s.Fatalf("want %d writes to %s, the last after %v; got %+v", want, s.namespace, soaked, writes)
	}
}
