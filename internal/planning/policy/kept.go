package policy

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Kept says why an object must not be deleted under these rules, as far as the view shows, or returns nil.
func Kept(cluster *view.Cluster, place Surroundings, under []*rules.Common, object *pb.Object) *ledger.Verdict {
	if verdict := cmp.Or(place.Protection(under, object), undeletable(object)); verdict != nil {
		return verdict
	}
	return KeptByParents(under, object, Ancestors(cluster, object))
}

// undeletable keeps the Namespaces whose delete the API server always refuses, which could only make a dead letter.
func undeletable(object *pb.Object) *ledger.Verdict {
	name := object.GetRef().GetName()
	isPermanent := name == metav1.NamespaceDefault || name == metav1.NamespaceSystem || name == metav1.NamespacePublic
	if kinds.KeyOf(object.GetRef()) != kinds.Namespace || !isPermanent {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.ProtectedNamespace, "Kubernetes lets nobody delete namespace %s", name)
}

// KeptByParents says why a rule with a brake must not delete an object that has these ancestors, or returns nil.
func KeptByParents(under []*rules.Common, object *pb.Object, ancestors []*pb.Object) *ledger.Verdict {
	return cmp.Or(KeptByAncestor(under, ancestors), bookkeeping(object, ancestors), neededClaim(object, ancestors))
}

// KeptByAncestor says which of an object's ancestors asks not to be deleted under these rules, or returns nil.
func KeptByAncestor(under []*rules.Common, ancestors []*pb.Object) *ledger.Verdict {
	for _, parent := range ancestors {
		verdict := cmp.Or(ProtectedUnder(under, parent), Misspelt(under, parent), restored(under, []*pb.Object{parent}))
		if verdict == nil && goByLifetime(under) {
			verdict = foreverForAnyTool(parent)
		}
		if verdict != nil {
			return BecauseOfParent(verdict)
		}
	}
	return nil
}

// BecauseOfParent turns the verdict on a parent into that on its child.
func BecauseOfParent(verdict *ledger.Verdict) *ledger.Verdict {
	return ledger.Say(verdict.Result, verdict.Reason, "what it belongs to is kept: %s", verdict.Message)
}

// bookkeeping keeps what Kubernetes maintains for a parent. Its labels and annotations are copies of the parent's, so a
// rule matches it only by accident, and it goes with the parent in any case.
func bookkeeping(object *pb.Object, ancestors []*pb.Object) *ledger.Verdict {
	parent := maintainedFor(object, ancestors)
	if parent == nil {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.Inherited,
		"Kubernetes maintains it for %s, and it goes only with that", ledger.Describe(parent))
}

// maintainedFor returns the parent for which Kubernetes maintains an object, or nil if it is no such object.
func maintainedFor(object *pb.Object, ancestors []*pb.Object) *pb.Ref {
	key := kinds.KeyOf(object.GetRef())
	if key == kinds.ControllerRevision || key == kinds.EndpointSlice || kinds.IsBetween(object) {
		return object.GetController()
	}
	if key != kinds.Endpoints {
		return nil
	}
	for _, parent := range ancestors {
		if kinds.KeyOf(parent.GetRef()) == kinds.Service {
			return parent.GetRef()
		}
	}
	return nil
}

// neededClaim keeps a claim that its StatefulSet has a replica for, even while that pod is being replaced. A StatefulSet
// with no replicas may only be scaled down for a while, and so needs all of its claims.
func neededClaim(object *pb.Object, ancestors []*pb.Object) *ledger.Verdict {
	if kinds.KeyOf(object.GetRef()) != kinds.Claim {
		return nil
	}
	_, ordinal, _ := splitClaim(object.GetRef().GetName())
	for _, set := range ancestors {
		replicas := int(set.GetWorkload().GetReplicas())
		isNeeded := !set.GetDeleting() && (ordinal < replicas || replicas == 0)
		if isNeeded && IsNamedParent(set, object.GetRef()) {
			return ledger.Say(ledger.Skipped, ledger.InUse, "it holds the data of %s", ledger.Describe(set.GetRef()))
		}
	}
	return nil
}
