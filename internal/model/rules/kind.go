// Package rules holds what every kind of rule has in common: the shared fields, the compiler's tools, and the set of a
// cluster's rules. Each job defines its own kind of rule with these.
package rules

import (
	"errors"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// APIVersion is that of all rules.
const APIVersion = kinds.SextonGroup + "/v1alpha1"

// IsRule reports whether ref names a rule.
func IsRule(ref *pb.Ref) bool { return IsKind(kinds.KeyOf(ref)) }

// IsKind reports whether the key of a kind is that of a kind of rule, which may be one of a later release.
func IsKind(key string) bool { return strings.HasSuffix(key, "Rule") && !strings.Contains(key, ".") }

// Kind is a job's kind of rule.
type Kind struct {
	// Name is the Kubernetes kind. It ends in Rule.
	Name string
	Traits
	// Compiler reads a rule's spec, and reports each mistake in it to the compiler.
	Compiler func(*Compiler) Rule
	// Narrowing lists the kind's own fields without which a rule acts on more objects. A rule in whose file one of them
	// is null or empty is not ready, since that is what a template makes of an unset variable.
	Narrowing []string
	// Tempering lists the kind's own fields without which a rule acts sooner or more harshly. Only a null counts for these,
	// since an empty value shows in the stored rule.
	Tempering []string
}

// Traits are what the rest of Sexton has to know about a kind of rule.
type Traits struct {
	// Deletes is set if the purpose of such rules is to delete.
	Deletes bool
	// GoesByLifetime is set if such rules delete an object because its time is up. `sexton.dev/ttl: forever` then keeps
	// the object, and `plan` lists the deletes that are yet to come.
	GoesByLifetime bool
	// DeletesOwners is set if what such rules delete exists to own other objects. Every kind is then searched for
	// protected dependents before a delete.
	DeletesOwners bool
	// FindsOwnObjects is set if such rules have no Targets, and tell their objects in a way of their own. A rule of any
	// other kind that has no Targets selects nothing.
	FindsOwnObjects bool
	// ReadsOtherClusters is set if such a rule may need a kind to be watched in another cluster than its own.
	ReadsOtherClusters bool
	// Essential is set if the job also acts without a rule. A cluster is then not ready until these rules are listed,
	// since one of them may hold the job back.
	Essential bool
}

// Compile compiles the fact of a rule of this kind. A mistake in the spec becomes the rule's Problem.
func (k *Kind) Compile(fact *pb.Object) Rule {
	compiler := &Compiler{fact: fact}
	rule := k.Compiler(compiler)
	compiler.finish(rule, k.Traits)
	return rule
}

// Kinds is a list of kinds of rule. The table of jobs has the whole one.
type Kinds []*Kind

// Names returns the name of each kind.
func (k Kinds) Names() []string {
	var names []string
	for _, kind := range k {
		names = append(names, kind.Name)
	}
	return names
}

// Find returns the kind that has a name. A rule of a kind that this release does not know compiles to one that is not
// ready, and says why.
func (k Kinds) Find(name string) *Kind {
	for _, kind := range k {
		if kind.Name == name {
			return kind
		}
	}
	return &Kind{Name: name, Compiler: compileUnknown}
}

func compileUnknown(c *Compiler) Rule {
	c.FailAsTooNew(errors.New("this kind of rule is unknown"))
	return new(c.Common(CommonSpec{}))
}
