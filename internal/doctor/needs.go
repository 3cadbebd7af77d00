// Package doctor finds what is misconfigured, and changes nothing.
//
// The gateway works out which rights each service needs (NeedsOf). Each service tries its own (Examine), since nobody else
// holds its credentials. The Judge functions do no I/O: they turn what has been gathered into findings.
package doctor

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// NeedsOf returns what a cluster's services need for its rules, and for other clusters' rules whose owners are there.
func NeedsOf(cluster *rights.Cluster, all map[string]*rights.Cluster) *rights.Needs {
	needs := rights.NewNeeds(cluster)
	needToWatch(needs)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		needToWatchFor(needs, all[name])
	}
	for _, definition := range jobs.All {
		if definition.Diagnosis.Rights != nil {
			definition.Diagnosis.Rights(needs)
		}
	}
	return needs
}

// Survey shows a stored case to its job. A case of a later release's job is passed over, since it has no bearing on what
// this release needs.
func Survey(cluster *rights.Cluster, decided *pb.Case) {
	surveyMarks(cluster, decided)
	if definition, err := jobs.All.Named(decided.GetKey().GetJob()); err == nil && definition.Diagnosis.Survey != nil {
		definition.Diagnosis.Survey(cluster, decided)
	}
}

// LeaseRight returns what a watcher or a worker needs for Sexton's own Lease. The right is optional.
func LeaseRight(service string, lease kube.LeaseName) *pb.Right {
	right := &pb.Right{
		Verbs:      []string{"get"},
		ApiVersion: "coordination.k8s.io/v1",
		Kind:       "Lease",
		Name:       lease.Name,
		Namespaces: []string{lease.Namespace},
		NeededBy:   "Lease " + lease.String(),
		OnlyIf:     "an old copy of the store is to be noticed",
	}
	if service == services.Watcher {
		right.Verbs = append(right.Verbs, "list", "watch", "create", "update")
	}
	return right
}

// needToWatch adds what a watcher needs whatever the rules are.
func needToWatch(needs *rights.Needs) {
	var ruleKinds []kinds.Kind
	for _, name := range jobs.RuleKinds.Names() {
		ruleKinds = append(ruleKinds, kube.Known(name).Kind)
	}
	watching := needs.For(services.Watcher, "watching")
	watching.Need("list watch", rights.Known(kinds.BuiltIn...)...)
	for _, row := range kinds.Workloads.Dispensable() {
		watching.OnlyIf(row.Plural+" are to be refreshed").Need("list watch", row.Kind)
	}
	watching.Need("get", kinds.Known(kinds.Namespace))
	watching.Need("get list watch", ruleKinds...)
	needs.For(services.Watcher, "reloads").Need("list watch", needs.Cluster.Hashed...)
	needs.For(services.Watcher, "Events").Need("create patch", kube.Events.Kind)
	needs.For(services.Watcher, "rule status").Subresource("status").Need("update", ruleKinds...)
}

// needToWatchFor adds what a watcher needs for the rules of one cluster, which may be another than its own.
func needToWatchFor(needs *rights.Needs, home *rights.Cluster) {
	isHere := func(need rules.Need) bool { return cmp.Or(need.Cluster, home.Name) == needs.Cluster.Name }
	scopeOf := func(rule *rules.Common) rights.Scope {
		if home.Name != needs.Cluster.Name {
			return needs.For(services.Watcher, rule.Key+" of "+home.Name)
		}
		return needs.For(services.Watcher, rule.Key)
	}
	for _, rule := range home.Rules.All() {
		for _, need := range rule.Needs {
			if !need.Spelling && isHere(need) {
				scopeOf(rule).Need("list watch", need.Kind)
			}
		}
	}
	for _, rule := range home.Rules.Deleting() {
		for _, need := range rule.LookedUp {
			if isHere(need) {
				scopeOf(&rule.Common).Need("get", need.Kind)
			}
		}
	}
}
