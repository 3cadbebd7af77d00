package gateway

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func (a api) deadLetters(ctx context.Context, cluster string) ([]*pb.Outcome, error) {
	return bus.List(ctx, a.Bus, bus.Outcomes(cluster), func(outcome *pb.Outcome) bool {
		return ledger.Dead(outcome) && teamOf(ctx).Has(outcome)
	})
}

// ListDead streams the dead letters, oldest first.
func (a api) ListDead(ctx context.Context, request *pb.ListDeadRequest, stream *connect.ServerStream[pb.ListDeadResponse]) error {
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return err
	}
	letters, err := a.deadLetters(ctx, request.GetCluster())
	if err != nil {
		return err
	}
	var entries []*pb.Entry
	for _, letter := range letters {
		letter.Entry.Id = letter.GetId()
		entries = append(entries, letter.GetEntry())
	}
	for _, entry := range oldestFirst(entries) {
		if err := stream.Send(&pb.ListDeadResponse{Entry: entry}); err != nil {
			return err
		}
	}
	return nil
}

// ResolveDead only records the operator's answer. After a retry the planner decides afresh.
func (a api) ResolveDead(ctx context.Context, request *pb.ResolveDeadRequest) (*pb.ResolveDeadResponse, error) {
	resolution := request.GetResolution()
	isKnown := resolution == pb.Outcome_RESOLUTION_RETRY || resolution == pb.Outcome_RESOLUTION_DROP
	hasID := request.GetId() != ""
	if !isKnown || request.GetAll() == hasID {
		return nil, invalid("give a resolution, and either an id or all")
	}
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	letters, err := a.findLetters(ctx, request)
	if err != nil {
		return nil, err
	}
	response := &pb.ResolveDeadResponse{}
	for _, letter := range letters {
		switch {
		case resolution == pb.Outcome_RESOLUTION_DROP:
			err = a.drop(ctx, letter, by)
		case letter.GetCaseKey() != nil:
			err = a.retry(ctx, letter, by)
		case request.GetAll(): // A letter without a case cannot be retried, which is an error only if it was named.
			continue
		case letter.GetEntry().GetAction() == ledger.Decide:
			err = refused("the planner tries this again by itself; drop the letter, and it comes back only if the fault does")
		default:
			err = refused("a message that could not be decoded holds nothing to retry; drop it")
		}
		if err != nil {
			return nil, err
		}
		response.Ids = append(response.Ids, letter.GetId())
	}
	return response, nil
}

// findLetters returns the dead letters that a request means.
func (a api) findLetters(ctx context.Context, request *pb.ResolveDeadRequest) ([]*pb.Outcome, error) {
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return nil, err
	}
	letters, err := bus.List(ctx, a.Bus, bus.Outcomes(request.GetCluster()), func(outcome *pb.Outcome) bool {
		isNamed := outcome.GetId() == request.GetId() && canResolve(outcome, request.GetResolution())
		return teamOf(ctx).Has(outcome) && (isNamed || request.GetAll() && ledger.Dead(outcome))
	})
	if err != nil {
		return nil, err
	}
	if len(letters) == 0 && !request.GetAll() {
		return nil, notFound("there is no dead letter %.100q", request.GetId())
	}
	return letters, nil
}

func (a api) retry(ctx context.Context, letter *pb.Outcome, by attribution) error {
	if marked, err := a.mark(ctx, letter, pb.Outcome_RESOLUTION_RETRY); err != nil || !marked {
		return err
	}
	return a.record(ctx, aboutLetter(by.entry(ledger.Retry, ledger.Retried, "asked for a retry of dead letter "+letter.GetId()), letter))
}

// drop gives a dead letter up. It stores an answer that refuses the letter's action, since that must outlast the letter.
func (a api) drop(ctx context.Context, letter *pb.Outcome, by attribution) error {
	decided, _, err := bus.Get(ctx, a.Bus, &pb.Case{Cluster: letter.GetCluster(), Key: letter.GetCaseKey()})
	if err != nil {
		return err
	}
	var rulings []*pb.Ruling
	for _, command := range decided.GetCommands() {
		if command.GetId() == letter.GetId() {
			rulings = answers.Issued(decided, command)
		}
	}
	switch {
	case len(rulings) > 0:
		err = a.storeAnswer(ctx, jobs.All.NewView(), answers.Split(by.answer(pb.Ruling_KIND_DROPPED), rulings))
	case letter.GetCaseKey() == nil || ledger.SetsAside(letter):
		err = a.record(ctx, aboutLetter(by.entry(ledger.Drop, ledger.Dropped, "dropped dead letter "+letter.GetId()), letter))
	default:
		err = notFound("dead letter %s has just been withdrawn, so it was not dropped; look in `sexton queue`", letter.GetId())
	}
	if err == nil {
		_, err = a.mark(context.WithoutCancel(ctx), letter, pb.Outcome_RESOLUTION_DROP)
	}
	return err
}

// mark stores a resolution with a dead letter, and reports whether it was still unanswered.
func (a api) mark(ctx context.Context, letter *pb.Outcome, resolution pb.Outcome_Resolution) (marked bool, err error) {
	err = bus.Update(ctx, a.Bus, letter, func(stored *pb.Outcome) proto.Message {
		marked = canResolve(stored, resolution)
		return resolve(stored, resolution)
	})
	return marked, err
}

// aboutLetter gives an operator's entry the target of a dead letter.
func aboutLetter(entry *pb.Entry, letter *pb.Outcome) *pb.Entry {
	failed := letter.GetEntry()
	entry.Cluster = letter.GetCluster()
	entry.Cause = letter.GetId()
	entry.Rule = failed.GetRule()
	entry.Rules = failed.GetRules()
	entry.Target = failed.GetTarget()
	entry.Workload = failed.GetWorkload()
	return entry
}

// canResolve reports whether an outcome can be given a resolution. A drop is normally taken back by approving the action.
// A case that is set aside has no action to approve, so its dropped letter still accepts a retry.
func canResolve(outcome *pb.Outcome, resolution pb.Outcome_Resolution) bool {
	isDropped := ledger.SetsAside(outcome) && outcome.GetResolution() == pb.Outcome_RESOLUTION_DROP
	return ledger.Dead(outcome) || isDropped && resolution == pb.Outcome_RESOLUTION_RETRY
}

// resolve returns the record to store for a letter that is given a resolution, or nil if there is none to store.
func resolve(letter *pb.Outcome, resolution pb.Outcome_Resolution) proto.Message {
	switch {
	case !canResolve(letter, resolution): // Someone else has resolved it meanwhile.
		return nil
	case letter.GetCaseKey() == nil: // The planner removes outcomes with their cases, and this one has none.
		return &pb.Removed{Cluster: letter.GetCluster(), Record: &pb.Removed_OutcomeId{OutcomeId: letter.GetId()}}
	default:
		letter.Resolution = resolution
		return letter
	}
}
