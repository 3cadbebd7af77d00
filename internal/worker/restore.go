package worker

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/cluster/undo"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Restore makes an object again that this worker has deleted. Asking twice makes it once.
func (w *Worker) Restore(ctx context.Context, query *pb.RestoreQuery) (*pb.Restoration, error) {
	kept, err := w.Bus.ReadCopy(ctx, w.Cluster.Name, query.GetId())
	if err != nil {
		return nil, err
	}
	object, err := undo.Prepare(kept)
	if err != nil {
		return nil, err
	}
	resource, err := w.Cluster.Resolve(ctx, kinds.Of(kept.GetRef()))
	if err != nil {
		return nil, err
	}
	through := gate.New(w.Cluster, w.DryRun)
	ownerCaveats := dropDeadOwners(ctx, through.Live, object)
	made, err := through.Restore(ctx, resource, object, query.GetDryRun())
	existed := apierrors.IsAlreadyExists(err)
	if existed {
		// The object that is in the way may come from this very restoration, whose answer or entry was lost. Or it is the
		// original, whose delete is just finishing.
		switch made, err = w.Cluster.Whole(ctx, resource, kept.GetRef()); {
		case err == nil:
			err = undo.Occupied(made, kept)
		case apierrors.IsNotFound(err):
			existed = false
			made, err = through.Restore(ctx, resource, object, query.GetDryRun())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not restored: %w", ledger.Describe(kept.GetRef()), err)
	}

	entry := w.restoreEntry(query, kept, string(made.GetUID()))
	restoration := &pb.Restoration{Entry: entry, Caveats: append(undo.Caveats(object), ownerCaveats...)}
	if query.GetDryRun() {
		entry.Result = ledger.DryRun
		entry.Message = "it would be brought back"
		manifest, err := yaml.Marshal(object)
		restoration.Manifest = string(manifest)
		return restoration, err
	}
	isNew, err := w.Bus.Record(ctx, bus.Event{Data: entry, Cause: kept.GetId()})
	if isNew {
		telemetry.Explain(ctx, w.Log, entry)
	}
	if existed {
		entry.Message = "it is back already"
	}
	return restoration, err
}

// restoreEntry returns the ledger entry for a copy that has been made into the object with this UID.
func (w *Worker) restoreEntry(query *pb.RestoreQuery, kept *pb.Copy, uid string) *pb.Entry {
	target := proto.CloneOf(kept.GetRef())
	target.Uid = uid
	message := "brought back by `sexton undo`, as " + ledger.Who(query.GetSender()) + " asked" + ledger.Because(query.GetNote())
	if kept.GetRule() != "" {
		message += ", and " + kept.GetRule() + " now leaves it alone"
	}
	return &pb.Entry{
		Id:       ledger.ID(ledger.Restore, uid),
		Time:     timestamppb.Now(),
		Cluster:  w.Cluster.Name,
		Action:   ledger.Restore,
		Target:   target,
		Attempts: 1,
		Rule:     ledger.LeadRule(strings.Fields(kept.GetRule())),
		Rules:    strings.Fields(kept.GetRule()),
		Cause:    kept.GetId(),
		Sender:   query.GetSender(),
		Result:   ledger.Done,
		Reason:   ledger.Requested,
		Actor:    query.GetSender(),
		Note:     query.GetNote(),
		Message:  message,
	}
}

// dropDeadOwners keeps only the references whose owner is seen to be there, since the garbage collector would delete the
// object again for any other.
func dropDeadOwners(ctx context.Context, reader *live.Reader, object *unstructured.Unstructured) (caveats []string) {
	var alive []metav1.OwnerReference
	for _, reference := range object.GetOwnerReferences() {
		ref := &pb.Ref{
			ApiVersion: reference.APIVersion,
			Kind:       reference.Kind,
			Namespace:  object.GetNamespace(),
			Name:       reference.Name,
			Uid:        string(reference.UID),
		}
		switch owner, err := reader.Target(ctx, ref); {
		case err != nil:
			caveats = append(caveats, fmt.Sprintf("It is no longer owned by %s, which could not be read: %v.", ledger.Describe(ref), err))
		case owner == nil || owner.Fact().GetDeleting():
			caveats = append(caveats, fmt.Sprintf("It is no longer owned by %s, which is gone.", ledger.Describe(ref)))
		default:
			alive = append(alive, reference)
		}
	}
	object.SetOwnerReferences(alive)
	return caveats
}
