package policy

import (
	"fmt"

	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// noteFailingPolls tells in the reports of rules, which go by their keys, of the polls that fail under them.
func noteFailingPolls(cluster *view.Cluster, reports map[string]*pb.RuleReport) {
	byRule := map[string][]view.FailingLookUp{}
	for _, failing := range cluster.FailingLookUps() {
		for _, key := range failing.GetRules() {
			if failing.GetPoll() && reports[key] != nil {
				byRule[key] = append(byRule[key], failing)
			}
		}
	}
	for key, failing := range byRule {
		reports[key].Note = failing[0].Describe()
		if len(failing) > 1 {
			reports[key].Note = fmt.Sprintf("%d polls fail, such as that of %s", len(failing), failing[0].Describe())
		}
	}
}
