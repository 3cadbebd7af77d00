// Package spelling reports the annotations and labels that are addressed to Sexton and that it cannot obey: keys that it
// does not know, opt-ins that are put as labels, and modes and windows that cannot be read. A case is about one object,
// and never has a command.
//
// The job has no rules, and is always on.
package spelling

import (
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "spelling"

// warnedOfAtMost is how many objects get a warning of their own from `sexton doctor`.
const warnedOfAtMost = 20

// Job returns the spelling job's row of the table of jobs.
func Job() *job.Definition {
	return &job.Definition{
		Name:      jobName,
		Policy:    spellingPolicy{},
		Diagnosis: job.Diagnosis{Survey: survey, Warnings: warnings},
	}
}

// survey collects what a stored case reports, for warnings.
func survey(cluster *rights.Cluster, decided *pb.Case) {
	for _, standing := range decided.GetStandings() {
		cluster.Noted[jobName] = append(cluster.Noted[jobName], standing.GetMessage())
	}
}

func warnings(cluster *rights.Cluster) (found []job.Warning) {
	messages := slices.Sorted(slices.Values(cluster.Noted[jobName]))
	if more := len(messages) - warnedOfAtMost; more > 0 {
		summary := fmt.Sprintf("%d more objects have such keys; `sexton log` has them, as InvalidAnnotation", more)
		messages = append(messages[:warnedOfAtMost], summary)
	}
	for _, message := range messages {
		found = append(found, job.Warning{Service: services.Watcher, Check: "annotations", Message: message})
	}
	return found
}
