// Command demo shows Sexton at work on a throwaway cluster, and fails unless each result is the right one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
	fmt.Println("\nEvery check passed, and the cluster is gone. `make sandbox` leaves one running.")
}

type demo struct {
	*rig.Rig
	*rig.Shop
	sexton   *rig.Process
	receiver *rig.Receiver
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
	if d.receiver, err = rig.StartReceiver("127.0.0.1"); err != nil {
		return err
	}
	defer d.receiver.Close()
	channels := filepath.Join(d.Dir, "channels.yaml")
	if err := os.WriteFile(channels, []byte(d.channelsYAML()), 0o600); err != nil {
		return err
	}
	// The shop's registry is a made-up one.
	flags := []string{"--nats-listen", "127.0.0.1:0", "--registry-lookups=false", "--channels-file", channels}
	if d.sexton, err = d.Binary.RunOn(ctx, d.Dir, d.Cluster.Kubeconfig, nil, flags...); err != nil {
		return err
	}
	defer d.sexton.Kill()
	fmt.Printf("\nFour workloads in namespace shop run build v1 of %s:\n%s", rig.ShopImage, rig.ShopGuide)

	steps := []func(context.Context) error{
		d.refresh, d.crash, d.repeat, d.adopt, d.finalize, d.anchors, d.reap, d.reload, d.expire, d.cleanUp, d.tell,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	heading("The ledger says what was done, and why")
	return d.show(ctx, "log", "--limit", "8")
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

// show shows a client command and runs it, with its output on the terminal.
func (d *demo) show(ctx context.Context, args ...string) error {
	fmt.Println("$ sexton", strings.Join(args, " "))
	cmd := d.Binary.Command(ctx, d.sexton.ClientEnv(), args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("sexton %s: %w\n%s", args[0], err, d.sexton.Log())
	}
	return nil
}

// apply shows YAML and applies it in namespace shop.
func (d *demo) apply(ctx context.Context, text string) error {
	fmt.Printf("$ kubectl apply -f - <<EOF%sEOF\n", text)
	_, err := d.Cluster.Kubectl(ctx, text, "-n", "shop", "apply", "-f", "-")
	return err
}

// kubectl shows a command and runs it in namespace shop.
func (d *demo) kubectl(ctx context.Context, command string) error {
	fmt.Println("$ kubectl", command)
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	_, err := d.Cluster.Kubectl(ctx, "", strings.Fields("-n shop "+command)...)
	return err
}

// await waits until `kubectl get` prints just these words.
func (d *demo) await(ctx context.Context, get, want string) error {
	return rig.Eventually(ctx, func() error {
		output, err := d.Cluster.Kubectl(ctx, "", strings.Fields("-n shop get --ignore-not-found "+get)...)
		if got := strings.Join(strings.Fields(output), " "); err == nil && got != want {
			return fmt.Errorf("kubectl get %s printed %q, not %q", get, got, want)
		}
		return err
	})
}

// inTurn runs steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// checked is the step that sums up those before it.
func checked(what string) func() error {
	return func() error {
		_, err := fmt.Println("Checked:", what)
		return err
	}
}
