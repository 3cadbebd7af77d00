package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxDecided is how many of the decided actions a response lists.
	maxDecided = 100
	// maxRequest bounds a call of the API. The largest is an answer to some 180,000 ids.
	maxRequest = 4 << 20
)

// Decide stores one answer to the actions that a request means now. It covers nothing that comes later.
func (a api) Decide(ctx context.Context, request *pb.DecideRequest) (*pb.DecideResponse, error) {
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	meant, err := a.resolveDecision(ctx, request)
	if err != nil {
		return nil, err
	}
	state, err := a.readDecisions(ctx, request.GetCluster())
	if err != nil {
		return nil, err
	}
	answer := by.answer(pb.Ruling_KIND_REJECTED)
	if request.GetApprove() {
		answer.Kind = pb.Ruling_KIND_APPROVED
	}
	decided := decideIn(state, meant, answer)
	response := decided.response
	if err := cmp.Or(decided.check(request, meant), a.checkReach(ctx, decided.parts)); err != nil {
		return nil, err
	}
	if err := a.storeAnswer(ctx, state, decided.parts); err != nil {
		return nil, err
	}
	a.Gateway.Log.InfoContext(ctx, "ruled on held actions", "approved", request.GetApprove(), "rule", meant.Rule,
		"count", response.GetCount(), "actor", by.actor, "note", by.note)
	if !request.GetApprove() && !meant.HeldOnly {
		response.InFlight, err = a.cancelCommands(context.WithoutCancel(ctx), decided.parts, by)
	}
	return response, err
}

// decision is what an operator's answer comes to, before it is stored.
type decision struct {
	// parts holds the answer with its rulings, in records that each fit a message.
	parts    []*pb.Answer
	response *pb.DecideResponse
	// unknownIDs holds the ids in the request that no cluster has an action for.
	unknownIDs []string
}

// check refuses a decision that is not what the request expects.
func (d decision) check(request *pb.DecideRequest, meant answers.Request) error {
	switch {
	case len(d.unknownIDs) > 0 && !meant.HeldOnly:
		return notFound("nothing with the id %.100q waits for approval%s, so nothing was decided; "+
			"an id changes with its action's state, so look in `sexton queue` again (a dead letter takes `sexton dead drop`)",
			d.unknownIDs[0], meant.Namespaces.Place())
	case request.Expect != nil && request.GetExpect() != d.response.GetCount():
		return refused("that would cover %d actions, not %d, so nothing was decided; look in `sexton queue` again",
			d.response.GetCount(), request.GetExpect())
	default:
		return nil
	}
}

// checkReach refuses a team's approval of an action that may go on to delete outside its namespaces.
func (a api) checkReach(ctx context.Context, parts []*pb.Answer) error {
	for _, part := range parts {
		if !teamOf(ctx).IsTeam() || part.GetKind() != pb.Ruling_KIND_APPROVED {
			continue
		}
		reaching := map[string]bool{}
		note := func(_ string, rule *rules.Common) { reaching[rule.Key] = rule.ReachesOut }
		if err := a.eachRule(ctx, part.GetCluster(), note); err != nil {
			return err
		}
		reachesOut := func(key string) bool { return reaching[key] }
		for _, ruling := range part.GetRulings() {
			if ruling.GetAction() == ledger.Finalize && slices.ContainsFunc(ruling.GetRules(), reachesOut) {
				return denied(fmt.Errorf("the inventory of %s may list objects in other namespaces, so its approval takes a token "+
					"without namespaces; nothing was decided", ledger.Describe(ruling.GetTarget())))
			}
		}
	}
	return nil
}

