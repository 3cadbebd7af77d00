package rules

import (
	"cmp"
	"slices"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Rule is a compiled rule of any kind. A job's own type becomes one by embedding Common or Deleting.
type Rule interface{ Base() *Common }

// Set holds the rules of one cluster.
type Set struct {
	kinds Kinds
	// order lists the names of the kinds, first the known ones.
	order []string
	// byKind holds the rules of each kind, sorted by name.
	byKind map[string][]Rule
}

// NewSet returns an empty set for rules of these kinds.
func NewSet(kinds Kinds) *Set {
	return &Set{kinds: kinds, order: kinds.Names(), byKind: map[string][]Rule{}}
}

// Kinds returns the kinds of rule that the set knows.
func (s *Set) Kinds() Kinds { return s.kinds }

// Put adds or replaces the rule in a fact. A rule that is being deleted no longer counts.
func (s *Set) Put(fact *pb.Object) {
	s.Remove(fact.GetRef().GetUid())
	if fact.GetDeleting() || !IsRule(fact.GetRef()) {
		return
	}
	kind := fact.GetRef().GetKind()
	if !slices.Contains(s.order, kind) {
		s.order = append(s.order, kind)
	}
	rule := s.kinds.Find(kind).Compile(fact)
	position, _ := slices.BinarySearchFunc(s.byKind[kind], rule, byName)
	s.byKind[kind] = slices.Insert(s.byKind[kind], position, rule)
}

// byName also compares UIDs, since a rule that is applied anew can arrive before the removal of its predecessor.
func byName(a, b Rule) int {
	return cmp.Or(cmp.Compare(a.Base().Key, b.Base().Key), cmp.Compare(a.Base().Ref.GetUid(), b.Base().Ref.GetUid()))
}

// Remove takes a rule out, if it is there.
func (s *Set) Remove(uid string) {
	for kind, list := range s.byKind {
		s.byKind[kind] = slices.DeleteFunc(list, func(rule Rule) bool { return rule.Base().Ref.GetUid() == uid })
	}
}

// Has reports whether there is a rule of a kind.
func (s *Set) Has(kind string) bool { return len(s.byKind[kind]) > 0 }

// All returns what every rule has in common, by kind and then by name.
func (s *Set) All() []*Common {
	var all []*Common
	for _, kind := range s.order {
		all = append(all, Commons(s.byKind[kind])...)
	}
	return all
}

// Deleting returns the rules that have a brake, in the same order.
func (s *Set) Deleting() []*Deleting {
	var all []*Deleting
	for _, kind := range s.order {
		for _, rule := range Of[Braked](s, kind) {
			all = append(all, rule.Brake())
		}
	}
	return all
}

// Of returns the set's rules of one kind as the type that they were compiled to, sorted by name.
func Of[R Rule](set *Set, kind string) []R {
	all := set.byKind[kind]
	list := slices.Grow([]R(nil), len(all))
	for _, rule := range all {
		if typed, ok := rule.(R); ok {
			list = append(list, typed)
		}
	}
	return list
}

// Named returns the rule with a name, or nil.
func Named[R Rule](list []R, name string) (found R) {
	for _, rule := range list {
		if rule.Base().Ref.GetName() == name {
			return rule
		}
	}
	return found
}

// Commons returns the common part of each rule.
func Commons[R Rule](list []R) []*Common {
	var all []*Common
	for _, rule := range list {
		all = append(all, rule.Base())
	}
	return all
}
