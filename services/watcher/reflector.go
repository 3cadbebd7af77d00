package watcher

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/watchspec"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// reflector keeps the facts of one kind in line with the cluster, by listing and then watching it.
type reflector struct {
	*Watcher
	manager *reflectorManager
	key     string

	// summaries says what the state stream has, by UID. One goroutine at a time publishes the kind's facts. It changes
	// the map under summariesMu and may read it without. Every other goroutine needs the lock.
	summaries   map[string]factSummary
	summariesMu sync.Mutex
	// watchKeepers counts the summaries that have keepsWatch set.
	watchKeepers atomic.Int64
	// listed is set once the summaries have been compared with the cluster.
	listed atomic.Bool
	// progress is that of the list that is under way, if any.
	progress listProgress

	// spec changes only while the reflector is stopped.
	spec watchspec.Spec
	// lens makes facts of the kind as it is served at present.
	lens facts.Lens
	// listUnpaged is set if the last list took so long that its version had expired by its end.
	listUnpaged bool

	// stop ends the reflector, and returns once it has ended. It is nil until the first start. Only the manager uses it.
	stop func()
	// lastNeeded is when a rule last named the kind. Only the manager uses it.
	lastNeeded time.Time
}

// hasWatchKeepers reports whether some object needs the kind to stay watched even without a rule.
func (r *reflector) hasWatchKeepers() bool { return r.watchKeepers.Load() > 0 }

// start runs the reflector in the group with a spec. It stops the reflector first, if that is running.
func (r *reflector) start(ctx context.Context, group *errgroup.Group, spec watchspec.Spec) error {
	if r.stop != nil {
		r.stop()
	}
	r.spec = spec
	// The kind's facts are about to change shape, so they must not count as synced.
	if _, err := r.manager.kindStates.set(ctx, r.unsyncedState()); err != nil {
		return err
	}
	readCtx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	r.stop = func() {
		cancel()
		<-stopped
	}
	group.Go(func() error {
		defer close(stopped)
		defer cancel()
		return r.run(ctx, readCtx)
	})
	return nil
}

// run lists and watches the kind again and again, until readCtx ends. It fails only if the term must end.
func (r *reflector) run(ctx, readCtx context.Context) error {
	for failures := 1; ; failures++ {
		began := time.Now()
		cause := r.listAndWatch(ctx, readCtx)
		if endsTerm(cause) {
			return cause
		}
		if readCtx.Err() != nil {
			return nil
		}
		if time.Since(began) > time.Minute || kube.IsNotServed(cause) {
			failures = 1
		}
		if err := r.awaitRetry(ctx, readCtx, failures, cause); err != nil {
			return err
		}
	}
}

// awaitRetry publishes why the kind is not being watched, and returns when it is worth listing again.
func (r *reflector) awaitRetry(ctx, readCtx context.Context, failures int, cause error) error {
	if notServed, isNotServed := errors.AsType[*kube.NotServedError](cause); isNotServed {
		if err := r.publishNotInstalled(ctx, notServed); err != nil {
			return err
		}
		if r.spec.Spare {
			r.manager.discovery.awaitSpare(readCtx, r.key)
		} else {
			r.manager.discovery.awaitKind(readCtx, r.spec.Kind)
		}
		return nil
	}
	if err := r.publishUnsynced(ctx, cause); err != nil {
		return err
	}
	delay := kube.Delay(failures, cause)
	if r.spec.Spare && apierrors.IsForbidden(cause) {
		// A role that is about to be applied is noticed soon, and one that lacks the kind for good costs little.
		delay = max(delay, backoff.Delay(failures, installPoll, sparePoll))
	}
	backoff.Sleep(readCtx, delay)
	return nil
}

