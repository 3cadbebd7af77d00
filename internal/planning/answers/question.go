// Package answers turns what operators say into rulings. It does no I/O.
//
// The gateway finds the questions that a request means, and stores one Answer to all of them. The planner folds each
// Answer into rulings, in the order in which they were stored, and before it decides anything else. So an answer is
// all or nothing, a later one is never overtaken by an earlier one, and only the planner ever changes a ruling.
package answers

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Question is an action that operators can answer.
type Question struct {
	// Shown is the action as `sexton queue` and `sexton why` show it, with its id.
	Shown *pb.Entry
	// Held is set while it waits for an approval, and Refused while a rejection or a drop stands.
	Held, Refused bool
	// Ruling is what an answer is stored as, apart from its kind and who gave it.
	Ruling *pb.Ruling
}

// Standing returns the questions that the standings of a case put.
func Standing(decided *pb.Case) (questions []Question) {
	for i, standing := range decided.GetStandings() {
		ticket := cmp.Or(standing.GetActionTicket(), standing.GetTicket())
		if tickets := decided.GetTickets(); ticket == "" && decided.GetDoom() != nil && len(tickets) > 0 {
			ticket = tickets[len(tickets)-1] // A case that no planner has decided since an upgrade has only these.
		}
		if ticket == "" || standing.GetId() == "" {
			continue
		}
		shown := ledger.ForStanding(decided, standing)
		ruling := about(decided, shown.GetAction(), view.TrackAt(decided, i).GetPush(), standing.GetRules())
		ruling.Ticket, ruling.Ids, ruling.Waives = ticket, []string{standing.GetId()}, standing.GetObjection()
		ruling.Inventory = standing.GetInventory()
		questions = append(questions, Question{
			Shown: shown, Ruling: ruling, Held: standing.GetTicket() != "", Refused: policy.IsRefusal(standing.GetReason()),
		})
	}
	return questions
}

// Issued returns the rulings that refuse a command which is out: one for each push, if its case follows pushes.
func Issued(decided *pb.Case, command *pb.Command) (rulings []*pb.Ruling) {
	rules := ledger.RuleKeys(command.GetRules())
	if !view.FollowsPushes(decided) {
		rulings = append(rulings, about(decided, command.GetAction(), nil, rules))
	}
	for _, track := range view.Tracks(decided) {
		if track.GetPhase() == pb.Track_PHASE_RUNNING {
			rulings = append(rulings, about(decided, ledger.Refresh, track.GetPush(), rules))
		}
	}
	for _, ruling := range rulings {
		ruling.Ticket, ruling.Ids = ledger.ID(command.GetId(), pushes.Key(ruling.GetPush())), []string{command.GetId()}
	}
	return rulings
}

// CommandsFor returns the commands of a case that carry out the action that a ruling is about.
func CommandsFor(decided *pb.Case, ruling *pb.Ruling) []*pb.Command {
	return slices.DeleteFunc(slices.Clone(decided.GetCommands()), func(command *pb.Command) bool {
		return !slices.ContainsFunc(Issued(decided, command), func(issued *pb.Ruling) bool { return sameAction(issued, ruling) })
	})
}

func sameAction(a, b *pb.Ruling) bool { return policy.ActionOf(a).Is(policy.ActionOf(b)) }

// about begins a ruling on one action of a case.
func about(decided *pb.Case, action string, push *pb.Push, rules []string) *pb.Ruling {
	ruling := &pb.Ruling{
		Cluster: decided.GetCluster(), CaseKey: decided.GetKey(), Target: decided.GetSubject(), TargetUid: decided.GetSubject().GetUid(),
		Action: action, Rules: rules, Cause: decided.GetDoom().GetCause(),
	}
	if push != nil {
		ruling.Push = &pb.Push{
			Id: push.GetId(), Image: push.GetImage(), Digest: push.GetDigest(), Received: push.GetReceived(), Changes: push.GetChanges(),
			Move: push.GetMove(), Rollback: push.GetRollback(),
		}
	}
	return ruling
}
