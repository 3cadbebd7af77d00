// Package live reads facts straight from a cluster, for the checks that come just before a write.
//
// Concurrent callers share one call to the API server, but none gets an answer that was asked for before it asked, or before the
// time that it gave to Reader.After. The exceptions are SearchOwned, which reuses a list for a few seconds, and a reader
// that is Remembering.
package live

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/support/coalesce"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Reader reads from one cluster. Concurrent callers share reads, and so must not change what they get.
type Reader struct {
	*reads
	// after is when a shared read may have begun at the earliest. The zero time means when it is asked for.
	after time.Time
	// remembered is nil unless the reader is for one report. See Remembering.
	remembered *sync.Map
}

// reads holds the calls that are under way. The readers of one cluster share it.
type reads struct {
	cluster  *kube.Cluster
	objects  coalesce.Reads[*Object]
	lists    coalesce.Reads[[]*pb.Object]
	podLists coalesce.Calls[string, []*pb.Object]

	wholeLists coalesce.Reads[[]*Object]
	claimUsers coalesce.Reads[map[string][]*pb.Object]
	having     coalesce.Reads[[]*pb.Object]
	words      coalesce.Reads[usage.Words]
	stored     coalesce.Reads[kube.Stored]
	absences   coalesce.Reads[struct{}]

	ownerships coalesce.Reads[Ownership]
	// recent holds some of the ownerships for a short while after they were listed.
	recent *cache.Expiring
}

// NewReader returns a reader of a cluster, each of whose reads begins after it is asked for.
func NewReader(cluster *kube.Cluster) *Reader {
	return &Reader{reads: &reads{cluster: cluster, recent: cache.NewExpiring()}}
}

// Now returns the time on the API server's clock.
func (r *Reader) Now() time.Time { return r.cluster.Now() }

// After returns a reader that also shares the reads that are already under way, if they began after a time.
func (r *Reader) After(t time.Time) *Reader { return &Reader{reads: r.reads, after: t} }

// Remembering returns a reader that makes each read of an object, of discovery and of words only once. That is for a
// report, and never for a write.
func (r *Reader) Remembering() *Reader { return &Reader{reads: r.reads, remembered: &sync.Map{}} }

// remember calls read, unless the reader is Remembering and has its result.
func remember[T any](r *Reader, key string, read func() (T, error)) (T, error) {
	if r.remembered == nil {
		return read()
	}
	if known, isKnown := r.remembered.Load(key); isKnown {
		return known.(T), nil
	}
	result, err := read()
	if err == nil {
		r.remembered.Store(key, result)
	}
	return result, err
}

// Named returns the object that has a name now, or nil if there is none. The key is one that kube.Known takes.
func (r *Reader) Named(ctx context.Context, key, namespace, name string) (*pb.Object, error) {
	kind := kube.Known(key).Kind
	object, err := r.Read(ctx, &pb.Ref{ApiVersion: kind.APIVersion, Kind: kind.Name, Namespace: namespace, Name: name})
	return object.Fact(), err
}

// Object returns the very object that ref names, or nil if it is gone or another has taken its name.
func (r *Reader) Object(ctx context.Context, ref *pb.Ref) (*pb.Object, error) {
	object, err := r.Target(ctx, ref)
	if err != nil {
		return nil, err
	}
	return object.Fact(), nil
}

// List returns the objects that a selector selects. The key is one that kube.Known takes, and an empty namespace means all.
func (r *Reader) List(ctx context.Context, key, namespace, selector string) ([]*pb.Object, error) {
	return r.list(ctx, kube.Known(key), nil, namespace, selector)
}

func (r *Reader) list(
	ctx context.Context, resource kube.Resource, fields []fieldpath.Field, namespace, selector string,
) ([]*pb.Object, error) {
	return r.lists.Get(readKey(resource, fields, namespace, selector), r.after, func() ([]*pb.Object, error) {
		return r.listNow(ctx, resource, fields, namespace, selector)
	})
}

// listNow is list without sharing.
func (r *Reader) listNow(
	ctx context.Context, resource kube.Resource, fields []fieldpath.Field, namespace, selector string,
) ([]*pb.Object, error) {
	var listed []*pb.Object
	lens := r.lens(resource, fields)
	_, err := r.cluster.List(ctx, kube.Listing{
		Resource:  resource,
		Namespace: namespace,
		Selector:  selector,
		Begin:     func() { listed = nil },
		Each: func(object runtime.Object) error {
			fact, err := lens.Fact(object)
			listed = append(listed, fact)
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	return listed, nil
}

func (r *Reader) lens(resource kube.Resource, fields []fieldpath.Field) facts.Lens {
	return facts.Lens{Cluster: r.cluster.Name, Kind: resource.Kind, Fields: fields, Templates: resource.Whole}
}

// Rules returns the rules of one kind. There are none if discovery confirms that the CRD is not installed.
func (r *Reader) Rules(ctx context.Context, kind string) (*rules.Set, error) {
	listed, err := r.List(ctx, kind, "", "")
	if apierrors.IsNotFound(err) { // A proxy, or an API server that is starting, sends a 404 too.
		_, err = r.absences.Get(kind, r.after, func() (struct{}, error) { return struct{}{}, r.whyUnlisted(ctx, kind) })
	}
	if err != nil && !kube.IsNotServed(err) {
		return nil, err
	}
	set := jobs.All.NewRuleSet()
	for _, fact := range listed {
		set.Put(fact)
	}
	return set, nil
}

// whyUnlisted asks discovery about a kind of rule whose list was not found. It always returns an error.
func (r *Reader) whyUnlisted(ctx context.Context, kind string) error {
	r.cluster.Forget(kube.Known(kind).Kind)
	if _, err := r.cluster.Resolve(ctx, kube.Known(kind).Kind); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s is listed, and not served yet", kube.ErrDiscovery, kind)
}
