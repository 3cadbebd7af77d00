package refresh

import (
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// refreshPolicy is the job's policy.Policy. affected.go has the methods that say which cases to decide.
type refreshPolicy struct{}

// Decide implements policy.Policy.
func (refreshPolicy) Decide(cluster *view.Cluster, uid string, now time.Time) policy.Decision {
	if workload, isSecondCase := strings.CutSuffix(uid, upkeepSuffix); isSecondCase {
		return decideUpkeep(cluster, workload, now)
	}
	stored := cluster.Case(caseKey(uid))
	w := gather(cluster, uid, stored)
	if w == nil || isOfLaterRelease(stored) || !isSynced(cluster, w.Ref) {
		return policy.Decision{Case: stored}
	}
	var askAgain time.Time
	w.admission, askAgain = w.admission.withFailedProbe(cluster, stored, now)
	decision := decide(newInput(cluster, w, now))
	if !askAgain.IsZero() {
		decision.Wake(askAgain)
	}
	return decision
}

// Unblocked implements policy.Policy.
func (p refreshPolicy) Unblocked(cluster *view.Cluster, now time.Time) policy.Turns {
	return func(yield func(string, func() policy.Decision) bool) {
		for _, rule := range RulesIn(cluster.Rules) {
			for uid := range nextInLine(cluster, rule) {
				if !yield(uid, func() policy.Decision { return p.Decide(cluster, uid, now) }) {
					return
				}
			}
		}
	}
}

func caseKey(uid string) view.Key { return view.Key{Job: JobName, UID: uid} }

// gather reads a workload from the view. It returns nil if there is nothing to decide.
func gather(cluster *view.Cluster, uid string, stored *pb.Case) *Workload {
	w := &Workload{Ref: stored.GetSubject(), Rules: RulesIn(cluster.Rules)}
	w.watched, _ = cluster.Synced(kinds.Namespace)
	// The view may hold a custom owner for another job. Workers do not read such an owner, so the policy does not either.
	// Nor does it go by the last fact of a kind that the watcher may no longer read.
	if object := cluster.Object(uid); kinds.RunsContainers(object.GetRef()) && !cluster.IsWithheld(kinds.KeyOf(object.GetRef())) {
		if hasOwner := cluster.WorkloadOf(object).GetUid() != uid; hasOwner {
			return goneWorkload(stored)
		}
		w.Object = object
		w.Ref = object.GetRef()
		w.Surroundings = policy.SurroundingsIn(cluster, w.Ref.GetNamespace())
		if stored == nil && w.spec() != nil && !w.optIn().isPossible() {
			return nil
		}
	}
	w.Pods = LivePods(cluster.PodsOf(uid))
	if w.Ref == nil && len(w.Pods) > 0 {
		w.Ref = cluster.WorkloadOf(w.Pods[0])
	}
	w.unreadable = whyUnreadable(cluster, w.Ref)
	if w.Ref == nil || w.Object == nil && kinds.IsWorkload(w.Ref) && w.unreadable == nil {
		return goneWorkload(stored)
	}
	w.Surroundings = policy.SurroundingsIn(cluster, w.Ref.GetNamespace())
	if key := kinds.KeyOf(w.Ref); kinds.IsDispensable(key) {
		w.listed, _ = cluster.Synced(key)
	}
	w.gatherUpdates(cluster)
	if w.startsRuns() {
		w.Pods = nil
	}
	w.noteLineage(cluster.TemplateUsers(w.Ref)...)
	w.admission = admissionFor(cluster, w, stored)
	return w
}

// whyUnreadable says that the watcher may no longer read a workload's kind, or returns nil. The pods then stand in for the
// template, so that one which opts in is told why nothing happens.
func whyUnreadable(cluster *view.Cluster, workload *pb.Ref) *ledger.Verdict {
	row := kinds.WorkloadOf(workload)
	if row == nil || !cluster.IsWithheld(row.Key()) {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.CannotWatch,
		"the watcher may not list and watch %s.%s; `sexton doctor` names the rights to grant", row.Plural, row.Group())
}

// goneWorkload stands for a workload that no longer exists, so that its case can be closed. It is nil if there is no case.
func goneWorkload(stored *pb.Case) *Workload {
	if stored == nil {
		return nil
	}
	return &Workload{Ref: stored.GetSubject()}
}

// isSynced reports whether the watcher follows every kind that bears on a workload.
func isSynced(cluster *view.Cluster, workload *pb.Ref) bool {
	if !cluster.Follows(kinds.Namespace, kinds.Pod, RuleKind) || cluster.State.GetAdmission().GetChecking() {
		return false
	}
	for kind := kinds.WorkloadOf(workload); kind != nil; kind = kind.Between {
		if !cluster.Follows(kind.Key()) && !cluster.IsWithheld(kind.Key()) {
			return false
		}
	}
	// Whether this is a workload of its own depends on whether its controller can be read.
	if object := cluster.Object(workload.GetUid()); kinds.LinksPods(object) && !isSynced(cluster, object.GetController()) {
		return false
	}
	// A workload that uses this one's template may be in the middle of an update.
	for _, user := range cluster.TemplateUsers(workload) {
		if key := kinds.KeyOf(user.GetRef()); !cluster.Follows(key) && !cluster.IsWithheld(key) {
			return false
		}
	}
	return true
}
