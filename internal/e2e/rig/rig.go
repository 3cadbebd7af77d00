// Package rig runs the sexton binary against a sandbox cluster, as a user would. The tests, `make demo` and
// `make sandbox` share it. A process that it starts sees none of the user's settings, and cannot reach a registry outside
// this machine.
package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// Rig is a real control plane with Sexton's CRDs and a few custom kinds, a real registry, and a simulated node.
type Rig struct {
	Dir      string
	Binary   Binary
	Cluster  *sandbox.Cluster
	Registry *sandbox.Registry
	Node     *sandbox.SimulatedNode
	// KeepDir has Stop leave the folder, with its logs.
	KeepDir bool

	mu     sync.Mutex
	others []*sandbox.Cluster
}

// Start starts a rig in a temporary folder. Without a binary, it builds one.
func Start(ctx context.Context, binary Binary) (*Rig, error) {
	dir, err := os.MkdirTemp("", "sexton-sandbox-")
	if err != nil {
		return nil, err
	}
	r := &Rig{Dir: dir, Binary: binary}
	if err := r.start(ctx); err != nil {
		return nil, errors.Join(err, r.Stop())
	}
	return r, nil
}

func (r *Rig) start(ctx context.Context) (err error) {
	if r.Binary == "" {
		if r.Binary, err = Build(ctx, r.Dir); err != nil {
			return err
		}
	}
	if r.Cluster, err = sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(r.Dir, "cluster"), CRDs: SampleCRDs()}); err != nil {
		return err
	}
	if r.Registry, err = sandbox.StartRegistry(); err != nil {
		return err
	}
	if r.Node, err = sandbox.StartSimulatedNode(ctx, r.Cluster, r.Registry); err != nil {
		return err
	}
	return r.Binary.InstallCRDs(ctx, r.Cluster)
}

// AddCluster starts a further control plane, with the same kinds and no node. Without controllers it starts sooner,
// and has no garbage collector.
func (r *Rig) AddCluster(ctx context.Context, name string, controllers bool) (*sandbox.Cluster, error) {
	cluster, err := sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(r.Dir, name), CRDs: SampleCRDs(), NoControllers: !controllers})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.others = append(r.others, cluster)
	r.mu.Unlock()
	return cluster, r.Binary.InstallCRDs(ctx, cluster)
}

// InstallCRDs does `sexton crds | kubectl apply -f -`, and waits until rules can be created.
func (b Binary) InstallCRDs(ctx context.Context, cluster *sandbox.Cluster) error {
	crds := b.Run(ctx, nil, "crds")
	if output, err := cluster.Kubectl(ctx, crds.Stdout, "apply", "-f", "-"); err != nil {
		return fmt.Errorf("installing the CRDs: %w\n%s%s", err, crds.Stderr, output)
	}
	return Eventually(ctx, func() error {
		served, err := cluster.Kubectl(ctx, "", "get", "--raw", "/apis/sexton.dev/v1alpha1")
		if err == nil && strings.Count(served, `/status"`) != strings.Count(crds.Stdout, "kind: CustomResourceDefinition") {
			return errors.New("not every CRD is served yet")
		}
		return err
	})
}

// RunOn starts `sexton run` on a cluster, with a new data folder under dir, and waits until it is ready.
func (b Binary) RunOn(ctx context.Context, dir, kubeconfig string, env []string, flags ...string) (*Process, error) {
	data, err := os.MkdirTemp(dir, "data-")
	if err != nil {
		return nil, err
	}
	process, err := b.Launch(ctx, dir, env, append([]string{"run", "--kubeconfig", kubeconfig, "--data-dir", data}, flags...)...)
	if err == nil {
		err = process.AwaitReady(ctx)
	}
	if err != nil && process != nil {
		process.Kill()
	}
	return process, err
}

// CheckRuns returns nil if the app has just as many pods as it wants, all ready and running a build.
func (r *Rig) CheckRuns(ctx context.Context, app App, build string) error {
	pods, err := app.CheckReady(ctx, r.Cluster.Client)
	for _, pod := range pods {
		if running := r.Node.BuildOf(&pod, "app"); running != build {
			return fmt.Errorf("pod %s runs build %q, not %q", pod.Name, running, build)
		}
	}
	return err
}

// Deploy creates apps, and waits until they run a build.
func (r *Rig) Deploy(ctx context.Context, build string, apps ...App) error {
	for _, app := range apps {
		if err := app.Create(ctx, r.Cluster.Client); err != nil {
			return err
		}
	}
	for _, app := range apps {
		if err := Eventually(ctx, func() error { return r.CheckRuns(ctx, app, build) }); err != nil {
			return err
		}
	}
	return nil
}

// CheckPodsCreated returns nil if the audit log shows just so many pods created in a namespace. It tells how often
// pods were replaced even where Sexton's own writes cannot: those in flight at a kill -9 are logged as timeouts,
// whether they took effect or not.
func (r *Rig) CheckPodsCreated(namespace string, want int) error {
	writes, err := r.Cluster.Writes()
	created := 0
	for _, w := range writes {
		createsPod := w.Verb == "create" && w.Resource == "pods" && w.Subresource == "" && !w.DryRun
		if createsPod && w.Namespace == namespace && w.Code == http.StatusCreated {
			created++
		}
	}
	if err == nil && created != want {
		return fmt.Errorf("%d pods were created, not %d", created, want)
	}
	return err
}

// Stop stops everything, and removes the folder. It fails if a process with its log in the folder has reported a data race.
func (r *Rig) Stop() error {
	if r.Node != nil {
		r.Node.Stop()
	}
	if r.Registry != nil {
		r.Registry.Stop()
	}
	for _, cluster := range r.others {
		cluster.Stop()
	}
	if r.Cluster != nil {
		r.Cluster.Stop()
	}
	raced := findRace(r.Dir)
	if r.KeepDir {
		return raced
	}
	return errors.Join(raced, os.RemoveAll(r.Dir))
}

// findRace returns the first report of the race detector in the logs that Launch keeps in a folder.
func findRace(dir string) error {
	logs, err := filepath.Glob(filepath.Join(dir, logPattern))
	if err != nil {
		return err
	}
	for _, path := range logs {
		log, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if _, rest, found := strings.Cut(string(log), "WARNING: DATA RACE"); found {
			report, _, _ := strings.Cut(rest, "==================")
			return fmt.Errorf("a process has a data race:%s", report)
		}
	}
	return nil
}
