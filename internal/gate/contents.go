package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/kube"
	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/live"
	"github.com/sexton-dev/sexton/internal/policy"
	"github.com/sexton-dev/sexton/internal/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// contentsOf finds what Kubernetes would delete together with an object, among the kinds that Sexton may list.
func contentsOf(ctx context.Context, reader *live.Reader, under []*rules.Common, target *pb.Object) (policy.Contents, error) {
	switch kinds.KeyOf(target.GetRef()) {
	case kinds.Namespace:
		found, err := namespaceContents(ctx, reader, under, target)
		if err != nil {
			return found, err
		}
		return withVolumes(ctx, reader, under, found, found.Objects)
	case kinds.Claim:
		return withVolumes(ctx, reader, under, policy.Contents{Wishes: map[string]*ledger.Verdict{}}, []*pb.Object{target})
	case kinds.CRD:
		return customResources(ctx, reader, under, target.GetRef().GetName())
	default:
		return dependents(ctx, reader, under, target)
	}
}

func searchEverything(ctx context.Context, reader *live.Reader, namespace string) (policy.Contents, error) {
	stored, err := reader.Stored(ctx)
	if err != nil {
		return policy.Contents{}, err
	}
	found, err := reader.Search(ctx, stored.Namespaced(), namespace, "")
	found.Unanswered = append(found.Unanswered, stored.Unanswered...)
	return found, err
}

func namespaceContents(ctx context.Context, reader *live.Reader, under []*rules.Common, namespace *pb.Object) (policy.Contents, error) {
	found, err := searchEverything(ctx, reader, namespace.GetRef().GetName())
	found.Wishes = map[string]*ledger.Verdict{}
	for _, object := range slices.Concat(found.Objects, []*pb.Object{namespace}) {
		if wish := policy.AsksToOutlast(under, true, object); wish != nil {
			found.Wishes[object.GetRef().GetUid()] = wish
		}
	}
	return found, err
}

// withVolumes adds the PersistentVolumes that ask to stay, and whose data would go with a claim among some objects.
func withVolumes(ctx context.Context, reader *live.Reader, under []*rules.Common, found policy.Contents, going []*pb.Object,
) (policy.Contents, error) {
	if !slices.ContainsFunc(going, func(object *pb.Object) bool { return kinds.KeyOf(object.GetRef()) == kinds.Claim }) {
		return found, nil
	}
	volumes, err := reader.Search(ctx, []kinds.Kind{kinds.VolumeKind}, "", "")
	if err != nil {
		return found, err
	}
	found.Forbidden, found.Unanswered = append(found.Forbidden, volumes.Forbidden...), append(found.Unanswered, volumes.Unanswered...)
	for _, volume := range volumes.Objects {
		wish := policy.AsksToOutlast(under, false, volume)
		if wish == nil {
			continue
		}
		binding, err := reader.BindingOf(ctx, volume.GetRef())
		if err != nil {
			return found, err
		}
		isItsClaim := func(object *pb.Object) bool { return object.GetRef().GetUid() == binding.Claim.GetUid() }
		if binding.Reclaims && slices.ContainsFunc(going, isItsClaim) {
			found.Wishes[volume.GetRef().GetUid()] = wish
		}
	}
	return found, nil
}

// customResources finds the objects of a CRD. Those in a protected namespace ask to stay too.
func customResources(ctx context.Context, reader *live.Reader, under []*rules.Common, crd string) (policy.Contents, error) {
	stored, err := reader.Stored(ctx)
	if err != nil {
		return policy.Contents{}, err
	}
	i := slices.IndexFunc(stored.Resources, func(resource kube.Resource) bool { return resource.Name() == crd })
	if i < 0 {
		_, group, _ := strings.Cut(crd, ".")
		isOther := func(version string) bool { return !strings.HasPrefix(version, group+"/") }
		return policy.Contents{Unanswered: slices.DeleteFunc(slices.Clone(stored.Unanswered), isOther)}, nil
	}
	found, err := reader.Search(ctx, []kinds.Kind{stored.Resources[i].Kind}, "", "")
	if err != nil {
		return found, err
	}
	found.Wishes = map[string]*ledger.Verdict{}
	homes := map[string]*pb.Object{}
	for _, object := range found.Objects {
		name := object.GetRef().GetNamespace()
		if _, read := homes[name]; !read {
			if homes[name], err = readHome(ctx, reader, object.GetRef()); err != nil {
				return found, err
			}
		}
		for _, asking := range []*pb.Object{object, homes[name]} {
			if wish := policy.AsksToOutlast(under, true, asking); wish != nil {
				found.Wishes[asking.GetRef().GetUid()] = wish
			}
		}
	}
	return found, nil
}

// dependents finds what asks to stay, and what the garbage collector would delete after the target.
func dependents(ctx context.Context, reader *live.Reader, under []*rules.Common, target *pb.Object) (policy.Contents, error) {
	ref := target.GetRef()
	search := policy.SearchFor(under[0].Ref.GetKind(), kinds.Of(ref))
	var (
		found policy.Contents
		err   error
	)
	switch {
	case search.IsEmpty():
	case search.Everything:
		found, err = searchEverything(ctx, reader, ref.GetNamespace())
		// An API server that is down must not hold every anchor. The garbage collector cannot reach it either.
		found.Unanswered = nil
	case ref.GetNamespace() == "": // Listing the other kinds of a whole cluster would take too long.
		found, err = reader.Search(ctx, []kinds.Kind{kinds.ClaimKind}, "", "")
	default:
		found, err = reader.Search(ctx, search.Kinds, ref.GetNamespace(), target.GetWorkload().GetSelector())
	}
	candidates := found.Objects
	found.Objects, found.Wishes = nil, map[string]*ledger.Verdict{}
	for _, object := range candidates {
		wish := policy.AsksToOutlast(under, false, object)
		if wish == nil || err != nil {
			continue
		}
		var owned bool
		if owned, err = isOwnedBy(ctx, reader, object, candidates, ref.GetUid()); owned {
			found.Objects, found.Wishes[object.GetRef().GetUid()] = append(found.Objects, object), wish
		}
	}
	return found, err
}

// isOwnedBy reports whether owner references lead from an object to a UID. An owner that is not among the listed is read.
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
			if at := slices.IndexFunc(listed, func(other *pb.Object) bool { return other.GetRef().GetUid() == owner.GetUid() }); at >= 0 {
				queue = append(queue, live.Known(listed[at]))
				continue
			}
			read, err := reader.Owner(ctx, owner)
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
