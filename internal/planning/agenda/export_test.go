package agenda

import (
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// AddJob adds a policy for as long as a test lasts, which must not be a parallel one.
func AddJob(t *testing.T, job policy.Job) {
	t.Helper()
	before := jobs
	jobs = append(slices.Clone(jobs), job)
	t.Cleanup(func() { jobs = before })
}
