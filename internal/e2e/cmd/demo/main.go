// Command demo shows Sexton at work on a throwaway cluster, and fails unless each result is the right one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
	fmt.Println("\nEvery check passed, and the cluster is gone. `make sandbox` leaves one running.")
}

type demo struct {
	*rig.Rig
	*rig.Shop
	sexton *rig.Process
}

func run(ctx context.Context) (err error) {
	fmt.Println("Starting etcd, kube-apiserver, the controller manager, the scheduler and a registry, which are real,")
	fmt.Println("and one node, which is simulated: it pulls images and obeys pull policies, but runs no containers.")
	d := &demo{}
	if d.Rig, err = rig.Start(ctx, "bin/sexton"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Stop()) }()
	if d.Shop, err = d.OpenShop(ctx); err != nil {
		return err
	}
	if d.sexton, err = d.Binary.RunOn(ctx, d.Dir, d.Cluster.Kubeconfig, nil); err != nil {
		return err
	}
	defer d.sexton.Kill()
	fmt.Printf("\nFour workloads in namespace shop run build v1 of %s:\n%s", rig.ShopImage, rig.ShopGuide)

	for _, step := range []func(context.Context) error{d.refresh, d.crash, d.repeat} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	heading("The ledger says what was done, and why")
	return d.show(ctx, "log", "--limit", "8")
}

func (d *demo) refresh(ctx context.Context) error {
	heading("CI pushes build v2, and waits for it")
	if err := d.ship(ctx, "v2", "--wait"); err != nil {
		return err
	}
	return d.check(ctx, "v2", 1)
}

func (d *demo) crash(ctx context.Context) error {
	heading("CI pushes build v3, and Sexton is killed as soon as it has answered")
	if err := d.ship(ctx, "v3"); err != nil {
		return err
	}
	d.sexton.Kill()
	fmt.Println("(kill -9, and a restart)")
	if err := d.sexton.Start(ctx); err != nil {
		return err
	}
	for _, app := range d.OptedIn {
		if err := rig.Eventually(ctx, func() error { return d.CheckRuns(ctx, app, "v3") }); err != nil {
			return err
		}
	}
	return d.check(ctx, "v3", 2)
}

func (d *demo) repeat(ctx context.Context) error {
	heading("The same push again changes nothing")
	if err := d.ship(ctx, "v3", "--wait"); err != nil {
		return err
	}
	return d.check(ctx, "v3", 2)
}

// ship pushes a build to the registry, and tells Sexton.
func (d *demo) ship(ctx context.Context, build string, flags ...string) error {
	digest, err := d.Registry.PushAs(ctx, rig.ShopImage, sandbox.Build{Name: build})
	if err != nil {
		return err
	}
	return d.show(ctx, append([]string{"notify", rig.ShopImage, "--digest", digest}, flags...)...)
}

// check asks the node what runs, and the API server's audit log how many pods so many pushes have cost.
func (d *demo) check(ctx context.Context, build string, pushes int) error {
	err := d.CheckRuns(ctx, d.Bystander, "v1")
	for _, app := range d.OptedIn {
		err = errors.Join(err, d.CheckRuns(ctx, app, build))
	}
	if err != nil {
		return err
	}
	const atFirst, perPush = 6, 5
	if err := rig.Eventually(ctx, func() error { return d.CheckPodsCreated("shop", atFirst+pushes*perPush) }); err != nil {
		return err
	}
	fmt.Printf("Checked: web, api and db run %s, legacy still runs v1, and by the audit log each pod was replaced once per push.\n", build)
	return nil
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func (d *demo) show(ctx context.Context, args ...string) error {
	fmt.Println("$ sexton", strings.Join(args, " "))
	cmd := d.Binary.Command(ctx, d.sexton.ClientEnv(), args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("sexton %s: %w\n%s", args[0], err, d.sexton.Log())
	}
	return nil
}
