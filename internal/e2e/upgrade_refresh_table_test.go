package e2e_test

import (
	"net/http"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
)

// This file lists the refreshes that a released program leaves in its store for TestARefreshInAnyStateGoesOnOnceAfterAnUpgrade.

// position is how far a refresh has got, by the store and by the API server's audit log.
type position struct {
	state refresh.State
	// reason is that of the track's standing.
	reason string
	// writes counts the patches, evictions and deletes that have taken effect.
	writes int
	// unfolded is set if a worker has stored the success of a command that the case still lists.
	unfolded bool
}

// refreshMethod is a way to refresh a workload.
type refreshMethod struct {
	name string
	app  rig.App
	// reload is the value of sexton.dev/reload. If it is set, the cause is the change of a ConfigMap, and not a push.
	reload string
	// patches and removals count the writes of the whole refresh.
	patches, removals int
	// commanding is the state while the first commands are out, and firstWrites is their number.
	commanding  refresh.State
	firstWrites int
	// waiting is the state while the first replacement is not ready, and earlyWrites is the number of writes until then.
	waiting     refresh.State
	earlyWrites int
}

func (m refreshMethod) writes() int { return m.patches + m.removals }

// byTemplate is for a workload whose controller replaces the pods after one patch.
func byTemplate(name string, app rig.App, reload string) refreshMethod {
	return refreshMethod{
		name: name, app: app, reload: reload, patches: 1,
		commanding: refresh.Writing, firstWrites: 1,
		waiting: refresh.Rolling, earlyWrites: 1,
	}
}

// byRemoval is for a workload of two pods, of which atOnce go without a wait.
func byRemoval(name, strategy, reload string, atOnce int) refreshMethod {
	return refreshMethod{
		name: name, app: rig.App{Refresh: strategy, Replicas: 2}, reload: reload, removals: 2,
		commanding: refresh.Removing, firstWrites: atOnce,
		waiting: refresh.Removing, earlyWrites: atOnce,
	}
}

var (
	byRollout  = byTemplate("rollout", rig.App{Refresh: "rollout"}, "")
	byEviction = byRemoval("evict", "evict", "", 1)

	refreshMethods = []refreshMethod{
		byRollout,
		byTemplate("pin", rig.App{Refresh: "pin", Policy: cached}, ""),
		byTemplate("reload", rig.App{}, "rollout"),
		byEviction,
		byRemoval("delete", "delete", "", 2),
		byRemoval("reloadevict", "", "evict", 1),
		{
			// This StatefulSet does not replace its pods by itself, so evictions follow the pin.
			name: "ondelete", app: rig.App{Kind: "StatefulSet", OnDelete: true, Replicas: 2, Refresh: "pin", Policy: cached},
			patches: 1, removals: 2,
			commanding: refresh.Writing, firstWrites: 1,
			waiting: refresh.Rolling, earlyWrites: 2,
		},
	}
)

// refreshRow is one workload, with the obstacle that brings its refresh to rest. A name has no dash, so that appOf finds
// it in the names of pods.
type refreshRow struct {
	name   string
	method refreshMethod
	// rests is where the released program leaves the refresh.
	rests position

	// rule is the spec of a RefreshRule that is named after the row. It selects the row's workload, and that of behind.
	rule string
	// behind names a row whose refresh has to take the rule's only slot first.
	behind string
	// unready keeps the workload's new pods from getting ready until the new program has taken over.
	unready bool
	// refusal is the HTTP status with which the released workers' writes to the workload or its pods are answered.
	refusal int
	// losesReply has each such write take effect all the same, and keeps the workers from reading that it has.
	losesReply bool

	// before runs before the push, after runs once the push has been made, and release runs after the upgrade.
	before, after, release rowHook
	// endsWith is the result and reason of a refresh that is over without success. It is empty for one that has to succeed.
	endsWith string
}

// rowHook is something that a row needs done at one point of the test. It may be nil.
type rowHook func(*refreshUpgrade, *refreshRow)

func (hook rowHook) run(u *refreshUpgrade, row *refreshRow) {
	if hook != nil {
		hook(u, row)
	}
}

// refreshRows returns each method at each step of a refresh, and one workload for each other way in which a refresh rests.
func refreshRows() (rows []*refreshRow) {
	for _, method := range refreshMethods {
		rows = append(rows, stepsOf(method)...)
	}
	return append(rows, otherRefreshRows()...)
}

