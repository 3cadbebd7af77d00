package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// scene is what one test works with: a namespace, an image and a Sexton of its own.
type scene struct {
	*testing.T
	// lab has the binary, the registry, the node and the test's first cluster.
	lab *rig.Rig
	// cluster is that cluster, unless the scene came from in.
	cluster *sandbox.Cluster
	ns      string
	// image is a tag of the scene's own, with build v1 pushed.
	image string
	// sexton is the process with the gateway.
	sexton *rig.Process
}

// newScene returns a scene without a Sexton.
func newScene(t *testing.T) *scene {
	t.Helper()
	lab := leaseOf(t).lab
	s := &scene{T: t, lab: lab, cluster: lab.Cluster, ns: fmt.Sprintf("t%d", serial.Add(1))}
	s.must(rig.CreateNamespace(t.Context(), s.lab.Cluster.Client, s.ns))
	s.image = s.newImage("web")
	return s
}

// running returns a scene with `sexton run`.
func running(t *testing.T, flags ...string) *scene {
	t.Helper()
	s := newScene(t)
	s.run(s.lab.Cluster.Kubeconfig, flags...)
	return s
}

func (s *scene) run(kubeconfig string, flags ...string) {
	s.Helper()
	process, err := s.lab.Binary.RunOn(s.Context(), s.lab.Dir, kubeconfig, s.ownLease(), flags...)
	s.must(err)
	s.sexton = s.own(process)
}

// ownLease keeps the Sextons of tests that share a cluster from warning of each other.
func (s *scene) ownLease() []string {
	if !leaseOf(s.T).shared {
		return nil
	}
	return []string{"SEXTON_LEASE=kube-system/sexton-" + s.ns}
}

// launch starts a process without waiting for it to be ready.
func (s *scene) launch(env []string, args ...string) *rig.Process {
	s.Helper()
	process, err := s.lab.Binary.Launch(s.Context(), s.lab.Dir, append(s.ownLease(), env...), args...)
	s.must(err)
	return s.own(process)
}

// own kills a process when the test ends, and shows its log if the test has failed.
func (s *scene) own(process *rig.Process) *rig.Process {
	s.Cleanup(func() {
		process.Kill()
		if log := process.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			s.Error("a process raced or panicked")
		}
		if s.Failed() {
			s.Logf("log of the process at %s:\n%s", process.Address, process.Log())
		}
	})
	return process
}

func (s *scene) restart(process *rig.Process, flags ...string) {
	s.Helper()
	process.Kill()
	s.must(process.Start(s.Context(), flags...))
	s.must(process.AwaitReady(s.Context()))
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// eventually waits until check returns nil. Most checks start a program, so it rests in proportion to their cost and to
// how long it has waited, which leaves the processor to the tests that are not waiting.
func (s *scene) eventually(check func() error) {
	s.Helper()
	began := time.Now()
	s.must(rig.Eventually(s.Context(), func() error {
		started := time.Now()
		err := check()
		if err != nil {
			time.Sleep(min(2*time.Since(started)+time.Since(began)/4, time.Second))
		}
		return err
	}))
}

func (s *scene) newImage(name string) string {
	s.Helper()
	image := s.lab.Registry.Host + "/" + s.ns + "/" + name + ":dev"
	s.push(image, "v1")
	return image
}

// push pushes a build to the registry, and tells Sexton nothing. A build called broken never gets ready.
func (s *scene) push(image, build string) (digest string) {
	s.Helper()
	digest, err := s.lab.Registry.PushAs(s.Context(), image, sandbox.Build{Name: build, NeverReady: build == "broken"})
	s.must(err)
	return digest
}

// deploy creates an app in the scene, by default on the scene's image, and waits for it to run v1.
func (s *scene) deploy(app rig.App) rig.App {
	s.Helper()
	return s.deployAll(app)[0]
}

func (s *scene) deployAll(apps ...rig.App) []rig.App {
	s.Helper()
	for i := range apps {
		if apps[i].Namespace == "" {
			apps[i].Namespace = s.ns
		}
		if apps[i].Image == "" {
			apps[i].Image = s.image
		}
	}
	s.must(s.lab.Deploy(s.Context(), "v1", apps...))
	return apps
}

func (s *scene) pods(app rig.App) []corev1.Pod {
	s.Helper()
	pods, err := app.Pods(s.Context(), s.lab.Cluster.Client)
	s.must(err)
	return pods
}

func (s *scene) expectBuild(build string, apps ...rig.App) {
	s.Helper()
	for _, app := range apps {
		s.must(s.lab.CheckRuns(s.Context(), app, build))
	}
}

func (s *scene) awaitBuild(build string, apps ...rig.App) {
	s.Helper()
	for _, app := range apps {
		s.eventually(func() error { return s.lab.CheckRuns(s.Context(), app, build) })
	}
}

func (s *scene) kubectl(stdin string, args ...string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), rig.Patience)
	defer cancel()
	output, err := s.cluster.Kubectl(ctx, stdin, append([]string{"-n", s.ns}, args...)...)
	if err != nil {
		s.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(output)
}

