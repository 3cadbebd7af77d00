package policy

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A grace counts only the time for which its cause was seen. The cluster's observed time leaves out when no planner or
// watcher ran, and a doom's hidden_since leaves out when just this cause could not be seen.

// grace starts or carries on the grace, and says why it is not over, or returns nil.
func (s *sentence) grace(finding *Finding) *ledger.Verdict {
	observed, since := s.Cluster.ObservedTime(s.now), s.doom.GetSince().AsTime()
	if hidden := s.doom.GetHiddenSince(); hidden != nil {
		since = since.Add(max(0, observed.Sub(hidden.AsTime())))
	}
	// A worker's skip means that a live read did not bear the cause out.
	refuted := slices.ContainsFunc(s.before.GetCommands(), func(command *pb.Command) bool {
		return s.Cluster.Outcome(command.GetId()).GetEntry().GetResult() == ledger.Skipped
	})
	cause := ledger.ID(finding.Basis, finding.Epoch)
	if refuted || cause != s.doom.GetCause() || since.After(observed) { // The last is a clock that was set back.
		since = observed
	}
	left := s.Rule.Grace - observed.Sub(since)
	if finding.Requested {
		left = 0
	}
	s.doom.Cause, s.doom.Since, s.doom.HiddenSince, s.doom.InGrace = cause, timestamppb.New(since), nil, left > 0
	if finding.Forecast != nil {
		left = max(left, finding.Forecast.Due.Sub(s.slowerClock()))
	}
	if left <= 0 {
		return nil
	}
	end := s.now.Add(left)
	s.timer.Wake(end)
	return ledger.Say(ledger.Waiting, ledger.Grace, "its grace lasts until %s", end.UTC().Format(time.RFC3339))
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
	s.doom.Cause, s.doom.Since, s.doom.HiddenSince, s.doom.InGrace = "", nil, nil, false
}

// unchanged leaves a case as it is while the view is incomplete, apart from stopping its grace.
func (s *sentence) unchanged() Plan {
	s.stopGrace()
	if proto.Equal(s.doom.GetHiddenSince(), s.before.GetDoom().GetHiddenSince()) {
		return Plan{Case: s.before}
	}
	stopped := proto.CloneOf(s.before)
	stopped.Doom = s.doom
	return Plan{Case: stopped}
}
