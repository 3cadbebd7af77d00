// Package live reads facts straight from a cluster, for the checks that come just before a write.
//
// Concurrent callers share one call to the API server, but none gets an answer that was asked for before it asked, or before the
// time that it gave to Reader.After. The exceptions are SearchOwned, which reuses a list for a few seconds,
// RecentTarget, and a reader that is Remembering.
package live

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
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
	ruleSets   coalesce.Reads[*rules.Set]

	ownerships coalesce.Reads[Ownership]
	// recent holds some of the ownerships for a short while after they were listed.
	recent *cache.Expiring
	ahead  readAhead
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
	return r.list(ctx, kube.Listing{Resource: kube.Known(key), Namespace: namespace, Selector: selector}, nil)
}

func (r *Reader) list(ctx context.Context, listing kube.Listing, fields []fieldpath.Field) ([]*pb.Object, error) {
	return r.lists.Get(readKey(listing.Resource, fields, listing.Namespace, listing.Selector), r.after, func() ([]*pb.Object, error) {
		return r.listNow(ctx, listing, fields)
	})
}

// listNow is list without sharing.
func (r *Reader) listNow(ctx context.Context, listing kube.Listing, fields []fieldpath.Field) ([]*pb.Object, error) {
	var listed []*pb.Object
	lens := r.lens(listing.Resource, fields)
	listing.Begin = func() { listed = nil }
	listing.Each = func(object runtime.Object) error {
		fact, err := lens.Fact(object)
		listed = append(listed, fact)
		return err
	}
	if _, err := r.cluster.List(ctx, listing); err != nil {
		return nil, err
	}
	return listed, nil
}

func (r *Reader) lens(resource kube.Resource, fields []fieldpath.Field) facts.Lens {
	return facts.Lens{Cluster: r.cluster.Name, Kind: resource.Kind, Fields: fields, Templates: resource.Whole}
}
