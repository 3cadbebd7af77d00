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

func (s *stage) holds() []*pb.Pause {
	s.Helper()
	controls, _ := bustest.Get(s.T, s.watcher, &pb.Controls{})
	return pauses.Holds(controls.GetPauses())
}

func TestALostRecordIsHeldForOnceWhicheverPlannerLeads(t *testing.T) {
	s := newStage(t)
	bustest.Put(t, s.watcher, &pb.Tag{Image: "example.com/a:1"}, &pb.Tag{Image: "example.com/b:1"})
	first := s.startPlanner(s.options, false)
	first.Await(t, bus.Ready)
	bustest.Eventually(t, func() error {
		if taken, err := s.watcher.Checkpoint(t.Context()); err != nil || taken == nil {
			return errors.Join(errors.New("there is no checkpoint"), err)
		}
		return nil
	})

	js, err := jetstream.New(bustest.Dial(t, s.options))
	s.check(err)
	state, err := js.Stream(t.Context(), "SEXTON_STATE")
	s.check(err)
	_, sequence := bustest.Get(t, s.watcher, &pb.Tag{Image: "example.com/a:1"})
	s.check(state.DeleteMsg(t.Context(), sequence))

	// Both read the damaged state while they stand by.
	standbys := []*bustest.Service{s.startPlanner(s.options, false), s.startPlanner(s.options, false)}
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
	holds := s.holds()
	if len(holds) != 1 || holds[0].GetReason() != ledger.StoreDamaged || !strings.Contains(holds[0].GetNote(), "pushes (at least 1 of 2)") {
		t.Fatalf("the holds are %v", holds)
	}

	bustest.Put(t, s.watcher, pauses.Lift(nil, holds))
	standbys[0].Stop()
	standbys[1].Await(t, bus.Ready)
	standbys[1].Stop()
	s.startPlanner(s.options, false).Await(t, bus.Ready)
	if holds := s.holds(); len(holds) > 0 {
		t.Errorf("the same damage is held for again: %v", holds)
	}
}
