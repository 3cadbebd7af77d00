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

func (d *decisions) indexDoom(decided *pb.Case, present bool) {
	doom, sign := decided.GetDoom(), 1
	if !present {
		sign = -1
	}
	if doom.GetInGrace() {
		d.inGrace += sign
	}
	isTarget := doom.GetStage() != pb.Doom_STAGE_UNSPECIFIED && doom.GetStage() != pb.Doom_STAGE_OUT_OF_SCOPE
	if !doom.GetSpent() && !isTarget {
		return
	}
	rule := ledger.RuleKey(doom.GetRule())
	if d.budgets[rule] == nil {
		d.budgets[rule] = &Budget{stages: map[pb.Doom_Stage]map[*pb.Case]struct{}{}, braked: map[brake]int{}}
	}
	budget := d.budgets[rule]
	if doom.GetSpent() {
		budget.Spent += sign * int(doom.GetWeight())
	} else {
		budget.Known += sign * int(doom.GetWeight())
	}
	setMember(budget.stages, doom.GetStage(), decided, present)
	if doom.GetStage() == pb.Doom_STAGE_BRAKED {
		budget.braked[brakeKey(doom.GetBrake())] += sign
	}
	if budget.Spent == 0 && budget.Known == 0 {
		delete(d.budgets, rule)
	}
}
