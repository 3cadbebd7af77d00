// Package jobs is the table of Sexton's jobs.
//
// Each job is one package in this folder, with its kind of rule, its policy, and its part in `why`, `plan` and `doctor`.
// Two packages beside them are engines that jobs share: tracker issues and follows one command per case, and deletion
// adds the grace, the brake and the turns of evictions to that. docs/developing.md says how to add a job.
package jobs

import (
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/jobs/spelling"
	"github.com/sexton-dev/sexton/internal/planning/job"
)

// All is the table.
var All = job.Table{
	refresh.Job(),
	adoption.Job(),
	finalizer.Job(),
	anchor.Job(),
	reap.Job(),
	expiry.Job(),
	cleanup.Job(),
	spelling.Job(),
}

// RuleKinds lists the jobs' kinds of rule.
var RuleKinds = All.RuleKinds()