// listAndWatch makes one list, and watches from it for as long as it can. It returns why it could not go on.
func (r *reflector) listAndWatch(ctx, readCtx context.Context) error {
	r.progress.begin()
	if err := r.manager.verifyCluster(readCtx); err != nil {
		return err
	}
	r.Cluster.Forget(r.spec.Kind)
	resource, err := r.Cluster.Resolve(readCtx, r.spec.Kind)
	if err != nil {
		return err
	}
	if !r.spec.Watched {
		return r.idle(ctx, readCtx)
	}
	state := r.unsyncedState()
	schema := watchspec.NewSchemaCheck(r.Cluster, r.spec, resource.Kind)
	if state.Fields, err = schema.FirstProblems(readCtx); err != nil {
		return err
	}
	r.lens = r.spec.Lens(r.Cluster.Name, &resource, state)
	// A kind that is not installed counts as synced. That is taken back first, or a part of the list would pass for all of it.
	if r.manager.kindStates.get(r.key).GetNotInstalled() {
		if _, err := r.manager.kindStates.set(ctx, r.unsyncedState()); err != nil {
			return err
		}
	}
	listVersion, err := r.list(ctx, readCtx, resource)
	if err != nil {
		return err
	}
	state.ClusterScoped = !resource.Namespaced
	listWasSlow := r.progress.isSlow()
	loop := &watchLoop{reflector: r, resource: resource, state: state, version: listVersion}
	loop.catchingUp.Store(listWasSlow)

	// A change of the schema ends the watch, since other fields may then be readable.
	readCtx, stop := context.WithCancelCause(readCtx)
	defer stop(nil)
	go func() { stop(schema.AwaitChange(readCtx, state.GetFields())) }()
	err = loop.run(ctx, readCtx)
	r.listUnpaged = listWasSlow && kube.IsExpired(err) && loop.version == listVersion
	if !endsTerm(err) && readCtx.Err() != nil {
		return context.Cause(readCtx)
	}
	return err
}

// idle publishes that the kind is served but not watched, removes its facts, and waits until the reflector is stopped.
func (r *reflector) idle(ctx, readCtx context.Context) error {
	r.progress.end()
	state := r.unsyncedState()
	state.Unwatched = true
	if _, err := r.manager.kindStates.set(ctx, state); err != nil {
		return err
	}
	if err := r.removeAllBut(ctx, nil); err != nil {
		return err
	}
	<-readCtx.Done()
	return readCtx.Err()
}

// unsyncedState returns a new state of the kind, which says only what follows from the spec.
func (r *reflector) unsyncedState() *pb.KindState {
	hashed := r.spec.Hasher != nil
	return &pb.KindState{
		Kind: r.key,
		// Annotations need a hashed kind too, so trouble with it affects more than the rules that name it.
		OnDemand: !watchspec.IsAlwaysWatched(r.key) && !hashed,
		Partial:  !r.spec.AllObjects,
		Hashed:   hashed,
	}
}

// publishNotInstalled removes the kind's facts, and publishes that the API server does not serve it.
func (r *reflector) publishNotInstalled(ctx context.Context, cause *kube.NotServedError) error {
	r.progress.end()
	if err := r.removeAllBut(ctx, nil); err != nil {
		return err
	}
	state := r.unsyncedState()
	markNotInstalled(state, cause)
	changed, err := r.manager.kindStates.set(ctx, state)
	if !changed {
		return err
	}
	if state.GetOnDemand() {
		r.Log.WarnContext(ctx, "a rule names a kind that is not served; waiting for it", "kind", r.key)
	} else if rules.IsKind(r.key) {
		r.Log.InfoContext(ctx, "the CRD is not installed; `sexton crds | kubectl apply -f -` installs it", "kind", r.key)
	}
	return nil
}

// publishUnsynced publishes that the kind's facts are out of date, with the cause if that is a problem.
func (r *reflector) publishUnsynced(ctx context.Context, cause error) error {
	state := r.unsyncedState()
	onlyNeedsList := kube.IsExpired(cause) || errors.Is(cause, watchspec.ErrSchemaChanged) || errors.Is(cause, errRewound)
	if !onlyNeedsList {
		r.progress.end()
		state.Problem = problemOf(cause)
		// An installation may withhold the rights for the jobs that it does not use.
		if apierrors.IsForbidden(cause) && !view.IsBasic(jobs.RuleKinds, r.key) {
			state.OnDemand = true
		}
	}
	changed, err := r.manager.kindStates.set(ctx, state)
	if !changed || state.GetProblem() == "" {
		return err
	}
	// Trouble with the API server strikes every kind at once, and is worth one warning. Status has each kind's problem.
	level := slog.LevelWarn
	if kube.IsPassing(cause) && !r.manager.outageWarnings.Allow() {
		level = slog.LevelDebug
	}
	r.Log.Log(ctx, level, "cannot follow this kind; trying again", "kind", r.key, "error", cause)
	return err
}
