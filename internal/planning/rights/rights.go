// Package rights collects the Kubernetes rights that each service needs for a cluster's rules, so that `sexton doctor`
// can have each service try its own.
package rights

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MaxNamespaces is how many namespaces a right is tried in. A rule with more needs it cluster-wide.
const MaxNamespaces = 25

// Needs lists what the services of one cluster need.
type Needs struct {
	Cluster *Cluster
	// Rights, Searches and GroupSearches are by the service's name.
	Rights        map[string][]*pb.Right
	Searches      map[string][]Search
	GroupSearches map[string][]GroupSearch
}

// Search says that a service lists every kind before a rule's delete, to find protected objects that would go along.
type Search struct {
	// Rule is KIND/NAME.
	Rule string
	// Namespaces is nil if it may be any.
	Namespaces []string
}

// GroupSearch says that a service lists the custom kinds of some API groups. Only the service can tell which those are.
type GroupSearch struct {
	Query *pb.GroupSearch
	// Otherwise says what comes of a kind that cannot be listed, and what to do about it.
	Otherwise string
}

// NewNeeds returns an empty list.
func NewNeeds(cluster *Cluster) *Needs {
	return &Needs{
		Cluster: cluster, Rights: map[string][]*pb.Right{}, Searches: map[string][]Search{}, GroupSearches: map[string][]GroupSearch{},
	}
}

// Scope adds rights that have a service, a purpose and their namespaces in common. Each method that returns a Scope
// leaves the receiver as it is.
type Scope struct {
	needs                                        *Needs
	service, neededBy, onlyIf, subresource, name string
	namespaces                                   []string
}

// For returns the cluster-wide scope of a service. neededBy names a rule or a purpose.
func (n *Needs) For(service, neededBy string) Scope {
	return Scope{needs: n, service: service, neededBy: neededBy}
}

// Worker adds what a worker needs for any command under a rule, and returns the scope of the rule's namespaces.
func (n *Needs) Worker(service string, rule *rules.Common) Scope {
	scope := n.For(service, rule.Key)
	scope.In(rule.NamedNamespaces()).ToEnterGate(rule.Ref.GetKind())
	if namespaces := n.Cluster.namespacesOf(rule); len(namespaces) <= MaxNamespaces {
		return scope.In(namespaces)
	}
	return scope
}

// In narrows the scope to some namespaces. Nil stands for all.
func (s Scope) In(namespaces []string) Scope {
	s.namespaces = namespaces
	return s
}

// Named narrows the scope to the objects that have a name.
func (s Scope) Named(name string) Scope {
	s.name = name
	return s
}

// Subresource moves the scope to a subresource, such as status.
func (s Scope) Subresource(subresource string) Scope {
	s.subresource = subresource
	return s
}

// OnlyIf makes the rights optional. The condition completes the sentence "it needs this if".
func (s Scope) OnlyIf(condition string) Scope {
	s.onlyIf = condition
	return s
}

// Of moves the scope to another service.
func (s Scope) Of(service string) Scope {
	s.service = service
	return s
}

// Need adds the right to use some verbs, with spaces between them, on each of some kinds.
func (s Scope) Need(verbs string, on ...kinds.Kind) {
	for _, kind := range on {
		s.needs.Rights[s.service] = append(s.needs.Rights[s.service], &pb.Right{
			Verbs: strings.Fields(verbs), ApiVersion: kind.APIVersion, Kind: kind.Name, Subresource: s.subresource, Name: s.name,
			Namespaces: s.namespaces, NeededBy: s.neededBy, OnlyIf: s.onlyIf,
		})
	}
}

// ToEnterGate adds the rights for what the gate reads before every write under a kind of rule.
func (s Scope) ToEnterGate(ruleKind string) {
	s.Need("get", kinds.Known(kinds.Namespace))
	s.Need("list", kinds.Kind{APIVersion: rules.APIVersion, Name: ruleKind})
}

// SearchEveryKind notes that the service lists every kind in some namespaces. Nil stands for any.
func (s Scope) SearchEveryKind(namespaces []string) {
	s.needs.Searches[s.service] = append(s.needs.Searches[s.service], Search{Rule: s.neededBy, Namespaces: namespaces})
}

// SearchGroups notes that the service lists the custom kinds of the API groups that match some globs. It lists those with
// namespaces in the scope's, and the others cluster-wide.
func (s Scope) SearchGroups(groups []string, otherwise string) {
	query := &pb.GroupSearch{Groups: groups, Namespaces: s.namespaces, NeededBy: s.neededBy}
	s.needs.GroupSearches[s.service] = append(s.needs.GroupSearches[s.service], GroupSearch{Query: query, Otherwise: otherwise})
}

// Known returns the built-in kinds that have these names.
func Known(names ...string) []kinds.Kind {
	var all []kinds.Kind
	for _, name := range names {
		all = append(all, kinds.Known(name))
	}
	return all
}

// WithoutSecrets leaves Secrets out of some kinds. No optional right is asked for on them, since the right to read a
// Secret's metadata gives its contents too.
func WithoutSecrets(all ...kinds.Kind) []kinds.Kind {
	return slices.DeleteFunc(slices.Clone(all), func(kind kinds.Kind) bool { return kind.Key() == kinds.Secret })
}
