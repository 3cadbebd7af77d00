package simulate

import (
	"fmt"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file says what an object is to the rules that have no case about it.

// maxAncestors bounds a chain of controllers, which may be a loop.
const maxAncestors = 5

// rolesOf names what rests on an object.
func (e explainer) rolesOf(object *pb.Object) (notes []string) {
	ref := object.GetRef()
	if pause := (policy.Surroundings{Namespace: object}).NamespacePause(); pause != nil && kinds.KeyOf(ref) == kinds.Namespace {
		scope := "what is in it"
		if ref.GetName() == policy.KubeSystem {
			scope = "the cluster"
		}
		notes = append(notes, "It pauses "+scope+": "+pause.Message+".")
	}
	for _, definition := range e.jobs {
		if roles := definition.Explanation.Roles; roles != nil {
			notes = append(notes, roles(e.cluster, object)...)
		}
	}
	return notes
}

// rolesOfUnseen is rolesOf for an object of which there is no fact.
func (e explainer) rolesOfUnseen(ref *pb.Ref) (notes []string) {
	for _, definition := range e.jobs {
		if roles := definition.Explanation.RolesOfUnseen; roles != nil {
			notes = append(notes, roles(e.cluster, ref)...)
		}
	}
	return notes
}

// goesWith names the deletes to come of an object's controllers and of its Namespace, which would take it along.
func (e explainer) goesWith(object *pb.Object) (notes []string) {
	var holders []*pb.Object
	for above := object; len(holders) < maxAncestors; {
		above = e.cluster.Object(above.GetController().GetUid())
		if above == nil {
			break
		}
		holders = append(holders, above)
	}
	if namespace := e.cluster.Namespace(object.GetRef().GetNamespace()); namespace != nil {
		holders = append(holders, namespace)
	}
	for _, holder := range holders {
		what := ledger.Describe(holder.GetRef())
		if holder.GetDeleting() && !holder.GetOrphaning() {
			notes = append(notes, "It goes with "+what+", which is being deleted.")
			continue
		}
		for _, entry := range e.standingsOf(holder) {
			isPending := entry.GetResult() == ledger.Waiting || entry.GetResult() == ledger.Held
			if entry.GetAction() == ledger.Delete && isPending && entry.GetReason() != ledger.RuleNotReady {
				notes = append(notes, fmt.Sprintf("It goes with %s, if %s deletes that: %s.",
					what, strings.Join(entry.GetRules(), " or "), entry.GetMessage()))
			}
		}
	}
	return notes
}
