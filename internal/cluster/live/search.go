package live

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// listsAtOnce bounds the calls of one search.
const listsAtOnce = 8

// Stored returns the kinds whose objects can be listed and deleted, and the API versions that did not answer.
func (r *Reader) Stored(ctx context.Context) (kube.Stored, error) {
	return remember(r, "stored", func() (kube.Stored, error) {
		return r.stored.Get("", r.after, func() (kube.Stored, error) { return r.cluster.Stored(ctx) })
	})
}

// Search lists the objects of some kinds in a namespace, or with "" in all. It says which kinds it could not see. Which
// of the objects ask to stay is for its caller to judge.
func (r *Reader) Search(ctx context.Context, among []kinds.Kind, namespace string) (policy.Contents, error) {
	return r.search(ctx, among, func(resource kube.Resource) ([]*pb.Object, error) {
		return r.list(ctx, kube.Listing{Resource: resource, Namespace: namespace}, nil)
	})
}

// search calls list for several kinds at once.
func (r *Reader) search(ctx context.Context, among []kinds.Kind, list func(kube.Resource) ([]*pb.Object, error)) (policy.Contents, error) {
	var (
		found policy.Contents
		mu    sync.Mutex
		lists errgroup.Group
	)
	lists.SetLimit(listsAtOnce)
	for _, kind := range among {
		lists.Go(func() error {
			var (
				name    string
				objects []*pb.Object
			)
			err := r.resolved(ctx, kind, nil, func(resource kube.Resource) error {
				name = resource.Name()
				return kube.Persist(ctx, func() (err error) {
					objects, err = list(resource)
					return err
				})
			})
			mu.Lock()
			defer mu.Unlock()
			switch {
			case apierrors.IsForbidden(err):
				found.Forbidden = append(found.Forbidden, name)
			case apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err):
				found.Unanswered = append(found.Unanswered, name)
			case err == nil:
				found.Objects = append(found.Objects, objects...)
			case !kube.IsNotServed(err):
				return err
			}
			return nil
		})
	}
	err := lists.Wait()
	slices.Sort(found.Forbidden)
	slices.Sort(found.Unanswered)
	return found, err
}

// ListWhole returns the objects of a kind in a namespace, with their contents.
func (r *Reader) ListWhole(ctx context.Context, resource kube.Resource, namespace string) ([]*Object, error) {
	resource.Whole = true
	return r.wholeLists.Get(readKey(resource, nil, namespace, ""), r.after, func() (objects []*Object, err error) {
		_, err = r.cluster.List(ctx, kube.Listing{
			Resource:  resource,
			Namespace: namespace,
			Begin:     func() { objects = nil },
			Each: func(read runtime.Object) error {
				object, err := r.object(resource, nil, read)
				objects = append(objects, object)
				return err
			},
		})
		if err != nil {
			return nil, err
		}
		return objects, nil
	})
}
