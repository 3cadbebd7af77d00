package rights

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// ToProtectContents is the condition of the rights with which a worker looks for what a delete would harm.
const ToProtectContents = "what is in use, or would take something protected along, is to be kept"

// ToDelete adds the rights to delete objects of some kinds under a rule. It also adds optional ones, without which the
// worker cannot see every reason to keep such an object.
func (s Scope) ToDelete(rule *rules.Common, deleted ...kinds.Kind) {
	s.Need("get delete", deleted...)
	s.ToUndo(deleted...)
	if HasKind(deleted, kinds.Pod) {
		s.ToEvict()
	}
	s.OnlyIf("a protected parent is to keep its children").Need("get", WithoutSecrets(s.needs.Cluster.AncestorsOf(deleted...)...)...)
	protecting := s.OnlyIf(ToProtectContents)
	protecting.Need("list", searchedBefore(rule, deleted)...)
	if HasKind(deleted, kinds.Claim) || HasKind(deleted, kinds.Namespace) {
		protecting.Need("get list", kinds.VolumeKind)
	}
}

// searchedBefore returns the kinds that are listed before objects of some kinds are deleted.
func searchedBefore(rule *rules.Common, deleted []kinds.Kind) (searched []kinds.Kind) {
	// A claim is kept while a pod uses it. Where a rule has no brake, the worker itself gives evictions their turns.
	if HasKind(deleted, kinds.Claim) || HasKind(deleted, kinds.Pod) && !rule.HasBrake() {
		searched = Known(kinds.Pod)
	}
	for _, kind := range deleted {
		for _, inside := range WithoutSecrets(policy.SearchFor(rule, kind).Kinds...) {
			if !slices.Contains(searched, inside) {
				searched = append(searched, inside)
			}
		}
	}
	return searched
}

// ToUndo adds the optional right to create deleted objects again.
func (s Scope) ToUndo(deleted ...kinds.Kind) {
	s.OnlyIf("`sexton undo` is used").Need("create", WithoutSecrets(deleted...)...)
}

// ToEvict adds the right to evict pods, and those to give back the disruption of an eviction that ended in a conflict.
func (s Scope) ToEvict() {
	s.Subresource("eviction").Need("create", kinds.Known(kinds.Pod))
	budget := kinds.Kind{APIVersion: "policy/v1", Name: "PodDisruptionBudget"}
	givingBack := s.OnlyIf("an eviction that ends in a conflict is to cost its disruption budget nothing")
	givingBack.Need("list", budget)
	givingBack.Subresource("status").Need("patch", budget)
}

// HasKind reports whether one of some kinds has a key.
func HasKind(among []kinds.Kind, key string) bool {
	return slices.ContainsFunc(among, func(kind kinds.Kind) bool { return kind.Key() == key })
}
