// Package watcher publishes slim facts about one cluster, and writes rule status and Kubernetes Events back to it.
//
// One watcher per cluster is active. At the start of its term it compares the cluster with the state stream and
// publishes only the difference, missed deletions included. It marks a kind as synced only while it follows it.
// Pods, workloads, namespaces and rules are always followed, and other kinds while a rule or a reload needs them.
package watcher

import (
	"context"
	"errors"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var (
	published = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_facts_published_total", Help: "Facts and removals that the watcher has published.",
	}, []string{"cluster", "kind"})
	synced = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_watch_synced", Help: "1 while the active watcher follows a kind.",
	}, []string{"cluster", "kind"})
)

// Watcher is the watcher service of one cluster.
type Watcher struct {
	Bus     *bus.Bus
	Cluster *kube.Cluster
	// DryRun keeps it from writing rule status, Events and its Lease.
	DryRun bool
	// Compat lists the tools whose annotations are obeyed in the cluster.
	Compat []string
	// Secrets is nil unless they cause reloads.
	Secrets *facts.Hasher
	Log     *slog.Logger
}

// Run watches, or stands by, until ctx ends.
func (w *Watcher) Run(ctx context.Context, state *bus.State) {
	backoff.Supervise(ctx, w.Log, "watching", func(ctx context.Context) error {
		// A watcher of the wrong cluster must not keep the lease from the right one.
		err := w.precheck(ctx)
		if err == nil {
			err = w.Bus.Lead(ctx, w.Cluster.Name, func() { state.Set(bus.Standby) }, func(ctx context.Context) error {
				state.Set(bus.Starting)
				return w.lead(ctx, state)
			})
		}
		if errors.Is(err, errOtherCluster) {
			state.Set(bus.Refused)
		} else {
			state.Set(bus.Starting)
		}
		return err
	})
}

func (w *Watcher) lead(ctx context.Context, state *bus.State) error {
	term, err := w.Bus.BeginTerm(ctx, w.Cluster.Name, w.DryRun)
	if err != nil {
		return err
	}
	account := &account{term: term, state: state, cluster: &pb.Cluster{
		Name: w.Cluster.Name, Watcher: w.Bus.Instance(), OwnNamespace: w.Cluster.OwnNamespace, Named: w.Cluster.Named,
		Compat: w.Compat, WatchesSecrets: w.Secrets != nil,
	}}
	defer synced.DeletePartialMatch(prometheus.Labels{"cluster": w.Cluster.Name})
	crew := newCrew(w, term, account)
	others, err := crew.readOthers(ctx)
	if err != nil {
		return err
	}
	defer others.Close()
	if err := term.Put(ctx, bus.Event{Data: account.cluster}); err != nil {
		return err
	}
	if err := bus.Scan(ctx, w.Bus, bus.Objects(w.Cluster.Name), crew.recall); err != nil {
		return err
	}

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return term.Guard(ctx) })
	tasks.Go(func() error { return crew.run(ctx, tasks) })
	tasks.Go(func() error { return crew.followOthers(ctx, others) })
	tasks.Go(func() error { return w.Bus.ServeObjects(ctx, w.Cluster.Name, crew.lookUp) })
	tasks.Go(func() error { return w.Bus.ServeVersions(ctx, w.Cluster.Name, crew.latestVersion) })
	if !w.DryRun {
		tasks.Go(func() error { return crew.witness.run(ctx, state, crew.verified) })
		for what, task := range map[string]func(context.Context) error{
			"writing rule status": w.writeStatuses, "writing Events": w.writeEvents, "renewing Events": w.renewEvents,
		} {
			tasks.Go(func() error {
				select {
				case <-crew.verified:
					backoff.Supervise(ctx, w.Log, what, task)
				case <-ctx.Done():
				}
				return nil
			})
		}
	}
	return tasks.Wait()
}
