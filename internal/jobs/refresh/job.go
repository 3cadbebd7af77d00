package refresh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JobName is the job in its cases' keys.
const JobName = "refresh"

var actions = []string{ledger.Rollout, ledger.Pin, ledger.Evict, ledger.Delete}

// Job returns the refresh job's row of the table of jobs.
func Job() *job.Definition {
	return &job.Definition{
		Name:           JobName,
		RuleKind:       ruleKind,
		Policy:         refreshPolicy{},
		AboutWorkloads: true,
		Explanation:    job.Explanation{Outlook: Outlook, Roles: roles},
		Simulation: job.Simulation{
			Intended: func(cluster *view.Cluster, decided *pb.Case) []*pb.Entry {
				return Intended(cluster, decided.GetKey().GetUid())
			},
			Effect: effect,
			// No rollout of a simulation ever gives up its slot.
			LiftLimits: func(spec map[string]any) { spec["maxConcurrent"] = 0 },
		},
		Diagnosis: job.Diagnosis{Rights: needRights, Survey: survey},
		Work: job.Work{
			Actions:        actions,
			Presumable:     []string{ledger.Rollout, ledger.Pin},
			PodControllers: func(command *pb.Command) []string { return command.GetRefresh().GetControllers() },
		},
	}
}

func effect(decided *pb.Case, command *pb.Command) (job.Effect, error) {
	if !slices.Contains(actions, command.GetAction()) {
		return job.Effect{}, job.UnknownAction(command)
	}
	return job.Effect{Case: Finished(decided)}, nil
}

func roles(cluster *view.Cluster, object *pb.Object) []string {
	readers := Reloaded(cluster, object)
	if len(readers) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("A change of it reloads %.1000s.", strings.Join(readers, ", "))}
}

// Live returns a workload as a worker has just read it. The object is nil for a custom owner.
func Live(surroundings policy.Surroundings, set *rules.Set, ref *pb.Ref, object *pb.Object, pods []*pb.Object) *Workload {
	return &Workload{Surroundings: surroundings, Ref: ref, Object: object, Pods: LivePods(pods), Rules: RulesIn(set)}
}
