// Command sandbox runs a throwaway cluster with sample workloads and Sexton, until it is interrupted.
//
// `sandbox push IMAGE BUILD` pushes a build to a running sandbox's registry, and prints its digest. A build called
// broken never gets ready.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 0:
		err = serve(ctx, true)
	case len(args) == 1 && args[0] == "-without-sexton":
		err = serve(ctx, false)
	case len(args) == 3 && args[0] == "push":
		err = push(ctx, args[1], args[2])
	default:
		err = errors.New("usage: sandbox [-without-sexton | push IMAGE BUILD]")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func serve(ctx context.Context, withSexton bool) (err error) {
	binary, err := filepath.Abs("bin/sexton")
	if err != nil {
		return err
	}
	kubectl, err := sandbox.Tool("kubectl")
	if err != nil {
		return err
	}
	lab, err := rig.Start(ctx, rig.Binary(binary))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Stop()) }()
	if _, err := lab.OpenShop(ctx); err != nil {
		return err
	}
	path := filepath.Dir(binary) + ":" + filepath.Dir(kubectl)
	if !withSexton {
		fmt.Printf(guideWithoutSexton, lab.Cluster.Kubeconfig, lab.Registry.Host, path)
		<-ctx.Done()
		return nil
	}
	sexton, err := lab.Binary.RunOn(ctx, lab.Dir, lab.Cluster.Kubeconfig, nil, "--cluster", "sandbox", "--nats-listen", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer sexton.Kill()
	management, watcher, err := lab.JoinManagement(ctx, sexton)
	if err != nil {
		return err
	}
	defer watcher.Kill()
	kubectlCache := filepath.Join(lab.Dir, "kubectl-cache")
	fmt.Printf(guide, rig.ShopImage, rig.ShopGuide, lab.Cluster.Kubeconfig, kubectlCache, sexton.Address, lab.Registry.Host,
		path, sexton.LogFile, management.Kubeconfig, sexton.NATS)
	<-ctx.Done()
	return nil
}

const guideWithoutSexton = `The sandbox is up, with no Sexton. Ctrl-C removes everything. In another terminal:

  export KUBECONFIG=%q SANDBOX_REGISTRY=%s PATH=%q:"$PATH"
`

const guide = `
The sandbox is up. Its control plane and registry are real. Its node is simulated: it pulls images and obeys
pull policies, but runs no containers. In namespace shop, these run %[1]s:
%[2]s
In another terminal:

  export KUBECONFIG=%[3]q KUBECACHEDIR=%[4]q
  export SEXTON_SERVER=http://%[5]s SANDBOX_REGISTRY=%[6]s
  export PATH=%[7]q:"$PATH"

  kubectl get pods -n shop
  sexton notify %[1]s --wait --digest "$(sandbox push %[1]s v2)"
  sexton log

The console is at http://%[5]s. To follow the docs, add -n shop where they name the Deployment web, and
--cluster sandbox to plan, backtest and notify --local. Polling sees only images whose names begin with $SANDBOX_REGISTRY.

A build called broken never gets ready. The kinds Pool, Stack, Widget and Fleet (cluster-scoped) of example.com/v1
have no controller, and take any spec and status: try the other rules on them. For AnchorRules there is a second API server,
with no controllers and no workers, whose cluster is called management: --kubeconfig %[9]s

Sexton logs to %[8]s, and its bus is at nats://%[10]s.
Ctrl-C removes everything.
`

func push(ctx context.Context, image, build string) error {
	host := os.Getenv("SANDBOX_REGISTRY")
	if host == "" {
		return errors.New("SANDBOX_REGISTRY is not set; `make sandbox` prints it")
	}
	digest, err := sandbox.RegistryAt(host).PushAs(ctx, image, sandbox.Build{Name: build, NeverReady: build == "broken"})
	if err == nil {
		fmt.Println(digest)
	}
	return err
}
