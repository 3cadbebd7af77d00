package cleanup

import (
	"context"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Reassess implements deletion.Rule. The target's fact has the results of the rule's expressions on the live read.
func (r *Rule) Reassess(ctx context.Context, check deletion.Recheck, target *pb.Object) (*deletion.Assessment, error) {
	others, err := r.listEvidence(ctx, check.Reader, target)
	if err != nil {
		return nil, err
	}
	if r.Unused {
		if inUse := whyInUse(others, target); inUse != nil {
			return deletion.Keep(inUse), nil
		}
	}
	assessment := r.judge(others, target)
	if !assessment.CallsForDelete() || assessment.Basis != check.Order.GetBasis() {
		return assessment, nil
	}
	if forecast := assessment.Forecast; forecast != nil && check.Reader.Now().Before(forecast.Due) {
		return nil, forecast.Warning // The planner's clock is ahead of the deleter's, or of the cluster's.
	}
	// The planner may have given a place to an object that would not go, since it cannot see what mentions that.
	wouldGo := func(other *pb.Object) bool {
		place := check.Surroundings
		if kinds.KeyOf(other.GetRef()) == kinds.Namespace { // Any other member of the group is in the target's namespace.
			place.Namespace = other
		}
		return r.wouldGo(others, place, other) && !check.IsMentioned(other.GetRef())
	}
	if spared := r.spared(others, target, wouldGo); spared != nil {
		return deletion.Keep(spared.Why), nil
	}
	return assessment, nil
}

// listing is one live list.
type listing struct {
	kind      kinds.Kind
	namespace string
	fields    []fieldpath.Field
}

// listingsFor returns the lists that show whether the rule still holds of a target.
func (r *Rule) listingsFor(target *pb.Ref) []listing {
	var listings []listing
	kind, home := kinds.Of(target), kinds.Home(target)
	for _, need := range r.evidenceFor(kind) {
		switch {
		case need.Kind.Key() == kinds.Namespace: // The target has its own purpose, and the planner has seen to what it owns.
		case usage.RefersAcrossNamespaces(need.Kind):
			listings = append(listings, listing{kind: need.Kind, fields: []fieldpath.Field{*need.Field}})
		default:
			listings = append(listings, listing{kind: need.Kind, namespace: home, fields: []fieldpath.Field{*need.Field}})
		}
	}
	if r.KeepNewest > 0 {
		listings = append(listings, listing{kind: kind, namespace: target.GetNamespace(), fields: r.FieldsOf(target)})
	}
	return listings
}

// listEvidence makes those lists, all at once, so that the least time passes between them and the delete.
func (r *Rule) listEvidence(ctx context.Context, reader deletion.Reader, target *pb.Object) (liveIndex, error) {
	listings := r.listingsFor(target.GetRef())
	found := make(liveIndex, len(listings))
	var lists errgroup.Group
	for i, list := range listings {
		lists.Go(func() (err error) {
			found[i], err = reader.List(ctx, list.kind, list.namespace, list.fields...)
			return err
		})
	}
	err := lists.Wait()
	return append(found, []*pb.Object{target}), err
}

// liveIndex is an index of live lists, which other attempts may share. It is asked a few times only, and so just scans them.
type liveIndex [][]*pb.Object

// Referrers implements index.
func (x liveIndex) Referrers(key string) iter.Seq[*pb.Object] {
	return x.where(func(object *pb.Object) bool {
		for reference := range usage.References(object) {
			if reference == key {
				return true
			}
		}
		return false
	})
}

// SelectedBy implements index. The lists that have labels are all of the target's namespace.
func (x liveIndex) SelectedBy(_ string, selector labels.Selector) iter.Seq[*pb.Object] {
	return x.where(func(object *pb.Object) bool { return usage.IsSelected(object, selector) })
}

// where returns each object once, though several lists may have it.
func (x liveIndex) where(wanted func(*pb.Object) bool) iter.Seq[*pb.Object] {
	var found []*pb.Object
	seen := map[string]bool{}
	for _, list := range x {
		for _, object := range list {
			if uid := object.GetRef().GetUid(); wanted(object) && !seen[uid] {
				seen[uid] = true
				found = append(found, object)
			}
		}
	}
	return slices.Values(found)
}
