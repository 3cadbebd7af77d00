package live

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Object is an object of any kind, as it has just been read.
type Object struct {
	Resource kube.Resource
	Meta     metav1.Object
	// Whole is set only by WholeTarget and RecentTarget, whose caller may change it.
	Whole *unstructured.Unstructured

	fact *pb.Object
	read runtime.Object
}

// Fact returns the object's fact, or nil for no object.
func (o *Object) Fact() *pb.Object {
	if o == nil {
		return nil
	}
	return o.fact
}

// Content returns the object as decoded JSON. It is whole only if fields were asked for.
func (o *Object) Content() (map[string]any, error) {
	return runtime.DefaultUnstructuredConverter.ToUnstructured(o.read)
}

// Resolve returns where a kind is served. The error is a *kube.NotServedError if it is not.
func (r *Reader) Resolve(ctx context.Context, kind kinds.Kind) (kube.Resource, error) {
	return r.cluster.Resolve(ctx, kind)
}

// Read returns the object that has ref's name now, whatever its UID, or nil if there is none. The error is a
// *kube.NotServedError if its kind is gone.
func (r *Reader) Read(ctx context.Context, ref *pb.Ref, fields ...fieldpath.Field) (object *Object, err error) {
	err = r.resolved(ctx, kinds.Of(ref), fields, func(resource kube.Resource) error {
		get := func() (*Object, error) {
			read, err := r.cluster.Get(ctx, resource, ref.GetNamespace(), ref.GetName())
			if read == nil || err != nil {
				return nil, err
			}
			return r.object(resource, fields, read)
		}
		key := readKey(resource, fields, ref.GetNamespace(), ref.GetName())
		object, err = remember(r, key, func() (*Object, error) { return r.objects.Get(key, r.after, get) })
		return err
	})
	return object, err
}

// Target returns the very object that ref names, or nil if it is gone, if another has its name, or if its kind is gone.
func (r *Reader) Target(ctx context.Context, ref *pb.Ref, fields ...fieldpath.Field) (*Object, error) {
	object, err := r.Read(ctx, ref, fields...)
	return onlyIfSame(ref, object, err)
}

// WholeTarget is Target for an object that is about to be copied, so that one call serves both.
func (r *Reader) WholeTarget(ctx context.Context, ref *pb.Ref, fields ...fieldpath.Field) (*Object, error) {
	return r.decoded(ctx, ref, fields, func(resource kube.Resource) (kube.Document, error) {
		return r.cluster.GetDocument(ctx, resource, ref, false)
	})
}

// RecentTarget is WholeTarget at less cost, but its result may be out of date. The selector selects the objects that are
// likely to be asked for next.
func (r *Reader) RecentTarget(ctx context.Context, ref *pb.Ref, selector string, fields ...fieldpath.Field) (*Object, error) {
	return r.decoded(ctx, ref, fields, func(resource kube.Resource) (kube.Document, error) {
		return r.document(ctx, kube.Listing{Resource: resource, Namespace: ref.GetNamespace(), Selector: selector}, ref)
	})
}

// decoded is Target for an object that get reads as a document.
func (r *Reader) decoded(
	ctx context.Context, ref *pb.Ref, fields []fieldpath.Field, get func(kube.Resource) (kube.Document, error),
) (object *Object, err error) {
	err = r.resolved(ctx, kinds.Of(ref), fields, func(resource kube.Resource) error {
		document, err := get(resource)
		if document == nil || err != nil {
			return err
		}
		read, whole, err := r.cluster.Decode(resource, document)
		if err != nil {
			return err
		}
		if object, err = r.object(resource, fields, read); err == nil {
			object.Whole = whole
		}
		return err
	})
	return onlyIfSame(ref, object, err)
}

// onlyIfSame takes the result of a read, and drops it unless it is the very object that ref names.
func onlyIfSame(ref *pb.Ref, object *Object, err error) (*Object, error) {
	isAnother := err == nil && object.Fact().GetRef().GetUid() != ref.GetUid()
	if kube.IsNotServed(err) || isAnother {
		return nil, nil
	}
	return object, err
}

// Presume returns a fact as if it had just been read. The result has no metadata or content, and so serves only for a delete.
func (r *Reader) Presume(ctx context.Context, fact *pb.Object) (*Object, error) {
	resource, err := r.cluster.Resolve(ctx, kinds.Of(fact.GetRef()))
	return &Object{Resource: resource, fact: fact}, err
}

// ListKind returns the objects of any kind in a namespace, which a cluster-scoped kind ignores.
func (r *Reader) ListKind(ctx context.Context, kind kinds.Kind, namespace string, fields ...fieldpath.Field) ([]*pb.Object, error) {
	var listed []*pb.Object
	err := r.resolved(ctx, kind, fields, func(resource kube.Resource) (err error) {
		listed, err = r.list(ctx, kube.Listing{Resource: resource, Namespace: namespace}, fields)
		return err
	})
	return listed, err
}

// resolved calls read with the kind's resource, and again after fresh discovery if that is not where it is served.
func (r *Reader) resolved(ctx context.Context, kind kinds.Kind, fields []fieldpath.Field, read func(kube.Resource) error) error {
	var err error
	for range 2 {
		var resource kube.Resource
		if resource, err = r.cluster.Resolve(ctx, kind); err != nil {
			return err
		}
		for _, field := range fields {
			if !field.ReadableAt(resource.Kind.APIVersion) { // At another version the path may mean something else.
				r.cluster.Forget(kind)
				return ledger.Say(ledger.Waiting, ledger.RuleNotReady, "%s is served as %s, not as %s",
					kind.Name, resource.Kind.APIVersion, field.APIVersion)
			}
		}
		resource.Whole = slices.ContainsFunc(fields, fieldpath.Field.InContent) || facts.HasUnwatchedTemplate(kind)
		if err = read(resource); !apierrors.IsNotFound(err) {
			return err
		}
		r.cluster.Forget(kind)
	}
	return fmt.Errorf("%w: it lists %s, and the API server answers %q", kube.ErrDiscovery, kind, err.Error())
}

// readKey is the same for the reads that can be shared. which is an object's name or a selector.
func readKey(resource kube.Resource, fields []fieldpath.Field, namespace, which string) string {
	parts := []string{resource.Kind.String(), namespace, which}
	for _, field := range fields {
		parts = append(parts, field.Key)
	}
	return strings.Join(parts, "\x00")
}

func (r *Reader) object(resource kube.Resource, fields []fieldpath.Field, read runtime.Object) (*Object, error) {
	metadata, err := meta.Accessor(read)
	if err != nil {
		return nil, err
	}
	fact, err := r.lens(resource, fields).Fact(read)
	return &Object{Resource: resource, Meta: metadata, fact: fact, read: read}, err
}
