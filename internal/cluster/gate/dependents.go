package gate

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// dependents finds the objects that the garbage collector would delete after the target, and that ask to stay.
func dependents(ctx context.Context, reader *live.Reader, under []*rules.Common, target *pb.Object) (policy.Contents, error) {
	ref := target.GetRef()
	search := policy.SearchFor(under[0], kinds.Of(ref))
	owned, err := searchOwned(ctx, reader, search, ref)
	if err != nil {
		return policy.Contents{}, err
	}
	going := owned.Below(ref.GetUid())
	if search.Everything && len(owned.Forbidden) > 0 {
		if going, err = addIndirect(ctx, reader, under, going, owned.All(), target); err != nil {
			return policy.Contents{}, err
		}
	}
	found := policy.Contents{Protections: map[string]*ledger.Verdict{}, Forbidden: owned.Forbidden}
	for _, object := range going {
		if keep := asksToStay(reader, under, false, target, object); keep != nil {
			found.Objects = append(found.Objects, object)
			found.Protections[object.GetRef().GetUid()] = keep
		}
	}
	return withVolumes(ctx, reader, under, target, found, append(going, target))
}

// addIndirect adds the listed objects that ask to stay, and that belong to the target through an owner of a kind that Sexton may
// read by name but may not list.
func addIndirect(
	ctx context.Context, reader *live.Reader, under []*rules.Common, going, listed []*pb.Object, target *pb.Object,
) ([]*pb.Object, error) {
	for _, object := range listed {
		if asksToStay(reader, under, false, target, object) == nil || slices.Contains(going, object) {
			continue
		}
		isBelow, err := isOwnedBy(ctx, reader, object, listed, target.GetRef().GetUid())
		if err != nil {
			return nil, err
		}
		if isBelow {
			going = append(going, object)
		}
	}
	return going, nil
}

// searchOwned lists the kinds among which a target's dependents are looked for.
func searchOwned(ctx context.Context, reader *live.Reader, search policy.Search, target *pb.Ref) (live.Owned, error) {
	among := search.Kinds
	switch {
	case search.IsEmpty():
		return live.Owned{}, nil
	case target.GetNamespace() == "": // Listing the other kinds of a whole cluster would take too long.
		among = []kinds.Kind{kinds.ClaimKind, kinds.Of(target)}
	case search.Everything:
		stored, err := reader.Stored(ctx)
		if err != nil {
			return live.Owned{}, err
		}
		among = stored.Namespaced()
	}
	owned, err := reader.SearchOwned(ctx, among, target.GetNamespace(), search.Everything)
	// An extension that is down must not hold every delete. The garbage collector cannot reach it either.
	isBuiltIn := func(resource string) bool { return strings.Count(resource, ".") <= 1 }
	if i := slices.IndexFunc(owned.Unanswered, isBuiltIn); i >= 0 && err == nil {
		err = apierrors.NewServiceUnavailable("the cluster does not answer for " + owned.Unanswered[i])
	}
	return owned, err
}

// isOwnedBy reports whether owner references lead from an object to a UID.
func isOwnedBy(ctx context.Context, reader *live.Reader, object *pb.Object, listed []*pb.Object, uid string) (bool, error) {
	queue := []*live.Object{live.Known(object)}
	for i := 0; i < len(queue) && i < policy.MaxAncestors; i++ {
		owners, err := reader.Owners(ctx, queue[i])
		if err != nil {
			return false, err
		}
		for _, owner := range owners {
			if owner.GetUid() == uid {
				return true, nil
			}
			read, err := findOwner(ctx, reader, owner, listed)
			if err != nil {
				return false, err
			}
			if read != nil {
				queue = append(queue, read)
			}
		}
	}
	return false, nil
}

// findOwner returns an owner from among the listed objects, or else reads it. It returns nil if the owner is gone or forbidden.
func findOwner(ctx context.Context, reader *live.Reader, owner *pb.Ref, listed []*pb.Object) (*live.Object, error) {
	for _, object := range listed {
		if object.GetRef().GetUid() == owner.GetUid() {
			return live.Known(object), nil
		}
	}
	return reader.Owner(ctx, owner)
}
