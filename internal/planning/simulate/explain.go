package simulate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// NoRuleActs is the note on an object of which there is nothing else to say.
const NoRuleActs = "No rule acts on it."

// Explain says where the object with a name stands with each job, why each rule for its kind leaves it alone, and what
// else it is to Sexton.
func Explain(jobs job.Table, cluster *view.Cluster, named *pb.Ref) *pb.WhyResponse {
	return explainer{jobs: jobs, cluster: cluster}.explain(named)
}

// explainer answers `sexton why` for one cluster.
type explainer struct {
	jobs    job.Table
	cluster *view.Cluster
}

func (e explainer) explain(named *pb.Ref) *pb.WhyResponse {
	if rules.IsRule(named) {
		return e.explainRule(named)
	}
	object := e.cluster.Find(named)
	if object == nil {
		return e.explainUnseen(named)
	}
	ref := object.GetRef()
	answer := &pb.WhyResponse{Object: ref, Exists: true, Created: object.GetCreated(), Now: e.standingsOf(object)}
	if workload := e.cluster.WorkloadOf(object); kinds.RunsContainers(ref) && workload.GetUid() != ref.GetUid() {
		answer.Workload = workload
		answer.Now = append(answer.Now, e.workloadStandings(workload.GetUid())...)
	} else if kinds.RunsContainers(ref) {
		answer.Now = e.withOutlook(ref.GetUid(), answer.GetNow())
	} else {
		e.addWorkloads(answer, slices.Collect(e.cluster.ControlledBy(ref.GetUid())))
	}
	e.addTemplateOwner(answer, e.cluster.Object(e.cluster.WorkloadOf(object).GetUid()))
	e.addPodDeletes(answer)
	own := policy.SurroundingsIn(e.cluster, kinds.Home(ref)).Protection(nil, object)
	if protection := cmp.Or(own, e.parentsProtection(object)); protection != nil && protection.Reason == ledger.Paused {
		answer.Notes = append(answer.Notes, "It is paused: "+protection.Message+".")
	} else if protection != nil {
		answer.Notes = append(answer.Notes, "It is protected: "+protection.Message+".")
	}
	answer.Notes = append(answer.Notes, markNotes(e.cluster, ref)...)
	roles := slices.Concat(e.rolesOf(object), e.goesWith(object))
	answer.Notes = append(answer.Notes, roles...)
	if object.GetDeleting() {
		e.explainDeletion(object, answer)
	} else if len(answer.GetNow())+len(roles) == 0 {
		answer.Notes = append(answer.Notes, NoRuleActs)
	}
	sortStandings(answer.Now)
	return answer
}

// addTemplateOwner adds where the refresh stands of the workload whose pod template another one uses, if any.
func (e explainer) addTemplateOwner(answer *pb.WhyResponse, workload *pb.Object) {
	if owner := e.cluster.TemplateOwner(workload).GetRef(); owner != nil {
		answer.Notes = append(answer.Notes, "Its pod template is that of "+ledger.Describe(owner)+", through which it is refreshed.")
		answer.Related = append(answer.Related, owner)
		answer.Now = append(answer.Now, e.workloadStandings(owner.GetUid())...)
	}
}

func (e explainer) parentsProtection(object *pb.Object) *ledger.Verdict {
	if verdict := policy.Protected(policy.Ancestors(e.cluster, object)...); verdict != nil {
		return policy.BecauseOfParent(verdict)
	}
	return nil
}

func sortStandings(entries []*pb.Entry) {
	slices.SortStableFunc(entries, func(a, b *pb.Entry) int {
		return cmp.Or(cmp.Compare(a.GetAction(), b.GetAction()), cmp.Compare(a.GetRule(), b.GetRule()))
	})
}

// standingsIn returns where a case stands, as entries.
func (e explainer) standingsIn(decided *pb.Case) (entries []*pb.Entry) {
	for _, standing := range e.cluster.Standings(decided) {
		if standing.GetReason() != "" {
			entries = append(entries, ledger.ForStanding(decided, standing))
		}
	}
	return entries
}

