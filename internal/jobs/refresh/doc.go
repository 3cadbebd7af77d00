// Package refresh decides how a pushed image, a new version, or a changed ConfigMap or Secret reaches the pods of a workload.
//
// It guarantees that a push or a change is applied to a workload at most once, and that causes which are due at the same
// time share one rollout. A track that is skipped or held before it starts stays Open. Three things end it instead: a
// refresh that this store has no record of came after its cause, the same build has been rolled back, or the cause has
// stalled in another workload.
//
// A case is about one workload. Each decision (decide.go) loads the case, calls followCauses for parts 1 and 2 and advance
// for parts 3 and 4, and stores the case again. It does no I/O.
//
// # 1. Opting in
//
// Annotations and rules say which of the workload's images are followed, whether its sources (its ConfigMaps and
// Secrets) are, and on which terms. Each image is one use, the versions that may come after it are another, and all
// sources together are one more. See optin*.go.
//
// # 2. Triggers
//
// The case has a track for each use that is opted in (tracks.go). The use's trigger gives the track its cause: the last
// push of the image, the push of the best new version, or the last change of a source. It also says which pods are stale.
// See trigger.go, push*.go, version*.go and change*.go. Every kind of cause is stored as a pb.Push.
//
// A workload that has pull secrets, or for whose namespace a team has pushed, goes by its namespace's record of a tag. So a tag is
// always read through tagOf (push_secrets.go). Failing look-ups are in push_failures.go.
//
// # 3. The rollout
//
// Each track is in one State, and only the function transition changes that (states.go):
//
//	              Idle
//	               |
//	               | triggered: a newer cause, or a rollback, leads to Open from every state
//	               v
//	+-----------> Open ---------------------------------------------------------+
//	|              | ^                                                          |
//	|              | +-----------------------------------+                      |
//	|              |                                     | takenBack            |
//	|              | startedWrite leads to Writing,      |                      |
//	|              v startedRemoval to Removing          |                      |
//	|   +------- running: the tracks in here share one rollout --------+        |
//	|   |                                                              |        |
//	|   |   Writing ------------------ wrote -------------> Rolling    |        |
//	|   |      |                                               ^       |        |
//	|   |      +--- writeDropped ---> Removing ---- wrote -----+       |        |
//	|   |                                                              |        |
//	|   +----+-----------+-----------+-----------+----------------+----+        |
//	|        | refused   | spared    | timedOut, | finished       | ended       | ended
//	|        |           |           | rolledBack|                |             |
//	|        v           v           v           v                v             |
//	|     Refused      Spared     Stalled    Refreshed -ended-> Ended <---------+
//	|        | approved  | podFreed
//	+--------+-----------+
//
// When a further track starts, startedWrite and startedRemoval also move those that are running, which is not drawn. Nor is
// rolledBack from Open, for a build that was rolled back before. Writing cannot finish or time out, and only Removing spares
// pods. A pause, a missing approval, a dead letter or a wait for a stage or for slots is no state: the track stays where it
// is, and its standing says why.
//
// An Open track starts once nothing stands in its way (assess.go). Its strategy picks a method (strategy.go, methods.go):
// a rollout, a pin or a move writes the pod template, and an eviction or a delete removes the pods. A track that starts takes
// those that are running along into a new rollout (rollout*.go). advance.go has the order in which events are looked for.
//
// Two sorts of workload differ, each in a file of its own. One that is updated in steps, as by a canary, has a controller
// with a say in when a rollout starts, waits and ends (updates.go). One that starts runs has no pods, and only its template
// is pinned (runs.go). strategy_kinds.go narrows the methods for both.
//
// # 4. Slots
//
// A rollout needs a slot under the concurrency limit of each of its rules. See slots.go.
//
// # Stages and rollbacks
//
// A rule's `after` holds a push until the workloads of another rule are ready on it (after*.go). A case remembers what each
// container ran before its last refresh (writes.go), and goes back to that after a stall (rollback*.go) or on request (undo.go).
// failed.go has what is remembered of the builds that were taken back.
//
// # Pins
//
// A pin is made at admission where that policy is in force (admission.go), and otherwise in the template. An apply can take
// the latter off. A track remembers whether to put it back (lostpins.go), and a second case does that (upkeep.go).
//
// # The stored form
//
// The stored case has no field for a state, and its form is released. So stored.go works out the states and what else is
// remembered when it loads a case, and writes them back. reasons.go interprets what workers and the shared checks say.
// No other file of this package looks at a reason to decide anything. Outside it, view.StalledPushes, policy.HeldImages and
// package answers read the stored standings too, so their reasons are part of the stored form.
//
// Workers ask the policy again about a live workload through confirm.go. notifywait.go and version_progress.go answer
// `sexton notify --wait`, wait*.go `sexton wait`, and outlook.go answers `why` and `plan`.
package refresh
