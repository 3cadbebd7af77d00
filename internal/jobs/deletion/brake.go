package deletion

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// namespaceWeight is how many deletes a Namespace counts as.
const namespaceWeight = 20

func brakeOf(rule *rules.Deleting) *pb.Brake {
	return &pb.Brake{Deletes: int32(rule.BrakeDeletes), Per: durationpb.New(rule.BrakePer)}
}

// exceeds reports whether a rule's recent deletes and known targets together are more than its brake allows.
func exceeds(cluster *view.Cluster, rule *rules.Deleting) bool {
	budget := cluster.Budget(rule.Ref)
	return budget.Spent+budget.Known > rule.BrakeDeletes
}

// atTheBrake returns the cases of a rule that the brake has something to say to: all of its targets if it must hold them,
// and otherwise those that are due, in the order of the rule's kinds.
func atTheBrake(cluster *view.Cluster, rule *rules.Deleting) (ids []string) {
	budget := cluster.Budget(rule.Ref)
	cases := slices.Collect(budget.At(pb.Doom_STAGE_DUE))
	if budget.Engaged(brakeOf(rule)) || exceeds(cluster, rule) {
		cases = slices.AppendSeq(cases, budget.At(pb.Doom_STAGE_PENDING))
	}
	if len(cases) > 0 && policy.Unready(cluster, &rule.Common) != nil {
		cases = nil
	}
	byRank := map[int][]string{}
	for _, decided := range cases {
		place := rule.Rank(decided.GetSubject())
		byRank[place] = append(byRank[place], decided.GetKey().GetUid())
	}
	for _, place := range slices.Sorted(maps.Keys(byRank)) {
		ids = append(ids, slices.Sorted(slices.Values(byRank[place]))...)
	}
	return ids
}

// wasBraked reports whether the brake that the rule has now holds the target. No other edit of the rule ends a hold.
func (s *sentence) wasBraked() bool {
	// A rule that cannot be read shows no brake, and a hold that was stored without its brake is from the present one.
	same := s.Rule.Problem != "" || s.doom.GetBrake() == nil || proto.Equal(s.doom.GetBrake(), brakeOf(s.Rule))
	return isBraked(s.doom) && same
}

func isBraked(doom *pb.Doom) bool {
	return doom.GetStage() == pb.Doom_STAGE_BRAKED || doom.GetStage() == pb.Doom_STAGE_OUT_OF_SCOPE
}

// brakeHolds reports whether a target that has not been held so far has to be.
func (s *sentence) brakeHolds() bool {
	return s.Cluster.Budget(s.Rule.Ref).Engaged(brakeOf(s.Rule)) || s.Turn && exceeds(s.Cluster, s.Rule)
}

func (s *sentence) heldByBrake() *ledger.Verdict {
	return ledger.Say(ledger.Held, ledger.Brake, "the rule would pass its brake of %d in %s; `sexton approve --rule %s` releases what it holds",
		s.Rule.BrakeDeletes, duration.HumanDuration(s.Rule.BrakePer), s.Rule.Ref.GetName())
}

// brakePass identifies the grace and the rule's generation for which the brake is asked.
func (s *sentence) brakePass() string {
	return policy.Ticket(s.under(), s.doom.GetCause(), s.doom.GetSince().AsTime().Format(time.RFC3339Nano))
}

func (s *sentence) hasPassedBrake() bool {
	return s.doom.GetPassed() == s.brakePass() && (s.doom.GetSpent() || s.isObjected())
}

// approachBrake notes how far a delete that nothing holds has come, and lets it through if it is its turn.
func (s *sentence) approachBrake(wish *tracker.Intent) {
	switch {
	case wish.Command == nil:
		s.doom.Stage = pb.Doom_STAGE_PENDING
	case !s.Turn:
		s.doom.Stage, wish.Quiet = pb.Doom_STAGE_DUE, true
		wish.Unless(ledger.Say(ledger.Waiting, ledger.Queued, "the brake has yet to be asked"))
	default:
		s.doom.Passed = s.brakePass()
	}
}

// isObjected reports whether the deleter has found a harm in the command that is out. It then only goes on looking,
// and ends the command once the harm is gone, so the command counts against no limit.
func (s *sentence) isObjected() bool {
	return slices.ContainsFunc(s.before.GetCommands(), func(command *pb.Command) bool {
		return s.Cluster.Outcome(command.GetId()).GetObjection() != ""
	})
}

// account adds the doom to a case, which is nil if nothing else needs remembering. A delete counts from when it is let
// through until the brake's period after it has ended, so deletes that wait in a queue cannot pile up beyond the budget.
func (s *sentence) account(decided *pb.Case, wanted, occupies bool) *pb.Case {
	doom, commands := s.doom, decided.GetCommands()
	if s.Rule != nil && !s.isHeld() {
		doom.Rule, doom.Brake = cmp.Or(doom.GetRule(), s.Rule.Ref), brakeOf(s.Rule)
	}
	switch {
	case len(commands) > 0 && s.Cluster.Outcome(commands[0].GetId()).GetObjection() != "":
		doom.Spent, doom.SpentUntil = false, nil
	case wanted || len(commands) > 0:
		doom.Spent, doom.SpentUntil, doom.Stage = true, nil, pb.Doom_STAGE_UNSPECIFIED
	case doom.GetSpent() && doom.GetSpentUntil() == nil:
		doom.SpentUntil = timestamppb.New(s.clusterTime().Add(doom.GetBrake().GetPer().AsDuration()))
	}
	if doom.GetSpentUntil() != nil {
		s.wakeAtClusterTime(doom.GetSpentUntil().AsTime())
	}
	if !doom.GetSpent() && doom.GetCause() == "" && !s.isHeld() && !occupies {
		return decided
	}
	if decided == nil {
		decided = &pb.Case{Cluster: s.Cluster.Name, Key: s.Key.Proto(), Subject: s.before.GetSubject(), Serial: s.before.GetSerial()}
	}
	if len(decided.GetStandings()) == 0 && s.succeeded() { // The rule's counts show its recent deletes.
		decided.Standings = []*pb.Standing{{Rules: []string{ledger.RuleKey(doom.GetRule())}, Result: ledger.Done}}
	}
	doom.Weight = 1
	if kinds.KeyOf(decided.GetSubject()) == kinds.Namespace {
		doom.Weight = namespaceWeight
	}
	decided.Doom = doom
	return decided
}

func (s *sentence) succeeded() bool {
	return slices.ContainsFunc(s.before.GetStandings(), func(standing *pb.Standing) bool { return standing.GetResult() == ledger.Done }) ||
		slices.ContainsFunc(s.before.GetCommands(), func(command *pb.Command) bool {
			return s.Cluster.Outcome(command.GetId()).GetEntry().GetResult() == ledger.Done
		})
}
