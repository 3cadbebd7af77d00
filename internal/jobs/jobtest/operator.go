package jobtest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The methods in this file do what the gateway does for an operator. Like it, they go by the log and not by the planner.

// Decisions returns the cases and what operators have said of them, as the log has them, with every answer folded in.
func (c *Cluster) Decisions() *view.Cluster {
	state := jobs.All.NewView()
	stored := c.Logged()
	for decided := range stored.Cases() {
		state.Apply(decided)
	}
	for outcome := range stored.Outcomes() {
		state.Apply(outcome)
	}
	for ruling := range stored.Rulings() {
		state.Apply(ruling)
	}
	for _, report := range stored.Reports {
		state.Apply(report)
	}
	cluster := state.Cluster(c.Name)
	for _, answer := range stored.Answers() {
		records, _ := answers.Fold(cluster, answer)
		for _, record := range records {
			state.Apply(record)
		}
	}
	return cluster
}

// Logged returns what the log has of the cluster, without its facts. It must not be changed.
func (c *Cluster) Logged() *view.Cluster { return c.decisions.Cluster(c.Name) }

// Say stores an operator's answer with these rulings.
func (w *World) Say(kind pb.Ruling_Kind, takesBack bool, rulings ...*pb.Ruling) {
	w.serial++
	answer := &pb.Answer{Id: fmt.Sprint("answer", w.serial), Kind: kind, TakesBack: takesBack, Actor: "ops"}
	answer.Time = policy.DateAfterHolds(w.decisions.Controls, w.Now)
	for _, part := range answers.Split(answer, rulings) {
		w.Apply(part)
	}
}

// Decide approves or rejects what a request means, without waiting for the planner, and returns what that was.
func (c *Cluster) Decide(request answers.Request) []answers.Question {
	questions := c.DecideWithoutRecall(request)
	if request.Approve || request.HeldOnly || request.Rule != "" {
		return questions
	}
	for _, question := range questions {
		decided := c.Logged().Case(view.KeyOf(question.Ruling.GetCaseKey()))
		for _, command := range answers.CommandsFor(decided, question.Ruling) {
			if !ledger.Final(c.Logged().Outcome(command.GetId())) {
				c.Answer(command, ledger.Skipped, pb.Outcome_RESOLUTION_UNSPECIFIED)
			}
		}
	}
	return questions
}

// DecideWithoutRecall is Decide by a gateway that dies before it has ended the commands that are out.
func (c *Cluster) DecideWithoutRecall(request answers.Request) []answers.Question {
	selection := answers.Select(c.Decisions(), request)
	kind := pb.Ruling_KIND_REJECTED
	if request.Approve {
		kind = pb.Ruling_KIND_APPROVED
	}
	c.Say(kind, selection.TakesBack, selection.Rulings()...)
	return selection.Questions
}

// RuleOnAll rules on all that waits for approval once the planner has come to rest, and returns how many actions that was.
func (c *Cluster) RuleOnAll(kind pb.Ruling_Kind) (actions int) {
	c.Settle()
	return len(c.Decide(answers.Request{Approve: kind == pb.Ruling_KIND_APPROVED, HeldOnly: true}))
}

// Questions returns what the stored cases show that an operator can answer, by the target's name.
func (c *Cluster) Questions() (questions []answers.Question) {
	for decided := range c.Decisions().Cases() {
		questions = append(questions, answers.Standing(decided)...)
	}
	slices.SortFunc(questions, func(a, b answers.Question) int {
		return cmp.Or(
			cmp.Compare(a.Shown.GetTarget().GetName(), b.Shown.GetTarget().GetName()),
			cmp.Compare(a.Shown.GetId(), b.Shown.GetId()),
		)
	})
	return questions
}

// Drop drops the dead letter of a command.
func (c *Cluster) Drop(command *pb.Command) {
	c.Say(pb.Ruling_KIND_DROPPED, false, answers.Issued(c.Decisions().Case(view.KeyOf(command.GetCaseKey())), command)...)
	c.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_DROP)
}

// Forget has the planner forget the cluster, as after `sexton clusters forget`.
func (c *Cluster) Forget() {
	batch := c.agenda.Forget(c.agenda.View.Cluster(c.Name), c.Now)
	c.record(batch.Notes)
	c.store(batch.Records...)
}

// HoldAndResume stores the controls as they are once a hold that began at some time has been lifted.
func (w *World) HoldAndResume(dated time.Time) {
	controls, hold := pauses.Hold(w.decisions.Controls, ledger.StoreRestored, "some of it", dated)
	w.Apply(pauses.Lift(controls, []*pb.Pause{hold}))
}
