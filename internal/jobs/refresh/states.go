package refresh

import (
	"fmt"
	"slices"
)

// State is how far a track has got with its cause, which is a push or a change.
type State string

// The states. The package comment draws them.
const (
	// Idle means that the track has had no cause yet.
	Idle State = "Idle"
	// Open means that the cause has led to nothing yet, and still may. Every decision assesses it anew.
	Open State = "Open"

	// Writing means that the pod template is to be written.
	Writing State = "Writing"
	// Rolling means that the template is written, and that the pods are being replaced.
	Rolling State = "Rolling"
	// Removing means that Sexton is evicting or deleting the stale pods, and leaves the template as it is.
	Removing State = "Removing"

	// Refreshed means that every pod was ready with the cause.
	Refreshed State = "Refreshed"
	// Refused means that an operator has rejected or dropped the refresh after it had started.
	Refused State = "Refused"
	// Spared means that every pod was replaced but those that must be left alone.
	Spared State = "Spared"
	// Stalled means that the replacements did not get ready in time, or that their controller has given them up. That holds
	// the push back from other workloads. A push that has been rolled back is in this state too.
	Stalled State = "Stalled"
	// Ended means that the cause is used up in any other way. The track's standing says how.
	Ended State = "Ended"
)

// States lists every state.
var States = []State{Idle, Open, Writing, Rolling, Removing, Refreshed, Refused, Spared, Stalled, Ended}

// isRunning reports whether a track in this state takes part in the workload's rollout.
func (s State) isRunning() bool { return s == Writing || s == Rolling || s == Removing }

// isSettled reports whether a track in this state neither waits to start nor runs. Refused and Spared can open again.
func (s State) isSettled() bool { return s != Idle && s != Open && !s.isRunning() }

// event is something that changes a track's state.
type event string

const (
	// triggered means that the track has a newer push or change, or that its push is to be rolled back.
	triggered event = "triggered"
	// wrote means that the template shows the rollout's write. A write that was dropped can still arrive.
	wrote event = "wrote"
	// takenBack means that the decision to start no longer holds, so that the track has to be assessed again.
	takenBack event = "takenBack"
	// approved means that an operator has taken a refusal back.
	approved event = "approved"
	// podFreed means that a spared pod may be removed now, or that all of them have gone.
	podFreed event = "podFreed"
	// startedWrite and startedRemoval mean that a rollout has begun, with a write of the template or without one.
	startedWrite   event = "startedWrite"
	startedRemoval event = "startedRemoval"
	// writeDropped means that the tracks which needed the write have left the rollout.
	writeDropped event = "writeDropped"
	// refused means that an operator has rejected the refresh, or dropped its dead letter.
	refused event = "refused"
	// spared means that the only stale pods left are those that must be left alone.
	spared event = "spared"
	// timedOut means that no further replacement got ready within the timeout, or that the controller has given up.
	timedOut event = "timedOut"
	// rolledBack means that the pods run what they ran before the push.
	rolledBack event = "rolledBack"
	// finished means that every pod is replaced and available.
	finished event = "finished"
	// ended means that nothing more can or should be done for the cause.
	ended event = "ended"
)

// edge is an arrow of the diagram.
type edge struct {
	from []State
	on   event
	to   State
}

// edges is the whole state machine. One decision can take several of them. It takes them in this order, except
// that takenBack can also come first or last.
var edges = []edge{
	{from: States, on: triggered, to: Open},
	{from: []State{Writing, Removing}, on: wrote, to: Rolling},
	{from: []State{Writing, Rolling, Removing}, on: takenBack, to: Open},
	{from: []State{Refused}, on: approved, to: Open},
	{from: []State{Spared}, on: podFreed, to: Open},

	{from: []State{Open, Writing, Rolling, Removing}, on: startedWrite, to: Writing},
	{from: []State{Open, Writing, Rolling, Removing}, on: startedRemoval, to: Removing},
	{from: []State{Writing}, on: writeDropped, to: Removing},

	{from: []State{Rolling, Removing}, on: finished, to: Refreshed},
	{from: []State{Rolling, Removing}, on: timedOut, to: Stalled},
	{from: []State{Open, Rolling}, on: rolledBack, to: Stalled},
	{from: []State{Removing}, on: spared, to: Spared},
	{from: []State{Writing, Rolling, Removing}, on: refused, to: Refused},
	{from: []State{Open, Writing, Rolling, Removing, Refreshed}, on: ended, to: Ended},
}

// transition returns the state to which an event leads. An event without an edge is a bug, so it panics, and the planner
// sets the case aside as a dead letter.
func transition(from State, on event) State {
	for _, edge := range edges {
		if edge.on == on && slices.Contains(edge.from, from) {
			return edge.to
		}
	}
	panic(fmt.Sprintf("a refresh in state %s has no event %s", from, on))
}
