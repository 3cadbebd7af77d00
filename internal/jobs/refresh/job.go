package refresh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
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
			Effect:  effect,
			Caveats: describeCaveats,
			// A simulated rollout never gives up its slot, so a limit would keep the others waiting for ever.
			LiftLimits: func(spec map[string]any) { spec["maxConcurrent"] = 0 },
		},
		Diagnosis: job.Diagnosis{Rights: needRights, Survey: surveyAll, Warnings: warnings},
		Work: job.Work{
			Actions:        append(actionsOf(methods), upkeepActions...),
			OutsideWindows: upkeepActions,
			Presumable:     actionsOf(filter(methods, func(m *method) bool { return m.writesTemplate })),
			Undo:           undo,
			PodControllers: func(command *pb.Command) []string { return command.GetRefresh().GetControllers() },
		},
	}
}

// surveyAll shows a stored case to each part of the job that has something to tell the doctor.
func surveyAll(cluster *rights.Cluster, decided *pb.Case) {
	survey(cluster, decided)
	surveyReloadersPause(cluster, decided)
	surveyCaveats(cluster, decided)
}

// warningsPerCheck is how many workloads get a warning of their own from one of the doctor's checks.
const warningsPerCheck = 20

func warnings(cluster *rights.Cluster) []job.Warning {
	return slices.Concat(
		warnOf(cluster.Noted[notedPauses], job.Warning{Service: services.Watcher, Check: "Reloader"},
			"Reloader has paused %d more; `sexton log` has them, as "+ledger.DeploymentPaused),
		warnOf(cluster.Noted[notedCaveats(stagesCheck)], job.Warning{Service: services.Restarter, Check: stagesCheck},
			"%d more workloads would pull a held image; `sexton why` says so of each"),
		warnOf(cluster.Noted[notedCaveats(versionsCheck)], job.Warning{Service: services.Restarter, Check: versionsCheck},
			"%d more workloads cannot follow versions; `sexton why` says so of each"),
	)
}

// warnOf returns a warning like the given one for each of the first messages, and one that counts the rest.
func warnOf(messages []string, like job.Warning, summary string) (warnings []job.Warning) {
	messages = slices.Sorted(slices.Values(messages))
	if more := len(messages) - warningsPerCheck; more > 0 {
		messages = append(messages[:warningsPerCheck], fmt.Sprintf(summary, more))
	}
	for _, message := range messages {
		like.Message = message
		warnings = append(warnings, like)
	}
	return warnings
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
