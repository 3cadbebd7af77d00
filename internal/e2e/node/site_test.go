//go:build node && linux

package node_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// site is a namespace with a Sexton.
type site struct {
	*testing.T
	namespace string
	sexton    *rig.Process
}

func newSite(t *testing.T, namespace string, env []string, flags ...string) client {
	t.Helper()
	s, binary := bareSite(t, namespace)
	sexton, err := binary.RunOn(t.Context(), t.TempDir(), machine.Cluster.Kubeconfig, env, flags...)
	s.must(err)
	s.sexton = sexton
	t.Cleanup(func() {
		s.sexton.Kill()
		if t.Failed() {
			t.Log(s.sexton.Log())
		}
	})
	return client{site: s, binary: binary, env: s.sexton.ClientEnv()}
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) awaitPrinted(build string, apps ...rig.App) {
	s.Helper()
	s.must(rig.Eventually(s.Context(), func() error { return checkPrinted(s.Context(), build, apps, "app") }))
}

// awaitPushes waits until Sexton has taken at least n pushes, and returns how many it has.
func (s site) awaitPushes(n int) (taken int) {
	s.Helper()
	s.must(rig.Eventually(s.Context(), func() error {
		if taken = strings.Count(s.sexton.Log(), "took a push"); taken < n {
			return fmt.Errorf("fewer than %d pushes have come", n)
		}
		return nil
	}))
	return taken
}

// awaitLedger waits until what is done or has failed is just these actions.
func (s site) awaitLedger(want ...string) {
	s.Helper()
	s.must(rig.Eventually(s.Context(), func() error {
		entries, err := s.sexton.Entries(s.Context(), "log", "-n", s.namespace)
		var got []string
		for _, entry := range entries {
			if entry.Result == "done" || entry.Result == "failed" {
				got = append(got, entry.Action+" "+entry.Result+" "+entry.Sender)
			}
		}
		if err == nil && !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("the ledger has %q, not %q", got, want)
		}
		return err
	}))
}

// optInBetweenPushes opts in apps that already run, and waits until Sexton has seen that. An opt-in that comes within
// moments of a push, as it would at an app's creation, may be taken for the earlier or the later of the two.
func (c client) optInBetweenPushes(apps ...rig.App) {
	c.Helper()
	c.kubectl("", "annotate", "namespace", c.namespace, "sexton.dev/refresh=auto")
	for _, app := range apps {
		c.await(1, "OptedInAfterPush", "why", "deployment/"+app.Name, "-n", c.namespace)
	}
}

// checkPrinted returns nil if the apps are ready, and the named containers of all their pods have printed a build's name.
func checkPrinted(ctx context.Context, build string, apps []rig.App, containers ...string) error {
	for _, app := range apps {
		pods, err := app.CheckReady(ctx, machine.Cluster.Client)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			for _, container := range containers {
				output, err := machine.Output(ctx, &pod, container)
				if err != nil || strings.TrimSpace(output) != "build "+build {
					return fmt.Errorf("%s of %s printed %q, not build %s: %w", container, pod.Name, output, build, err)
				}
			}
		}
	}
	return nil
}

// bareSite makes a namespace and a binary, and leaves it to the test to start Sexton.
func bareSite(t *testing.T, namespace string) (site, rig.Binary) {
	t.Helper()
	s := site{T: t, namespace: namespace}
	binary, err := rig.Build(t.Context(), t.TempDir())
	s.must(err)
	s.must(rig.CreateNamespace(t.Context(), machine.Cluster.Client, namespace))
	t.Cleanup(func() { s.kubectl("", "delete", "namespace", namespace, "--wait=false") })
	return s, binary
}

func (s site) kubectl(stdin string, args ...string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.Context()), 2*rig.Patience)
	defer cancel()
	output, err := machine.Cluster.Kubectl(ctx, stdin, append([]string{"-n", s.namespace}, args...)...)
	s.must(err)
	return strings.TrimSpace(output)
}

// deploy runs build v1 of an app with an image of its own.
func (s site) deploy(app rig.App) rig.App {
	s.Helper()
	app.Namespace = s.namespace
	app.Image = machine.Registry + "/" + s.namespace + "/" + app.Name + ":dev"
	s.push(app, "v1")
	s.must(app.Create(s.Context(), machine.Cluster.Client))
	s.awaitPrinted("v1", app)
	return app
}

// push pushes a build of an app, and returns what to give `sexton notify`.
func (s site) push(app rig.App, build string) string {
	s.Helper()
	digest, err := machine.Push(s.Context(), strings.TrimPrefix(app.Image, machine.Registry+"/"), build)
	s.must(err)
	return app.Image + "@" + digest
}

// client runs sexton's client commands.
type client struct {
	site
	binary rig.Binary
	env    []string
}

func (c client) run(args ...string) string {
	c.Helper()
	output := c.binary.Run(c.Context(), c.env, args...)
	if output.Status != 0 {
		c.Fatalf("sexton %v: %s", args, output)
	}
	return output.Stdout
}

// await waits until a command succeeds, and prints something so many times.
func (c client) await(times int, want string, args ...string) {
	c.Helper()
	c.must(rig.Eventually(c.Context(), func() error {
		output := c.binary.Run(c.Context(), c.env, args...)
		if output.Status != 0 || strings.Count(output.Stdout, want) != times {
			time.Sleep(250 * time.Millisecond)
			return fmt.Errorf("sexton %v has not %d of %q: %.6000s", args, times, want, output)
		}
		return nil
	}))
}
