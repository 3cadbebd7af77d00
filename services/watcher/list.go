package watcher

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
)

const (
	// listBatch is how many listed objects are stored together.
	listBatch = 500
	// quietFailures is how often a page may fail before that is the kind's problem.
	quietFailures = 2
)

// list publishes how the kind differs from what is known, and returns the version to watch from. Only a whole list
// shows that an object is gone.
func (f *follower) list(ctx, reading context.Context, resource kube.Resource) (string, error) {
	// One batch is stored while the next is being read.
	batches := make(chan []change, 1)
	storing, reading := errgroup.WithContext(reading)
	storing.Go(func() error {
		for batch := range batches {
			if err := f.publish(ctx, batch); err != nil {
				return err
			}
		}
		return nil
	})
	l := &lister{follower: f, resource: resource, batches: batches}
	version, err := l.read(reading)
	close(batches)
	if unstored := storing.Wait(); unstored != nil {
		return "", unstored
	}
	if err != nil {
		return "", err
	}
	return version, f.removeAllBut(ctx, l.seen)
}

// lister turns one list into batches of changes.
type lister struct {
	*follower
	resource kube.Resource
	batches  chan<- []change

	batch []change
	// seen holds the UIDs that have been listed.
	seen map[string]bool
}

func (l *lister) read(ctx context.Context) (string, error) {
	version, err := l.Cluster.List(ctx, kube.Listing{
		Resource: l.resource, Unpaged: l.outrun,
		Begin: func() { l.seen = map[string]bool{} },
		Each:  func(object runtime.Object) error { return l.take(ctx, object) },
		Retry: func(failures int, err error) error { return l.retry(ctx, failures, err) },
	})
	if err != nil {
		return "", err
	}
	return version, l.flush(ctx)
}

func (l *lister) take(ctx context.Context, object runtime.Object) error {
	sight, err := l.observe(object, false)
	if err != nil {
		return err
	}
	if err := l.lookBack(ctx, l.resource, object, sight.fact); err != nil {
		return err
	}
	l.seen[sight.fact.GetRef().GetUid()] = true
	l.progress.advance(len(l.seen))
	if l.batch = append(l.batch, sight); len(l.batch) < listBatch {
		return nil
	}
	return l.flush(ctx)
}

func (l *lister) flush(ctx context.Context) error {
	select {
	case l.batches <- l.batch:
		l.batch = nil
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *lister) retry(ctx context.Context, failures int, cause error) error {
	if failures > quietFailures {
		l.progress.hinder(problemOf(cause))
	}
	if apierrors.IsTooManyRequests(cause) {
		return nil
	}
	return l.identify(ctx) // The next page may come from another server.
}
