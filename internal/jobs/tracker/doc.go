// Package tracker turns what a job wants for one object into that object's stored case.
//
// A job states an [Intent] afresh at every decision: a command, or a verdict on why there is none. The job need not
// remember what it has issued. [CommandTracker.Decide] compares the intent with the stored case and with the worker's
// outcome, and issues, keeps or withdraws the case's one command:
//
//	no command ──── the intent has one, and operators allow it ───► queued
//	 ▲  ▲  ▲                                                        │ │ │
//	 │  │  └─────── withdrawn: the intent no longer has it ─────────┘ │ │
//	 │  └────────── done or skipped: a repeat has to wait ────────────┘ │ failed
//	 │                                                                  ▼
//	 └───────────── retried, dropped or no longer called for ──── dead letter
//
// It guarantees that:
//   - A case has at most one command, and keeps it under the same id for as long as the intent asks for the same.
//   - No command is issued that an operator has rejected or dropped, or that needs an approval and has none.
//   - A dead letter is not tried again until an operator says so. A pause or a rule that is not ready does not clear it.
//     The exception is a command that Persists, which workers keep trying.
//   - The same command is repeated ever more slowly, whether its effect never shows or something keeps undoing it.
//   - A change of the verdict goes into the ledger once. A planner that replays the state arrives at the same ids.
//
// It does not check protections, pauses or windows. The job has that done by [Intent.Unless] and [Intent.Within].
//
// [Reach] is the other half of a job's policy. It says which cases have to be decided again when a record arrives.
package tracker
