package live

import (
	"context"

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
	namespace, name, uid := field("spec", "claimRef", "namespace"), field("spec", "claimRef", "name"), field("spec", "claimRef", "uid")
	reclaim := field("spec", "persistentVolumeReclaimPolicy")
	object, err := r.readIfAllowed(ctx, volume, []fieldpath.Field{namespace, name, uid, reclaim})
	text := func(of fieldpath.Field) string { return object.Fact().GetFields()[of.Key].GetText() }
	if text(uid) == "" {
		return Binding{}, err
	}
	claim := &pb.Ref{ApiVersion: kinds.ClaimKind.APIVersion, Kind: kinds.Claim, Namespace: text(namespace), Name: text(name), Uid: text(uid)}
	return Binding{Claim: claim, Reclaims: text(reclaim) != "Retain"}, nil
}
