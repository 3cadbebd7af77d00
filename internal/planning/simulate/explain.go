package simulate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Explain says where the object with a name stands with each job, why each rule for its kind leaves it alone, and what
// else it is to Sexton.
func Explain(cluster *view.Cluster, named *pb.Ref) *pb.WhyResponse {
	if rules.IsRule(named) {
		return explainRule(cluster, named)
	}
	object := cluster.Find(named)
	if object == nil {
		return explainUnseen(cluster, named)
	}
	ref := object.GetRef()
	answer := &pb.WhyResponse{Object: ref, Exists: true, Created: object.GetCreated(), Now: standingsOf(cluster, object)}
	if workload := cluster.WorkloadOf(object); kinds.RunsContainers(ref) && workload.GetUid() != ref.GetUid() {
		answer.Workload = workload
		answer.Now = append(answer.Now, refreshOf(cluster, workload.GetUid())...)
	} else if kinds.RunsContainers(ref) {
		answer.Now = withOutlook(cluster, ref.GetUid(), answer.GetNow())
	} else {
		addWorkloads(cluster, answer, slices.Collect(cluster.ControlledBy(ref.GetUid())))
	}
	addPodDeletes(cluster, answer)
	own := policy.SurroundingsIn(cluster, kinds.Home(ref)).Protection(nil, object)
	if protection := cmp.Or(own, parentsProtection(cluster, object)); protection != nil {
		answer.Notes = append(answer.Notes, "It is protected: "+protection.Message+".")
	}
	roles := slices.Concat(rolesOf(cluster, object), inventoryNotes(cluster, ref), goesWith(cluster, object))
	answer.Notes = append(answer.Notes, roles...)
	if object.GetDeleting() {
		explainDeletion(cluster, object, answer)
	} else if len(answer.GetNow())+len(roles) == 0 {
		answer.Notes = append(answer.Notes, "No rule acts on it.")
	}
	sortStandings(answer.Now)
	return answer
}

