// Package watcher publishes slim facts about one cluster, and writes rule status and Kubernetes Events back to it.
//
// One watcher per cluster is active. At the start of its term it compares the cluster with the state stream and
// publishes only the difference, missed deletions included. It marks a kind as synced only while it follows it.
package watcher

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/backoff"
	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/kube"
	"github.com/sexton-dev/sexton/internal/rules"
	"github.com/sexton-dev/sexton/internal/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var watchedKinds = []string{
	kinds.Namespace, rules.RefreshKind, kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.ReplicaSet, kinds.Pod,
}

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
	// DryRun keeps it from writing rule status and Events.
	DryRun bool
	Log    *slog.Logger
}

// Run watches, or stands by, until ctx ends.
func (w *Watcher) Run(ctx context.Context, state *bus.State) {
	backoff.Supervise(ctx, w.Log, "watching", func(ctx context.Context) error {
		defer state.Set(bus.Starting)
		return w.Bus.Lead(ctx, w.Cluster.Name, func() { state.Set(bus.Standby) }, func(ctx context.Context) error {
			state.Set(bus.Starting)
			return w.lead(ctx, state)
		})
	})
}

func (w *Watcher) lead(ctx context.Context, state *bus.State) error {
	term, err := w.Bus.BeginTerm(ctx, w.Cluster.Name, w.DryRun)
	if err != nil {
		return err
	}
	account := &account{term: term, state: state, cluster: &pb.Cluster{
		Name: w.Cluster.Name, Watcher: w.Bus.Instance(), OwnNamespace: w.Cluster.OwnNamespace,
	}}
	defer synced.DeletePartialMatch(prometheus.Labels{"cluster": w.Cluster.Name})
	followers := map[string]*follower{}
	for _, kind := range watchedKinds {
		followers[kind] = &follower{Watcher: w, kind: kind, term: term, account: account, known: map[string]known{}}
		account.cluster.Kinds = append(account.cluster.Kinds, &pb.KindState{Kind: kind})
	}
	if err := term.Put(ctx, bus.Event{Data: account.cluster}); err != nil {
		return err
	}
	if err := bus.Scan(ctx, w.Bus, bus.Objects(w.Cluster.Name), func(fact *pb.Object) {
		if follower := followers[fact.GetRef().GetKind()]; follower != nil {
			follower.known[fact.GetRef().GetUid()] = remember(fact)
		}
	}); err != nil {
		return err
	}

	tasks, ctx := errgroup.WithContext(ctx)
	for _, follower := range followers {
		tasks.Go(func() error { return follower.run(ctx) })
	}
	if !w.DryRun {
		for what, task := range map[string]func(context.Context) error{"writing rule status": w.writeStatuses, "writing Events": w.writeEvents} {
			tasks.Go(func() error {
				backoff.Supervise(ctx, w.Log, what, task)
				return nil
			})
		}
	}
	return tasks.Wait()
}

// account is the watcher's published word on which kinds can be trusted.
type account struct {
	term  *bus.Term
	state *bus.State

	mu      sync.Mutex
	cluster *pb.Cluster
}

// set publishes a kind's state, and reports whether that was a change.
func (a *account) set(ctx context.Context, kind *pb.KindState) (changed bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.Index(watchedKinds, kind.GetKind())
	before := a.cluster.GetKinds()[i]
	// A cluster that is down has a new complaint for each call. The first will do.
	if proto.Equal(before, kind) || before.GetProblem() != "" && kind.GetProblem() != "" || before.GetNotInstalled() && kind.GetNotInstalled() {
		return false, nil
	}
	a.cluster.Kinds[i] = kind
	if err := a.term.Put(ctx, bus.Event{Data: a.cluster}); err != nil {
		return false, err
	}
	gauge := synced.WithLabelValues(a.cluster.GetName(), kind.GetKind())
	if gauge.Set(0); kind.GetSynced() != nil {
		gauge.Set(1)
	}
	if view.Problem(a.cluster, true) == "" {
		a.state.Set(bus.Ready)
	} else {
		a.state.Set(bus.Starting)
	}
	return true, nil
}
