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
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/cluster/watchspec"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// stopDelay is how long a kind is still watched after its last rule, so that a finalizer that was on its way is seen.
	stopDelay = 5 * time.Second
	// unlistedStopDelay takes the place of stopDelay for a kind that has not been listed in this term.
	unlistedStopDelay = 10 * time.Minute
	// rulesHeadStart is how long the other kinds wait for the first lists of the rules.
	rulesHeadStart = time.Second
	// outageWarningEvery is the least time between two warnings that the API server fails.
	outageWarningEvery = 5 * time.Second
)

// reflectorManager starts and stops the reflectors of one term, and holds what they share.
type reflectorManager struct {
	*Watcher
	term       *bus.Term
	kindStates *kindStates
	discovery  *discoveryPoller
	live       *live.Reader
	witness    *witnessKeeper
	// lookUpErrors holds the errors of look-ups, by object, until their Retry-After has passed.
	lookUpErrors *cache.Expiring
	// outageWarnings limits the warnings of all reflectors about an API server that fails.
	outageWarnings *rate.Limiter
	began          time.Time
	// lastForgotten is when the cluster's name was last forgotten, as of the start of the term.
	lastForgotten time.Time
	// verified is closed once the cluster has been found to be the one known under its name, and the store has been checked.
	verified      chan struct{}
	closeVerified sync.Once
	// reconcileWanted has a value if the specs may have changed since the last reconcile.
	reconcileWanted chan struct{}
	// reloadObjects counts the objects that are annotated for reloads.
	reloadObjects atomic.Int64

	mu sync.Mutex
	// reflectors goes by the kind's key. Only run changes it, so run may read it without the lock.
	reflectors map[string]*reflector
	// localRules holds this cluster's rules, and remoteRules those of other clusters that may name this one.
	localRules, remoteRules *rules.Set
	// specs holds what the rules needed of each kind at the last reconcile.
	specs map[string]watchspec.Spec
}

func newReflectorManager(w *Watcher, term *bus.Term, states *kindStates) *reflectorManager {
	return &reflectorManager{
		Watcher:         w,
		term:            term,
		kindStates:      states,
		discovery:       newDiscoveryPoller(w.Cluster),
		live:            live.NewReader(w.Cluster),
		witness:         &witnessKeeper{Watcher: w, term: term},
		lookUpErrors:    cache.NewExpiring(),
		outageWarnings:  rate.NewLimiter(rate.Every(outageWarningEvery), 1),
		began:           time.Now(),
		verified:        make(chan struct{}),
		reconcileWanted: make(chan struct{}, 1),
		reflectors:      map[string]*reflector{},
		localRules:      jobs.All.NewRuleSet(),
		remoteRules:     jobs.All.NewRuleSet(),
	}
}

// reflectorFor returns a kind's reflector. If there is none, it makes one that has not been started.
func (m *reflectorManager) reflectorFor(kind kinds.Kind) *reflector {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := kind.Key()
	if m.reflectors[key] == nil {
		m.reflectors[key] = &reflector{
			Watcher:    m.Watcher,
			manager:    m,
			key:        key,
			summaries:  map[string]factSummary{},
			spec:       watchspec.Spec{Kind: kind, Watched: true},
			lastNeeded: time.Now(),
		}
	}
	return m.reflectors[key]
}

// loadFact takes in a fact that an earlier term published, or its removal. It is called only before run.
func (m *reflectorManager) loadFact(event bus.Event) {
	switch record := event.Data.(type) {
	case *pb.Object:
		ref := record.GetRef()
		m.reflectorFor(kinds.Of(ref)).setSummary(ref.GetUid(), new(summarize(record)))
		if record.GetRule() != nil {
			m.localRules.Put(record)
		}
	case *pb.Removed:
		// A replica of the state that lags delivers a fact that has been removed, and only then the removal.
		ref := record.GetObject()
		if loaded := m.reflectors[kinds.Of(ref).Key()]; loaded != nil {
			loaded.setSummary(ref.GetUid(), nil)
			m.localRules.Remove(ref.GetUid())
		}
	}
}

