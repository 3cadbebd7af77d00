package watcher

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// listBatch is how many listed objects are stored in one write.
	listBatch = 500
	// quietPageFailures is how often a page may fail before that is published as the kind's problem.
	quietPageFailures = 2
	// maxEarlierVersions is how many versions of an owner are read to find how it was deleted.
	maxEarlierVersions = 100
)

// list publishes how the kind differs from its summaries, and returns the version to watch from. Removals come last,
// since only a whole list shows that an object is gone.
func (r *reflector) list(ctx, readCtx context.Context, resource kube.Resource) (string, error) {
	// One batch is stored while the next is being read.
	batches := make(chan []observation, 1)
	storing, readCtx := errgroup.WithContext(readCtx)
	storing.Go(func() error {
		for batch := range batches {
			if err := r.publish(ctx, batch); err != nil {
				return err
			}
		}
		return nil
	})
	l := &lister{reflector: r, resource: resource, batches: batches}
	version, readErr := l.read(readCtx)
	close(batches)
	if err := storing.Wait(); err != nil {
		return "", err
	}
	if readErr != nil {
		return "", readErr
	}
	return version, r.removeAllBut(ctx, l.listedUIDs)
}

// lister turns one list into batches of observations.
type lister struct {
	*reflector
	resource kube.Resource
	batches  chan<- []observation

	batch      []observation
	listedUIDs map[string]bool
}

// read makes the list, and returns its version.
func (l *lister) read(ctx context.Context) (string, error) {
	version, err := l.Cluster.List(ctx, kube.Listing{
		Resource: l.resource,
		Unpaged:  l.listUnpaged,
		Begin:    func() { l.listedUIDs = map[string]bool{} },
		Each:     func(object runtime.Object) error { return l.add(ctx, object) },
		Retry:    func(failures int, err error) error { return l.beforeRetry(ctx, failures, err) },
	})
	if err != nil {
		return "", err
	}
	return version, l.flush(ctx)
}

func (l *lister) add(ctx context.Context, object runtime.Object) error {
	observed, err := l.observe(object, false)
	if err != nil {
		return err
	}
	if err := l.detectOrphanDelete(ctx, object, observed.fact); err != nil {
		return err
	}
	l.listedUIDs[observed.fact.GetRef().GetUid()] = true
	l.progress.advance(len(l.listedUIDs))
	l.batch = append(l.batch, observed)
	if len(l.batch) < listBatch {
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

// beforeRetry is called before a page that failed is asked for again. An error ends the list.
func (l *lister) beforeRetry(ctx context.Context, failures int, cause error) error {
	if failures > quietPageFailures {
		l.progress.setProblem(problemOf(cause))
	}
	if apierrors.IsTooManyRequests(cause) {
		return nil
	}
	return l.manager.verifyCluster(ctx) // The next page may come from another server.
}

// detectOrphanDelete sets fact.Orphaning if an owner was deleted with --cascade=orphan while it was not watched. The only
// sign of that is a finalizer which the garbage collector removes at once, so it reads the object's earlier versions.
func (l *lister) detectOrphanDelete(ctx context.Context, object runtime.Object, fact *pb.Object) error {
	before := l.summary(fact.GetRef().GetUid()) // This takes the lock, since an earlier batch is being stored.
	if !fact.GetDeleting() || !mayHaveInventory(fact) || before.orphanDelete {
		return nil
	}
	version, err := meta.Accessor(object)
	for range maxEarlierVersions {
		if err != nil || version == nil {
			break
		}
		// The search ends at a version from before the delete, or at the one that is published already.
		if version.GetDeletionTimestamp() == nil || version.GetResourceVersion() == before.deletingVersion {
			break
		}
		fact.Orphaning = facts.IsOrphaning(version)
		if fact.GetOrphaning() {
			break
		}
		version, err = l.Cluster.Previous(ctx, l.resource, version)
	}
	return err
}
