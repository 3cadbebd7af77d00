package gate

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Adopt makes an owner the child's controller. The child's other references stay, in their order.
func (p *Pass) Adopt(ctx context.Context, child *live.Object, owner *pb.Ref) error {
	if err := p.admit(child.Fact()); err != nil {
		return err
	}
	controller := metav1.OwnerReference{
		APIVersion: owner.GetApiVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: types.UID(owner.GetUid()),
		Controller: new(true), BlockOwnerDeletion: new(true),
	}
	patch := newMetadataPatch(child.Fact())
	patch.OwnerReferences = slices.Clone(child.Meta.GetOwnerReferences())
	if i := slices.IndexFunc(patch.OwnerReferences, refersTo(owner)); i >= 0 {
		patch.OwnerReferences[i] = controller
	} else {
		patch.OwnerReferences = append(patch.OwnerReferences, controller)
	}
	if child.Fact().GetPod() != nil {
		patch.Annotations[annotation.AdoptedBy] = new(owner.GetUid())
	}
	return p.patchMetadata(ctx, child, patch)
}

// Release takes the reference to an owner off the child. The child's other references stay.
func (p *Pass) Release(ctx context.Context, child *live.Object, owner *pb.Ref) error {
	if err := p.admit(child.Fact()); err != nil {
		return err
	}
	patch := newMetadataPatch(child.Fact())
	all := append([]metav1.OwnerReference{}, child.Meta.GetOwnerReferences()...) // A nil list would be left out of the patch.
	patch.OwnerReferences = slices.DeleteFunc(all, refersTo(owner))
	if _, marked := child.Meta.GetAnnotations()[annotation.AdoptedBy]; marked {
		patch.Annotations[annotation.AdoptedBy] = nil
	}
	return p.patchMetadata(ctx, child, patch)
}

func refersTo(owner *pb.Ref) func(metav1.OwnerReference) bool {
	return func(reference metav1.OwnerReference) bool { return string(reference.UID) == owner.GetUid() }
}
