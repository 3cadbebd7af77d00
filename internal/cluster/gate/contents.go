package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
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
	case kinds.CRD:
		return customResources(ctx, reader, under, target.GetRef().GetName())
	default:
		return dependents(ctx, reader, under, target)
	}
}

func namespaceContents(ctx context.Context, reader *live.Reader, under []*rules.Common, namespace *pb.Object) (policy.Contents, error) {
	stored, err := reader.Stored(ctx)
	if err != nil {
		return policy.Contents{}, err
	}
	found, err := reader.Search(ctx, stored.Namespaced(), namespace.GetRef().GetName())
	found.Unanswered = append(found.Unanswered, stored.Unanswered...)
	found.Wishes = map[string]*ledger.Verdict{}
	for _, object := range slices.Concat(found.Objects, []*pb.Object{namespace}) {
		if wish := cmp.Or(policy.AsksToOutlast(under, true, object), outlastsNamespace(under[0], object, namespace, reader.Now())); wish != nil {
			found.Wishes[object.GetRef().GetUid()] = wish
		}
	}
	return found, err
}

// outlastsNamespace asks the rule whether an object has a way of its own to keep its namespace.
func outlastsNamespace(rule *rules.Common, object, namespace *pb.Object, now time.Time) *ledger.Verdict {
	if check, ok := rule.Compiled().(policy.ContentsCheck); ok {
		return check.OutlastsNamespace(object, namespace, now)
	}
	return nil
}

// withVolumes adds the PersistentVolumes that ask to stay, and whose data would go with a claim among some objects.
func withVolumes(ctx context.Context, reader *live.Reader, under []*rules.Common, found policy.Contents, going []*pb.Object,
) (policy.Contents, error) {
	if !slices.ContainsFunc(going, func(object *pb.Object) bool { return kinds.KeyOf(object.GetRef()) == kinds.Claim }) {
		return found, nil
	}
	volumes, err := reader.Search(ctx, []kinds.Kind{kinds.VolumeKind}, "")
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
	found, err := reader.Search(ctx, []kinds.Kind{stored.Resources[i].Kind}, "")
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
	search := policy.SearchFor(under[0], kinds.Of(ref))
	owned, err := searchOwned(ctx, reader, search, ref)
	if err != nil {
		return policy.Contents{}, err
	}
	going := owned.Below(ref.GetUid())
	if search.Everything && len(owned.Forbidden) > 0 { // An owner in between may be of a kind that can only be read by name.
		listed := owned.All()
		for _, object := range listed {
			if policy.AsksToOutlast(under, false, object) == nil || slices.Contains(going, object) {
				continue
			}
			isBelow, err := isOwnedBy(ctx, reader, object, listed, ref.GetUid())
			if err != nil {
				return policy.Contents{}, err
			}
			if isBelow {
				going = append(going, object)
			}
		}
	}
	found := policy.Contents{Wishes: map[string]*ledger.Verdict{}, Forbidden: owned.Forbidden}
	for _, object := range going {
		if wish := policy.AsksToOutlast(under, false, object); wish != nil {
			found.Objects, found.Wishes[object.GetRef().GetUid()] = append(found.Objects, object), wish
		}
	}
	return withVolumes(ctx, reader, under, found, append(going, target))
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
