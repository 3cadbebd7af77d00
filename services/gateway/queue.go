package gateway

import (
	"context"
	"slices"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Queue lists each command that is out, and each wait or hold that has no command to show it.
func (a api) Queue(ctx context.Context, request *pb.QueueRequest, stream *connect.ServerStream[pb.QueueResponse]) error {
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return err
	}
	entries, questions, err := a.readQueue(ctx, request.GetCluster(), request.GetWithRefused())
	if err != nil {
		return err
	}
	if rule := request.GetRule(); rule != "" {
		entries = slices.DeleteFunc(entries, func(entry *pb.Entry) bool { return !ledger.NamesRule(rule, entry.GetRules()...) })
	}
	entries = slices.DeleteFunc(entries, func(entry *pb.Entry) bool {
		return !namespaces.Set(request.GetNamespaces()).HasObject(entry.GetTarget())
	})
	for _, entry := range oldestFirst(entries) {
		question := questions[entry.GetId()]
		if err := stream.Send(&pb.QueueResponse{Entry: entry, AwaitsApproval: question.Held, Refused: question.Refused}); err != nil {
			return err
		}
	}
	return nil
}

// readQueue returns the entries of the queue, and by their ids those that an operator can answer.
func (a api) readQueue(ctx context.Context, cluster string, withRefused bool) ([]*pb.Entry, map[string]answers.Question, error) {
	outcomes := map[string]*pb.Outcome{}
	if err := bus.Scan(ctx, a.Bus, bus.Outcomes(cluster), func(outcome *pb.Outcome) { outcomes[outcome.GetId()] = outcome }); err != nil {
		return nil, nil, err
	}
	byCase := map[string][]*pb.Entry{} // A case is read twice if it changes meanwhile, and the second read replaces the first.
	questions := map[string]answers.Question{}
	if err := bus.Scan(ctx, a.Bus, bus.Cases(cluster), func(decided *pb.Case) {
		key := decided.GetKey()
		if outcomes[ledger.SetAsideID(decided.GetCluster(), key.GetJob(), key.GetUid())] != nil {
			return // A case that is set aside waits for nothing, and `sexton dead list` has it.
		}
		listed := pendingIn(decided, outcomes)
		for _, question := range answers.Standing(decided) {
			questions[question.Shown.GetId()] = question
			isListed := slices.ContainsFunc(listed, func(entry *pb.Entry) bool { return entry.GetId() == question.Shown.GetId() })
			if question.Refused && withRefused && !isListed {
				listed = append(listed, question.Shown)
			}
		}
		byCase[ledger.ID(decided.GetCluster(), key.GetJob(), key.GetUid())] = listed
	}); err != nil {
		return nil, nil, err
	}
	var entries []*pb.Entry
	for _, listed := range byCase {
		entries = append(entries, listed...)
	}
	return entries, questions, nil
}

// pendingIn returns an entry for each of a case's unfinished commands, and for each other thing that it waits for.
func pendingIn(decided *pb.Case, outcomes map[string]*pb.Outcome) (entries []*pb.Entry) {
	for _, command := range decided.GetCommands() {
		switch outcome := outcomes[command.GetId()]; {
		case outcome == nil && ledger.OnlyLooks(command): // It is no delete, and the case's standing says what is waited for.
		case outcome == nil:
			entry := ledger.ForCommand(command, ledger.Say(ledger.Waiting, ledger.Queued, "waiting for a worker"))
			entry.Id = command.GetId()
			entry.Time = command.GetDecided()
			entries = append(entries, entry)
		case !ledger.Final(outcome):
			entries = append(entries, outcome.GetEntry())
		}
	}
	for _, standing := range decided.GetStandings() {
		// A standing is the stored verdict on something that the case has not done, and has a ticket if an operator can answer
		// it. Each of those is listed under its own id, or an answer to the list would leave it out.
		shown := slices.ContainsFunc(entries, func(entry *pb.Entry) bool {
			return entry.GetReason() == standing.GetReason() && (standing.GetTicket() == "" || entry.GetId() == standing.GetId())
		})
		isPending := standing.GetResult() == ledger.Waiting || standing.GetResult() == ledger.Held || standing.GetStuck()
		if isPending && !shown {
			entries = append(entries, standingEntry(decided, standing, outcomes))
		}
	}
	return entries
}

// standingEntry returns a standing as the queue shows it. In a flood the planner lags behind the workers, so a case may
// still call a command queued that has had its attempt.
func standingEntry(decided *pb.Case, standing *pb.Standing, outcomes map[string]*pb.Outcome) *pb.Entry {
	entry := ledger.ForStanding(decided, standing)
	isAttempted := slices.ContainsFunc(decided.GetCommands(), func(command *pb.Command) bool { return outcomes[command.GetId()] != nil })
	if standing.GetReason() == ledger.Queued && isAttempted {
		entry.Message = "a worker has dealt with it, which the planner has yet to take in"
	}
	return entry
}
