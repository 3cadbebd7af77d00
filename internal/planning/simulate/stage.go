// Package simulate answers what a rule would do, what it would have done, and why an object is left alone. It runs the
// planner's own agenda and policies on a view of its own, and does no I/O.
package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Report is the answer to a plan or a backtest.
type Report struct {
	// Entries has the result dryRun for what would be done.
	Entries []*pb.Entry
	Notes   []string
	// Unready says why a rule would do nothing, or is nil.
	Unready error
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// stage is an agenda on which some drafts are tried in one cluster.
type stage struct {
	*agenda.Agenda
	Report
	jobs    job.Table
	cluster *view.Cluster
	drafts  []Draft
	now     time.Time
}

func newStage(jobs job.Table, cluster string, drafts []Draft, now time.Time) stage {
	s := stage{Agenda: agenda.New(jobs, false), jobs: jobs, drafts: drafts, now: now}
	s.cluster, s.View.Simulated = s.View.Cluster(cluster), true
	return s
}

// concerns reports whether one of some rules is a draft.
func (s *stage) concerns(keys []string) bool {
	return slices.ContainsFunc(s.drafts, func(draft Draft) bool { return slices.Contains(keys, draft.Key()) })
}

// rule returns a draft as the view has compiled it.
func (s *stage) rule(draft Draft) *rules.Common {
	all := s.cluster.Rules.All()
	return all[slices.IndexFunc(all, func(rule *rules.Common) bool { return rule.Key == draft.Key() })]
}

// settle decides all that is due, and calls each with every batch.
func (s *stage) settle(each func(*agenda.Batch)) {
	for batch := s.Decide(s.cluster, s.now); !batch.Empty(); batch = s.Decide(s.cluster, s.now) {
		each(batch)
	}
}

func clock(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// finish sorts the entries, and adds what holds for a plan and a backtest alike.
func (s *stage) finish() Report {
	slices.SortStableFunc(s.Entries, func(a, b *pb.Entry) int {
		return cmp.Or(a.GetTime().AsTime().Compare(b.GetTime().AsTime()), cmp.Compare(ledger.Describe(a.GetTarget()), ledger.Describe(b.GetTarget())))
	})
	for _, draft := range s.drafts {
		if draft.spec["mode"] == string(rules.DryRun) {
			s.note("%s is in DryRun mode, so it only records. This shows what it would do in Enforce.", draft.Key())
		}
	}
	return s.Report
}
