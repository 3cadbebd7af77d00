package refresh

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// survey notes the namespaces in which an annotation alone has opted a workload in, and the kinds of custom owners.
func survey(cluster *rights.Cluster, decided *pb.Case) {
	if decided.GetRefresh() == nil {
		return
	}
	namespace := decided.GetSubject().GetNamespace()
	hasNoRule := func(standing *pb.Standing) bool { return len(standing.GetRules()) == 0 }
	if slices.ContainsFunc(decided.GetStandings(), hasNoRule) && !slices.Contains(cluster.Noted[JobName], namespace) {
		cluster.Noted[JobName] = append(cluster.Noted[JobName], namespace)
	}
	followsImage := func(t *pb.Track) bool { return formerUse(t).useKind != ofSources }
	if slices.ContainsFunc(decided.GetRefresh().GetTracks(), followsImage) && !slices.Contains(cluster.FollowingImages, namespace) {
		cluster.FollowingImages = append(cluster.FollowingImages, namespace)
	}
	if !kinds.RunsContainers(decided.GetSubject()) {
		cluster.NoteParent(&pb.Ref{ApiVersion: "v1", Kind: kinds.Pod}, decided.GetSubject())
	}
}

// needRights asks for the rights of every strategy, since an annotation can choose any.
func needRights(needs *rights.Needs) {
	if served := needs.Cluster.Admission.GetServed(); served != "" {
		needs.For(services.Watcher, "the admission policy").OnlyIf("pins are to be made at admission").Need("list watch",
			kinds.Kind{APIVersion: served, Name: kinds.AdmissionPolicy.Name},
			kinds.Kind{APIVersion: served, Name: kinds.AdmissionBinding.Name})
	}
	if needs.Cluster.UsesPullSecrets {
		needPullSecrets(needs)
	}
	for _, scope := range scopesOf(needs, services.Restarter) {
		needToRead(needs.Cluster, scope)
		scope.Need("patch", kinds.Workloads.Essential().Rollable().Kinds()...)
		for _, row := range kinds.Workloads.Dispensable() {
			scope.OnlyIf(row.Plural+" are to be refreshed").Need("get patch", row.Kind)
		}
		if needs.Cluster.Admission.GetInstalled() != nil {
			scope.OnlyIf("pins are to be made at admission, which a dry run checks").Need("create", kinds.Known(kinds.Pod))
		}
	}
	for _, scope := range scopesOf(needs, services.Deleter) {
		needToRead(needs.Cluster, scope)
		scope.Need("delete", kinds.Known(kinds.Pod))
		scope.ToEvict()
	}
}

// needPullSecrets asks for the watcher's rights to find pull secrets and to read them.
func needPullSecrets(needs *rights.Needs) {
	scope := needs.For(services.Watcher, "--pull-secrets")
	scope.Need("list watch", usage.ServiceAccount)
	if namespaces := needs.Cluster.FollowingImages; len(namespaces) == 0 {
		scope = scope.OnlyIf("a workload opts in")
	} else if len(namespaces) <= rights.MaxNamespaces {
		scope = scope.In(slices.Sorted(slices.Values(namespaces)))
	}
	scope.Need("get", kinds.SecretKind)
}

// scopesOf returns a worker's scope under each rule, and one for the workloads that opt in by annotation.
func scopesOf(needs *rights.Needs, worker string) (scopes []rights.Scope) {
	for _, rule := range RulesIn(needs.Cluster.Rules) {
		scope := needs.Worker(worker, &rule.Common)
		if rule.BarePods && worker == services.Deleter {
			scope.ToUndo(kinds.Known(kinds.Pod))
		}
		scopes = append(scopes, scope)
	}
	annotated := needs.Cluster.Noted[JobName]
	if len(annotated) == 0 && len(scopes) > 0 {
		return scopes
	}
	scope := needs.For(worker, annotation.Refresh)
	if len(annotated) == 0 {
		scope = scope.OnlyIf("a workload opts in")
	} else if len(annotated) <= rights.MaxNamespaces {
		scope = scope.In(annotated)
	}
	scope.ToEnterGate(RuleKind)
	return append(scopes, scope)
}

// needToRead asks for the rights with which a worker reads a workload, its owners and its pods.
func needToRead(cluster *rights.Cluster, scope rights.Scope) {
	isBuiltIn := func(kind kinds.Kind) bool { return !strings.Contains(kind.Group(), ".") }
	customOwners := slices.DeleteFunc(cluster.AncestorsOf(kinds.Known(kinds.Pod)), isBuiltIn)
	scope.OnlyIf("a protected owner is to keep its pods from refreshes").Need("get", customOwners...)
	scope.Need("get", kinds.Workloads.Essential().Kinds()...)
	scope.Need("get list", kinds.Known(kinds.Pod))
}
