package view

import (
	"iter"
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// coverage pairs rules with the namespaces that they cover, so that a change of an object or of a rule costs no more with a
// thousand rules for other namespaces. It holds the rules of each namespace that has been asked about since it last changed,
// or one of its rules did.
type coverage map[string][]*rules.Common

// Covering returns the rules that cover a namespace, or with "" what is in none, in the order of Rules.All. No rule covers a
// namespace that the view lacks.
func (c *Cluster) Covering(home string) []*rules.Common {
	if covering, known := c.coverage[home]; known {
		return covering
	}
	namespace := c.Namespace(home)
	if namespace == nil && home != "" {
		return nil
	}
	c.coverage[home] = c.RulesFor(namespace)
	return c.coverage[home]
}

// RulesFor is Covering for a fact of a namespace that need not be in the view. It looks at every rule.
func (c *Cluster) RulesFor(namespace *pb.Object) (covering []*rules.Common) {
	for _, rule := range c.Rules.All() {
		if rule.Covers(namespace) {
			covering = append(covering, rule)
		}
	}
	return covering
}

// CoveredBy returns the namespaces that a rule covers, in no order. "" is among them if it covers what is in none.
func (c *Cluster) CoveredBy(rule *rules.Common) iter.Seq[string] {
	return func(yield func(string) bool) {
		homes := slices.Compact(slices.Sorted(slices.Values(rule.NamedNamespaces())))
		if homes == nil {
			homes = slices.AppendSeq([]string{""}, maps.Keys(c.byKind[kinds.Namespace]))
		}
		for _, home := range homes {
			namespace := c.Namespace(home)
			if (namespace != nil || home == "") && rule.Covers(namespace) && !yield(home) {
				return
			}
		}
	}
}

// forgetCoverage drops what a rule, which may be nil, has a part in.
func (c *Cluster) forgetCoverage(rule *rules.Common) {
	if rule == nil || len(c.coverage) == 0 {
		return
	}
	for home := range c.CoveredBy(rule) {
		delete(c.coverage, home)
	}
}