// decideIn applies an answer to the actions that a request means, in every cluster of a view.
func decideIn(state *view.View, meant answers.Request, answer *pb.Answer) decision {
	response := &pb.DecideResponse{}
	decided := decision{response: response, unknownIDs: slices.Clone(meant.IDs)}
	for _, cluster := range state.Clusters() {
		selection := answers.Select(cluster, meant)
		answer.TakesBack = selection.TakesBack
		decided.parts = append(decided.parts, answers.Split(answer, selection.Rulings())...)
		decided.unknownIDs = slices.DeleteFunc(decided.unknownIDs, func(id string) bool { return selection.Found[id] })
		response.Released = append(response.Released, selection.Released...)
		response.Waiting += int32(selection.Waiting)
		for _, question := range selection.Questions {
			response.Actions = append(response.Actions, question.Shown)
			refusals := policy.ActionOf(question.Ruling).Refusals(cluster)
			if selection.TakesBack && len(refusals) > 0 && len(response.GetTakenBack()) < maxDecided {
				takenBack := ledger.Describe(question.Shown.GetTarget()) + ": " + answers.DescribeRefusal(refusals[0])
				response.TakenBack = append(response.TakenBack, takenBack)
			}
		}
		for _, report := range cluster.Reports {
			if report.GetProblem() != "" && ledger.RuleKey(report.GetRule()) == meant.Rule {
				response.Unready = append(response.Unready, report)
			}
		}
	}
	response.Count = int32(len(response.GetActions()))
	response.Stale = int32(len(decided.unknownIDs))
	response.Actions = oldestFirst(response.GetActions())[:min(response.GetCount(), maxDecided)]
	return decided
}

// resolveDecision checks a request, and spells its rule as KIND/NAME.
func (a api) resolveDecision(ctx context.Context, request *pb.DecideRequest) (meant answers.Request, err error) {
	ids := slices.Clone(request.GetIds())
	if request.GetId() != "" {
		ids = append(ids, request.GetId())
	}
	switch namesSome := len(ids) > 0 || request.GetRule() != ""; {
	case request.GetAll() == namesSome, request.GetId() != "" && request.GetRule() != "":
		return meant, invalid("give either an id or a rule, or all with namespaces")
	case request.GetAll() && len(request.GetNamespaces()) == 0:
		return meant, invalid("--all needs -n, or a token with namespaces")
	case slices.ContainsFunc(ids, func(id string) bool { return strings.TrimSpace(id) == "" }):
		return meant, invalid("an id is empty")
	}
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return meant, err
	}
	slices.Sort(ids)
	meant = answers.Request{
		Approve: request.GetApprove(), IDs: slices.Compact(ids), Namespaces: request.GetNamespaces(),
		HeldOnly: request.GetHeldOnly() || request.GetAll() || request.GetHeldFor() != "", HeldFor: request.GetHeldFor(),
	}
	if request.GetRule() != "" {
		found, err := a.findRule(ctx, request.GetCluster(), request.GetRule(), jobs.RuleKinds.Names()...)
		if err != nil {
			return meant, err
		}
		meant.Rule = keyOf(found[0])
		meant.HeldOnly = true
	}
	return meant, nil
}

// cancelCommands ends the commands that are out for rejected actions, and counts the actions that had any. A worker would
// otherwise carry them out for as long as no planner withdraws them. Each case is read again, since a grace may have
// ended meanwhile.
func (a api) cancelCommands(ctx context.Context, parts []*pb.Answer, by attribution) (count int32, err error) {
	verdict := ledger.Say(ledger.Skipped, ledger.RejectedByOperator, "%s rejected it%s", ledger.Who(by.actor), ledger.Because(by.note))
	for _, part := range parts {
		for _, ruling := range part.GetRulings() {
			decided, _, err := bus.Get(ctx, a.Bus, &pb.Case{Cluster: part.GetCluster(), Key: ruling.GetCaseKey()})
			if err != nil {
				return count, err
			}
			commands := answers.CommandsFor(decided, ruling)
			if len(commands) > 0 {
				count++
			}
			if err := a.endCommands(ctx, commands, verdict); err != nil {
				return count, err
			}
		}
	}
	return count, nil
}

// endCommands gives a final outcome to each command that has none, which keeps workers from trying it.
func (a api) endCommands(ctx context.Context, commands []*pb.Command, verdict *ledger.Verdict) error {
	for _, command := range commands {
		ended := &pb.Outcome{
			Id: command.GetId(), Cluster: command.GetCluster(), CaseKey: command.GetCaseKey(), Entry: ledger.ForCommand(command, verdict),
		}
		if err := bus.Update(ctx, a.Bus, ended, func(stored *pb.Outcome) proto.Message {
			if ledger.Final(stored) {
				return nil
			}
			return ended
		}); err != nil {
			return err
		}
	}
	return nil
}
