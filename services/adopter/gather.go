package adopter

import (
	"context"
	"iter"
	"slices"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// readChild reads what the policy needs to know about a child: its controller, or for an orphan every owner that could
// want it.
func readChild(ctx context.Context, attempt worker.Attempt, object *pb.Object) (adoption.Child, error) {
	order := attempt.Command.GetAdoption()
	child := adoption.Child{
		Surroundings: attempt.Surroundings,
		Object:       object,
		Rules:        adoption.RulesFor(adoption.RulesIn(attempt.Rules), object, attempt.Surroundings.Namespace),
		Unready:      order.GetUnready(),
		Selector:     view.ParseSelector,
	}
	tooManyOwners := order.GetCrowded()
	if object.GetController() == nil && !tooManyOwners {
		return withAllOwners(ctx, attempt, child)
	}
	return withChosenOwner(ctx, attempt, child)
}

// withAllOwners lists the owners of each rule that is ready, so that the policy chooses among them again.
func withAllOwners(ctx context.Context, attempt worker.Attempt, child adoption.Child) (adoption.Child, error) {
	object := child.Object
	byRule := map[string][]*pb.Object{}
	for _, rule := range child.Rules {
		if !child.IsReady(rule) {
			continue
		}
		owners, err := attempt.Live.ListKind(ctx, rule.Owner, object.GetRef().GetNamespace(), rule.Selector)
		if err != nil && !kube.IsNotServed(err) {
			return child, err
		}
		byRule[rule.Key] = owners
		if rule.Owner.Key() == kinds.KeyOf(object.GetRef()) {
			// The child is of the owners' kind, so it has a selector too. Only its fact from the list has that field.
			child.Object = sameVersionIn(owners, object)
		}
	}
	child.Owners = func(rule *adoption.Rule) iter.Seq[*pb.Object] { return slices.Values(byRule[rule.Key]) }
	return child, nil
}

// withChosenOwner reads only the owner that the command names. If that is gone, the child is left with no owners.
func withChosenOwner(ctx context.Context, attempt worker.Attempt, child adoption.Child) (adoption.Child, error) {
	ref := attempt.Command.GetAdoption().GetOwner()
	var selectors []fieldpath.Field
	for _, rule := range child.Rules {
		if child.IsReady(rule) && rule.Owner.Key() == kinds.KeyOf(ref) {
			selectors = append(selectors, rule.Selector)
		}
	}
	owner, err := attempt.Live.Target(ctx, ref, selectors...)
	if err != nil {
		return child, err
	}
	var owners []*pb.Object
	if owner != nil {
		owners = append(owners, owner.Fact())
	}
	if child.Object.GetController().GetUid() == ref.GetUid() {
		child.Controller = owner.Fact()
	}
	child.Owners = func(*adoption.Rule) iter.Seq[*pb.Object] { return slices.Values(owners) }
	return child, nil
}

// sameVersionIn returns the same version of an object from a list, or else the object.
func sameVersionIn(listed []*pb.Object, object *pb.Object) *pb.Object {
	for _, other := range listed {
		if other.GetRef().GetUid() == object.GetRef().GetUid() && other.GetResourceVersion() == object.GetResourceVersion() {
			return other
		}
	}
	return object
}
