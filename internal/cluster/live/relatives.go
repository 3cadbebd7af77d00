package live

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Ancestors returns an object's parents and theirs, nearest first. It leaves out those that are gone, and those that
// Sexton may not read. An object that can have no parent costs no call.
func (r *Reader) Ancestors(ctx context.Context, object *Object, fields ...fieldpath.Field) ([]*pb.Object, error) {
	var ancestors []*pb.Object
	visited := map[string]bool{object.Fact().GetRef().GetUid(): true}
	for queue := []*Object{object}; len(queue) > 0 && len(ancestors) < policy.MaxAncestors; queue = queue[1:] {
		parents, err := r.parents(ctx, queue[0], fields)
		if err != nil {
			return nil, err
		}
		for _, parent := range parents {
			if uid := parent.Fact().GetRef().GetUid(); !visited[uid] {
				visited[uid] = true
				ancestors = append(ancestors, policy.WithoutCopies(parent.Fact()))
				queue = append(queue, parent)
			}
		}
	}
	return ancestors, nil
}

// parents returns an object's owners, the claim that a volume is bound to, and the parents that its name ties it to.
func (r *Reader) parents(ctx context.Context, child *Object, fields []fieldpath.Field) ([]*Object, error) {
	owners, err := r.Owners(ctx, child)
	if err != nil {
		return nil, err
	}
	if ref := child.Fact().GetRef(); kinds.KeyOf(ref) == kinds.Volume {
		binding, err := r.BindingOf(ctx, ref)
		if err != nil {
			return nil, err
		}
		if binding.Claim != nil {
			owners = append(owners, binding.Claim)
		}
	}
	var parents []*Object
	for _, ref := range slices.Concat(owners[:min(len(owners), policy.MaxAncestors)], policy.NamedParents(child.Fact().GetRef())) {
		parent, err := r.readIfAllowed(ctx, ref, fields)
		if err != nil {
			return nil, err
		}
		byName := ref.GetUid() == "" && policy.IsNamedParent(parent.Fact(), child.Fact().GetRef())
		if parent != nil && (byName || parent.Fact().GetRef().GetUid() == ref.GetUid()) {
			parents = append(parents, parent)
		}
	}
	return parents, nil
}

// Owners returns what an object's owner references name. A fact has only the controller, so a mere fact that has other
// owners is read first.
func (r *Reader) Owners(ctx context.Context, object *Object) ([]*pb.Ref, error) {
	fact := object.Fact()
	if object.Meta == nil && fact.GetHasOtherOwners() {
		read, err := r.readIfAllowed(ctx, fact.GetRef(), nil)
		if err != nil {
			return nil, err
		}
		if read != nil {
			object = read
		}
	}
	var owners []*pb.Ref
	if object.Meta == nil {
		if fact.GetController() != nil {
			owners = append(owners, fact.GetController())
		}
		return owners, nil
	}
	for _, owner := range object.Meta.GetOwnerReferences() {
		owners = append(owners, facts.OwnerRef(owner, fact.GetRef().GetNamespace()))
	}
	return owners, nil
}

// Known returns an object of which there is only a fact. It serves only to read the relatives of that object.
func Known(fact *pb.Object) *Object { return &Object{fact: fact} }

// readIfAllowed returns nil if there is no such object, or Sexton may not read it.
func (r *Reader) readIfAllowed(ctx context.Context, ref *pb.Ref, fields []fieldpath.Field) (*Object, error) {
	resource, err := r.cluster.Resolve(ctx, kinds.Of(ref))
	// An object without a namespace cannot have a namespaced owner, and a name that cannot stand in a URL names no object.
	impossible := resource.Namespaced && ref.GetNamespace() == "" || !kube.IsName(ref.GetName())
	var object *Object
	if err == nil && !impossible {
		object, err = r.Read(ctx, ref, fields...)
	}
	if kube.IsNotServed(err) || apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
		return nil, nil
	}
	return object, err
}

// Owner returns the very object that an owner reference names, or nil if it is gone or Sexton may not read it.
func (r *Reader) Owner(ctx context.Context, ref *pb.Ref) (*Object, error) {
	object, err := r.readIfAllowed(ctx, ref, nil)
	if object.Fact().GetRef().GetUid() != ref.GetUid() {
		return nil, err
	}
	return object, err
}