// standingsOf says where an object stands in its own cases, and under each rule for its kind that has none about it.
func (e explainer) standingsOf(object *pb.Object) (entries []*pb.Entry) {
	for decided := range e.cluster.Cases() {
		if decided.GetSubject().GetUid() == object.GetRef().GetUid() {
			entries = append(entries, e.standingsIn(decided)...)
		}
	}
	for _, rule := range e.cluster.Rules.All() {
		entry := e.standingUnder(rule, object)
		isUnderRule := func(other *pb.Entry) bool { return slices.Contains(other.GetRules(), rule.Key) }
		if entry != nil && !slices.ContainsFunc(entries, isUnderRule) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// addPodDeletes adds the deletes and evictions that rules are about to make of a workload's or an owner's pods.
func (e explainer) addPodDeletes(answer *pb.WhyResponse) {
	pods := map[string]bool{}
	for _, pod := range e.cluster.PodsOf(answer.GetObject().GetUid()) {
		pods[pod.GetRef().GetUid()] = pod.GetRef().GetUid() != answer.GetObject().GetUid()
	}
	var deletes []*pb.Entry
	for decided := range e.cluster.Cases() {
		if pods[decided.GetSubject().GetUid()] && view.TrackedAction(decided) == ledger.Delete {
			deletes = append(deletes, e.standingsIn(decided)...)
		}
	}
	slices.SortFunc(deletes, func(a, b *pb.Entry) int { return cmp.Compare(a.GetTarget().GetName(), b.GetTarget().GetName()) })
	for _, entry := range deletes[:min(len(deletes), maxRelated)] {
		answer.Now = append(answer.Now, entry)
		answer.Related = append(answer.Related, entry.GetTarget())
	}
	if more := len(deletes) - maxRelated; more > 0 {
		answer.Notes = append(answer.Notes, fmt.Sprintf("Rules have %d more of its pods as targets.", more))
	}
}

// workloadStandings says where the cases about a workload stand, and what would come next.
func (e explainer) workloadStandings(uid string) []*pb.Entry {
	var standings []*pb.Entry
	for _, key := range e.cluster.View.WorkloadKeys(uid) {
		standings = append(standings, e.standingsIn(e.cluster.Case(key))...)
	}
	return e.withOutlook(uid, standings)
}

// withOutlook adds to a workload's standings what its next push or change would do.
func (e explainer) withOutlook(uid string, standings []*pb.Entry) []*pb.Entry {
	all := slices.Clone(standings)
	for _, definition := range e.jobs.AboutWorkloads() {
		for _, next := range definition.Explanation.Outlook(e.cluster, uid) {
			if !slices.ContainsFunc(standings, func(entry *pb.Entry) bool { return entry.GetReason() == next.GetReason() }) {
				all = append(all, next)
			}
		}
	}
	return all
}

// standingUnder says why a rule has no case about an object. It returns nil if the rule is not about such objects.
func (e explainer) standingUnder(rule *rules.Common, object *pb.Object) *pb.Entry {
	action, verdict := e.passedOver(rule, object)
	if verdict == nil {
		return nil
	}
	if place := placeOf(e.cluster, object.GetRef()); !rule.Covers(place.Namespace) {
		verdict = ledger.Say(ledger.Skipped, ledger.OutOfScope, "its namespace is not among the rule's")
	} else if unready := policy.Unready(e.cluster, rule); unready != nil {
		verdict = ledger.Say(ledger.Held, ledger.RuleNotReady, "%s", unready.Message)
	} else if verdict.Result == ledger.Waiting {
		if hold := place.Hold([]*rules.Common{rule}); hold != nil {
			verdict = ledger.Say(verdict.Result, verdict.Reason, "%s, but %s", verdict.Message, hold.Message)
		}
		verdict = cmp.Or(policy.Kept(e.cluster, place, []*rules.Common{rule}, object), verdict)
	}
	return &pb.Entry{
		Cluster: e.cluster.Name, Action: action, Target: object.GetRef(), Rule: rule.Ref.GetName(), Rules: []string{rule.Key},
		Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message,
	}
}

// passedOver asks a rule's job why it has no case about an object. The verdict is nil if the rule is not about such objects.
func (e explainer) passedOver(rule *rules.Common, object *pb.Object) (action string, _ *ledger.Verdict) {
	definition, err := e.jobs.ForRule(rule.Ref.GetKind())
	switch {
	case err != nil:
		return ledger.Check, ledger.Say(ledger.Held, ledger.RuleNotReady, "%v", err)
	case definition.AboutWorkloads: // Its outlook says that.
		return "", nil
	default:
		return definition.Explanation.PassedOver(e.cluster, rule, object)
	}
}
