// Package policy holds what the jobs' policies share: the shape of a job, and the restraints on every action.
//
// A policy is a pure function of the view and the time. It is level-triggered: it says which commands it wants now,
// whatever led here, so deciding again changes nothing. Nothing under this folder imports NATS or client-go.
package policy

import (
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Policy decides the cases of one job. A case is about an object, which it names by UID.
type Policy interface {
	// Affected calls touch for each case that a record may change. It is called before the record is applied.
	Affected(cluster *view.Cluster, record proto.Message, touch func(uid string))
	// Candidates calls touch for each case that the job may want. Those that are stored need not be among them.
	Candidates(cluster *view.Cluster, touch func(uid string))
	// Unblocked yields the cases that wait on a limit, each with the function that decides it. It is called once every
	// other case is up to date, and each plan is stored before the next case is asked for.
	Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() Decision]
	// Decide returns what a case should be now.
	Decide(cluster *view.Cluster, uid string, now time.Time) Decision
}

// Remote is a policy whose cases also rest on the records of other clusters.
type Remote interface {
	// AffectedFrom is Affected for a record of source, which is one of the clusters that the cluster's rules name.
	AffectedFrom(cluster, source *view.Cluster, record proto.Message, touch func(uid string))
}

// OutcomeRetention is how long the outcome of a withdrawn command is kept, from which its worker can tell whether it may
// have taken effect.
const OutcomeRetention = 10 * time.Minute

// Affected may touch these in place of a UID.
const (
	// Stored is every case of the job that exists.
	Stored = "stored"
	// Everything is those, and the job's candidates once the record has been applied.
	Everything = "everything"
)

// Decision is a decision on one case.
type Decision struct {
	// Case is nil if there is nothing to remember.
	Case *pb.Case
	// Notes are new entries for the ledger.
	Notes []Note
	// WakeAt, if set, is when to decide again even if nothing happens.
	WakeAt time.Time
}

// Note is a ledger entry, and the trace that it belongs to.
type Note struct {
	Entry                   *pb.Entry
	Traceparent, Tracestate string
}

// Wake asks for another decision no later than at.
func (p *Decision) Wake(at time.Time) {
	if p.WakeAt.IsZero() || at.Before(p.WakeAt) {
		p.WakeAt = at
	}
}

// NeverBlocked gives a policy with no concurrency limit its Unblocked method.
type NeverBlocked struct{}

// Unblocked implements Policy.
func (NeverBlocked) Unblocked(*view.Cluster, time.Time) iter.Seq2[string, func() Decision] {
	return func(func(string, func() Decision) bool) {}
}

// ReapplyTime is how long a case that waited for an operator stays as it is after its rule was deleted, since the rule
// may be being applied anew.
const ReapplyTime = time.Minute