// rule applies a RefreshRule that is named after the scene and limited to it, and waits until Sexton has seen it.
func (s *scene) rule(spec string) {
	s.Helper()
	s.namedRule(s.ns, fmt.Sprintf("{namespaces: [%s], %s}", s.ns, spec))
}

func (s *scene) namedRule(name, spec string) {
	s.Helper()
	s.ruleOfKind("RefreshRule", name, spec)
}

// ruleOfKind applies a rule for the length of the test, and waits until Sexton has seen it.
func (s *scene) ruleOfKind(kind, name, spec string) {
	s.Helper()
	s.awaitOutput(s.applyRule(ruleYAML(kind, name, spec)), "status", "-o", "json")
}

// applyRule returns what `sexton status -o json` shows once Sexton has seen the rule.
func (s *scene) applyRule(text string) string {
	s.Helper()
	const identity = "jsonpath={.kind} {.metadata.name} {.metadata.uid} {.metadata.generation}"
	applied := strings.Fields(s.kubectl(text, "apply", "-f", "-", "-o", identity))
	s.Cleanup(func() {
		// This does without kubectl, which would be started hundreds of times. The test may have deleted the rule already.
		path := "/apis/sexton.dev/v1alpha1/" + strings.ToLower(applied[0]) + "s/" + applied[1]
		_ = s.cluster.Client.Discovery().RESTClient().Delete().AbsPath(path).Do(context.Background()).Error()
	})
	return fmt.Sprintf(`"name":%q,"uid":%q,"generation":%q`, applied[1], applied[2], applied[3])
}

func ruleYAML(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: sexton.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name, spec)
}

// budget forbids every eviction of an app's pods.
func (s *scene) budget(app rig.App) {
	s.Helper()
	s.kubectl("", "create", "pdb", app.Name, "--selector", "app="+app.Name, "--max-unavailable", "0")
	s.kubectl("", "wait", "pdb/"+app.Name, "--for", "jsonpath={.status.observedGeneration}=1")
}

// cli runs a client command, and demands an exit status and pieces of output.
func (s *scene) cli(status int, want string, args ...string) rig.Output {
	s.Helper()
	if len(args) > 0 && args[0] == "pause" && leaseOf(s.T).shared {
		s.Fatal("a pause reaches other tests' Sextons through the status of their rules; begin this test with ownsCluster(t)")
	}
	return s.expect(s.sexton.Client(s.Context(), args...), status, want)
}

// expect demands an exit status, and each of the pieces of want, which are separated by " … ".
func (s *scene) expect(output rig.Output, status int, want string) rig.Output {
	s.Helper()
	for piece := range strings.SplitSeq(want, " … ") {
		if output.Status != status || !strings.Contains(output.Stdout+output.Stderr, piece) {
			s.Fatalf("want exit status %d and %q, got %s", status, piece, output)
		}
	}
	return output
}

// awaitOutput waits until a client command succeeds, and prints each of the pieces of want.
func (s *scene) awaitOutput(want string, args ...string) {
	s.Helper()
	s.eventually(func() error {
		output := s.sexton.Client(s.Context(), args...)
		for piece := range strings.SplitSeq(want, " … ") {
			if output.Status != 0 || !strings.Contains(output.Stdout, piece) {
				return fmt.Errorf("sexton %v lacks %q: %s", args, piece, output)
			}
		}
		return nil
	})
}

// ship pushes a build of the scene's image, and runs `notify --wait` for it.
func (s *scene) ship(build string, status int, want string, flags ...string) (digest string) {
	s.Helper()
	digest = s.push(s.image, build)
	s.cli(status, want, append([]string{"notify", s.image, "--digest", digest, "--wait"}, flags...)...)
	return digest
}

// announce pushes a build of the scene's image, posts that to the gateway, and returns the push's id.
func (s *scene) announce(build string, header http.Header) (id string) {
	s.Helper()
	status, body, err := s.sexton.Request(s.Context(), http.MethodPost, "/v1/images", header,
		fmt.Sprintf(`{"image": %q, "digest": %q}`, s.image, s.push(s.image, build)))
	s.must(err)
	var answer struct{ Accepted []struct{ ID string } }
	if json.Unmarshal([]byte(body), &answer) != nil || status != http.StatusOK || len(answer.Accepted) != 1 {
		s.Fatalf("the push got %d: %s", status, body)
	}
	return answer.Accepted[0].ID
}
