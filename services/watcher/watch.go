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
	watchLength = 5 * time.Minute
	// A watch from an old version begins with all that has happened since, and nothing marks the end of that. It has
	// caught up once it has been quiet for catchUpQuiet. A kind that is never quiet gets catchUpLimit.
	catchUpQuiet = 250 * time.Millisecond
	catchUpLimit = 5 * time.Second
	// maxStalls is how many watches in a row may fail at one version, on an API server that answers other calls.
	maxStalls = 5
)

var errRewound = errors.New("the API server has gone back to an earlier version")

// watching follows a kind from the version of one list, through as many watches as it can.
type watching struct {
	*follower
	resource kube.Resource
	// synced is what is published whenever the facts have caught up.
	synced *pb.KindState
	// version is that of the last event that has been handed over for storing.
	version string
	// behind is set while the events that come may be old.
	behind atomic.Bool
	// vouched is set while the kind is published as synced.
	vouched bool
}

// run returns once it takes a new list to go on.
func (w *watching) run(ctx, reading context.Context) error {
	for stalls := 0; ; {
		from, began := w.version, time.Now()
		err := w.watch(ctx, reading)
		if w.version != from || time.Since(began) > time.Minute {
			stalls = 0
		}
		if err == nil {
			err = w.identify(reading) // the next watch may reach another server
		} else if canResume(err) && !apierrors.IsTooManyRequests(err) {
			stalls++
		}
		if stalls == maxStalls {
			return fmt.Errorf("its watch keeps failing: %w", err)
		}
		if err = w.awaitServer(ctx, reading, err); err != nil {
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

// awaitServer takes back the word on the kind after an error, and returns nil once the watch can be resumed.
func (w *watching) awaitServer(ctx, reading context.Context, cause error) error {
	for failures, throttled := 1, true; cause != nil; failures++ {
		if !canResume(cause) || reading.Err() != nil {
			return cause
		}
		w.vouched = false
		w.behind.Store(true)
		if err := w.broken(ctx, cause); err != nil {
			return err
		}
		throttled = throttled && apierrors.IsTooManyRequests(cause)
		backoff.Sleep(reading, kube.Delay(failures, cause))
		if cause = w.identify(reading); cause == nil && !throttled {
			cause = w.checkVersion(reading)
		}
	}
	return nil
}

func (w *watching) checkVersion(ctx context.Context) error {
	reached, err := w.Cluster.HasReached(ctx, w.resource, w.version)
	if err == nil && !reached {
		return errRewound
	}
	return err
}

// watch follows one watch to its end.
func (w *watching) watch(ctx, reading context.Context) error {
	length := watchLength + rand.N(watchLength)
	lasting, stop := context.WithTimeout(reading, length+time.Minute) // the server may have vanished without a word
	defer stop()
	var events watch.Interface
	asked := time.Now()
	if err := kube.Persist(lasting, func() (err error) {
		events, err = w.Cluster.Watch(lasting, w.resource, w.version, length)
		return err
	}); err != nil {
		return err
	}
	defer events.Stop()
	began := time.Now()
	if began.Sub(asked) > time.Second {
		w.behind.Store(true)
	}

	// Events are slimmed and timed as they come, while earlier ones are being stored.
	changes, ended := make(chan change, 512), make(chan error, 1)
	go func() {
		defer close(changes)
		ended <- w.receive(lasting, events, changes)
	}()
	if err := w.store(ctx, lasting, changes); err != nil {
		stop()
		<-ended
		return err
	}
	if err := <-ended; err != nil || time.Since(began) >= time.Second {
		return err
	}
	// client-go answers a dropped connection with a watch that is closed at once.
	return errors.New("the watch ended as soon as it began")
}

// store publishes changes until there are no more, and the word on the kind once they have caught up.
func (w *watching) store(ctx, lasting context.Context, changes <-chan change) error {
	for pace, began := bus.NewPace(), time.Now(); ; {
		var quiet <-chan time.Time
		if w.behind.Load() && time.Since(began) < catchUpLimit {
			quiet = time.After(catchUpQuiet)
		} else if err := w.vouch(ctx); err != nil {
			return err
		}
		select {
		case <-quiet:
			w.behind.Store(len(changes) > 0)
		case first, open := <-changes:
			if !open {
				return nil
			}
			if len(changes) < cap(changes)/2 {
				_ = pace.Wait(lasting) // at the end of the watch, what is left is stored at once
			}
			batch := []change{first}
			for len(changes) > 0 && len(batch) < cap(changes) {
				batch = append(batch, <-changes)
			}
			if err := w.publish(ctx, batch); err != nil {
				return err
			}
		}
	}
}

func (w *watching) vouch(ctx context.Context) error {
	if w.behind.Store(false); w.vouched {
		return nil
	}
	state := proto.CloneOf(w.synced)
	state.Synced, w.vouched = timestamppb.Now(), true
	w.progress.end()
	wasSlow := w.account.kind(w.key).GetListingSince() != nil
	if _, err := w.account.set(ctx, state); err != nil {
		return err
	}
	if wasSlow {
		w.Log.InfoContext(ctx, "the slow list has ended", "kind", w.key)
	}
	return nil
}

func (w *watching) receive(ctx context.Context, events watch.Interface, changes chan<- change) error {
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, err := meta.Accessor(event.Object)
		if err != nil {
			return err
		}
		if event.Type != watch.Bookmark {
			seen, err := w.observe(event.Object, !w.behind.Load())
			if err != nil {
				return err
			}
			seen.removed = event.Type == watch.Deleted
			select {
			case changes <- seen:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		w.version = object.GetResourceVersion()
	}
	return ctx.Err()
}
