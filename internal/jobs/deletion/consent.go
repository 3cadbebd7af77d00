package deletion

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// consent gathers what operators have said about the delete, and whether they have to be asked.
func (d *pendingDelete) consent(assessment *Assessment) tracker.Consent {
	consent := tracker.Consent{
		Ticket:  d.ticket(),
		Refusal: d.refusal(),
		Ask:     cmp.Or(d.surroundings.NeedsApproval(d.under()), d.checkClusterIdentity(), assessment.Doubt),
	}
	// An approval covers only the cause and the harm that were shown.
	if approval := policy.Approval(d.cluster, consent.Ticket); approval.GetCause() == d.state.GetCause() {
		consent.Approval = approval
	}
	if objection := cmp.Or(d.objectToReplacement(), d.objectToRefusedContents()); objection != nil {
		consent.Ask = objection.Verdict
		consent.Objection = objection.ID
		if !objection.IsWaived(consent.Approval.GetWaives()) {
			consent.Approval = nil
		}
	}
	return consent
}

// ticket returns the key under which operators rule on the delete.
func (d *pendingDelete) ticket() string {
	return policy.DeleteTicket(&d.rule.Common, d.object.GetRef().GetUid())
}

// refusal says who has rejected or dropped the delete, or returns nil.
func (d *pendingDelete) refusal() *ledger.Verdict {
	return policy.Action{Case: d.key, Name: ledger.Delete, Rules: []string{d.rule.Key}}.Refused(d.cluster)
}

// checkClusterIdentity says why the delete needs an approval because a cluster was replaced or renamed, or returns nil.
// The state remembers that the cluster was replaced. A rule that is deleted and created again is younger than the
// replacement, so policy.WholeRuleHold would no longer hold it.
func (d *pendingDelete) checkClusterIdentity() *ledger.Verdict {
	ticket, hold := policy.WholeRuleHold(d.cluster, d.rule)
	if hold != nil {
		if hold.Reason == ledger.ClusterReplaced {
			d.state.ClusterReplaced = true
		}
		return hold
	}
	if d.state.GetClusterReplaced() && d.cluster.Ruling(ticket) == nil {
		return ledger.Say(ledger.Held, ledger.ClusterReplaced,
			"a cluster was forgotten and has come back, so it waits for `sexton approve`")
	}
	d.state.ClusterReplaced = false
	return nil
}

// objectToReplacement objects to deleting a pod whose replacement would run an image that operators have not let in.
func (d *pendingDelete) objectToReplacement() *policy.Objection {
	if !policy.IsRunning(d.object) || policy.EvictionLimit(d.cluster, d.object) == "" {
		return nil
	}
	var held []policy.HeldImage
	for _, key := range d.cluster.View.WorkloadKeys(d.cluster.WorkloadOf(d.object).GetUid()) {
		held = slices.Concat(held, policy.HeldImages(d.cluster.Case(key)), policy.RefusedImages(d.cluster, key))
	}
	return policy.ObjectToReplacing(d.object, held)
}

// objectToRefusedContents objects to a delete that would take along an object whose own delete by this rule was refused.
func (d *pendingDelete) objectToRefusedContents() *policy.Objection {
	if !d.cluster.HasRefusals() {
		return nil
	}
	var uids, names []string
	for _, object := range d.contents() {
		ref := object.GetRef()
		action := policy.Action{Case: view.Key{Job: d.key.Job, UID: CaseID(ref, &d.rule.Common)}, Name: ledger.Delete}
		if action.Case != d.key && !object.GetDeleting() && len(action.Refusals(d.cluster)) > 0 {
			uids = append(uids, ref.GetUid())
			names = append(names, ledger.Describe(ref))
		}
	}
	if len(uids) == 0 {
		return nil
	}
	slices.Sort(uids)
	slices.Sort(names)
	verdict := ledger.Say(ledger.Held, ledger.ProtectedContents,
		"that would take along %s, whose delete an operator has turned down, so it waits for `sexton approve`",
		policy.ListSome(names, ", "))
	return &policy.Objection{ID: ledger.ID(uids...), Verdict: verdict}
}

// contents returns what Kubernetes would delete with the object, as far as the view has it and the rule could target it.
func (d *pendingDelete) contents() []*pb.Object {
	contents := policy.Descendants(d.cluster, d.object)
	ref := d.object.GetRef()
	if kinds.KeyOf(ref) != kinds.Namespace {
		// A descendant that is tied to its parent only by name outlives it.
		return slices.DeleteFunc(contents, func(object *pb.Object) bool { return object.GetController() == nil })
	}
	for _, kind := range d.rule.Targets {
		contents = slices.AppendSeq(contents, d.cluster.OfKindIn(kind.Key(), ref.GetName()))
	}
	return contents
}

// refusedParent keeps an object if an operator has refused the same rule's delete of one of its ancestors, since children
// often match a rule only because they have their parent's labels. Otherwise it returns nil.
func (d *pendingDelete) refusedParent() *ledger.Verdict {
	// A rule that finds its own objects does not select by labels.
	if !d.cluster.HasRefusals() || d.rule.FindsOwnObjects {
		return nil
	}
	for _, parent := range policy.Ancestors(d.cluster, d.object) {
		key := view.Key{Job: d.key.Job, UID: CaseID(parent.GetRef(), &d.rule.Common)}
		action := policy.Action{Case: key, Name: ledger.Delete, Rules: []string{d.rule.Key}}
		if len(action.Refusals(d.cluster)) > 0 {
			return ledger.Say(ledger.Skipped, ledger.Inherited, "it belongs to %s, whose delete an operator has turned down",
				ledger.Describe(parent.GetRef()))
		}
	}
	return nil
}
