package rules

import (
	"slices"
	"strings"
	"time"

	"github.com/gobwas/glob"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Common is what every compiled rule has.
//
// A rule with a Problem causes nothing. It still restrains, as if each broken field matched everything: a typo in a
// suspended or dry-run rule must not set loose what that rule was meant to hold back.
type Common struct {
	Traits
	Ref *pb.RuleRef
	// Key is KIND/NAME.
	Key              string
	Created, Changed time.Time
	Problem          string
	Mode             Mode
	Suspend          bool
	// Window is nil if the rule may act at any time.
	Window *Window
	// Needs lists what must be watched for the rule. With a Problem it reads no fields, but its kinds are still
	// watched, so that nothing is missed until it is mended.
	Needs []Need

	// Consults names the clusters whose workloads and cases the rule goes by.
	Consults []string
	// Targets lists the kinds of the objects that the rule acts on.
	Targets []kinds.Kind
	// Labels selects among those objects. Nil selects all.
	Labels labels.Selector
	// Except, if set, names one object that the rule never acts on.
	Except *pb.Ref
	// ReachesOut is set if an action on an object may delete others, outside its namespace.
	ReachesOut bool

	namespaces        globs
	namespaceSelector labels.Selector
	// keys lists the labels and annotations that the spec names.
	keys     []string
	compiled Rule
}

// Need is a kind that a rule names, and the field that it reads there, if any.
type Need struct {
	// Cluster is set if the kind is needed in another cluster than the rule's.
	Cluster string
	Kind    kinds.Kind
	Field   *fieldpath.Field
	// Spelling is set if the kind need not be watched, or even installed. Its name is only checked for a mistake.
	Spelling bool
	// Hashed is set if the rule reacts to changes of the objects' contents.
	Hashed bool
}

// Base implements Rule.
func (c *Common) Base() *Common { return c }

// Compiled returns the job's own form of the rule, which embeds this one.
func (c *Common) Compiled() Rule { return c.compiled }

// HasBrake reports whether the rule's deletes have a grace and a brake.
func (c *Common) HasBrake() bool {
	_, braked := c.compiled.(Braked)
	return braked
}

// Restrains reports whether the rule holds back what it covers.
func (c *Common) Restrains() bool { return c.Suspend || c.Mode != Enforce || c.Window != nil }

// AppliesTo reports whether an object is in the rule's scope. It takes the namespace that the object is inside, or nil
// if there is none.
func (c *Common) AppliesTo(object, namespace *pb.Object) bool {
	return c.Selects(object) && c.Covers(namespace)
}

// Selects is the part of AppliesTo that depends on the object alone: its kind, its labels and its name.
func (c *Common) Selects(object *pb.Object) bool {
	ref := object.GetRef()
	return c.HasTarget(kinds.KeyOf(ref)) && c.MatchesLabels(object.GetLabels()) && !c.Excepts(ref)
}

// LeavesOut reports whether a rule that goes by its Targets does not select an object.
func (c *Common) LeavesOut(object *pb.Object) bool { return !c.FindsOwnObjects && !c.Selects(object) }

// Covers is the part of AppliesTo that depends on the namespace. Nil stands for cluster scope, which only a rule for all
// namespaces covers.
func (c *Common) Covers(namespace *pb.Object) bool {
	if namespace == nil && !c.namespaceSelector.Empty() {
		return false
	}
	return c.namespaces.match(namespace.GetRef().GetName()) && c.namespaceSelector.Matches(labels.Set(namespace.GetLabels()))
}

// HasTarget reports whether the rule acts on objects of a kind, given by its key.
func (c *Common) HasTarget(key string) bool {
	return slices.ContainsFunc(c.Targets, func(kind kinds.Kind) bool { return kind.Key() == key })
}

// MatchesLabels reports whether the rule's selector matches these labels.
func (c *Common) MatchesLabels(set map[string]string) bool {
	return c.Labels == nil || c.Labels.Matches(labels.Set(set))
}

// Excepts reports whether ref names the one object that the rule leaves out.
func (c *Common) Excepts(ref *pb.Ref) bool {
	if c.Except == nil {
		return false
	}
	sameName := ref.GetName() == c.Except.GetName() && ref.GetNamespace() == c.Except.GetNamespace()
	return sameName && kinds.KeyOf(ref) == kinds.KeyOf(c.Except)
}

// Names reports whether the rule lists the namespace literally.
func (c *Common) Names(namespace string) bool {
	return c.Problem == "" && slices.ContainsFunc(c.namespaces, func(g *glob.Pattern) bool { return g.String() == namespace })
}

// CoversAll reports whether every namespace is in the rule's scope.
func (c *Common) CoversAll() bool {
	matchesAll := func(g *glob.Pattern) bool { return strings.Trim(g.String(), "*") == "" }
	return c.namespaceSelector.Empty() && (len(c.namespaces) == 0 || slices.ContainsFunc(c.namespaces, matchesAll))
}

// NamedNamespaces returns the rule's namespaces if it names them all literally, or else nil.
func (c *Common) NamedNamespaces() (names []string) {
	for _, pattern := range c.namespaces {
		if strings.ContainsAny(pattern.String(), wildcards) {
			return nil
		}
		names = append(names, pattern.String())
	}
	return names
}

// NamesKey reports whether the spec names a label or an annotation, as in a selector.
func (c *Common) NamesKey(key string) bool { return slices.Contains(c.keys, key) }

// NamesKeysOfSexton reports whether one of those keys is addressed to Sexton.
func (c *Common) NamesKeysOfSexton() bool {
	return slices.ContainsFunc(c.keys, func(key string) bool {
		_, unknown := annotation.Unknown(key)
		return unknown || slices.Contains(annotation.Read, key)
	})
}
