package gate

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/cluster/undo"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Keeper stores a copy. entry is the key of the ledger's entry for the delete, or "" for the command's own.
type Keeper func(ctx context.Context, entry string, kept *pb.Copy) error

// comesBack reports whether an object's controller is known to make another. It goes by the kinds alone, since an owner
// reference keeps the API version that it was written with.
func comesBack(object *pb.Object) bool {
	key, controller := kinds.KeyOf(object.GetRef()), kinds.KeyOf(object.GetController())
	switch row := kinds.Workloads.WithKey(controller); {
	case row == nil || row.Dispensable:
		return key == kinds.Pod && controller == kinds.ReplicationController
	case row.Between != nil:
		return key == row.Between.Key()
	default:
		return key == kinds.Pod
	}
}

// Undoable reports whether the last delete was preceded by a whole copy.
func (p *Pass) Undoable() bool { return p != nil && p.undoable }

// keep stores a copy of just the version that is about to be deleted, unless the object comes back by itself. Of a Secret
// it stores only the name.
func (p *Pass) keep(ctx context.Context, entry string, target *live.Object) error {
	p.undoable = false
	object := target.Fact()
	// A job that is about workloads takes only pods that their owners replace, unless the pod is its own workload.
	replaced := p.job.AboutWorkloads && p.command.GetSubject().GetUid() != object.GetRef().GetUid()
	if p.keeper == nil || replaced || comesBack(object) {
		return nil
	}
	ref := object.GetRef()
	kept := &pb.Copy{Cluster: p.cluster.Name, Ref: ref, ResourceVersion: object.GetResourceVersion()}
	if rule := RuleOf(p.command); rule != nil {
		kept.Rule = ledger.RuleKey(rule)
	}
	if kinds.KeyOf(ref) != kinds.Secret {
		whole, err := p.wholeOf(ctx, target)
		if err != nil {
			return err
		}
		if kept.Manifest, err = json.Marshal(undo.Strip(whole).Object); err != nil {
			return err
		}
	}
	if err := p.keeper(ctx, entry, kept); err != nil {
		return ledger.Say(ledger.Waiting, ledger.CopyFailed, "it is not deleted until a copy is stored: %v", err)
	}
	p.undoable = kept.Manifest != nil
	return nil
}

// wholeOf returns every field of an object at the version that was judged. It reads them unless the object has them.
func (p *Pass) wholeOf(ctx context.Context, target *live.Object) (*unstructured.Unstructured, error) {
	if target.Whole != nil {
		return target.Whole, nil
	}
	ref := target.Fact().GetRef()
	whole, err := p.cluster.Whole(ctx, target.Resource, ref)
	if err == nil && whole.GetResourceVersion() != target.Fact().GetResourceVersion() {
		resource := schema.GroupResource{Resource: target.Resource.Plural}
		return nil, apierrors.NewConflict(resource, ref.GetName(), errors.New("it has changed"))
	}
	return whole, err
}

// Restore creates an object at a person's request, so rules and pauses do not apply. It never replaces one.
func (g *Gate) Restore(
	ctx context.Context, resource kube.Resource, object *unstructured.Unstructured, dryRun bool,
) (*unstructured.Unstructured, error) {
	if g.dryRun {
		return nil, errors.New("this worker runs with --dry-run")
	}
	return g.cluster.Create(ctx, resource, object, dryRun)
}
