package rules

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Set holds the rules of one cluster, each kind sorted by name. The zero value is empty.
type Set struct {
	Refresh   []*Refresh
	Adoption  []*Adoption
	Finalizer []*Finalizer
	Anchor    []*Anchor
	Reap      []*Reap
	Expiry    []*Expiry
}

// IsRule reports whether ref names a rule.
func IsRule(ref *pb.Ref) bool { return slices.Contains(Kinds, kinds.KeyOf(ref)) }

// Put adds or replaces the rule in a fact. A rule that is being deleted no longer counts.
func (s *Set) Put(fact *pb.Object) {
	if s.Remove(fact.GetRef().GetUid()); fact.GetDeleting() {
		return
	}
	switch kinds.KeyOf(fact.GetRef()) {
	case RefreshKind:
		s.Refresh = with(s.Refresh, CompileRefresh(fact))
	case AdoptionKind:
		s.Adoption = with(s.Adoption, CompileAdoption(fact))
	case FinalizerKind:
		s.Finalizer = with(s.Finalizer, CompileFinalizer(fact))
	case AnchorKind:
		s.Anchor = with(s.Anchor, CompileAnchor(fact))
	case ReapKind:
		s.Reap = with(s.Reap, CompileReap(fact))
	case ExpiryKind:
		s.Expiry = with(s.Expiry, CompileExpiry(fact))
	}
}

// Remove takes a rule out, if it is there.
func (s *Set) Remove(uid string) {
	s.Refresh, s.Adoption, s.Finalizer = without(s.Refresh, uid), without(s.Adoption, uid), without(s.Finalizer, uid)
	s.Anchor, s.Reap, s.Expiry = without(s.Anchor, uid), without(s.Reap, uid), without(s.Expiry, uid)
}

// All returns what every rule has in common.
func (s *Set) All() []*Common {
	return slices.Concat(Commons(s.Refresh), Commons(s.Adoption), Commons(s.Finalizer), Commons(s.Anchor), Commons(s.Reap), Commons(s.Expiry))
}

// Has reports whether there is a rule of a kind.
func (s *Set) Has(kind string) bool {
	counts := []int{len(s.Refresh), len(s.Adoption), len(s.Finalizer), len(s.Anchor), len(s.Reap), len(s.Expiry)}
	return counts[slices.Index(Kinds, kind)] > 0
}

// Deleting returns the rules that have a brake.
func (s *Set) Deleting() []*Deleting {
	var all []*Deleting
	for _, rule := range s.Anchor {
		all = append(all, &rule.Deleting)
	}
	for _, rule := range s.Reap {
		all = append(all, &rule.Deleting)
	}
	for _, rule := range s.Expiry {
		all = append(all, &rule.Deleting)
	}
	return all
}

// Named returns the rule with a name, or nil.
func Named[R Rule](list []R, name string) (rule R) {
	if i := slices.IndexFunc(list, func(rule R) bool { return rule.base().Ref.GetName() == name }); i >= 0 {
		rule = list[i]
	}
	return rule
}

// Rule is a compiled rule of any kind.
type Rule interface{ base() *Common }

// Commons returns the common part of each rule.
func Commons[R Rule](list []R) []*Common {
	var all []*Common
	for _, rule := range list {
		all = append(all, rule.base())
	}
	return all
}

func with[R Rule](list []R, rule R) []R {
	i, _ := slices.BinarySearchFunc(list, rule, func(a, b R) int {
		return cmp.Or(cmp.Compare(a.base().Key, b.base().Key), cmp.Compare(a.base().Ref.GetUid(), b.base().Ref.GetUid()))
	})
	return slices.Insert(list, i, rule)
}

func without[R Rule](list []R, uid string) []R {
	return slices.DeleteFunc(list, func(rule R) bool { return rule.base().Ref.GetUid() == uid })
}
