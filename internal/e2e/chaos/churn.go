package chaos

import (
	"context"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const (
	namespace = "chaos"
	// otherNamespace has decoys, and a little work of its own.
	otherNamespace = "elsewhere"
	// brakeBudget is the budget of the rules called braked and divided, which get new targets each time the instances scenario runs.
	brakeBudget = 5
	// awaitingTrap stands in for a subject's actions until its trap has sprung.
	awaitingTrap = "trap"
	protect      = `annotations: {sexton.dev/protect: "true"}`
	idlePod      = "spec: {schedulerName: none, containers: [{name: app, image: app}]}"
)

// churn is the work that has been made for Sexton, and what must come of it.
type churn struct {
	// serial makes the names of objects unique.
	serial int
	// upcoming holds the indexes of the scenarios that come next.
	upcoming []int
	// apps holds all workloads, and pushed those that the scenarios of plain pushes choose from.
	apps, pushed []*app
	// asking is the app whose refreshes need an approval, under askingRule.
	asking     *app
	askingRule rig.Object
	// pool adopts orphans, and adopted holds those that it has yet to release.
	pool    rig.Object
	adopted []*subject
	// instance is the ConfigMap that holds the current id, and current holds the Secrets that are stamped with that id.
	instance rig.Object
	id       string
	current  []*subject
	// floodID holds the current id of the rule called flooding, which is "f" and the number of floods so far.
	floodID rig.Object
	floods  int
	// divided counts the targets that the rule of that name has had in otherNamespace.
	divided int
	// newest holds the ConfigMaps that the rule called surplus spares in its main series, oldest first.
	newest []*subject
	// pipelines holds the repositories whose versions are followed.
	pipelines []*pipeline
	// wipes holds the times at which the bus came back empty.
	wipes []time.Time
	// listed is set once the watcher has listed the sources of reloads. It is cleared when the bus loses its data.
	listed bool

	scripts []*script
	// pausing is the last script that paused. Only one does at a time.
	pausing         *script
	pauses          []*pause
	operatorActions []operatorAction
	// overtaken holds the ids of the pushes whose pods may come up on a later build.
	overtaken []string
	// gatewayHangs is set once a call has timed out in this round of the scripts.
	gatewayHangs bool

	// mu guards the subjects, which traps change.
	mu       sync.Mutex
	subjects []*subject
}

// subject is an object, and what Sexton must and may do to it.
type subject struct {
	rig.Object
	// actions lists the ledger's action for each write that Sexton must make. Without any it is a decoy.
	actions []string
	// gone is set if it must not exist in the end. Otherwise it must, and controller is the UID of its controller.
	gone       bool
	controller string
	// notBefore is when the last of the actions became right, and after names the objects that must go before it.
	notBefore time.Time
	after     []string
	// rule is the one that acts on it, and made a time just before it was created.
	rule string
	made time.Time
	// ban, if set, forbids deleting it for a time. answered is set if that rests on what the bus knows of operators.
	ban      *ban
	answered bool
	// optional is set if it may go or stay, and evicted if it may go only by an eviction.
	optional, evicted bool
}

// scenario makes work for Sexton, and tells the judge what must come of it.
type scenario func(*maker, choices)

// scenarios is what makeWork draws from. Each comes once before any comes again, so that a short run has them all. A change
// of this list changes what every seed does.
var scenarios = []scenario{
	(*maker).push, (*maker).push, (*maker).repeatedPush, (*maker).overtakenPush, (*maker).latePush,
	(*maker).release, (*maker).brokenRelease,
	(*maker).orphans, (*maker).inventory, (*maker).anchors, (*maker).instances, (*maker).flood, (*maker).lifetimes,
	(*maker).failedPods, (*maker).disuse, (*maker).surplus,
	(*maker).pauseAndResume, (*maker).heldDeletes, (*maker).heldRefresh, (*maker).blockedRefresh, (*maker).blockedExpiry,
}

// makeWork runs the next two scenarios, and advances the scripts.
func (r *run) makeWork(ctx context.Context) error {
	for range 2 {
		if len(r.upcoming) == 0 {
			r.upcoming = r.random.Perm(len(scenarios))
		}
		m := r.newMaker(ctx)
		scenarios[r.upcoming[0]](m, r.draw())
		r.upcoming = r.upcoming[1:]
		if m.err != nil {
			return m.err
		}
	}
	r.advance(ctx)
	return nil
}

// draw takes one scenario's choices from the seed.
func (r *run) draw() choices { return choices(r.random.IntN(1 << 16)) }
