package gate

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The API server makes whoever changes an image its manager. A server-side apply of another value, as Helm 4 makes, then
// fails with a conflict, even long after Sexton is gone. No write can change a field and stay out of managedFields, so a
// second one takes the images out of Sexton's entry. That changes no spec, and starts no rollout.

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
		if string(read.GetUID()) != ref.GetUid() || !slices.ContainsFunc(read.GetManagedFields(), facts.OwnsImages) {
			return nil
		}
		entries, err := withoutImages(read.GetManagedFields())
		if err != nil || len(entries) == 0 {
			return err
		}
		body, err := json.Marshal(map[string]metadataPatch{
			"metadata": {UID: ref.GetUid(), ResourceVersion: read.GetResourceVersion(), ManagedFields: entries},
		})
		if err != nil {
			return err
		}
		// This write sets no field, so it names no field manager.
		return g.cluster.Request(http.MethodPatch, resource, ref.GetNamespace()).Name(ref.GetName()).
			SetHeader("Content-Type", string(types.MergePatchType)).Body(body).Do(ctx).Error()
	})
}

// ownAnnotations holds the fields that Sexton goes on owning. If nobody owned them, an apply that drops its own last
// annotation would take the whole map with it, and the pin too.
var ownAnnotations = []string{annotation.RefreshedFor, annotation.Pinned, annotation.Digests, annotation.Repinned, annotation.RolledBack}

// withoutImages returns managedFields in which Sexton's entries for images have only its own annotations.
func withoutImages(entries []metav1.ManagedFieldsEntry) (kept []metav1.ManagedFieldsEntry, err error) {
	for _, entry := range entries {
		if !facts.OwnsImages(entry) {
			kept = append(kept, entry)
			continue
		}
		own := fieldpath.NewSet()
		for path := range facts.ManagedSet(entry).All() {
			if name := path[len(path)-1].FieldName; name != nil && slices.Contains(ownAnnotations, *name) {
				own.Insert(path)
			}
		}
		if own.Empty() {
			continue
		}
		fields, err := own.ToJSON()
		if err != nil {
			return nil, err
		}
		entry.FieldsV1 = metav1.NewFieldsV1(string(fields))
		kept = append(kept, entry)
	}
	return kept, nil
}
