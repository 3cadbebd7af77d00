package agenda

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Report returns the changes to a cluster's reports on its rules, and clears away rulings that have lapsed. It reads
// every case, so call it at intervals, once there is nothing left to decide.
func (a *Agenda) Report(cluster *view.Cluster, now time.Time) *Batch {
	todo, batch := a.todo(cluster), &Batch{}
	if !todo.unreported {
		return batch
	}
	a.contain(cluster, "reporting on the rules", func() { a.reportOnRules(cluster, batch) })
	a.contain(cluster, "reviewing operators' answers", func() { a.reviewRulings(cluster, now, batch) })
	todo.unreported = false
	return batch
}

func (a *Agenda) reportOnRules(cluster *view.Cluster, batch *Batch) {
	stale := maps.Clone(cluster.Reports)
	for _, report := range policy.Reports(cluster) {
		if uid := report.GetRule().GetUid(); !proto.Equal(report, stale[uid]) {
			a.store(batch, report)
		}
		delete(stale, report.GetRule().GetUid())
	}
	for _, uid := range slices.Sorted(maps.Keys(stale)) {
		a.store(batch, &pb.Removed{Cluster: cluster.Name, Record: &pb.Removed_ReportRuleUid{ReportRuleUid: uid}})
	}
}

func (a *Agenda) reviewRulings(cluster *view.Cluster, now time.Time, batch *Batch) {
	for _, ruling := range slices.Collect(cluster.Rulings()) {
		switch reviewed := policy.Review(cluster, ruling, now); {
		case reviewed == nil:
			a.store(batch, answers.Removal(ruling))
		case reviewed != ruling:
			a.store(batch, reviewed)
		}
	}
}

// Forget returns the removal of all that the state has of a cluster, and last the record that frees its name. Rejections
// and drops stay, since the same cluster may come back. They name UIDs, so they bind nothing in another.
func (a *Agenda) Forget(cluster *view.Cluster, now time.Time) *Batch {
	batch := &Batch{}
	for more := true; more; {
		more = a.foldAnswer(cluster, now, batch)
	}
	remove := func(removed *pb.Removed) {
		removed.Cluster = cluster.Name
		a.store(batch, removed)
	}
	// The state goes first, so that no rule of another cluster takes the owners in this one for deleted.
	remove(&pb.Removed{Record: &pb.Removed_ClusterState{ClusterState: true}})
	for _, decided := range slices.Collect(cluster.Cases()) {
		remove(&pb.Removed{Record: &pb.Removed_CaseKey{CaseKey: decided.GetKey()}})
	}
	for _, object := range slices.Collect(cluster.Objects()) {
		remove(&pb.Removed{Record: &pb.Removed_Object{Object: object.GetRef()}})
	}
	for _, outcome := range slices.Collect(cluster.Outcomes()) {
		remove(&pb.Removed{Record: &pb.Removed_OutcomeId{OutcomeId: outcome.GetId()}})
	}
	for _, ruling := range slices.Collect(cluster.Rulings()) {
		if !view.IsRefusal(ruling.GetKind()) {
			a.store(batch, answers.Removal(ruling))
		}
	}
	a.clearAnswers(cluster, batch)
	if cluster.Downtime != nil {
		remove(&pb.Removed{Record: &pb.Removed_Downtime{Downtime: true}})
	}
	for _, uid := range slices.Collect(maps.Keys(cluster.Reports)) {
		remove(&pb.Removed{Record: &pb.Removed_ReportRuleUid{ReportRuleUid: uid}})
	}
	a.store(batch, &pb.Identity{Cluster: cluster.Name, Forgotten: cluster.Identity.GetForgotten()})
	delete(a.todos, cluster)
	return batch
}

// clearOutcomes removes the outcomes of commands that no case lists: at once if they have ended, and otherwise once
// their worker has had time to look at them.
func (a *Agenda) clearOutcomes(cluster *view.Cluster, now time.Time, batch *Batch) {
	todo := a.todo(cluster)
	for len(todo.retained) > 0 && !now.Before(todo.retained[0].until) {
		todo.outcomes[todo.retained[0].id] = true
		todo.retained = todo.retained[1:]
	}
	for _, id := range slices.Sorted(maps.Keys(todo.outcomes)) {
		outcome := cluster.Outcome(id)
		if outcome == nil || ledger.SetsAside(outcome) || Lists(cluster.Case(view.KeyOf(outcome.GetCaseKey())), id) {
			continue
		}
		if todo.outcomes[id] || (ledger.Final(outcome) || ledger.Dead(outcome)) && !isUncounted(cluster, outcome) {
			a.store(batch, &pb.Removed{Cluster: cluster.Name, Record: &pb.Removed_OutcomeId{OutcomeId: id}})
		} else {
			todo.retained = append(todo.retained, retainedOutcome{id, now.Add(policy.OutcomeRetention)})
		}
	}
	clear(todo.outcomes)
}

// isUncounted reports whether a delete was done as it was being withdrawn, and its case has yet to see the target go. Only then
// does the case take it into its rule's counts.
func isUncounted(cluster *view.Cluster, outcome *pb.Outcome) bool {
	key := view.KeyOf(outcome.GetCaseKey())
	standings := cluster.Case(key).GetStandings()
	isUnderBrake := cluster.Case(key).GetDoom() != nil
	return cluster.HasDeleted(key) && isUnderBrake && len(standings) > 0 && standings[0].GetResult() != ledger.Done
}
