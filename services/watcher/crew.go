package watcher

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// linger is how long a kind is still followed after its last rule, so that a finalizer that was on its way is seen.
	linger = 5 * time.Second
	// listPatience takes its place for a kind that has not been listed in this term.
	listPatience = 10 * time.Minute
)

// crew starts and stops the followers of one term.
type crew struct {
	*Watcher
	term     *bus.Term
	account  *account
	installs *installs
	live     *live.Reader
	witness  *witnessKeeper
	// refused holds the errors of look-ups, by object, for as long as the API server has asked to be spared them.
	refused *cache.Expiring
	// forgotten is when the cluster's name was last forgotten, as of the start of the term.
	forgotten time.Time
	// verified is closed once the cluster has been found to be the one known under its name, and the store has been checked.
	verified chan struct{}
	verify   sync.Once

	mu sync.Mutex
	// followers is changed only by run, which reads it without the lock.
	followers map[string]*follower
	rules     *rules.Set
	// remote holds the rules of other clusters that may name this one, and tasks what all the rules came to.
	remote *rules.Set
	tasks  map[string]task
	// changed has a value if the rules have changed since they were last looked at.
	changed chan struct{}
	// reloaders counts the objects that are annotated for reloads.
	reloaders atomic.Int64
}

func newCrew(w *Watcher, term *bus.Term, account *account) *crew {
	for _, kind := range fixedKinds {
		account.cluster.Kinds = append(account.cluster.Kinds, &pb.KindState{Kind: kind})
	}
	return &crew{
		Watcher: w, term: term, account: account, installs: &installs{cluster: w.Cluster, seen: map[string]sighting{}},
		followers: map[string]*follower{}, changed: make(chan struct{}, 1), live: live.NewReader(w.Cluster), verified: make(chan struct{}),
		witness: &witnessKeeper{Watcher: w, term: term}, refused: cache.NewExpiring(),
		rules: jobs.All.NewRuleSet(), remote: jobs.All.NewRuleSet(),
	}
}

func (c *crew) follower(kind kinds.Kind) *follower {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followers[kind.Key()] == nil {
		c.followers[kind.Key()] = &follower{crew: c, key: kind.Key(), known: map[string]known{}, task: task{kind: kind, watched: true}, needed: time.Now()}
	}
	return c.followers[kind.Key()]
}

// recall takes in a fact that an earlier term published.
func (c *crew) recall(fact *pb.Object) {
	c.follower(kinds.Of(fact.GetRef())).keep(fact.GetRef().GetUid(), new(remember(fact)))
	if fact.GetRule() != nil {
		c.rules.Put(fact)
	}
}

// rulesChanged takes in the facts and removals of rules, once they are stored.
func (c *crew) rulesChanged(set *rules.Set, events ...bus.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range events {
		switch record := event.Data.(type) {
		case *pb.Object:
			set.Put(record)
		case *pb.Removed:
			set.Remove(record.GetObject().GetUid())
		}
	}
	c.reassign()
}

func (c *crew) reassign() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *crew) run(ctx context.Context, group *errgroup.Group) error {
	defer listingSeconds.DeletePartialMatch(prometheus.Labels{"cluster": c.Cluster.Name})
	for {
		if err := c.assign(ctx, group); err != nil {
			return err
		}
		for _, f := range c.followers {
			if err := f.tellSlowness(ctx); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.changed:
		case <-time.After(time.Second):
		}
	}
}

// assign makes the followers match the rules.
func (c *crew) assign(ctx context.Context, group *errgroup.Group) error {
	c.mu.Lock()
	tasks := tasksFor(c.Cluster.Name, c.rules.All(), c.remote.All())
	if c.Secrets != nil {
		hash(tasks, kinds.Secret, c.Secrets)
	}
	if c.Secrets != nil || c.reloaders.Load() > 0 || slices.Contains(c.Compat, compat.Reloader) {
		hash(tasks, kinds.ConfigMap.Name, configMapHasher)
	}
	c.tasks = tasks
	c.mu.Unlock()
	for _, t := range tasks {
		c.follower(t.kind).needed = time.Now()
	}
	for _, key := range slices.Sorted(maps.Keys(c.followers)) {
		f := c.followers[key]
		t, needed := tasks[key]
		t.watched = t.watched || f.pinned.Load() > 0
		var err error
		switch {
		case needed && (f.stop == nil || !t.equal(f.task)):
			err = f.start(ctx, group, t)
		case f.stop == nil:
			err = f.start(ctx, group, f.task)
		case f.pinned.Load() == 0 && (f.listed.Load() && time.Since(f.needed) > linger || time.Since(f.needed) > listPatience):
			err = f.retire(ctx, group)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) start(ctx context.Context, group *errgroup.Group, t task) error {
	if f.stop != nil {
		f.stop()
	}
	f.task = t
	if _, err := f.account.set(ctx, f.state()); err != nil { // its facts are about to change shape
		return err
	}
	reading, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	f.stop = func() {
		cancel()
		<-stopped
	}
	group.Go(func() error {
		defer close(stopped)
		defer cancel()
		return f.run(ctx, reading)
	})
	return nil
}

func (f *follower) retire(ctx context.Context, group *errgroup.Group) error {
	if f.stop(); f.pinned.Load() > 0 { // one came at the last moment
		return f.start(ctx, group, f.task)
	}
	f.mu.Lock()
	delete(f.followers, f.key)
	f.mu.Unlock()
	if err := f.account.drop(ctx, f.key); err != nil {
		return err
	}
	f.Log.InfoContext(ctx, "no rule needs this kind any more, so it is no longer watched", "kind", f.key)
	return f.removeAllBut(ctx, nil)
}
