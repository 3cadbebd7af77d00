// Package live reads facts straight from a cluster, for the checks that come just before a write.
package live

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/kube"
	"github.com/sexton-dev/sexton/internal/rules"
	"github.com/sexton-dev/sexton/internal/slim"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Reader reads from one cluster. Concurrent callers share reads, and so must not change what they get.
type Reader struct {
	cluster *kube.Cluster
	objects shared[*pb.Object]
	lists   shared[[]*pb.Object]
	rules   shared[[]*rules.Refresh]
}

// NewReader returns a reader of a cluster.
func NewReader(cluster *kube.Cluster) *Reader { return &Reader{cluster: cluster} }

// Named returns the object that has a name now, or nil if there is none.
func (r *Reader) Named(ctx context.Context, kind, namespace, name string) (*pb.Object, error) {
	return r.objects.get(kind+"/"+namespace+"/"+name, func() (*pb.Object, error) {
		object, err := r.cluster.Get(ctx, kind, namespace, name)
		if object == nil || err != nil {
			return nil, err
		}
		return slim.Object(r.cluster.Name, object)
	})
}

// Object returns the very object that ref names, or nil if it is gone or another has taken its name.
func (r *Reader) Object(ctx context.Context, ref *pb.Ref) (*pb.Object, error) {
	object, err := r.Named(ctx, ref.GetKind(), ref.GetNamespace(), ref.GetName())
	if err != nil || object.GetRef().GetUid() != ref.GetUid() {
		return nil, err
	}
	return object, nil
}

// List returns the objects of a kind that a selector selects. An empty namespace means all.
func (r *Reader) List(ctx context.Context, kind, namespace, selector string) ([]*pb.Object, error) {
	return r.lists.get(kind+"/"+namespace+"/"+selector, func() (facts []*pb.Object, err error) {
		_, err = r.cluster.List(ctx, kind, namespace, selector, func(page []runtime.Object) error {
			for _, object := range page {
				fact, err := slim.Object(r.cluster.Name, object)
				if err != nil {
					return err
				}
				facts = append(facts, fact)
			}
			return nil
		})
		return facts, err
	})
}

// RefreshRules returns the rules by name. Without the CRD there are none.
func (r *Reader) RefreshRules(ctx context.Context) ([]*rules.Refresh, error) {
	return r.rules.get("", func() (compiled []*rules.Refresh, err error) {
		facts, err := r.List(ctx, rules.RefreshKind, "", "")
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		for _, fact := range facts {
			if !fact.GetDeleting() {
				compiled = append(compiled, rules.CompileRefresh(fact))
			}
		}
		slices.SortFunc(compiled, func(a, b *rules.Refresh) int { return strings.Compare(a.Key, b.Key) })
		return compiled, err
	})
}

// Workload returns a workload and the pods of the given controllers. For an owner of a kind that Sexton does not
// read, it returns only the pods. gone is set if the workload no longer exists.
func (r *Reader) Workload(ctx context.Context, ref *pb.Ref, controllers []string) (workload *pb.Object, pods []*pb.Object, gone bool, err error) {
	bare := kinds.IsPod(ref)
	if bare || kinds.Workload(ref) != "" {
		if workload, err = r.Object(ctx, ref); workload == nil {
			return nil, nil, err == nil, err
		}
	}
	if bare {
		if workload.GetController() != nil { // it has been adopted, and is no workload of its own any more
			return nil, nil, true, nil
		}
		return workload, []*pb.Object{workload}, false, nil
	}
	if len(controllers) == 0 {
		return workload, nil, false, nil
	}
	all, err := r.List(ctx, kinds.Pod, ref.GetNamespace(), workload.GetWorkload().GetSelector())
	for _, pod := range all {
		if slices.Contains(controllers, pod.GetController().GetUid()) {
			pods = append(pods, pod)
		}
	}
	return workload, pods, false, err
}
