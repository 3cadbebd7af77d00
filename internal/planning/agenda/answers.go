package agenda

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// foldAnswer makes rulings of the oldest answer that this agenda has not dealt with, and reports whether there was one.
func (a *Agenda) foldAnswer(cluster *view.Cluster, now time.Time, batch *Batch) bool {
	todo := a.todo(cluster)
	if todo.unconverted {
		converted := answers.Convert(cluster, now)
		todo.unconverted = false
		for _, record := range converted {
			a.store(batch, record)
		}
	}
	for _, answer := range cluster.Answers() {
		if todo.folded[answer.GetId()] {
			continue
		}
		// If this panics it is tried again, and nothing is decided for the cluster without the operator's word.
		records, entries := answers.Fold(cluster, answer)
		todo.folded[answer.GetId()] = true
		for _, entry := range entries {
			batch.Notes = append(batch.Notes, policy.Note{Entry: entry})
		}
		for _, record := range records {
			a.store(batch, record)
		}
		if !batch.Empty() {
			return true
		}
	}
	return false
}

// withoutRefused takes the commands that operators have rejected or dropped out of a case that has one command at a
// time. Its policy does so too, but not while its view is incomplete, and no worker knows of refusals.
func withoutRefused(cluster *view.Cluster, decided *pb.Case) *pb.Case {
	if !view.IsTracked(decided) || len(decided.GetCommands()) == 0 {
		return decided
	}
	command := decided.GetCommands()[0]
	action := policy.Action{Case: view.KeyOf(decided.GetKey()), Name: command.GetAction(), Rules: ledger.RuleKeys(command.GetRules())}
	isDropped := cluster.Outcome(command.GetId()).GetResolution() == pb.Outcome_RESOLUTION_DROP
	if !isDropped && len(action.Refusals(cluster)) == 0 {
		return decided
	}
	decided = proto.CloneOf(decided)
	decided.Commands = nil
	return decided
}

// clearAnswers removes the answers once every case has been decided on their rulings. Until then, a planner that
// takes over folds them again.
func (a *Agenda) clearAnswers(cluster *view.Cluster, batch *Batch) {
	for _, answer := range cluster.Answers() {
		a.store(batch, &pb.Removed{Cluster: cluster.Name, Record: &pb.Removed_AnswerId{AnswerId: answer.GetId()}})
	}
	clear(a.todo(cluster).folded)
}
