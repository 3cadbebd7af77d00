package deletion

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A grace counts only the time for which its cause was seen. The cluster's observed time leaves out when no planner or
// watcher ran, and a doom's hidden_since leaves out when just this cause could not be seen. A grace that is over stands
// still too: downtime is not counted then, and would pass for seen time if the rule were given a longer grace.

// grace starts or carries on the grace, and says why it is not over, or returns nil.
func (s *sentence) grace(assessment *Assessment) *ledger.Verdict {
	observed, cause := s.Cluster.ObservedTime(s.now), causeOf(assessment)
	stopped := cmp.Or(s.doom.GetHiddenSince(), timestamppb.New(observed))
	seen := stopped.AsTime().Sub(s.doom.GetSince().AsTime())
	held := policy.LastHold(s.Cluster.View.Controls).GetTime()
	mayBeBroken := held != nil && !proto.Equal(held, s.doom.GetLastHold())
	if s.isRefuted() || mayBeBroken || cause != s.doom.GetCause() || seen < 0 { // The last is a clock that was set back.
		s.doom.Cause, s.doom.Since, s.doom.LastHold = cause, timestamppb.New(observed), held
		stopped, seen = timestamppb.New(observed), 0
	}
	left := s.Rule.Grace - seen
	if assessment.Requested {
		left = 0
	}
	s.doom.InGrace, s.doom.HiddenSince = left > 0, stopped
	if s.doom.GetInGrace() {
		s.doom.Since, s.doom.HiddenSince = timestamppb.New(observed.Add(-seen)), nil
	}
	if assessment.Forecast != nil {
		left = max(left, assessment.Forecast.Due.Sub(s.slowerClock()))
	}
	if left <= 0 {
		return nil
	}
	end := s.now.Add(left)
	s.timer.Wake(end)
	return ledger.Say(ledger.Waiting, ledger.Grace, "its grace lasts until %s", end.UTC().Format(time.RFC3339))
}

func causeOf(assessment *Assessment) string { return ledger.ID(assessment.Basis, assessment.Epoch) }

// isRefuted reports whether a worker has skipped the delete, since a live read did not bear the cause out.
func (s *sentence) isRefuted() bool {
	return slices.ContainsFunc(s.before.GetCommands(), func(command *pb.Command) bool {
		return s.Cluster.Outcome(command.GetId()).GetEntry().GetResult() == ledger.Skipped
	})
}

// isSameGrace reports whether the grace is the one that the stored case had, although an outage may have moved its end.
func (s *sentence) isSameGrace() bool {
	before := s.before.GetDoom()
	return before.GetCause() == s.doom.GetCause() && proto.Equal(before.GetRule(), s.doom.GetRule()) && !s.isRefuted() &&
		proto.Equal(before.GetLastHold(), s.doom.GetLastHold())
}

// stopGrace has a grace that is running stand still until its cause is seen again.
func (s *sentence) stopGrace() {
	// A case from before in_grace was stored shows its grace only in its standing.
	waited := slices.ContainsFunc(s.before.GetStandings(), func(standing *pb.Standing) bool { return standing.GetReason() == ledger.Grace })
	if s.doom.GetHiddenSince() == nil && (s.doom.GetInGrace() || waited) {
		s.doom.HiddenSince, s.doom.InGrace = timestamppb.New(s.Cluster.ObservedTime(s.now)), false
	}
}

func (s *sentence) endGrace() {
	s.doom.Cause, s.doom.Since, s.doom.HiddenSince, s.doom.LastHold, s.doom.InGrace = "", nil, nil, nil, false
}

// unchanged leaves a case as it is while the view is incomplete, apart from stopping its grace.
func (s *sentence) unchanged() policy.Decision {
	s.stopGrace()
	if proto.Equal(s.doom.GetHiddenSince(), s.before.GetDoom().GetHiddenSince()) {
		return policy.Decision{Case: s.before}
	}
	stopped := proto.CloneOf(s.before)
	stopped.Doom = s.doom
	return policy.Decision{Case: stopped}
}
