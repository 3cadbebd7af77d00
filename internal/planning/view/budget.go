package view

import (
	"iter"
	"maps"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Budget sums up what one rule's cases count against its brake. It has no state of its own: a case and its part in
// the brake are one record, so no crash or failover can store one without the other.
type Budget struct {
	// Spent is the weight of the deletes that were issued and still count, and Known that of the targets to come.
	Spent, Known int

	stages map[pb.Doom_Stage]map[*pb.Case]struct{}
	// braked counts the cases that are held, by the brake that holds them.
	braked map[brake]int
}

// brake is a pb.Brake as a key. The zero value stands for a hold that does not say which brake it is from.
type brake struct {
	deletes int32
	per     time.Duration
}

func brakeKey(b *pb.Brake) brake { return brake{b.GetDeletes(), b.GetPer().AsDuration()} }

// Budget returns a rule's budget, which must not be changed. It goes by the rule's kind and name, so a rule that is
// applied anew has the same one.
func (d *decisions) Budget(rule *pb.RuleRef) *Budget {
	if budget := d.budgets[ledger.RuleKey(rule)]; budget != nil {
		return budget
	}
	return &Budget{}
}

// Engaged reports whether this brake holds any target.
func (b *Budget) Engaged(present *pb.Brake) bool {
	return b.braked[brakeKey(present)]+b.braked[brake{}] > 0
}

// At returns the cases at a stage, in no order.
func (b *Budget) At(stage pb.Doom_Stage) iter.Seq[*pb.Case] { return maps.Keys(b.stages[stage]) }

// InGrace reports whether any target's grace is running.
func (d *decisions) InGrace() bool { return d.inGrace > 0 }

// indexDelete adds a case's pending delete, whose stored name is Doom, to its rule's budget, or takes it out.
func (d *decisions) indexDelete(decided *pb.Case, present bool) {
	pending := decided.GetDoom()
	sign := 1
	if !present {
		sign = -1
	}
	if pending.GetInGrace() {
		d.inGrace += sign
	}
	isTarget := pending.GetStage() != pb.Doom_STAGE_UNSPECIFIED && pending.GetStage() != pb.Doom_STAGE_OUT_OF_SCOPE
	if !pending.GetSpent() && !isTarget {
		return
	}
	rule := ledger.RuleKey(pending.GetRule())
	if d.budgets[rule] == nil {
		d.budgets[rule] = &Budget{stages: map[pb.Doom_Stage]map[*pb.Case]struct{}{}, braked: map[brake]int{}}
	}
	budget := d.budgets[rule]
	if pending.GetSpent() {
		budget.Spent += sign * int(pending.GetWeight())
	} else {
		budget.Known += sign * int(pending.GetWeight())
	}
	setMember(budget.stages, pending.GetStage(), decided, present)
	if pending.GetStage() == pb.Doom_STAGE_BRAKED {
		budget.braked[brakeKey(pending.GetBrake())] += sign
	}
	if budget.Spent == 0 && budget.Known == 0 {
		delete(d.budgets, rule)
	}
}
