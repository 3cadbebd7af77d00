package agenda

import (
	"time"

	"github.com/sexton-dev/sexton/internal/answers"
	"github.com/sexton-dev/sexton/internal/policy"
	"github.com/sexton-dev/sexton/internal/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// foldAnswer makes rulings of the oldest answer that this agenda has not dealt with, and reports whether there was one.
func (a *Agenda) foldAnswer(cluster *view.Cluster, now time.Time, batch *Batch) bool {
	todo := a.todo(cluster)
	if todo.unconverted {
		todo.unconverted = false
		for _, record := range answers.Convert(cluster, now) {
			a.store(batch, record)
		}
	}
	for _, answer := range cluster.Answers() {
		if todo.folded[answer.GetId()] {
			continue
		}
		todo.folded[answer.GetId()] = true
		records, entries := answers.Fold(cluster, answer)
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

// clearAnswers removes the answers once every case has been decided on their rulings. Until then, a planner that
// takes over folds them again.
func (a *Agenda) clearAnswers(cluster *view.Cluster, batch *Batch) {
	for _, answer := range cluster.Answers() {
		a.store(batch, &pb.Removed{Cluster: cluster.Name, Record: &pb.Removed_AnswerId{AnswerId: answer.GetId()}})
	}
	clear(a.todo(cluster).folded)
}
