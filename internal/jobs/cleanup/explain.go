package cleanup

import (
	"fmt"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// WhyKept implements deletion.Rule.
func (r *Rule) WhyKept(cluster *view.Cluster, object *pb.Object) *ledger.Verdict {
	switch assessment := r.Assess(cluster, object); {
	case assessment != nil && assessment.Forecast != nil:
		return assessment.Forecast.Warning
	case assessment.CallsForDelete():
		return ledger.Say(ledger.Waiting, ledger.Queued, "%s, which the planner has yet to take in", assessment.Message)
	case assessment != nil:
		return assessment.Verdict
	case r.conditionOf(object) == nil:
		return ledger.Say(ledger.Skipped, ledger.ConditionFalse, "%s is false", r.quoteWhen())
	case readingRule(cluster, object) != "":
		return ledger.Say(ledger.Skipped, ledger.InUse, "it is in use by %s", readingRule(cluster, object))
	default:
		return whyInUse(cluster, object)
	}
}

// roles tells `sexton why` since when each rule has held of an object.
func roles(cluster *view.Cluster, object *pb.Object) (notes []string) {
	for _, rule := range RulesIn(cluster.Rules) {
		decided := cluster.Case(view.Key{Job: jobName, UID: deletion.CaseID(object.GetRef(), &rule.Common)})
		began := deletion.Began(decided)
		if began.IsZero() {
			continue
		}
		switch {
		case rule.Unused:
			notes = append(notes, fmt.Sprintf("%s has seen it unused since %s. Mentions of it are searched for only now and then, "+
				"and just before its delete; `sexton plan` searches now.", rule.Key, formatTime(began)))
		case rule.Idle:
			notes = append(notes, fmt.Sprintf("%s has seen it idle since %s.", rule.Key, formatTime(began)))
		default:
			notes = append(notes, fmt.Sprintf("%s has seen its condition hold since %s.", rule.Key, formatTime(began)))
		}
	}
	return notes
}
