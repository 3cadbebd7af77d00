package planner_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
)

func TestAShortInterruptionCostsNoPlannerItsView(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	link := bustest.NewLink(t, s.options)
	s.startPlanner(link.Options, false).Await(t, bus.Ready)
	s.startPlanner(link.Options, false).Await(t, bus.Standby)
	s.awaitSettled()
	// A planner prepares the streams before each replay.
	replays, err := bustest.Dial(t, s.options).SubscribeSync("$JS.API.STREAM.UPDATE.SEXTON_STATE")
	s.check(err)

	link.Blip(t, 10)
	s.awaitSettled()
	delayed := link.Delay(caseSubjects)
	s.push()
	s.awaitRollout()
	(<-delayed)()
	s.awaitSettled()
	s.awaitRollout()
	if count, _, err := replays.Pending(); err != nil || count > 0 {
		t.Errorf("the planners have started over %d times: %v", count, err)
	}
}
