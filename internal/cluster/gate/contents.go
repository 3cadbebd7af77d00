package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// contentsOf finds what Kubernetes would delete along with an object, among the kinds that Sexton may list.
func contentsOf(ctx context.Context, reader *live.Reader, under []*rules.Common, target *pb.Object) (policy.Contents, error) {
	switch kinds.KeyOf(target.GetRef()) {
	case kinds.Namespace:
		found, err := namespaceContents(ctx, reader, under, target)
		if err != nil {
			return found, err
		}
		return withVolumes(ctx, reader, under, target, found, found.Objects)
	case kinds.CRD:
		return customResources(ctx, reader, under, target)
	default:
		return dependents(ctx, reader, under, target)
	}
}

// asksToStay says how an object that would go along with a target asks not to, or returns nil. See policy.AsksToOutlast.
func asksToStay(reader *live.Reader, under []*rules.Common, whole bool, target, object *pb.Object) *ledger.Verdict {
	return cmp.Or(policy.AsksToOutlast(under, whole, object), policy.TightenedContent(under, target, object, reader.Now()))
}

// namespaceContents finds the objects inside a Namespace, and which of them ask to stay.
func namespaceContents(ctx context.Context, reader *live.Reader, under []*rules.Common, namespace *pb.Object) (policy.Contents, error) {
	stored, err := reader.Stored(ctx)
	if err != nil {
		return policy.Contents{}, err
	}
	found, err := reader.Search(ctx, stored.Namespaced(), namespace.GetRef().GetName())
	found.Unanswered = append(found.Unanswered, stored.Unanswered...)
	found.Protections = map[string]*ledger.Verdict{}
	for _, object := range slices.Concat(found.Objects, []*pb.Object{namespace}) {
		keep := asksToStay(reader, under, true, namespace, object)
		if keep == nil {
			keep = outlastsNamespace(under[0], object, namespace, reader.Now())
		}
		if keep != nil {
			found.Protections[object.GetRef().GetUid()] = keep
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
func withVolumes(
	ctx context.Context, reader *live.Reader, under []*rules.Common, target *pb.Object, found policy.Contents, going []*pb.Object,
) (policy.Contents, error) {
	if !slices.ContainsFunc(going, func(object *pb.Object) bool { return kinds.KeyOf(object.GetRef()) == kinds.Claim }) {
		return found, nil
	}
	volumes, err := reader.Search(ctx, []kinds.Kind{kinds.VolumeKind}, "")
	if err != nil {
		return found, err
	}
	found.Forbidden = append(found.Forbidden, volumes.Forbidden...)
	found.Unanswered = append(found.Unanswered, volumes.Unanswered...)
	for _, volume := range volumes.Objects {
		keep := asksToStay(reader, under, false, target, volume)
		if keep == nil {
			continue
		}
		binding, err := reader.BindingOf(ctx, volume.GetRef())
		if err != nil {
			return found, err
		}
		isItsClaim := func(object *pb.Object) bool { return object.GetRef().GetUid() == binding.Claim.GetUid() }
		if binding.Reclaims && slices.ContainsFunc(going, isItsClaim) {
			found.Protections[volume.GetRef().GetUid()] = keep
		}
	}
	return found, nil
}

// customResources finds the objects of a CRD. Those in a protected namespace ask to stay too.
func customResources(ctx context.Context, reader *live.Reader, under []*rules.Common, target *pb.Object) (policy.Contents, error) {
	crd := target.GetRef().GetName()
	stored, err := reader.Stored(ctx)
	if err != nil {
		return policy.Contents{}, err
	}
	i := slices.IndexFunc(stored.Resources, func(resource kube.Resource) bool { return resource.Name() == crd })
	if i < 0 { // The kind is not served, unless it is in a version of its group that has not answered.
		_, group, _ := strings.Cut(crd, ".")
		isOther := func(version string) bool { return !strings.HasPrefix(version, group+"/") }
		return policy.Contents{Unanswered: slices.DeleteFunc(slices.Clone(stored.Unanswered), isOther)}, nil
	}
	found, err := reader.Search(ctx, []kinds.Kind{stored.Resources[i].Kind}, "")
	if err != nil {
		return found, err
	}
	found.Protections = map[string]*ledger.Verdict{}
	homes := map[string]*pb.Object{}
	for _, object := range found.Objects {
		name := object.GetRef().GetNamespace()
		if _, read := homes[name]; !read {
			if homes[name], err = readHome(ctx, reader, object.GetRef()); err != nil {
				return found, err
			}
		}
		for _, asking := range []*pb.Object{object, homes[name]} {
			if keep := asksToStay(reader, under, true, target, asking); keep != nil {
				found.Protections[asking.GetRef().GetUid()] = keep
			}
		}
	}
	return found, nil
}
