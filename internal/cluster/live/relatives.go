package live

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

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
	visited, queue := map[string]bool{object.Fact().GetRef().GetUid(): true}, []*Object{object}
	for ; len(queue) > 0 && len(ancestors) < policy.MaxAncestors; queue = queue[1:] {
		parents, err := r.parents(ctx, queue[0], fields)
		if err != nil {
			return nil, err
		}
		for _, parent := range parents {
			if uid := parent.Fact().GetRef().GetUid(); !visited[uid] {
				visited[uid] = true
				ancestors, queue = append(ancestors, policy.WithoutCopies(parent.Fact())), append(queue, parent)
			}
		}
	}
	return ancestors, nil
}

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
		owners = append(owners, &pb.Ref{
			ApiVersion: owner.APIVersion, Kind: owner.Kind, Namespace: fact.GetRef().GetNamespace(), Name: owner.Name, Uid: string(owner.UID),
		})
	}
	return owners, nil
}

// Known returns an object of which there is only a fact. Its relatives can be read, and nothing else.
func Known(fact *pb.Object) *Object { return &Object{fact: fact} }

// readIfAllowed returns nil if there is no such object, or Sexton may not read it.
func (r *Reader) readIfAllowed(ctx context.Context, ref *pb.Ref, fields []fieldpath.Field) (*Object, error) {
	resource, err := r.cluster.Resolve(ctx, kinds.Of(ref))
	// What has no namespace cannot be owned by what has one, and no object has a name that is no part of a URL.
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

// ClaimUsers returns the pods that have not finished and that mount a claim. There are none if Sexton may not list pods.
func (r *Reader) ClaimUsers(ctx context.Context, claim *pb.Ref) ([]*pb.Object, error) {
	users, err := r.claimUsers.Get(claim.GetNamespace(), r.after, func() (map[string][]*pb.Object, error) {
		return r.listClaimUsers(ctx, claim.GetNamespace())
	})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return users[claim.GetName()], err
}

func (r *Reader) listClaimUsers(ctx context.Context, namespace string) (map[string][]*pb.Object, error) {
	users, pods := map[string][]*pb.Object{}, kube.Known(kinds.Pod)
	_, err := r.cluster.List(ctx, kube.Listing{
		Resource: pods, Namespace: namespace, Begin: func() { clear(users) },
		Each: func(object runtime.Object) error {
			fact, err := r.lens(pods, nil).Fact(object)
			pod, isPod := object.(*corev1.Pod)
			if err != nil || !isPod || fact.GetPod().GetFinished() {
				return err
			}
			for _, volume := range pod.Spec.Volumes {
				if volume.PersistentVolumeClaim != nil {
					users[volume.PersistentVolumeClaim.ClaimName] = append(users[volume.PersistentVolumeClaim.ClaimName], fact)
				} else if volume.Ephemeral != nil {
					users[pod.Name+"-"+volume.Name] = append(users[pod.Name+"-"+volume.Name], fact)
				}
			}
			return nil
		},
	})
	return users, err
}

// Owner returns the very object that an owner reference names, or nil if it is gone or Sexton may not read it.
func (r *Reader) Owner(ctx context.Context, ref *pb.Ref) (*Object, error) {
	object, err := r.readIfAllowed(ctx, ref, nil)
	if object.Fact().GetRef().GetUid() != ref.GetUid() {
		return nil, err
	}
	return object, err
}
