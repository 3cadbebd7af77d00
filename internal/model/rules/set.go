package rules

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Rule is a compiled rule of any kind. A job's own type becomes one by embedding Common or Deleting.
type Rule interface{ Base() *Common }

// Set holds the rules of one cluster. A list that it returns must not be changed, and is good until the set next changes.
type Set struct {
	kinds Kinds
	// order lists the names of the kinds, first the known ones.
	order []string
	byUID map[string]*Common
	// all and deleting are in the order of compare.
	all      []*Common
	deleting []*Deleting
}

// NewSet returns an empty set for rules of these kinds.
func NewSet(kinds Kinds) *Set {
	return &Set{kinds: kinds, order: kinds.Names(), byUID: map[string]*Common{}}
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
	s.byUID[fact.GetRef().GetUid()] = rule.Base()
	s.all = insert(s, s.all, rule.Base())
	if braked, ok := rule.(Braked); ok {
		s.deleting = insert(s, s.deleting, braked.Brake())
	}
}

func insert[R Rule](s *Set, list []R, rule R) []R {
	position, _ := slices.BinarySearchFunc(list, rule.Base().Ref, func(listed R, ref *pb.RuleRef) int {
		return s.compare(listed.Base().Ref, ref)
	})
	return slices.Insert(list, position, rule)
}

// compare orders rules by kind and name. It also compares UIDs, since a rule that is applied anew can arrive before the
// removal of its predecessor.
func (s *Set) compare(a, b *pb.RuleRef) int {
	if a.GetKind() != b.GetKind() {
		return cmp.Compare(slices.Index(s.order, a.GetKind()), slices.Index(s.order, b.GetKind()))
	}
	return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetUid(), b.GetUid()))
}

// Remove takes a rule out, if it is there.
func (s *Set) Remove(uid string) {
	if gone := s.byUID[uid]; gone != nil {
		delete(s.byUID, uid)
		s.all = slices.DeleteFunc(s.all, func(rule *Common) bool { return rule == gone })
		s.deleting = slices.DeleteFunc(s.deleting, func(rule *Deleting) bool { return &rule.Common == gone })
	}
}

// from returns the rules that do not come before a kind and a name.
func (s *Set) from(kind, name string) []*Common {
	position, _ := slices.BinarySearchFunc(s.all, &pb.RuleRef{Kind: kind, Name: name}, func(listed *Common, ref *pb.RuleRef) int {
		return s.compare(listed.Ref, ref)
	})
	return s.all[position:]
}

// OfKind returns the rules of one kind, sorted by name.
func (s *Set) OfKind(kind string) []*Common {
	rest := s.from(kind, "")
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].Ref.GetKind() != kind })]
}

// Has reports whether there is a rule of a kind.
func (s *Set) Has(kind string) bool { return len(s.OfKind(kind)) > 0 }

// WithUID returns a rule, or nil.
func (s *Set) WithUID(uid string) *Common { return s.byUID[uid] }

// Named returns the rule of a kind that has a name, or nil.
func (s *Set) Named(kind, name string) *Common {
	if rest := s.from(kind, name); len(rest) > 0 && rest[0].Ref.GetKind() == kind && rest[0].Ref.GetName() == name {
		return rest[0]
	}
	return nil
}

// WithKey is Named for a KIND/NAME.
func (s *Set) WithKey(key string) *Common {
	kind, name, _ := strings.Cut(key, "/")
	return s.Named(kind, name)
}

// All returns what every rule has in common, by kind and then by name.
func (s *Set) All() []*Common { return slices.Clip(s.all) }

// Deleting returns the rules that have a brake, in the same order.
func (s *Set) Deleting() []*Deleting { return slices.Clip(s.deleting) }

// Of returns the set's rules of one kind as the type that they were compiled to, sorted by name.
func Of[R Rule](set *Set, kind string) []R {
	all := set.OfKind(kind)
	list := slices.Grow([]R(nil), len(all))
	for _, rule := range all {
		if typed, ok := rule.Compiled().(R); ok {
			list = append(list, typed)
		}
	}
	return list
}

// As returns a rule as the type that it was compiled to. It returns the zero value for nil, and for a rule of another type.
func As[R Rule](rule *Common) (typed R) {
	if rule != nil {
		typed, _ = rule.Compiled().(R)
	}
	return typed
}

// Commons returns the common part of each rule.
func Commons[R Rule](list []R) []*Common {
	var all []*Common
	for _, rule := range list {
		all = append(all, rule.Base())
	}
	return all
}
