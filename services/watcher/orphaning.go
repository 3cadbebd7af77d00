package watcher

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxLookBack is how many versions of an owner are read to find how it was deleted.
const maxLookBack = 100

// lookBack finds out whether an owner that was deleted unwatched was deleted with --cascade=orphan. The only sign of
// that is a finalizer which the garbage collector removes at once, so it takes the API server's earlier versions.
func (f *follower) lookBack(ctx context.Context, resource kube.Resource, object runtime.Object, fact *pb.Object) error {
	f.keeping.Lock() // An earlier batch is being stored.
	before := f.known[fact.GetRef().GetUid()]
	f.keeping.Unlock()
	if !fact.GetDeleting() || !mayHaveInventory(fact) || before.orphaning {
		return nil
	}
	version, err := meta.Accessor(object)
	for range maxLookBack {
		if err != nil || version == nil || version.GetDeletionTimestamp() == nil || version.GetResourceVersion() == before.deletedAt {
			break
		}
		if fact.Orphaning = facts.IsOrphaning(version); fact.GetOrphaning() {
			break
		}
		version, err = f.Cluster.Previous(ctx, resource, version)
	}
	return err
}

// mayHaveInventory reports whether an object has a finalizer that a rule could name, today or once it is applied.
func mayHaveInventory(fact *pb.Object) bool {
	return slices.ContainsFunc(fact.GetFinalizers(), func(finalizer string) bool { return rules.CheckFinalizer(finalizer) == nil })
}