func parentsProtection(cluster *view.Cluster, object *pb.Object) *ledger.Verdict {
	if verdict := policy.Protected(policy.Ancestors(cluster, object)...); verdict != nil {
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
func standingsIn(cluster *view.Cluster, decided *pb.Case) (entries []*pb.Entry) {
	for _, standing := range cluster.Standings(decided) {
		if standing.GetReason() != "" {
			entries = append(entries, ledger.ForStanding(decided, standing))
		}
	}
	return entries
}

// standingsOf says where an object stands in its own cases, and under each rule for its kind that has none about it.
func standingsOf(cluster *view.Cluster, object *pb.Object) (entries []*pb.Entry) {
	for decided := range cluster.Cases() {
		if decided.GetSubject().GetUid() == object.GetRef().GetUid() {
			entries = append(entries, standingsIn(cluster, decided)...)
		}
	}
	for _, rule := range cluster.Rules.All() {
		entry := standingUnder(cluster, rule, object)
		if entry != nil && !slices.ContainsFunc(entries, func(entry *pb.Entry) bool { return slices.Contains(entry.GetRules(), rule.Key) }) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// addPodDeletes adds the deletes and evictions that rules are about to make of a workload's or an owner's pods.
func addPodDeletes(cluster *view.Cluster, answer *pb.WhyResponse) {
	pods := map[string]bool{}
	for _, pod := range cluster.PodsOf(answer.GetObject().GetUid()) {
		pods[pod.GetRef().GetUid()] = pod.GetRef().GetUid() != answer.GetObject().GetUid()
	}
	var deletes []*pb.Entry
	for decided := range cluster.Cases() {
		if pods[decided.GetSubject().GetUid()] && decided.GetErrand().GetAction() == ledger.Delete {
			deletes = append(deletes, standingsIn(cluster, decided)...)
		}
	}
	slices.SortFunc(deletes, func(a, b *pb.Entry) int { return cmp.Compare(a.GetTarget().GetName(), b.GetTarget().GetName()) })
	for _, entry := range deletes[:min(len(deletes), maxRelated)] {
		answer.Now, answer.Related = append(answer.Now, entry), append(answer.Related, entry.GetTarget())
	}
	if more := len(deletes) - maxRelated; more > 0 {
		answer.Notes = append(answer.Notes, fmt.Sprintf("Rules have %d more of its pods as targets.", more))
	}
}

// refreshOf says where a workload's refresh stands, and what would come next.
func refreshOf(cluster *view.Cluster, uid string) []*pb.Entry {
	return withOutlook(cluster, uid, standingsIn(cluster, cluster.Case(view.Key{Job: policy.RefreshJob, UID: uid})))
}

// withOutlook adds to a workload's standings what its next push or change would do.
func withOutlook(cluster *view.Cluster, uid string, standings []*pb.Entry) []*pb.Entry {
	all := slices.Clone(standings)
	for _, next := range refresh.Outlook(cluster, uid) {
		if !slices.ContainsFunc(standings, func(entry *pb.Entry) bool { return entry.GetReason() == next.GetReason() }) {
			all = append(all, next)
		}
	}
	return all
}

// standingUnder says why a rule has no case about an object. It returns nil if the rule is not about such objects.
func standingUnder(cluster *view.Cluster, rule *rules.Common, object *pb.Object) *pb.Entry {
	action, verdict := passedOver(cluster, rule, object)
	if verdict == nil {
		return nil
	}
	if place := policy.SurroundingsIn(cluster, kinds.Home(object.GetRef())); !rule.Covers(place.Namespace) {
		verdict = ledger.Say(ledger.Skipped, ledger.OutOfScope, "its namespace is not among the rule's")
	} else if unready := policy.Unready(cluster, rule); unready != nil {
		verdict = ledger.Say(ledger.Held, ledger.RuleNotReady, "%s", unready.Message)
	} else if verdict.Result == ledger.Waiting {
		if hold := place.Hold([]*rules.Common{rule}); hold != nil {
			verdict = ledger.Say(verdict.Result, verdict.Reason, "%s, but %s", verdict.Message, hold.Message)
		}
		verdict = cmp.Or(policy.Kept(cluster, place, []*rules.Common{rule}, object), verdict)
	}
	return &pb.Entry{
		Cluster: cluster.Name, Action: action, Target: object.GetRef(), Rule: rule.Ref.GetName(), Rules: []string{rule.Key},
		Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message,
	}
}

// passedOver puts into words why a policy has no case about an object under a rule. The verdict is nil if the rule is
// not about such objects.
func passedOver(cluster *view.Cluster, rule *rules.Common, object *pb.Object) (action string, _ *ledger.Verdict) {
	skip := func(reason, format string, args ...any) *ledger.Verdict {
		return ledger.Say(ledger.Skipped, reason, format, args...)
	}
	name, key := rule.Ref.GetName(), kinds.KeyOf(object.GetRef())
	if rule.Ref.GetKind() == rules.AnchorKind {
		if owner, _ := anchor.OwnerOf(rules.Named(cluster.Rules.Anchor, name), object); owner != nil {
			return ledger.Delete, skip(ledger.OwnerExists, "its owner %s is there and wants it", ledger.Describe(owner))
		}
	}
	if !slices.ContainsFunc(rule.Targets, func(kind kinds.Kind) bool { return kind.Key() == key }) || object.GetDeleting() {
		return "", nil
	}
	switch rule.Ref.GetKind() {
	case rules.ReapKind:
		reaping := rules.Named(cluster.Rules.Reap, name)
		if !reaping.Selects(object) {
			return ledger.Delete, skip(ledger.OutOfScope, "the rule's selector does not match it")
		}
		if stamp := reaping.StampOf(object); stamp != "" {
			return ledger.Delete, skip(ledger.CurrentInstance, "it is stamped %q, which is the current instance", stamp)
		}
		return ledger.Delete, skip(ledger.Unstamped, "%s", cmp.Or(object.GetFields()[reaping.Stamp.Key].GetProblem(), "it has no stamp at "+reaping.Stamp.Path.Last()))
	case rules.ExpiryKind:
		expiring := rules.Named(cluster.Rules.Expiry, name)
		if !expiring.Selects(object) {
			return ledger.Delete, skip(ledger.OutOfScope, "the rule's selector does not match it")
		}
		finding := expiry.JudgeIn(cluster, expiring, object)
		if finding.Condemns() {
			return ledger.Delete, finding.Forecast.Warning
		}
		if finding != nil && finding.Verdict != nil {
			return ledger.Delete, finding.Verdict
		}
		return ledger.Delete, skip(ledger.NoExpiry, "neither an annotation nor the rule sets it an end")
	case rules.AdoptionKind:
		if controller := object.GetController(); controller != nil {
			return ledger.Adopt, skip(ledger.HasController, "it belongs to %s", ledger.Describe(controller))
		}
		return ledger.Adopt, skip(ledger.NotSelected, "no %s selects it, or it is a pod that has finished", rules.Named(cluster.Rules.Adoption, name).Owner.Name)
	default:
		return ledger.AddFinalizer, skip(ledger.OutOfScope, "it lacks the rule's finalizer, and the rule adds none")
	}
}
