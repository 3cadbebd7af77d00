package watcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// Watcher is the watcher service of one cluster.
type Watcher struct {
	Bus     *bus.Bus
	Cluster *kube.Cluster
	// DryRun keeps the watcher from writing rule status, Events and its Lease.
	DryRun bool
	// Compat lists the tools whose annotations are obeyed in the cluster.
	Compat []string
	// Secrets hashes the contents of Secrets. It is nil unless their changes cause reloads.
	Secrets *facts.Hasher
	// Registry is nil unless tags are looked up with pull secrets.
	Registry *registry.Client
	Log      *slog.Logger
}

// Run watches, or stands by, until ctx ends.
func (w *Watcher) Run(ctx context.Context, state *bus.State) {
	backoff.Supervise(ctx, w.Log, "watching", func(ctx context.Context) error {
		err := w.lead(ctx, state)
		if errors.Is(err, errOtherCluster) {
			state.Set(bus.Refused)
		} else {
			state.Set(bus.Starting)
		}
		return err
	})
}

// lead stands by until this watcher has the lease, and then runs one term.
func (w *Watcher) lead(ctx context.Context, state *bus.State) error {
	// A watcher of the wrong cluster must not keep the lease from the right one.
	if err := w.precheckIdentity(ctx); err != nil {
		return err
	}
	standBy := func() { state.Set(bus.Standby) }
	return w.Bus.Lead(ctx, w.Cluster.Name, standBy, func(ctx context.Context) error {
		state.Set(bus.Starting)
		return w.runTerm(ctx, state)
	})
}

// runTerm reads what earlier terms have published, and then runs every part of the watcher until one of them fails.
func (w *Watcher) runTerm(ctx context.Context, state *bus.State) error {
	term, err := w.Bus.BeginTerm(ctx, w.Cluster.Name, w.DryRun)
	if err != nil {
		return err
	}
	defer syncedGauge.DeletePartialMatch(prometheus.Labels{"cluster": w.Cluster.Name})
	states := newKindStates(w, term, state)
	manager := newReflectorManager(w, term, states)
	remote, err := manager.loadRemoteState(ctx)
	if err != nil {
		return err
	}
	defer remote.Close()
	// No kind is synced yet, so this takes back whatever the last term said.
	if err := term.Put(ctx, bus.Event{Data: states.cluster}); err != nil {
		return err
	}
	if err := w.Bus.EachInState(ctx, []bus.Filter{bus.Objects(w.Cluster.Name)}, manager.loadFact); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return term.Guard(ctx) })
	group.Go(func() error { return manager.run(ctx, group) })
	group.Go(func() error { return (&admissionFollower{Watcher: w, states: states}).run(ctx) })
	group.Go(func() error { return manager.followRemoteState(ctx, remote) })
	group.Go(func() error { return w.Bus.ServeObjects(ctx, w.Cluster.Name, manager.lookUp) })
	group.Go(func() error { return w.Bus.ServeVersions(ctx, w.Cluster.Name, manager.latestVersion) })
	if w.Registry != nil {
		group.Go(func() error { return w.Bus.ServeRegistries(ctx, w.Cluster.Name, w.askRegistry) })
	}
	if !w.DryRun {
		group.Go(func() error { return manager.witness.run(ctx, state, manager.verified) })
		group.Go(func() error { return w.superviseAfter(ctx, manager.verified, "writing rule status", w.writeStatuses) })
		group.Go(func() error { return w.superviseAfter(ctx, manager.verified, "writing Events", w.writeEvents) })
		group.Go(func() error { return w.superviseAfter(ctx, manager.verified, "renewing Events", w.renewEvents) })
	}
	return group.Wait()
}

// superviseAfter waits until ready is closed, and then keeps a writer running. The writer's failures do not end the term.
func (w *Watcher) superviseAfter(ctx context.Context, ready <-chan struct{}, what string, writer func(context.Context) error) error {
	select {
	case <-ready:
		backoff.Supervise(ctx, w.Log, what, writer)
	case <-ctx.Done():
	}
	return nil
}

// busError is a failed write to the bus. It ends the term, since a reflector's summaries may no longer say what the
// stream has.
type busError struct{ error }

func (e busError) Unwrap() error { return e.error }

// endsTerm reports whether an error ends the whole term. Any other error affects one kind only.
func endsTerm(err error) bool {
	_, isBusError := errors.AsType[busError](err)
	return isBusError || errors.Is(err, errOtherCluster) || errors.Is(err, errForgotten)
}

// problemOf returns an error's text, cut and cleaned so that a record can hold it.
func problemOf(err error) string { return strings.ToValidUTF8(fmt.Sprintf("%.1000v", err), "?") }
