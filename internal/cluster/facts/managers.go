package facts

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// imagesOwned returns when Sexton last wrote a workload, if that has left it a manager of the template's images.
func imagesOwned(o metav1.Object) *timestamppb.Timestamp {
	entries := o.GetManagedFields()
	i := slices.IndexFunc(entries, OwnsImages)
	// The last entry cannot go: the next apply would give every field to a manager called before-first-apply.
	if i < 0 || len(entries) == 1 {
		return nil
	}
	if written := entries[i].Time; written != nil {
		return timestamppb.New(written.Time)
	}
	return timestamppb.New(o.GetCreationTimestamp().Time)
}

// OwnsImages reports whether an entry of a workload's managedFields is one that a pin or an unpin has left. A custom
// resource may have its lists of containers owned whole, so the lists are looked for and not the images in them.
func OwnsImages(entry metav1.ManagedFieldsEntry) bool {
	if entry.Manager != kube.FieldManager || entry.Subresource != "" || entry.FieldsV1 == nil {
		return false
	}
	fields := entry.FieldsV1.GetRawString()
	has := func(name string) bool { return strings.Contains(fields, `"f:`+name+`"`) }
	isOnlyOfUndo := has(annotation.RestoredFrom) && !has(annotation.Pinned)
	return !isOnlyOfUndo && (has("containers") || has("initContainers") || has("volumes"))
}

// rollbackManagers holds the names under which `kubectl rollout undo` writes. It sets no field manager, unlike kubectl's
// apply, edit, patch and set, so the API server takes the program's name.
var rollbackManagers = []string{"kubectl", "kubectl.exe", "oc"}

// noteRollbacks marks the lost pins that a rollback has taken off. Its revision is one that an apply had made, so only the
// image's manager tells the two apart.
func noteRollbacks(detail *pb.Workload, o metav1.Object) {
	for _, container := range detail.GetContainers() {
		rolledBack := func(entry metav1.ManagedFieldsEntry) bool {
			isRollback := entry.Operation == metav1.ManagedFieldsOperationUpdate && slices.Contains(rollbackManagers, entry.Manager)
			return isRollback && ownsImageOf(entry, strings.TrimPrefix(container.Name, kinds.VolumePrefix))
		}
		container.RolledBack = container.LostPin != "" && slices.ContainsFunc(o.GetManagedFields(), rolledBack)
	}
}

// ownsImageOf reports whether an entry of managedFields has the image of the container or the volume of a name.
func ownsImageOf(entry metav1.ManagedFieldsEntry, name string) bool {
	image := fieldpath.MakePathOrDie(fieldpath.KeyByFields("name", name), "image").String()
	owns := false
	ManagedSet(entry).Iterate(func(path fieldpath.Path) { owns = owns || strings.Contains(path.String()+".", image+".") })
	return owns
}

// ManagedSet returns the fields that an entry of managedFields owns. The API server stores no entry that cannot be read.
func ManagedSet(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		_ = set.FromJSON(strings.NewReader(entry.FieldsV1.GetRawString()))
	}
	return set
}
