package live

import (
	"context"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Deleting thousands of objects of one namespace must not list the rest for each. So a list is used again for reuseFactor
// times as long as it took, and for maxReuse at most. A thorough search reuses only lists of longList objects or more.
const (
	longList    = 200
	reuseFactor = 10
	maxReuse    = 10 * time.Second
)

// Ownership holds the objects of one kind that have owners, by the UID of each owner.
type Ownership map[string][]*pb.Object

// Owned is what a search has found of who owns what.
type Owned struct {
	// Contents has no objects. It says which kinds could not be seen.
	policy.Contents
	byKind []Ownership
}

// SearchOwned is Search for the objects that have owners. A thorough one reads short lists afresh.
func (r *Reader) SearchOwned(ctx context.Context, among []kinds.Kind, namespace string, thorough bool) (Owned, error) {
	var (
		byKind []Ownership
		mu     sync.Mutex
	)
	unseen, err := r.search(ctx, among, func(resource kube.Resource) ([]*pb.Object, error) {
		ownership, err := r.ownership(ctx, resource, namespace, thorough)
		mu.Lock()
		defer mu.Unlock()
		byKind = append(byKind, ownership)
		return nil, err
	})
	return Owned{Contents: unseen, byKind: byKind}, err
}

// Below returns the objects from which owner references lead to a UID, through objects that were found.
func (o Owned) Below(uid string) (found []*pb.Object) {
	visited := map[string]bool{uid: true}
	for queue := []string{uid}; len(queue) > 0; queue = queue[1:] {
		for _, ownership := range o.byKind {
			for _, object := range ownership[queue[0]] {
				if next := object.GetRef().GetUid(); !visited[next] {
					visited[next] = true
					found = append(found, object)
					queue = append(queue, next)
				}
			}
		}
	}
	return found
}

// All returns every object that was found, once for each of its owners.
func (o Owned) All() (found []*pb.Object) {
	for _, ownership := range o.byKind {
		for _, objects := range ownership {
			found = append(found, objects...)
		}
	}
	return found
}

func (r *Reader) ownership(ctx context.Context, resource kube.Resource, namespace string, thorough bool) (Ownership, error) {
	key := readKey(resource, nil, namespace, strconv.FormatBool(thorough))
	cached, _ := r.recent.Get(key)
	if ownership, recent := cached.(Ownership); recent {
		return ownership, nil
	}
	return r.ownerships.Get(key, r.after, func() (Ownership, error) {
		var ownership Ownership
		var listed int
		began := time.Now()
		_, err := r.cluster.List(ctx, kube.Listing{
			Resource:  resource,
			Namespace: namespace,
			Begin: func() {
				ownership = Ownership{}
				listed = 0
			},
			Each: func(read runtime.Object) error {
				listed++
				if metadata, err := meta.Accessor(read); err == nil && len(metadata.GetOwnerReferences()) == 0 {
					return nil
				}
				object, err := r.object(resource, nil, read)
				if err != nil {
					return err
				}
				for _, owner := range object.Meta.GetOwnerReferences() {
					ownership[string(owner.UID)] = append(ownership[string(owner.UID)], object.Fact())
				}
				return nil
			},
		})
		if err == nil && (!thorough || listed >= longList) {
			r.recent.Set(key, ownership, min(reuseFactor*time.Since(began), maxReuse))
		}
		return ownership, err
	})
}
