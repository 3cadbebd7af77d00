// Package policy holds what the jobs' policies share: the interface that each implements, and the restraints on every action.
//
// A policy is a pure function of the view and the time. It is level-triggered: it says which commands it wants now,
// whatever led here, so deciding again changes nothing. Nothing here does any I/O, and nothing here knows a job.
//
// Most checks return a *ledger.Verdict that says why an action must not be taken, or nil if it may. The planner calls them
// on its view, and the gate calls the same ones on live reads.
//
// What a job implements:
//
//	policy.go       Policy and Decision
//	checks.go       the further checks that a compiled rule may add
//
// Whether a rule may act at all:
//
//	readiness.go    Unready: its spec is valid, and its kinds are being followed
//	restraints.go   Surroundings.Hold: suspension, dry run and windows
//	tightening.go   the modes and windows that objects and namespaces ask for
//	pauses.go       Surroundings.Pause, and the wording of pauses
//	targets.go      the objects that it selects, and their surroundings
//
// Whether an object has to be left alone:
//
//	marks.go        an object's annotations and labels, and those of its pod template
//	protection.go   what the object and its namespace ask for
//	forever.go      how an object asks never to expire
//	parents.go      its ancestors and descendants
//	kept.go         Kept: all of those together, for a delete
//	contents.go     what a delete would take along
//	heldimage.go    what a new pod would pull
//	pods.go         when a pod is running or available
//
// What operators have said, and are told:
//
//	consent.go      tickets, approvals, refusals and objections
//	brake.go        the wording of the brake's holds, and which namespaces are held
//	identity.go     the hold on a rule whose cluster was replaced or renamed
//	oldstore.go     what no longer counts once the store was found to be old or damaged
//	lapse.go        when a ruling is removed
//	report.go       a rule's status
//	skew.go         the wording of a difference between clocks
package policy
