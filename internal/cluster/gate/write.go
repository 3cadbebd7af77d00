package gate

import (
	"context"
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// onlyAsRead returns options under which a delete fails unless the object is as it was read.
func onlyAsRead(object *pb.Object) *metav1.DeleteOptions {
	return &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{
		UID: new(types.UID(object.GetRef().GetUid())), ResourceVersion: new(object.GetResourceVersion()),
	}}
}

// Remove deletes the command's target, and leaves its dependents to the garbage collector. A running pod is evicted.
func (p *Pass) Remove(ctx context.Context, object *live.Object) error {
	if err := p.admit(object.Fact()); err != nil {
		return err
	}
	if err := p.keep(ctx, "", object); err != nil {
		return err
	}
	if policy.IsRunning(object.Fact()) {
		return p.evict(ctx, object.Fact(), nil)
	}
	err := p.delete(ctx, object.Resource, object.Fact(), new(metav1.DeletePropagationBackground))
	// A 404 proves nothing about the target, since its kind may have moved to another version.
	p.sent = !apierrors.IsNotFound(err)
	return err
}

// delete deletes an object if it is as it was read. A nil propagation means the kind's default.
func (g *Gate) delete(ctx context.Context, resource kube.Resource, object *pb.Object, propagation *metav1.DeletionPropagation) error {
	options := onlyAsRead(object)
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	options.PropagationPolicy = propagation
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	return g.cluster.Request(http.MethodDelete, resource, object.GetRef().GetNamespace()).Name(object.GetRef().GetName()).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}

type metadataPatch struct {
	UID             string `json:"uid,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// A nil value removes the annotation.
	Annotations map[string]*string `json:"annotations,omitempty"`
	// In a merge patch each of these replaces the whole list. Nil leaves it as it is.
	OwnerReferences []metav1.OwnerReference     `json:"ownerReferences,omitzero"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitzero"`
	Finalizers      []string                    `json:"finalizers,omitzero"`
}

// newMetadataPatch begins a patch that applies only to the object as it was read.
func newMetadataPatch(object *pb.Object) metadataPatch {
	return metadataPatch{UID: object.GetRef().GetUid(), ResourceVersion: object.GetResourceVersion(), Annotations: map[string]*string{}}
}

// patchMetadata sends a JSON merge patch, which every kind takes, to the object itself: a status subresource would
// silently drop it.
func (g *Gate) patchMetadata(ctx context.Context, object *live.Object, patch metadataPatch) error {
	body, err := json.Marshal(map[string]metadataPatch{"metadata": patch})
	if err != nil {
		return err
	}
	return g.cluster.Request(http.MethodPatch, object.Resource, object.Meta.GetNamespace()).Name(object.Meta.GetName()).
		Param("fieldManager", kube.FieldManager).SetHeader("Content-Type", string(types.MergePatchType)).Body(body).Do(ctx).Error()
}
