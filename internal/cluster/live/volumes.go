package live

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Binding ties a PersistentVolume to its claim.
type Binding struct {
	// Claim is nil if there is none, or Sexton may not read the volume.
	Claim *pb.Ref
	// Reclaims is set if the volume's data goes with the claim.
	Reclaims bool
}

// BindingOf reads which claim a volume is bound to.
func (r *Reader) BindingOf(ctx context.Context, volume *pb.Ref) (Binding, error) {
	field := func(path ...string) fieldpath.Field {
		return fieldpath.NewField(fieldpath.Text, kinds.VolumeKind.APIVersion, fieldpath.Of(path...), fieldpath.Only{})
	}
	namespace := field("spec", "claimRef", "namespace")
	name := field("spec", "claimRef", "name")
	uid := field("spec", "claimRef", "uid")
	reclaim := field("spec", "persistentVolumeReclaimPolicy")
	object, err := r.readIfAllowed(ctx, volume, []fieldpath.Field{namespace, name, uid, reclaim})
	text := func(of fieldpath.Field) string { return object.Fact().GetFields()[of.Key].GetText() }
	if text(uid) == "" {
		return Binding{}, err
	}
	claim := &pb.Ref{
		ApiVersion: kinds.ClaimKind.APIVersion, Kind: kinds.Claim,
		Namespace: text(namespace), Name: text(name), Uid: text(uid),
	}
	return Binding{Claim: claim, Reclaims: text(reclaim) != "Retain"}, nil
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

// listClaimUsers returns the users of each claim in a namespace, by the claim's name.
func (r *Reader) listClaimUsers(ctx context.Context, namespace string) (map[string][]*pb.Object, error) {
	users := map[string][]*pb.Object{}
	pods := kube.Known(kinds.Pod)
	_, err := r.cluster.List(ctx, kube.Listing{
		Resource:  pods,
		Namespace: namespace,
		Begin:     func() { clear(users) },
		Each: func(object runtime.Object) error {
			fact, err := r.lens(pods, nil).Fact(object)
			pod, isPod := object.(*corev1.Pod)
			if err != nil || !isPod || fact.GetPod().GetFinished() {
				return err
			}
			for _, claim := range claimsOf(pod) {
				users[claim] = append(users[claim], fact)
			}
			return nil
		},
	})
	return users, err
}

// claimsOf returns the names of the claims that a pod mounts.
func claimsOf(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil { // Kubernetes makes a claim for it, and names that after the pod.
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}
