// Command bench measures Sexton against a bare concurrent client, on the same API server in the same run. Its
// arguments name the measures to take, by default all. It prints each figure beside its target, and fails only if
// it cannot measure.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// concurrency is the bare client's, and a worker's default.
const concurrency = 64

type measure struct {
	name string
	take func(*bench) error
}

var measures = []measure{
	{"push", (*bench).onePush},
	{"fanout", (*bench).fanOut},
	{"reload", (*bench).reload},
	{"idle", (*bench).idle},
	{"takeover", (*bench).takeover},
	{"reap", func(b *bench) error { return b.reap(false) }},
	{"reap-copies", func(b *bench) error { return b.reap(true) }},
	{"scale", (*bench).scale},
	{"turns", (*bench).turns},
	{"rules", (*bench).manyRules},
	{"commands", (*bench).largeCommands},
	{"blocked", (*bench).blocked},
	{"configmaps", (*bench).configMapMemory},
	{"configmaps-mixed", (*bench).mixedMemory},
	{"pods", (*bench).podMemory},
	{"cleanup", (*bench).cleanup},
	{"fleet", (*bench).fleet},
	{"list", (*bench).slowList},
	{"gateway", (*bench).gatewayRate},
	{"flood", (*bench).gatewayMemory},
	{"ledger", (*bench).largeLedger},
}

func main() {
	for _, name := range os.Args[1:] {
		if !slices.ContainsFunc(measures, func(m measure) bool { return m.name == name }) {
			fmt.Fprintf(os.Stderr, "bench: there is no measure %q\n", name)
			os.Exit(2)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var failures error
	for _, measure := range measures {
		if len(os.Args) == 1 || slices.Contains(os.Args[1:], measure.name) {
			if err := inOwnCluster(ctx, measure.take); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", measure.name, err))
			}
		}
	}
	stop()
	if failures != nil {
		fmt.Fprintln(os.Stderr, "bench:", failures)
		os.Exit(1)
	}
}

func inOwnCluster(ctx context.Context, take func(*bench) error) (err error) {
	b := &bench{ctx: ctx}
	if b.Rig, err = rig.Start(ctx, rig.Binary(cmp.Or(os.Getenv("SEXTON_BINARY"), "bin/sexton"))); err != nil {
		return err
	}
	defer func() {
		for _, stop := range slices.Backward(b.stops) {
			stop()
		}
		err = errors.Join(err, b.Stop())
	}()
	if err := rig.CreateNamespace(ctx, b.Cluster.Client, namespace); err != nil {
		return err
	}
	return take(b)
}

// report prints a figure beside its target.
func report(what, target string, met bool, format string, args ...any) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("%-6s  %s: %s (target: %s)\n", verdict, what, fmt.Sprintf(format, args...), target)
}
