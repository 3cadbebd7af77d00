// Package expiry decides which objects have outlived their time. Package deletion decides when their deletes are made.
//
// An object's end comes from its own annotations, or else from the rule. A label or an ancestor can put that end off, and
// nothing brings it forward. A lifetime that cannot be read keeps the object.
//
// Until its warning is due, an object has no case but only a timer, which a new planner sets again from the facts.
package expiry

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
)

const jobName = "expiry"

// Job returns the expiry job's row of the table of jobs.
func Job() *job.Definition {
	definition := deletion.NewJob(jobName, ruleKind)
	definition.Diagnosis.Warnings = uncoveredForJanitor
	return definition
}

// uncoveredForJanitor warns of the objects that kube-janitor would have deleted, and that no rule applies to.
func uncoveredForJanitor(cluster *rights.Cluster) (warnings []job.Warning) {
	uncovered := map[string][]string{}
	for _, object := range cluster.ForJanitor {
		ref, namespace := object.GetRef(), cluster.Namespace(kinds.Home(object.GetRef()))
		applies := func(rule *Rule) bool { return rule.AppliesTo(object, namespace) }
		if namespace != nil && !slices.ContainsFunc(RulesIn(cluster.Rules), applies) {
			uncovered[ref.GetKind()] = append(uncovered[ref.GetKind()], ledger.Describe(ref))
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(uncovered)) {
		names := uncovered[kind]
		warnings = append(warnings, job.Warning{
			Service: services.Watcher, Check: "rules", Subject: kind,
			Message: fmt.Sprintf("no ExpiryRule covers %d with kube-janitor's annotations, such as %s", len(names), slices.Min(names)),
		})
	}
	return warnings
}
