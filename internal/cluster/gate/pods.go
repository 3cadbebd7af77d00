package gate

import (
	"context"
	"encoding/json"
	"net/http"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Evict evicts a pod, subject to its disruption budget.
func (p *Pass) Evict(ctx context.Context, pod *pb.Object) error {
	if err := p.admitPod(ctx, pod); err != nil {
		return err
	}
	return p.evict(ctx, pod, nil)
}

// evict evicts a pod if it is as it was read. After a conflict the caller reads the pod again and judges it again.
func (p *Pass) evict(ctx context.Context, pod *pb.Object, propagation *metav1.DeletionPropagation) error {
	err := p.requestEviction(ctx, pod, propagation)
	_, overBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case isPodConflict(err):
		if p.releaseDisruption(ctx, pod.GetRef()) != nil {
			p.rememberDisruption(pod)
		}
	case overBudget && p.hasDisruption(pod):
		return p.delete(ctx, kube.Known(kinds.Pod), pod, propagation)
	}
	return err
}

func (p *Pass) requestEviction(ctx context.Context, pod *pb.Object, propagation *metav1.DeletionPropagation) error {
	ref := pod.GetRef()
	options := onlyAsRead(pod)
	options.PropagationPolicy = propagation
	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: ref.GetNamespace(), Name: ref.GetName()},
		DeleteOptions: options,
	})
	if err != nil {
		return err
	}
	return p.cluster.Request(http.MethodPost, kube.Known(kinds.Pod), ref.GetNamespace()).Name(ref.GetName()).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}

// Delete deletes a pod.
func (p *Pass) Delete(ctx context.Context, pod *pb.Object) error {
	if err := p.admitPod(ctx, pod); err != nil {
		return err
	}
	return p.delete(ctx, kube.Known(kinds.Pod), pod, nil)
}

func (p *Pass) admitPod(ctx context.Context, pod *pb.Object) error {
	if err := p.admit(pod); err != nil {
		return err
	}
	target := live.Known(pod)
	target.Resource = kube.Known(kinds.Pod)
	return p.keep(ctx, "", target)
}
