package refresh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JobName is the job in its cases' keys.
const JobName = "refresh"

// Job returns the refresh job's row of the table of jobs.
func Job() *job.Definition {
	return &job.Definition{
		Name:           JobName,
		RuleKind:       ruleKind,
		Policy:         refreshPolicy{},
		AboutWorkloads: true,
		Explanation:    job.Explanation{Outlook: Outlook, Progress: Progress, Readiness: Readiness, Roles: roles},
		Simulation: job.Simulation{
			Intended: func(cluster *view.Cluster, decided *pb.Case) []*pb.Entry {
				if isUpkeep(decided.GetKey()) {
					return tracker.Intended(cluster, decided)
				}
				return Intended(cluster, decided.GetKey().GetUid())
			},
			Effect: effect,
			// A simulated rollout never gives up its slot, so a limit would keep the others waiting for ever.
			LiftLimits: func(spec map[string]any) { spec["maxConcurrent"] = 0 },
		},
		Diagnosis: job.Diagnosis{Rights: needRights, Survey: surveyAll, Warnings: warnOfReloadersPauses},
		Work: job.Work{
			Actions:        append(actionsOf(methods), upkeepActions...),
			OutsideWindows: upkeepActions,
			Presumable:     actionsOf(filter(methods, func(m *method) bool { return m.writesTemplate })),
			PodControllers: func(command *pb.Command) []string { return command.GetRefresh().GetControllers() },
		},
	}
}

// surveyAll shows a stored case to each part of the job that has something to tell the doctor.
func surveyAll(cluster *rights.Cluster, decided *pb.Case) {
	survey(cluster, decided)
	surveyReloadersPause(cluster, decided)
}

// effect is what a simulation takes a command to do: it finishes the whole rollout.
func effect(decided *pb.Case, command *pb.Command) (job.Effect, error) {
	if slices.Contains(upkeepActions, command.GetAction()) {
		return upkeepEffect(command), nil
	}
	if methodOf(command.GetAction()) == noMethod {
		return job.Effect{}, job.UnknownAction(command)
	}
	return job.Effect{Case: afterSimulatedRollout(decided)}, nil
}

// roles says, for `why` on a ConfigMap or a Secret, which workloads a change of it reloads.
func roles(cluster *view.Cluster, object *pb.Object) []string {
	readers := Reloaded(cluster, object)
	if len(readers) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("A change of it reloads %.1000s.", strings.Join(readers, ", "))}
}
