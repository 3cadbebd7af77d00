package planner_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
)

func TestAShortInterruptionCostsNoPlannerItsView(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	link := bustest.NewLink(t, f.options)
	f.startPlanner(link.Options, false).Await(t, bus.Ready)
	f.startPlanner(link.Options, false).Await(t, bus.Standby)
	f.awaitSettled()
	// A planner asks for the account's limits before each replay, as it prepares the streams.
	replays, err := bustest.Dial(t, f.options).SubscribeSync("$JS.API.INFO")
	f.check(err)

	link.Blip(t, 10)
	f.awaitSettled()
	delayed := link.Delay(caseSubjects)
	f.push()
	f.awaitRollout()
	deliverLate := <-delayed
	deliverLate()
	f.awaitSettled()
	f.awaitRollout()
	if count, _, err := replays.Pending(); err != nil || count > 0 {
		t.Errorf("the planners have started over %d times: %v", count, err)
	}

	f.startPlanner(f.options, false).Await(t, bus.Standby)
	if _, err := replays.NextMsg(time.Minute); err != nil {
		t.Errorf("a replay goes unnoticed by this test: %v", err)
	}
}
