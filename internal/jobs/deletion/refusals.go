package deletion

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// RefusedParent says whose delete under the same rule an operator has turned down, or returns nil.
func RefusedParent(cluster *view.Cluster, job string, rule *rules.Common, ancestors []*pb.Object) *ledger.Verdict {
	for _, parent := range ancestors {
		action := policy.Action{Case: view.Key{Job: job, UID: CaseID(parent.GetRef(), rule)}, Name: ledger.Delete, Rules: []string{rule.Key}}
		if len(action.Refusals(cluster)) > 0 {
			return ledger.Say(ledger.Skipped, ledger.Inherited, "it belongs to %s, whose delete an operator has turned down",
				ledger.Describe(parent.GetRef()))
		}
	}
	return nil
}

// refusedContents objects to a delete that would take along an object whose own delete by this rule was turned down.
func (s *sentence) refusedContents() *policy.Objection {
	if !s.Cluster.HasRefusals() {
		return nil
	}
	going := policy.Descendants(s.Cluster, s.Object)
	if ref := s.Object.GetRef(); kinds.KeyOf(ref) == kinds.Namespace {
		for _, kind := range s.Rule.Targets {
			going = slices.AppendSeq(going, s.Cluster.OfKindIn(kind.Key(), ref.GetName()))
		}
	}
	var uids, names []string
	for _, object := range going {
		ref := object.GetRef()
		action := policy.Action{Case: view.Key{Job: s.Key.Job, UID: CaseID(ref, &s.Rule.Common)}, Name: ledger.Delete}
		goesAlong := object.GetController() != nil || kinds.KeyOf(s.Object.GetRef()) == kinds.Namespace
		if goesAlong && action.Case != s.Key && !object.GetDeleting() && len(action.Refusals(s.Cluster)) > 0 {
			uids, names = append(uids, ref.GetUid()), append(names, ledger.Describe(ref))
		}
	}
	if len(uids) == 0 {
		return nil
	}
	slices.Sort(uids)
	slices.Sort(names)
	return &policy.Objection{ID: ledger.ID(uids...), Verdict: ledger.Say(ledger.Held, ledger.ProtectedContents,
		"that would take along %s, whose delete an operator has turned down, so it waits for `sexton approve`", policy.ListSome(names, ", "))}
}
