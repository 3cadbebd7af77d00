package gate

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The API server makes whoever changes an image its manager. A server-side apply of another value, as Helm 4 makes, then
// fails with a conflict, even long after Sexton is gone. No write can change a field and stay out of managedFields, so a
// second one takes Sexton's entry out. That changes no spec, and starts no rollout.

// Disown ends Sexton's being a manager of a workload's images.
func (p *Pass) Disown(ctx context.Context, workload *pb.Object) error {
	if err := p.admit(workload); err != nil {
		return err
	}
	return p.disown(ctx, workload.GetRef(), nil)
}

// disown takes the workload as a write has returned it, or reads it if that is nil. Its controller is likely to write at
// just this moment, so a conflict is tried again.
func (g *Gate) disown(ctx context.Context, ref *pb.Ref, workload metav1.Object) error {
	resource := kube.Known(kinds.KeyOf(ref))
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		read := workload
		workload = nil
		if read == nil {
			if read, err = g.cluster.Whole(ctx, resource, ref); err != nil {
				return err
			}
		}
		entries := read.GetManagedFields()
		others := slices.DeleteFunc(slices.Clone(entries), facts.OwnsImages)
		if string(read.GetUID()) != ref.GetUid() || len(others) == len(entries) || len(others) == 0 {
			return nil
		}
		body, err := json.Marshal(map[string]metadataPatch{
			"metadata": {UID: ref.GetUid(), ResourceVersion: read.GetResourceVersion(), ManagedFields: others},
		})
		if err != nil {
			return err
		}
		// This write sets no field, so it names no field manager.
		return g.cluster.Request(http.MethodPatch, resource, ref.GetNamespace()).Name(ref.GetName()).
			SetHeader("Content-Type", string(types.MergePatchType)).Body(body).Do(ctx).Error()
	})
}
