// Package simulate answers what a rule would do, what it would have done, and why an object is left alone. It runs the
// planner's own agenda and policies on a view of its own, and does no I/O.
package simulate

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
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

// simulation is an agenda on which some drafts are tried in one cluster.
type simulation struct {
	*agenda.Agenda
	Report
	jobs    job.Table
	cluster *view.Cluster
	drafts  []Draft
	now     time.Time
}

func newSimulation(jobs job.Table, cluster string, drafts []Draft, now time.Time) simulation {
	s := simulation{Agenda: agenda.New(jobs, false), jobs: jobs, drafts: drafts, now: now}
	s.cluster = s.View.Cluster(cluster)
	s.View.Simulated = true
	return s
}

// includesDraft reports whether one of some rules is a draft.
func (s *simulation) includesDraft(keys []string) bool {
	return slices.ContainsFunc(s.drafts, func(draft Draft) bool { return slices.Contains(keys, draft.Key()) })
}

// rule returns a draft as the view has compiled it.
func (s *simulation) rule(draft Draft) *rules.Common {
	all := s.cluster.Rules.All()
	return all[slices.IndexFunc(all, func(rule *rules.Common) bool { return rule.Key == draft.Key() })]
}

// decideAllDue decides the cases that are due now, and passes every batch of decisions to each.
func (s *simulation) decideAllDue(each func(*agenda.Batch)) {
	for batch := s.Decide(s.cluster, s.now); !batch.Empty(); batch = s.Decide(s.cluster, s.now) {
		each(batch)
	}
}

// intended returns the writes that a case has yet to make.
func (s *simulation) intended(decided *pb.Case) []*pb.Entry {
	definition, err := s.jobs.Named(decided.GetKey().GetJob())
	if err != nil || len(definition.Work.Actions) == 0 { // A job that is unknown, or has no actions, has no writes to show.
		return nil
	}
	return definition.Simulation.Intended(s.cluster, decided)
}

func formatTime(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// finish sorts the entries, and adds what holds for a plan and a backtest alike.
func (s *simulation) finish() Report {
	ledger.SortOldestFirst(s.Entries)
	for _, draft := range s.drafts {
		if draft.isDryRun() {
			s.note("%s is in DryRun mode, so it only records. This shows what it would do in Enforce.", draft.Key())
		}
		s.noteHeldNamespaces(draft)
	}
	s.noteMarks()
	return s.Report
}

// noteHeldNamespaces names the namespaces in which a draft's brake by namespace would hold something.
func (s *simulation) noteHeldNamespaces(draft Draft) {
	held := map[string]bool{}
	for _, entry := range s.Entries {
		if namespace := policy.BrakedNamespace(entry); namespace != "" && slices.Contains(entry.GetRules(), draft.Key()) {
			held[namespace] = true
		}
	}
	if len(held) > 0 {
		s.note("The brake of %s would hold in %s.", draft.Key(), policy.NameNamespaces(slices.Sorted(maps.Keys(held))))
	}
}
