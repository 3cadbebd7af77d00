package planner_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func (f *fixture) holds() []*pb.Pause {
	f.Helper()
	controls, _ := bustest.Get(f.T, f.watcher, &pb.Controls{})
	return pauses.Holds(controls.GetPauses())
}

func TestALostRecordIsHeldForOnceWhicheverPlannerLeads(t *testing.T) {
	f := newFixture(t)
	bustest.Put(t, f.watcher, &pb.Tag{Image: "example.com/a:1"}, &pb.Tag{Image: "example.com/b:1"})
	first := f.startPlanner(f.options, false)
	first.Await(t, bus.Ready)
	bustest.Eventually(t, func() error {
		if taken, err := f.watcher.Checkpoint(t.Context()); err != nil || taken == nil {
			return errors.Join(errors.New("there is no checkpoint"), err)
		}
		return nil
	})

	js, err := jetstream.New(bustest.Dial(t, f.options))
	f.check(err)
	state, err := js.Stream(t.Context(), "SEXTON_STATE")
	f.check(err)
	_, sequence := bustest.Get(t, f.watcher, &pb.Tag{Image: "example.com/a:1"})
	f.check(state.DeleteMsg(t.Context(), sequence))

	// Both read the damaged state while they stand by.
	standbys := []*bustest.Service{f.startPlanner(f.options, false), f.startPlanner(f.options, false)}
	for _, standby := range standbys {
		standby.Await(t, bus.Standby)
	}
	first.Stop()
	bustest.Eventually(t, func() error {
		if standbys[1].State.Get() == bus.Ready {
			standbys[0], standbys[1] = standbys[1], standbys[0]
		}
		if standbys[0].State.Get() != bus.Ready {
			return errors.New("no standby has taken over")
		}
		return nil
	})
	holds := f.holds()
	if len(holds) != 1 || holds[0].GetReason() != ledger.StoreDamaged || !strings.Contains(holds[0].GetNote(), "pushes (at least 1 of 2)") {
		t.Fatalf("the holds are %v", holds)
	}

	bustest.Put(t, f.watcher, pauses.Lift(nil, holds))
	standbys[0].Stop()
	standbys[1].Await(t, bus.Ready)
	standbys[1].Stop()
	f.startPlanner(f.options, false).Await(t, bus.Ready)
	if holds := f.holds(); len(holds) > 0 {
		t.Errorf("the same damage is held for again: %v", holds)
	}
}
