package watcher

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// follower keeps the facts of one kind in line with the cluster. It holds no objects, only fingerprints.
type follower struct {
	*crew
	key string
	// known holds what the state stream has, by UID. Only the follower changes it, and holds keeping for that.
	known   map[string]known
	keeping sync.Mutex
	// pinned counts those of them that are pinned, and listed is set once they have been compared with the cluster.
	pinned atomic.Int64
	listed atomic.Bool

	// task changes only while the follower is stopped.
	task task
	// lens makes facts as the kind is served at present.
	lens facts.Lens
	// progress is of the list that is under way, if any.
	progress progress
	// outrun is set if the last list took so long that its version had expired by its end.
	outrun bool
	// stop ends the follower, and returns once it has. It is nil while the follower is stopped.
	stop func()
	// needed is when a rule last named the kind.
	needed time.Time
}

// busError ends the term, since known may no longer say what the stream has. Other errors affect one kind only.
type busError struct{ error }

func (e busError) Unwrap() error { return e.error }

func endsTerm(err error) bool {
	_, ofBus := errors.AsType[busError](err)
	return ofBus || errors.Is(err, errOtherCluster) || errors.Is(err, errForgotten)
}

// run follows the kind until reading ends. Writes to the bus go by ctx, since one cut short would end the term.
func (f *follower) run(ctx, reading context.Context) error {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := f.listAndWatch(ctx, reading)
		if endsTerm(err) {
			return err
		}
		if reading.Err() != nil {
			return nil
		}
		if time.Since(began) > time.Minute || kube.IsNotServed(err) {
			failures = 1
		}
		if absent, notServed := errors.AsType[*kube.NotServedError](err); notServed {
			err = f.notInstalled(ctx, reading, absent)
		} else {
			wait := kube.Delay(failures, err)
			if err = f.broken(ctx, err); err == nil {
				backoff.Sleep(reading, wait)
			}
		}
		if err != nil {
			return err
		}
	}
}

// state begins a statement on the kind.
func (f *follower) state() *pb.KindState {
	// Annotations need a hashed kind too, so its trouble is not only that of a rule.
	hashed := f.task.hasher != nil
	return &pb.KindState{Kind: f.key, OnDemand: !alwaysFollowed(f.key) && !hashed, Partial: !f.task.all, Hashed: hashed}
}

func (f *follower) notInstalled(ctx, reading context.Context, cause *kube.NotServedError) error {
	f.progress.end()
	if err := f.removeAllBut(ctx, nil); err != nil {
		return err
	}
	state := f.state()
	markAbsent(state, cause)
	changed, err := f.account.set(ctx, state)
	if changed && state.GetOnDemand() {
		f.Log.WarnContext(ctx, "a rule names a kind that is not served; waiting for it", "kind", f.key)
	} else if changed {
		f.Log.InfoContext(ctx, "the CRD is not installed; `sexton crds | kubectl apply -f -` installs it", "kind", f.key)
	}
	if err == nil {
		f.installs.await(reading, f.task.kind)
	}
	return err
}

func markAbsent(state *pb.KindState, cause *kube.NotServedError) {
	state.Synced, state.NotInstalled, state.Problem = timestamppb.Now(), true, cause.Error()
	state.Mistaken = cause.Meant != "" || cause.Kind.Group() == ""
}

func (f *follower) broken(ctx context.Context, cause error) error {
	state := f.state()
	// These only call for a new list.
	if !kube.IsExpired(cause) && !errors.Is(cause, errSchemaChanged) && !errors.Is(cause, errRewound) {
		f.progress.end()
		state.Problem = problemOf(cause)
		// An installation may withhold the rights for the jobs that it does not use.
		state.OnDemand = state.GetOnDemand() || apierrors.IsForbidden(cause) && !view.IsBasic(jobs.RuleKinds, f.key)
	}
	changed, err := f.account.set(ctx, state)
	if changed && state.GetProblem() != "" {
		f.Log.WarnContext(ctx, "cannot follow this kind; trying again", "kind", f.key, "error", cause)
	}
	return err
}

func problemOf(err error) string { return strings.ToValidUTF8(fmt.Sprintf("%.1000v", err), "?") }

func (f *follower) listAndWatch(ctx, reading context.Context) error {
	f.progress.begin()
	if err := f.identify(reading); err != nil {
		return err
	}
	f.Cluster.Forget(f.task.kind)
	resource, err := f.Cluster.Resolve(reading, f.task.kind)
	if err != nil {
		return err
	}
	if !f.task.watched {
		return f.rest(ctx, reading)
	}
	state, paths := f.state(), &pathCheck{cluster: f.Cluster, task: f.task, served: resource.Kind}
	if state.Fields, err = paths.first(reading); err != nil {
		return err
	}
	f.lens = f.task.lens(f.Cluster.Name, &resource, state)
	if f.account.kind(f.key).GetNotInstalled() { // That counts as synced, which a part of a list must not.
		if _, err := f.account.set(ctx, f.state()); err != nil {
			return err
		}
	}
	version, err := f.list(ctx, reading, resource)
	if err != nil {
		return err
	}
	state.ClusterScoped = !resource.Namespaced
	slow, w := f.progress.isSlow(), &watching{follower: f, resource: resource, synced: state, version: version}
	w.behind.Store(slow)

	reading, stop := context.WithCancelCause(reading)
	defer stop(nil)
	go func() { stop(paths.awaitChange(reading, state.GetFields())) }()
	err = w.run(ctx, reading)
	f.outrun = slow && kube.IsExpired(err) && w.version == version
	if !endsTerm(err) && reading.Err() != nil {
		return context.Cause(reading)
	}
	return err
}

// rest publishes that the kind is served, and waits until more is asked.
func (f *follower) rest(ctx, reading context.Context) error {
	f.progress.end()
	state := f.state()
	state.Unwatched = true
	if _, err := f.account.set(ctx, state); err != nil {
		return err
	}
	if err := f.removeAllBut(ctx, nil); err != nil {
		return err
	}
	<-reading.Done()
	return reading.Err()
}
