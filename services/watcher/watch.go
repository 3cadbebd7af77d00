package watcher

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// A watch is asked to last for between minWatchLength and twice that.
	minWatchLength = 5 * time.Minute
	// A watch from an old version begins with all that has happened since, and nothing marks the end of that. It has
	// caught up once it has been quiet for catchUpQuiet. A kind that is never quiet gets catchUpLimit.
	catchUpQuiet = 250 * time.Millisecond
	catchUpLimit = 5 * time.Second
	// maxStalls is how many watches in a row may fail at one version, on an API server that answers other calls.
	maxStalls = 5
	// watchBuffer is how many events may wait to be stored.
	watchBuffer = 512
)

var errRewound = errors.New("the API server has gone back to an earlier version")

// watchLoop watches a kind from the version of one list. It resumes after each watch for as long as that version holds.
type watchLoop struct {
	*reflector
	resource kube.Resource
	// state is what is published, as synced, whenever the facts have caught up.
	state *pb.KindState
	// version is that of the last event that has been handed over for storing.
	version string
	// catchingUp is set while the events that come may be old.
	catchingUp atomic.Bool
	// synced is set while the kind is published as synced.
	synced bool
}

// run returns once a new list is needed, and its error says why.
func (w *watchLoop) run(ctx, readCtx context.Context) error {
	stalls := 0
	for {
		fromVersion := w.version
		began := time.Now()
		err := w.watchOnce(ctx, readCtx)
		if w.version != fromVersion || time.Since(began) > time.Minute {
			stalls = 0
		}
		if err == nil {
			err = w.manager.verifyCluster(readCtx) // The next watch may reach another server.
		} else if canResume(err) && !apierrors.IsTooManyRequests(err) {
			stalls++
		}
		if stalls == maxStalls {
			return fmt.Errorf("its watch keeps failing: %w", err)
		}
		if err := w.awaitResume(ctx, readCtx, err); err != nil {
			return err
		}
	}
}

// canResume reports whether the version that a watch has reached may still be good after an error.
func canResume(err error) bool {
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return kube.IsPassing(err)
	}
	return !endsTerm(err) && !errors.Is(err, errRewound)
}

// awaitResume returns nil once the next watch can begin, which is at once if cause is nil. While it waits, the kind is
// published as not synced.
func (w *watchLoop) awaitResume(ctx, readCtx context.Context, cause error) error {
	onlyThrottled := true
	for failures := 1; cause != nil; failures++ {
		if !canResume(cause) || readCtx.Err() != nil {
			return cause
		}
		w.synced = false
		w.catchingUp.Store(true)
		if err := w.publishUnsynced(ctx, cause); err != nil {
			return err
		}
		onlyThrottled = onlyThrottled && apierrors.IsTooManyRequests(cause)
		backoff.Sleep(readCtx, kube.Delay(failures, cause))
		cause = w.manager.verifyCluster(readCtx)
		if cause == nil && !onlyThrottled {
			cause = w.checkNotRewound(readCtx)
		}
	}
	return nil
}

// checkNotRewound fails if the API server is behind the watch's version, as it is after a restore of etcd.
func (w *watchLoop) checkNotRewound(ctx context.Context) error {
	reached, err := w.Cluster.HasReached(ctx, w.resource, w.version)
	if err == nil && !reached {
		return errRewound
	}
	return err
}

// watchOnce follows one watch to its end.
func (w *watchLoop) watchOnce(ctx, readCtx context.Context) error {
	length := minWatchLength + rand.N(minWatchLength)
	// The server ends the watch after that length, unless it has vanished without closing the connection.
	watchCtx, stop := context.WithTimeout(readCtx, length+time.Minute)
	defer stop()
	var events watch.Interface
	asked := time.Now()
	if err := kube.Persist(watchCtx, func() (err error) {
		events, err = w.Cluster.Watch(watchCtx, w.resource, w.version, length)
		return err
	}); err != nil {
		return err
	}
	defer events.Stop()
	began := time.Now()
	if began.Sub(asked) > time.Second {
		w.catchingUp.Store(true)
	}

	// Events are turned into facts and timed as they come, while earlier ones are being stored.
	observations := make(chan observation, watchBuffer)
	ended := make(chan error, 1)
	go func() {
		defer close(observations)
		ended <- w.receive(watchCtx, events, observations)
	}()
	if err := w.store(ctx, observations); err != nil {
		stop()
		<-ended
		return err
	}
	if err := <-ended; err != nil {
		return err
	}
	// client-go answers a dropped connection with a watch that is closed at once.
	if time.Since(began) < time.Second {
		return errors.New("the watch ended as soon as it began")
	}
	return nil
}

// receive turns the events of a watch into observations, until the watch ends.
func (w *watchLoop) receive(ctx context.Context, events watch.Interface, observations chan<- observation) error {
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, err := meta.Accessor(event.Object)
		if err != nil {
			return err
		}
		if event.Type != watch.Bookmark {
			observed, err := w.observe(event.Object, !w.catchingUp.Load())
			if err != nil {
				return err
			}
			observed.removed = event.Type == watch.Deleted
			select {
			case observations <- observed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		w.version = object.GetResourceVersion()
	}
	return ctx.Err()
}

// store publishes observations until the channel is closed, and marks the kind as synced once they have caught up.
func (w *watchLoop) store(ctx context.Context, observations <-chan observation) error {
	pace := bus.NewPace()
	began := time.Now()
	for {
		var quiet <-chan time.Time
		if w.catchingUp.Load() && time.Since(began) < catchUpLimit {
			quiet = time.After(catchUpQuiet)
		} else if err := w.markSynced(ctx); err != nil {
			return err
		}
		select {
		case <-quiet:
			w.catchingUp.Store(len(observations) > 0)
		case first, open := <-observations:
			if !open {
				return nil
			}
			if err := w.publish(ctx, collectBatch(pace, first, observations)); err != nil {
				return err
			}
		}
	}
}

// collectBatch returns the first observation and those that follow it until the pace allows a write, or many have come.
func collectBatch(pace *bus.Pace, first observation, waiting <-chan observation) []observation {
	batch := []observation{first}
	hasNews := first.isNews()
	for open := true; open && len(batch) < watchBuffer; {
		var due <-chan time.Time
		if len(waiting) == 0 {
			wait := pace.Take(hasNews)
			if wait == 0 {
				break
			}
			due = time.After(wait)
		}
		var next observation
		select {
		case <-due:
		case next, open = <-waiting:
			if open {
				batch = append(batch, next)
				hasNews = hasNews || next.isNews()
			}
		}
	}
	return batch
}

// markSynced publishes that the kind's facts have caught up, unless that is published already.
func (w *watchLoop) markSynced(ctx context.Context) error {
	w.catchingUp.Store(false)
	if w.synced {
		return nil
	}
	w.synced = true
	state := proto.CloneOf(w.state)
	state.Synced = timestamppb.Now()
	w.progress.end()
	wasSlow := w.manager.kindStates.get(w.key).GetListingSince() != nil
	if _, err := w.manager.kindStates.set(ctx, state); err != nil {
		return err
	}
	if wasSlow {
		w.Log.InfoContext(ctx, "the slow list has ended", "kind", w.key)
	}
	return nil
}
