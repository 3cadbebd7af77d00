// Package finalizer decides when a finalizer goes on an owner and comes off, and which objects of the owner's
// inventory may be deleted.
//
// A case is about one finalizer of one owner. The planner never sees a whole inventory: one command stands for it, and
// its worker reads it live. [Owner] is what both of them decide by. [Entry] and [AwaitTurn] are for the worker alone.
//
// An entry is deleted only if it is in its owner's namespace, or has a label that names the owner. A finalizer of Sexton's
// that no rule covers any more comes off with nothing deleted, and anybody else's stays.
package finalizer

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "finalizer"

// Job returns the finalizer job's row of the table of jobs.
func Job() *job.Definition {
	return &job.Definition{
		Name:     jobName,
		RuleKind: ruleKind,
		Policy:   finalizerPolicy{},
		Explanation: job.Explanation{
			PassedOver: passedOver,
			Roles: func(cluster *view.Cluster, object *pb.Object) []string {
				return inventoryNotes(cluster, object.GetRef())
			},
			RolesOfUnseen:    inventoryNotes,
			RemovesFinalizer: removes,
		},
		Simulation: job.Simulation{Intended: tracker.Intended, Effect: effect},
		Diagnosis:  job.Diagnosis{Rights: needRights, Warnings: uncheckedInventories},
		Work: job.Work{
			Actions: []string{ledger.AddFinalizer, ledger.Finalize},
			// An owner that came and went outside the window would otherwise leave its inventory behind.
			OutsideWindows: []string{ledger.AddFinalizer},
		},
	}
}

// CaseKey returns the key of the case about one finalizer of an owner.
func CaseKey(owner *pb.Ref, finalizer string) view.Key {
	return view.Key{Job: jobName, UID: owner.GetUid() + "/" + finalizer}
}

// effect simulates putting a finalizer on or taking it off.
func effect(_ *pb.Case, command *pb.Command) (job.Effect, error) {
	name := command.GetFinalizer().GetFinalizer()
	adds := command.GetAction() == ledger.AddFinalizer
	if !adds && command.GetAction() != ledger.Finalize {
		return job.Effect{}, job.UnknownAction(command)
	}
	return job.Effect{DelaysDeletion: adds, Edit: func(owner *pb.Object) bool {
		owner.Finalizers = slices.DeleteFunc(owner.Finalizers, func(other string) bool { return other == name })
		if adds {
			owner.Finalizers = append(owner.Finalizers, name)
		}
		return true
	}}, nil
}

func needRights(needs *rights.Needs) {
	for _, rule := range RulesIn(needs.Cluster.Rules) {
		scope := needs.Worker(services.Finalizer, &rule.Common)
		scope.Need("get patch", rule.Owner)
		scope.OnlyIf("what two owners list is to stay until both have gone").Need("list", rights.WithoutSecrets(rule.Owner)...)
		if rule.OwnerLabel == "" {
			scope.ToDelete(&rule.Common, rule.InventoryKinds...)
			continue
		}
		// With that label, an inventory reaches beyond its owner's namespace.
		scope.In(nil).ToDelete(&rule.Common, rule.InventoryKinds...)
		if rule.Allows(kinds.Known(kinds.Namespace)) {
			scope.SearchEveryKind(nil)
		}
	}
}

// uncheckedInventories warns of the rules that allow any kind, since the rights that they need are not known beforehand.
func uncheckedInventories(cluster *rights.Cluster) (warnings []job.Warning) {
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.InventoryKinds == nil {
			warnings = append(warnings, job.Warning{
				Service: services.Finalizer, Check: "permissions", Subject: services.Finalizer,
				Message: rule.Key + " allows any kind in an inventory, so the rights to those cannot be checked; set spec.inventory.kinds",
			})
		}
	}
	return warnings
}