// updateRules applies the facts and removals of rules to localRules or remoteRules, once they are stored.
func (m *reflectorManager) updateRules(set *rules.Set, events ...bus.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, event := range events {
		switch record := event.Data.(type) {
		case *pb.Object:
			set.Put(record)
		case *pb.Removed:
			set.Remove(record.GetObject().GetUid())
		}
	}
	m.requestReconcile()
}

func (m *reflectorManager) requestReconcile() {
	select {
	case m.reconcileWanted <- struct{}{}:
	default:
	}
}

// run reconciles on request and once a second, until ctx ends. The reflectors run in the group.
func (m *reflectorManager) run(ctx context.Context, group *errgroup.Group) error {
	defer listingSecondsGauge.DeletePartialMatch(prometheus.Labels{"cluster": m.Cluster.Name})
	for {
		if err := m.reconcile(ctx, group); err != nil {
			return err
		}
		for _, r := range m.reflectors {
			if err := r.reportSlowList(ctx); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.reconcileWanted:
		case <-time.After(time.Second):
		}
	}
}

// reconcile makes the reflectors match the rules.
func (m *reflectorManager) reconcile(ctx context.Context, group *errgroup.Group) error {
	awaitsRules := m.awaitsRules() // This comes first, so that the specs have all the rules that it has seen listed.
	specs := m.updateSpecs()
	for _, spec := range specs {
		m.reflectorFor(spec.Kind).lastNeeded = time.Now()
	}
	for _, key := range slices.Sorted(maps.Keys(m.reflectors)) {
		r := m.reflectors[key]
		spec, needed := specs[key]
		spec.Watched = spec.Watched || r.hasWatchKeepers()
		started := r.stop != nil
		var err error
		switch {
		case awaitsRules && !rules.IsKind(key):
		case needed && (!started || !spec.Equal(r.spec)):
			err = r.start(ctx, group, spec)
		case !started:
			// Only an earlier term needed this kind. A list shows whether any of its objects keeps the watch going.
			err = r.start(ctx, group, r.spec)
		case r.isUnneeded():
			err = m.remove(ctx, group, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitsRules reports whether the term is young, and some kind of rule has yet to be listed. The rules say what to read of
// the other kinds, so a list of those that began now might have to begin again.
func (m *reflectorManager) awaitsRules() bool {
	isUnlisted := func(key string) bool { return m.reflectors[key] == nil || !m.reflectors[key].listed.Load() }
	return time.Since(m.began) < rulesHeadStart && slices.ContainsFunc(jobs.RuleKinds.Names(), isUnlisted)
}

// updateSpecs works out what the rules and the reloads need of each kind.
func (m *reflectorManager) updateSpecs() map[string]watchspec.Spec {
	m.mu.Lock()
	defer m.mu.Unlock()
	specs := watchspec.For(m.Cluster.Name, m.withAccounts(m.localRules.All()), m.remoteRules.All())
	if m.Secrets != nil {
		watchspec.AddHashing(specs, kinds.Secret, m.Secrets)
	}
	reloadsInUse := m.Secrets != nil || m.reloadObjects.Load() > 0 || slices.Contains(m.Compat, compat.Reloader)
	if reloadsInUse {
		watchspec.AddHashing(specs, kinds.ConfigMap.Name, watchspec.ConfigMapHasher)
	}
	m.specs = specs
	return specs
}

// isUnneeded reports whether nothing has needed the kind for long enough to stop watching it.
func (r *reflector) isUnneeded() bool {
	if r.hasWatchKeepers() {
		return false
	}
	if r.listed.Load() {
		return time.Since(r.lastNeeded) > stopDelay
	}
	return time.Since(r.lastNeeded) > unlistedStopDelay
}

// remove stops a reflector, and takes its kind and its facts out of the state.
func (m *reflectorManager) remove(ctx context.Context, group *errgroup.Group, r *reflector) error {
	r.stop()
	if r.hasWatchKeepers() { // Such an object came while the reflector was stopping.
		return r.start(ctx, group, r.spec)
	}
	m.mu.Lock()
	delete(m.reflectors, r.key)
	m.mu.Unlock()
	if err := m.kindStates.remove(ctx, r.key); err != nil {
		return err
	}
	m.Log.InfoContext(ctx, "no rule needs this kind any more, so it is no longer watched", "kind", r.key)
	return r.removeAllBut(ctx, nil)
}
