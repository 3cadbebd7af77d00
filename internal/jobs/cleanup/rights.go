package cleanup

import (
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ifUnsearchable is what comes of a custom kind in `search` that the deleter may not list.
const ifUnsearchable = "in Enforce, deletes will be held as " + ledger.UnusedUnproven +
	" until you grant that (the chart's grants.cleanup.search) or narrow spec.search"

// needRights adds what the deleter needs. The mode makes no difference, so that a rule can be checked before it is enforced.
func needRights(needs *rights.Needs) {
	for _, rule := range RulesIn(needs.Cluster.Rules) {
		scope := deletion.NeedRights(needs, &rule.Common, rule.Targets...)
		for _, kind := range rule.Targets {
			rule.needLists(scope, kind)
		}
		if rule.Unused && len(rule.search) > 0 {
			scope.SearchGroups(rule.searchedGroups(), ifUnsearchable)
		}
	}
}

// needLists adds the lists of Kubernetes' own kinds that come before the delete of an object of a kind. A right to a
// cluster-scoped kind is tried cluster-wide in any scope.
func (r *Rule) needLists(scope rights.Scope, kind kinds.Kind) {
	target := &pb.Ref{ApiVersion: kind.APIVersion, Kind: kind.Name, Namespace: "any", Name: "any"}
	for _, list := range r.listingsFor(target) {
		if list.namespace == "" {
			scope.In(nil).Need("list", list.kind)
		} else {
			scope.Need("list", list.kind)
		}
	}
	if search, searches := r.Search(target); searches {
		for _, mentioner := range search.Of.Mentioners {
			scope.Need("list", mentioner.Kind)
		}
	}
}

func (r *Rule) searchedGroups() (globs []string) {
	for _, pattern := range r.search {
		globs = append(globs, pattern.String())
	}
	return globs
}
