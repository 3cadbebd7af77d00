// Package adoption decides which owner a child belongs to, as Kubernetes' ReplicaSet controller does for its pods.
//
// An orphan goes to the oldest owner whose selector matches it. A child is released only if every rule can read its
// owner's selector, and none of those matches. The child of any other controller is left alone.
//
// A case is about one child. An owner has a case only while its selector is unusable, to report that.
package adoption

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "adoption"

// Job returns the adoption job's row of the table of jobs.
func Job() *job.Definition {
	return &job.Definition{
		Name:        jobName,
		RuleKind:    ruleKind,
		Policy:      adoptionPolicy{},
		Explanation: job.Explanation{PassedOver: passedOver, Roles: roles},
		Simulation:  job.Simulation{Intended: tracker.Intended, Effect: effect},
		Diagnosis:   job.Diagnosis{Rights: needRights},
		Work:        job.Work{Actions: []string{ledger.Adopt, ledger.Release}},
	}
}

// Unready implements policy.ReadinessCheck. Kubernetes lets no namespaced object own a cluster-scoped one.
func (r *Rule) Unready(cluster *view.Cluster) *ledger.Verdict {
	if cluster.KindState(r.Owner.Key()).GetClusterScoped() {
		return nil
	}
	for _, child := range r.Targets {
		if cluster.KindState(child.Key()).GetClusterScoped() {
			return ledger.Say(ledger.Held, ledger.InvalidSpec, "%s is namespaced, and cannot own %s, which is cluster-scoped",
				r.Owner.Name, child.Name)
		}
	}
	return nil
}

// passedOver says why a rule has no case about a child.
func passedOver(_ *view.Cluster, rule *rules.Common, child *pb.Object) (string, *ledger.Verdict) {
	if !rule.Selects(child) || child.GetDeleting() {
		return "", nil
	}
	if controller := child.GetController(); controller != nil {
		return ledger.Adopt, ledger.Say(ledger.Skipped, ledger.HasController, "it belongs to %s", ledger.Describe(controller))
	}
	owner := rule.Compiled().(*Rule).Owner
	return ledger.Adopt, ledger.Say(ledger.Skipped, ledger.NotSelected, "no %s selects it, or it is a pod that has finished", owner.Name)
}

// roles tells `sexton why` that an object is an owner, and what it controls.
func roles(cluster *view.Cluster, owner *pb.Object) (notes []string) {
	ref := owner.GetRef()
	for _, rule := range RulesIn(cluster.Rules) {
		selector := rule.selectorOf(owner).GetSelector()
		if !rule.hasOwner(owner, cluster.Namespace(ref.GetNamespace())) || selector == "" {
			continue
		}
		children := slices.DeleteFunc(slices.Collect(cluster.ControlledBy(ref.GetUid())), func(child *pb.Object) bool {
			return !rule.HasTarget(kinds.KeyOf(child.GetRef()))
		})
		has := "nothing"
		if len(children) > 0 {
			has = ledger.DescribeSome(ledger.RefsOf(children))
		}
		notes = append(notes, fmt.Sprintf("It is an owner under %s, which adopts for it what matches %.500q and releases the rest. "+
			"It controls %s.", rule.Key, selector, has))
	}
	return notes
}

// effect simulates an adoption or a release.
func effect(_ *pb.Case, command *pb.Command) (job.Effect, error) {
	owner := ledger.OwnerOf(command)
	switch command.GetAction() {
	case ledger.Adopt:
		return job.Effect{Edit: func(child *pb.Object) bool {
			child.Controller = cmp.Or(child.GetController(), owner)
			return true
		}}, nil
	case ledger.Release:
		return job.Effect{Edit: func(child *pb.Object) bool {
			if child.GetController().GetUid() == owner.GetUid() {
				child.Controller = nil
			}
			return true
		}}, nil
	default:
		return job.Effect{}, job.UnknownAction(command)
	}
}

func needRights(needs *rights.Needs) {
	for _, rule := range RulesIn(needs.Cluster.Rules) {
		scope := needs.Worker(services.Adopter, &rule.Common)
		scope.Need("get list", rule.Owner)
		scope.Need("get patch", rule.Targets...)
		enforced := scope.OnlyIf("OwnerReferencesPermissionEnforcement is on")
		enforced.Need("delete", rule.Targets...)
		enforced.Subresource("finalizers").Need("update", rule.Owner)
	}
}
