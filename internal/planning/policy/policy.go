package policy

import (
	"iter"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Policy decides the cases of one job. A case goes by an id, which is or begins with the UID of the object that it is about.
type Policy interface {
	// Affected calls touch for each case that a record may change. It is called before the record is applied.
	Affected(cluster *view.Cluster, record proto.Message, touch func(id string))
	// Candidates calls touch for each case that the job may want. Those that are stored need not be among them.
	Candidates(cluster *view.Cluster, touch func(id string))
	// Unblocked yields the cases that wait on a limit. It is called once every other case is up to date, and each decision
	// is stored before the next case is asked for.
	Unblocked(cluster *view.Cluster, now time.Time) Turns
	// Decide returns what a case should be now.
	Decide(cluster *view.Cluster, id string, now time.Time) Decision
}

// Turns yields the ids of cases, each with the function that decides it. It reads the view only as it is asked for them.
type Turns = iter.Seq2[string, func() Decision]

// PerRule is a Policy whose cases are each under one rule, with the rule's name as the part of their view.CaseID. Its
// Affected may touch UnderRule.
type PerRule interface {
	// CandidatesOf is Candidates for one of the job's rules.
	CandidatesOf(cluster *view.Cluster, rule *rules.Common, touch func(id string))
	// UnblockedUnder is Unblocked for the limits that are one rule's own. Only that rule's cases need be up to date.
	UnblockedUnder(cluster *view.Cluster, ruleName string, now time.Time) Turns
}

// Remote is a Policy whose cases also rest on the records of other clusters.
type Remote interface {
	// AffectedFrom is Affected for a record of another cluster, source, that one of this cluster's rules names.
	AffectedFrom(cluster, source *view.Cluster, record proto.Message, touch func(id string))
}

// Nearsighted is a Policy that leaves out of Affected and Candidates what is not due within the Horizon, since each such
// case would cost a timer. Its Candidates are asked for again after each ReviewEvery.
type Nearsighted interface {
	// NeedsReviews reports whether one of a cluster's rules may have such cases.
	NeedsReviews(cluster *view.Cluster) bool
}

// The view's time may be as old as the last review, so the horizon has to reach past the one after the next.
const (
	ReviewEvery = 6 * time.Hour
	Horizon     = 3 * ReviewEvery
)

// OutcomeRetention is how long the outcome of a withdrawn command is kept. Its worker reads it to tell whether an earlier
// attempt may have taken effect.
const OutcomeRetention = 10 * time.Minute

// Affected may touch these in place of an id.
const (
	// Stored is every case of the job that exists.
	Stored = "stored"
	// Everything is those, and the job's candidates once the record has been applied.
	Everything = "everything"
)

// underRule begins what UnderRule returns. No UID has a space.
const underRule = "rule "

// UnderRule is Everything for the cases under the job's rule with this name.
func UnderRule(name string) string { return underRule + name }

// RuleIn is the reverse of UnderRule. It reports false for anything else.
func RuleIn(touched string) (name string, isRule bool) { return strings.CutPrefix(touched, underRule) }

// Decision is a decision on one case.
type Decision struct {
	// Case is nil if there is nothing to remember.
	Case *pb.Case
	// Notes are new entries for the ledger.
	Notes []Note
	// WakeAt, if set, is when to decide again even if nothing happens.
	WakeAt time.Time
	// Settled is set if deciding again, once Case is stored, is known to give the same. That is then spared.
	Settled bool
}

// Note is a ledger entry, and the trace that it belongs to.
type Note struct {
	Entry                   *pb.Entry
	Traceparent, Tracestate string
}

// Wake asks for another decision no later than at.
func (d *Decision) Wake(at time.Time) {
	if d.WakeAt.IsZero() || at.Before(d.WakeAt) {
		d.WakeAt = at
	}
}

// NeverBlocked gives a policy with no concurrency limit its Unblocked method.
type NeverBlocked struct{}

// Unblocked implements Policy.
func (NeverBlocked) Unblocked(*view.Cluster, time.Time) Turns {
	return func(func(string, func() Decision) bool) {}
}

// ReapplyTime is how long a case that waited for an operator stays as it is after its rule was deleted, since the rule
// may be being applied anew.
const ReapplyTime = time.Minute
