package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// An object's parents are its owners, and those to which Kubernetes ties it by name alone: a claim's StatefulSet, and
// the Service of Endpoints. The view knows controllers and names, of the kinds that are watched. A live read finds the rest.

// MaxAncestors bounds a walk from an object to its parents and theirs. Owner references can form a circle.
const MaxAncestors = 32

var kindsMakingClaims = kinds.Workloads.MakingClaims()

// NamedParents returns the objects that an object's name may tie it to. IsNamedParent says whether one does.
func NamedParents(child *pb.Ref) []*pb.Ref {
	switch kinds.KeyOf(child) {
	case kinds.Endpoints:
		return []*pb.Ref{{ApiVersion: "v1", Kind: kinds.Service, Namespace: child.GetNamespace(), Name: child.GetName()}}
	case kinds.Claim:
		return claimMakers(child)
	default:
		return nil
	}
}

// claimMakers returns every workload that could have made a claim, going by its name. There may be several, since the names
// of the template and of the workload may both have dashes.
func claimMakers(claim *pb.Ref) (makers []*pb.Ref) {
	name, _, hasOrdinal := splitClaim(claim.GetName())
	if !hasOrdinal {
		return nil
	}
	for strings.Contains(name, "-") {
		_, name, _ = strings.Cut(name, "-")
		for _, kind := range kindsMakingClaims {
			makers = append(makers, &pb.Ref{ApiVersion: kind.APIVersion, Kind: kind.Name, Namespace: claim.GetNamespace(), Name: name})
		}
	}
	return makers
}

// IsNamedParent reports whether an object that has one of the names from NamedParents is the child's parent.
func IsNamedParent(parent *pb.Object, child *pb.Ref) bool {
	if kinds.KeyOf(child) != kinds.Claim {
		return parent != nil
	}
	stem, _, hasOrdinal := splitClaim(child.GetName())
	template, named := strings.CutSuffix(stem, "-"+parent.GetRef().GetName())
	return hasOrdinal && named && slices.Contains(parent.GetWorkload().GetClaimTemplates(), template)
}

// splitClaim takes the ordinal off a name of the form TEMPLATE-SET-ORDINAL.
func splitClaim(name string) (stem string, ordinal int, hasOrdinal bool) {
	dash := strings.LastIndexByte(name, '-')
	ordinal, err := strconv.Atoi(name[dash+1:])
	return name[:max(dash, 0)], ordinal, dash > 0 && err == nil
}

// Ancestors returns an object's parents and theirs, nearest first, as far as the view has them.
func Ancestors(cluster *view.Cluster, object *pb.Object) []*pb.Object {
	var found []*pb.Object
	add := func(parent *pb.Object) {
		isSame := func(other *pb.Object) bool { return other.GetRef().GetUid() == parent.GetRef().GetUid() }
		if parent != nil && !isSame(object) && !slices.ContainsFunc(found, isSame) {
			found = append(found, WithoutCopies(parent))
		}
	}
	addParents := func(child *pb.Object) {
		if controller := child.GetController(); controller != nil {
			add(cluster.Object(controller.GetUid()))
		}
		for _, ref := range NamedParents(child.GetRef()) {
			if parent := cluster.Find(ref); IsNamedParent(parent, child.GetRef()) {
				add(parent)
			}
		}
	}
	addParents(object)
	for i := 0; i < len(found) && i < MaxAncestors; i++ {
		addParents(found[i])
	}
	return found
}

// children returns the objects whose direct parent an object is.
func children(cluster *view.Cluster, parent *pb.Object) []*pb.Object {
	ref := parent.GetRef()
	found := slices.Collect(cluster.ControlledBy(ref.GetUid()))
	if len(parent.GetWorkload().GetClaimTemplates()) > 0 {
		for claim := range cluster.OfKindIn(kinds.Claim, ref.GetNamespace()) {
			if IsNamedParent(parent, claim.GetRef()) && claim.GetController().GetUid() != ref.GetUid() {
				found = append(found, claim)
			}
		}
	}
	if kinds.KeyOf(ref) == kinds.Service {
		if endpoints := cluster.Named(kinds.Endpoints, ref.GetNamespace(), ref.GetName()); endpoints != nil {
			found = append(found, endpoints)
		}
	}
	return found
}

// Descendants returns the objects that have this one among their Ancestors.
func Descendants(cluster *view.Cluster, parent *pb.Object) []*pb.Object {
	found := children(cluster, parent)
	if len(found) == 0 {
		return nil
	}
	visited := map[string]bool{parent.GetRef().GetUid(): true}
	for i := 0; i < len(found); i++ {
		if uid := found[i].GetRef().GetUid(); !visited[uid] {
			visited[uid] = true
			found = append(found, children(cluster, found[i])...)
		}
	}
	return found
}
