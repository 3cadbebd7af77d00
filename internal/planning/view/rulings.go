package view

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// rulings indexes what operators have said about a cluster's actions.
type rulings struct {
	byTicket map[string]*pb.Ruling
	// refusals holds the rejections and drops by their case.
	refusals map[Key]map[*pb.Ruling]struct{}
	// answers holds those that the planner has yet to remove, in the order in which they were stored.
	answers []*pb.Answer
}

func newRulings() rulings {
	return rulings{byTicket: map[string]*pb.Ruling{}, refusals: map[Key]map[*pb.Ruling]struct{}{}}
}

// IsRefusal reports whether a ruling of this kind forbids its action.
func IsRefusal(kind pb.Ruling_Kind) bool {
	return kind == pb.Ruling_KIND_REJECTED || kind == pb.Ruling_KIND_DROPPED
}

func (r *rulings) setRuling(ticket string, ruling *pb.Ruling) {
	if old := r.byTicket[ticket]; old != nil {
		setMember(r.refusals, KeyOf(old.GetCaseKey()), old, false)
		delete(r.byTicket, ticket)
	}
	if ruling != nil {
		r.byTicket[ticket] = ruling
		setMember(r.refusals, KeyOf(ruling.GetCaseKey()), ruling, IsRefusal(ruling.GetKind()))
	}
}

func (r *rulings) setAnswer(id string, answer *pb.Answer) {
	r.answers = slices.DeleteFunc(r.answers, func(other *pb.Answer) bool { return other.GetId() == id })
	if answer != nil {
		r.answers = append(r.answers, answer)
	}
}

// Ruling returns an operator's word on a ticket, or nil.
func (r *rulings) Ruling(ticket string) *pb.Ruling { return r.byTicket[ticket] }

// Rulings returns every ruling, in no order.
func (r *rulings) Rulings() iter.Seq[*pb.Ruling] { return maps.Values(r.byTicket) }

// Refusals returns the rejections and drops in a case, sorted by ticket.
func (r *rulings) Refusals(key Key) []*pb.Ruling {
	return slices.SortedFunc(maps.Keys(r.refusals[key]), func(a, b *pb.Ruling) int { return cmp.Compare(a.GetTicket(), b.GetTicket()) })
}

// HasRefusals reports whether any action stands rejected or dropped.
func (r *rulings) HasRefusals() bool { return len(r.refusals) > 0 }

// Answers returns the answers that the planner has yet to remove, oldest first.
func (r *rulings) Answers() []*pb.Answer { return slices.Clone(r.answers) }
