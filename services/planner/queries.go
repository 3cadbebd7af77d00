package planner

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxQueries bounds the queries that wait for an answer.
const maxQueries = 256

// keepQuery keeps a query for answerQueries. If too many are waiting, the oldest is dropped, and its caller times out.
func (l *loop) keepQuery(query bus.ProgressQuery) {
	if len(l.unanswered) > maxQueries {
		l.unanswered = l.unanswered[1:]
	}
	l.unanswered = append(l.unanswered, query)
}

// answerQueries answers each query whose sequence the planner has read, and so decided. Call it when there is nothing to
// decide. If an answer panics, all queries that are waiting are dropped, and their callers time out.
func (l *loop) answerQueries(ctx context.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			l.unanswered = nil
			l.Log.ErrorContext(ctx, "answering a query panicked", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	var later []bus.ProgressQuery
	for _, query := range l.unanswered {
		switch {
		case query.GetSequence() > l.position:
			later = append(later, query)
		case query.GetWhy() != nil:
			query.Answer(l.why(query.PlannerQuery))
		case query.GetUndo() != nil:
			query.Answer(l.undo(query.GetUndo()))
		default:
			query.Answer(l.progress(query.PlannerQuery))
		}
	}
	l.unanswered = later
}

// why is the planner's part of `sexton why`. It notes whatever makes the view of the cluster incomplete.
func (l *loop) why(query *pb.PlannerQuery) *pb.WhyResponse {
	cluster := l.agenda.View.Known(query.GetCluster())
	if cluster == nil {
		return &pb.WhyResponse{}
	}
	answer := simulate.Explain(jobs.All, cluster, query.GetWhy())
	if problem := view.BasicProblem(jobs.RuleKinds, cluster.State, l.isWatched(cluster)); problem != "" {
		answer.Notes = append(answer.Notes, "This may be out of date, and nothing is decided for the cluster: "+problem+".")
	}
	for _, kind := range cluster.State.GetKinds() {
		if trouble := view.Trouble(jobs.RuleKinds, kind); trouble != "" && l.isWatched(cluster) {
			answer.Notes = append(answer.Notes, trouble+".")
		}
	}
	return answer
}

// undo asks the jobs how the action of a ledger entry is taken back. It changes nothing.
func (l *loop) undo(entry *pb.Entry) *pb.UndoAnswer {
	cluster := l.agenda.View.Known(entry.GetCluster())
	if cluster == nil {
		return &pb.UndoAnswer{Refusal: "its cluster is not known any more"}
	}
	if problem := view.BasicProblem(jobs.RuleKinds, cluster.State, l.isWatched(cluster)); problem != "" {
		return &pb.UndoAnswer{Refusal: "nothing is decided for its cluster: " + problem}
	}
	for _, definition := range jobs.All {
		if definition.Work.Undo == nil {
			continue
		}
		switch undoing, refusal := definition.Work.Undo(cluster, entry); {
		case refusal != nil:
			return &pb.UndoAnswer{Refusal: refusal.Message}
		case undoing != nil:
			return &pb.UndoAnswer{Request: undoing.Request, Plan: undoing.Plan}
		}
	}
	return &pb.UndoAnswer{Refusal: fmt.Sprintf("that entry is a %s with the result %s; give an id that `sexton why` shows after "+
		"\"sexton undo\"", entry.GetAction(), entry.GetResult())}
}
