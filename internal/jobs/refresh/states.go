package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// State is how far a track has got with its push or change.
type State string

// The states.
const (
	Idle      State = "Idle"
	Open      State = "Open"
	Writing   State = "Writing"
	Rolling   State = "Rolling"
	Removing  State = "Removing"
	Refreshed State = "Refreshed"
	Refused   State = "Refused"
	Spared    State = "Spared"
	Stalled   State = "Stalled"
	Ended     State = "Ended"
)

// States lists every state.
var States = []State{Idle, Open, Writing, Rolling, Removing, Refreshed, Refused, Spared, Stalled, Ended}

// StateOf returns the state of one of a stored case's tracks.
func StateOf(decided *pb.Case, track int) State {
	memory := decided.GetRefresh()
	stored, reason := memory.GetTracks()[track], ""
	if standings := decided.GetStandings(); track < len(standings) {
		reason = standings[track].GetReason()
	}
	needsWrite := func(t *pb.Track) bool { return t.GetPhase() == running && writesTemplate(t.GetAction()) }
	switch phase := stored.GetPhase(); {
	case stored.GetPush() == nil:
		return Idle
	case phase == open:
		return Open
	case phase == running && memory.GetAttempt().GetWrittenGeneration() > 0:
		return Rolling
	case phase == running && slices.ContainsFunc(memory.GetTracks(), needsWrite):
		return Writing
	case phase == running:
		return Removing
	case len(stored.GetSparedPods()) > 0:
		return Spared
	case policy.IsRefusal(reason):
		return Refused
	case reason == ledger.Refreshed:
		return Refreshed
	case reason == ledger.Stalled:
		return Stalled
	default:
		return Ended
	}
}