func stepsOf(method refreshMethod) []*refreshRow {
	const outage = http.StatusServiceUnavailable
	return []*refreshRow{
		{
			name: method.name + "queued", method: method, refusal: outage,
			rests: position{state: method.commanding, reason: "ClusterUnavailable"},
		},
		{
			name: method.name + "unconfirmed", method: method, refusal: outage, losesReply: true,
			rests: position{state: method.commanding, reason: "ClusterUnavailable", writes: method.firstWrites},
		},
		{
			// The outage ends for this one once the planner has stopped.
			name: method.name + "unfolded", method: method, refusal: outage,
			rests: position{state: method.commanding, reason: "ClusterUnavailable", writes: method.firstWrites, unfolded: true},
		},
		{
			name: method.name + "unready", method: method, unready: true,
			rests: position{state: method.waiting, reason: "AwaitingReady", writes: method.earlyWrites},
		},
		{
			name: method.name + "finished", method: method,
			rests: position{state: refresh.Refreshed, reason: "Refreshed", writes: method.writes()},
		},
	}
}

func otherRefreshRows() []*refreshRow {
	return []*refreshRow{
		{
			name: "idle", method: byRollout,
			rests:   position{state: refresh.Idle},
			release: func(u *refreshUpgrade, row *refreshRow) { u.trigger(row) },
		},
		{
			name: "unapproved", method: byRollout, rule: "mode: Approve",
			rests:   position{state: refresh.Open, reason: "AwaitingApproval"},
			release: func(u *refreshUpgrade, row *refreshRow) { u.cli(0, "Approved 1 action", "approve", "--rule", row.name) },
		},
		{
			name: "paused", method: byRollout, rule: "mode: Enforce",
			before:  func(u *refreshUpgrade, row *refreshRow) { u.cli(0, "Paused", "pause", "--rule", row.name) },
			rests:   position{state: refresh.Open, reason: "Paused"},
			release: func(u *refreshUpgrade, row *refreshRow) { u.cli(0, "Resumed", "resume", "--rule", row.name) },
		},
		{
			name: "second", method: byRollout, rule: "maxConcurrent: 1", behind: "rolloutunready",
			rests: position{state: refresh.Open, reason: "ConcurrencyLimit"},
		},
		{
			name: "dead", method: byRollout, refusal: http.StatusForbidden,
			rests:   position{state: refresh.Writing, reason: "Forbidden"},
			release: func(u *refreshUpgrade, row *refreshRow) { u.cli(0, "afresh", "dead", "retry", u.letterFor(row.name)) },
		},
		{
			name: "dropped", method: byRollout, refusal: http.StatusForbidden,
			after: func(u *refreshUpgrade, row *refreshRow) { u.cli(0, "", "dead", "drop", u.letterFor(row.name)) },
			rests: position{state: refresh.Refused, reason: "Dropped"},
			release: func(u *refreshUpgrade, row *refreshRow) {
				u.cli(0, "Approved 1 action", "approve", u.idIn(u.entries("log", "--limit", "0"), row.name, "Dropped"))
			},
		},
		{
			name: "blocked", method: byEviction,
			before:  func(u *refreshUpgrade, row *refreshRow) { u.budget(u.apps[row.name]) },
			rests:   position{state: refresh.Removing, reason: "DisruptionBudget"},
			release: func(u *refreshUpgrade, row *refreshRow) { u.kubectl("", "delete", "pdb", row.name) },
		},
		{
			name: "spared", method: byEviction,
			before:  func(u *refreshUpgrade, row *refreshRow) { u.annotateFirstPod(row, "sexton.dev/protect=true") },
			rests:   position{state: refresh.Spared, reason: "Protected", writes: 1},
			release: func(u *refreshUpgrade, row *refreshRow) { u.annotateFirstPod(row, "sexton.dev/protect-") },
		},
		{
			name: "stalled", method: byRollout, rule: "timeout: 1s", unready: true,
			rests:    position{state: refresh.Stalled, reason: "Stalled", writes: 1},
			endsWith: "failed Stalled",
		},
		{
			// A restart leaves this workload on the image that the node has cached.
			name: "stale", method: byTemplate("rollout", rig.App{Refresh: "rollout", Policy: cached}, ""),
			rests:    position{state: refresh.Ended, reason: "StillStale", writes: 1},
			endsWith: "failed StillStale",
		},
	}
}

func (u *refreshUpgrade) annotateFirstPod(row *refreshRow, annotation string) {
	u.Helper()
	u.kubectl("", "annotate", "pod", u.stalePods[row.name][0].Name, annotation)
}
