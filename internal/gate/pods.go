package gate

import (
	"context"
	"encoding/json"
	"net/http"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func onlyAsRead(object *pb.Object) *metav1.DeleteOptions {
	return &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{
		UID: new(types.UID(object.GetRef().GetUid())), ResourceVersion: new(object.GetResourceVersion()),
	}}
}

// Evict evicts a pod, subject to its disruption budget.
func (p *Pass) Evict(ctx context.Context, pod *pb.Object) error {
	if err := p.admit(pod); err != nil {
		return err
	}
	ref := pod.GetRef()
	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: ref.GetNamespace(), Name: ref.GetName()},
		DeleteOptions: onlyAsRead(pod),
	})
	if err != nil {
		return err
	}
	return p.cluster.Request(http.MethodPost, kinds.Pod, ref.GetNamespace()).Name(ref.GetName()).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}

// Delete deletes a pod.
func (p *Pass) Delete(ctx context.Context, pod *pb.Object) error {
	if err := p.admit(pod); err != nil {
		return err
	}
	return p.cluster.Request(http.MethodDelete, kinds.Pod, pod.GetRef().GetNamespace()).Name(pod.GetRef().GetName()).
		Body(onlyAsRead(pod)).Do(ctx).Error()
}
