package finalizer

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// listedName is what an entry means, whatever the version of its kind.
type listedName struct {
	kind, namespace, name string
}

func nameOf(ref *pb.Ref) listedName {
	return listedName{kinds.KeyOf(ref), ref.GetNamespace(), ref.GetName()}
}

// checkOwnership refuses an object that also belongs to something that stays.
func (s *sweep) checkOwnership(ctx context.Context, next item, listed gate.Listed) error {
	owners, err := s.Live.Owners(ctx, listed.Object)
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if s.goesToo(owner) || next.Overrules(listed.Fact(), owner) {
			continue
		}
		stays, err := s.stays(ctx, owner)
		if err != nil {
			return err
		}
		if stays {
			return finalizer.OwnedByAnother(owner)
		}
	}
	if next.IsLabelled(listed.Fact()) {
		return nil
	}
	others, err := s.otherInventories(ctx)
	if err != nil {
		return err
	}
	for _, other := range others[nameOf(listed.Fact().GetRef())] {
		if skip := other.StillLists(listed.Fact()); skip != nil {
			return skip
		}
	}
	return nil
}

// goesToo reports whether an object is the inventory's owner, or is in the inventory.
func (s *sweep) goesToo(ref *pb.Ref) bool {
	isOwner := ref.GetUid() == s.owner.Fact().GetRef().GetUid()
	return isOwner || slices.ContainsFunc(s.items, func(other item) bool { return other.Means(ref) })
}

// stays reports whether another owner outlasts this inventory. One that Sexton may not read counts as there.
func (s *sweep) stays(ctx context.Context, ref *pb.Ref) (bool, error) {
	other, err := s.Live.Owner(ctx, ref)
	if err != nil {
		return true, err
	}
	if other == nil {
		// The owner is gone, or cannot be read. It counts as gone only if the API server says so.
		_, readErr := s.Live.Target(ctx, ref)
		return readErr != nil, nil
	}
	if other.Fact().GetDeleting() && !other.Fact().GetOrphaning() {
		return false, nil
	}
	ancestors, err := s.Live.Ancestors(ctx, other)
	return !slices.ContainsFunc(ancestors, func(parent *pb.Object) bool { return s.goesToo(parent.GetRef()) }), err
}

// otherInventories returns the entries of the owners that stay in the namespace, by what they name. There are none
// if Sexton may not list the owners.
func (s *sweep) otherInventories(ctx context.Context) (map[listedName][]finalizer.Entry, error) {
	if s.others != nil {
		return s.others, nil
	}
	ref := s.owner.Fact().GetRef()
	owners, err := s.Shared.ListWhole(ctx, s.owner.Resource, ref.GetNamespace())
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	others := map[listedName][]finalizer.Entry{}
	for _, owner := range owners {
		if !finalizer.WantsInventory(owner.Fact()) || s.goesToo(owner.Fact().GetRef()) {
			continue
		}
		content, err := owner.Content()
		if err != nil {
			return nil, err
		}
		for _, rule := range s.claims {
			refs, _ := facts.Inventory(content, rule.Inventory.Path) // A malformed inventory is reported when that owner is deleted.
			for _, listed := range refs {
				entry := finalizer.Entry{Ref: listed, Owner: owner.Fact(), Rule: rule}
				name := nameOf(entry.Presumed())
				others[name] = append(others[name], entry)
			}
		}
	}
	s.others = others
	return others, nil
}
