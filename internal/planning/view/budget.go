package view

import (
	"iter"
	"maps"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Budget sums up what one rule's cases count against its brake, or those of them that are in one namespace. It has no state
// of its own: a case and its part in the brake are one record, so no crash or failover can store one without the other.
type Budget struct {
	// Spent is the weight of the deletes that were issued and still count, and Known that of the targets to come.
	Spent, Known int

	stages map[pb.Doom_Stage]map[*pb.Case]struct{}
	// braked counts the cases that are held, and waiting those that wait, by the brake that they were decided under.
	braked, waiting map[brake]int
}

// RuleBudget is the Budget of all of a rule's cases. It keeps each namespace's too, whatever the rule's brake goes by, so
// that a change of that loses no count.
type RuleBudget struct {
	Budget
	// in has "" for what is in no namespace.
	in map[string]*Budget
	// strained holds the keys of those of in whose waiting cases a brake by namespace may have to hold.
	strained map[string]struct{}
}

// brake is a pb.Brake as a key. The zero value stands for a hold that does not say which brake it is from.
type brake struct {
	deletes     int32
	per         time.Duration
	byNamespace bool
}

func brakeKey(b *pb.Brake) brake {
	return brake{b.GetDeletes(), b.GetPer().AsDuration(), b.GetByNamespace()}
}

// Budget returns a rule's budget, which must not be changed. It goes by the rule's kind and name, so a rule that is
// applied anew has the same one.
func (d *decisions) Budget(rule *pb.RuleRef) *RuleBudget {
	if budget := d.budgets[ledger.RuleKey(rule)]; budget != nil {
		return budget
	}
	return &RuleBudget{}
}

// Budgeted returns the KIND/NAME of each rule whose budget is in use, in no order.
func (d *decisions) Budgeted() iter.Seq[string] { return maps.Keys(d.budgets) }

// In returns the budget of one namespace, or with "" that of what is in none.
func (b *RuleBudget) In(namespace string) *Budget {
	if budget := b.in[namespace]; budget != nil {
		return budget
	}
	return &Budget{}
}

// Strained returns the namespaces in which a case waits although the brake that it was decided under holds there, or is
// exceeded there. It spares each round of decisions a look at every namespace.
func (b *RuleBudget) Strained() iter.Seq[string] { return maps.Keys(b.strained) }

// Engaged reports whether this brake holds any target.
func (b *Budget) Engaged(present *pb.Brake) bool { return b.engaged(brakeKey(present)) }

func (b *Budget) engaged(present brake) bool { return b.braked[present]+b.braked[brake{}] > 0 }

// Exceeds reports whether the recent and the known deletes add up to more than so many.
func (b *Budget) Exceeds(deletes int) bool { return b.Spent+b.Known > deletes }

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
		d.budgets[rule] = &RuleBudget{Budget: *newBudget(), in: map[string]*Budget{}, strained: map[string]struct{}{}}
	}
	budget := d.budgets[rule]
	budget.count(decided, sign)
	budget.countInNamespace(decided, sign)
	if budget.isEmpty() {
		delete(d.budgets, rule)
	}
}

func newBudget() *Budget {
	return &Budget{stages: map[pb.Doom_Stage]map[*pb.Case]struct{}{}, braked: map[brake]int{}, waiting: map[brake]int{}}
}

func (b *Budget) isEmpty() bool { return b.Spent == 0 && b.Known == 0 }

// count adds a case with the sign 1, and takes it out with -1.
func (b *Budget) count(decided *pb.Case, sign int) {
	pending := decided.GetDoom()
	if pending.GetSpent() {
		b.Spent += sign * int(pending.GetWeight())
	} else {
		b.Known += sign * int(pending.GetWeight())
	}
	setMember(b.stages, pending.GetStage(), decided, sign > 0)
	if pending.GetStage() == pb.Doom_STAGE_BRAKED {
		b.braked[brakeKey(pending.GetBrake())] += sign
	}
	if pending.GetStage() == pb.Doom_STAGE_PENDING {
		b.waiting[brakeKey(pending.GetBrake())] += sign
	}
}

func (b *RuleBudget) countInNamespace(decided *pb.Case, sign int) {
	namespace := kinds.Home(decided.GetSubject())
	if b.in[namespace] == nil {
		b.in[namespace] = newBudget()
	}
	budget := b.in[namespace]
	budget.count(decided, sign)
	delete(b.strained, namespace)
	for under, cases := range budget.waiting {
		if cases > 0 && under.byNamespace && (budget.engaged(under) || budget.Exceeds(int(under.deletes))) {
			b.strained[namespace] = struct{}{}
		}
	}
	if budget.isEmpty() {
		delete(b.in, namespace)
	}
}
