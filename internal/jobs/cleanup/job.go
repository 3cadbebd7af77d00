// Package cleanup decides which objects have been in some state, unused or idle for long enough. Package deletion decides
// when their deletes are made, and a rule's `for` is its grace.
//
// The planner never sees an object's contents. The watcher evaluates a rule's expressions and reads references, and its
// facts have only the results. The deleter makes the same facts of live reads, and judges them with the same code.
//
//	rule.go      the CRD, and what the watcher has to read for a rule
//	assess.go    whether a rule holds of one object
//	unused.go    references, and the mentions that only a live search shows
//	idle.go      the workloads of a Namespace
//	keep.go      the newest of a group
//	live.go      the same on live reads
//	policy.go    which cases a change bears on
//	explain.go   what `why` says
//	rights.go    what `doctor` tries
package cleanup

import (
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/planning/job"
)

const jobName = "cleanup"

// Job returns the clean-up job's row of the table of jobs.
func Job() *job.Definition {
	definition := deletion.NewJob(jobName, ruleKind)
	definition.Policy = cleanupPolicy{deletion.Policy{Job: jobName, RuleKind: RuleKind}}
	definition.Explanation.Roles = roles
	definition.Diagnosis.Rights = needRights
	// A simulation takes DryRun for Enforce, and deletes nothing.
	definition.Simulation.LiftLimits = func(spec map[string]any) { spec["irreversible"] = true }
	return definition
}
