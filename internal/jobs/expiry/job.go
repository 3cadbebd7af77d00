// Package expiry decides which objects have outlived their time. A case is about one object under one rule. Until its
// warning is due, an object has only a timer, which a new planner sets again from the facts.
package expiry

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "expiry"

// Job returns the expiry job's row of the table of jobs.
func Job() *job.Definition {
	definition := deletion.NewJob(jobName, ruleKind)
	definition.Diagnosis.Warnings = uncoveredForJanitor
	return definition
}

// Reassess implements deletion.Rule.
func (r *Rule) Reassess(_ context.Context, check deletion.Recheck, target *pb.Object) (*deletion.Assessment, error) {
	assessment := Judge(r, target, check.Surroundings.Compat)
	isAsDecided := assessment.CallsForDelete() && assessment.Basis == check.Order.GetBasis()
	if isAsDecided && check.Reader.Now().Before(assessment.Forecast.Due) {
		return nil, assessment.Forecast.Warning // The planner's clock is ahead of the deleter's, or of the cluster's.
	}
	return assessment, nil
}

// WhyKept implements deletion.Rule.
func (r *Rule) WhyKept(cluster *view.Cluster, object *pb.Object) *ledger.Verdict {
	assessment := r.Assess(cluster, object)
	switch {
	case assessment.CallsForDelete():
		return assessment.Forecast.Warning
	case assessment != nil:
		return assessment.Verdict
	default:
		return ledger.Say(ledger.Skipped, ledger.NoExpiry, "neither an annotation nor the rule sets it an end")
	}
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
