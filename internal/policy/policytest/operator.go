package policytest

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/answers"
	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The methods in this file do what the gateway does for an operator. Like it, they go by the log and not by the planner.

// stored returns the cluster as the log has it, with every answer folded in.
func (c *Cluster) stored() *view.Cluster {
	state := view.New()
	for _, record := range c.log {
		state.Apply(record)
	}
	cluster := state.Cluster(c.Name)
	for _, answer := range cluster.Answers() {
		records, _ := answers.Fold(cluster, answer)
		for _, record := range records {
			state.Apply(record)
		}
	}
	return cluster
}

// Say stores an operator's answer with these rulings.
func (w *World) Say(kind pb.Ruling_Kind, takesBack bool, rulings ...*pb.Ruling) {
	w.serial++
	answer := &pb.Answer{Id: fmt.Sprint("answer", w.serial), Kind: kind, TakesBack: takesBack, Actor: "ops", Time: timestamppb.New(w.Now)}
	for _, part := range answers.Split(answer, rulings) {
		w.Apply(part)
	}
}

// Decide approves or rejects what a request means, without waiting for the planner, and returns what that was.
func (c *Cluster) Decide(request answers.Request) []answers.Question {
	selection, kind := answers.Select(c.stored(), request), pb.Ruling_KIND_REJECTED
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
	for decided := range c.stored().Cases() {
		questions = append(questions, answers.Standing(decided)...)
	}
	slices.SortFunc(questions, func(a, b answers.Question) int {
		return slices.Compare([]string{a.Shown.GetTarget().GetName(), a.Shown.GetId()}, []string{b.Shown.GetTarget().GetName(), b.Shown.GetId()})
	})
	return questions
}

// Drop drops the dead letter of a command.
func (c *Cluster) Drop(command *pb.Command) {
	c.Say(pb.Ruling_KIND_DROPPED, false, answers.Issued(c.stored().Case(view.KeyOf(command.GetCaseKey())), command)...)
	c.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_DROP)
}
