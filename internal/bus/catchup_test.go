package bus_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A real replica lags too seldom for a test. Here a server of its own plays the replica, and the test gives it the writes.
func TestAReaderOnAReplicaThatLagsWaitsForTheLeadersLastWrite(t *testing.T) {
	t.Parallel()
	facts := bustest.Facts("pod", 2)
	cluster := startCluster(t)
	leader := bustest.Connect(t, cluster, services.Planner)
	bustest.Prepare(t, leader)
	must(t, leader.PutAll(t.Context(), facts))
	leadersState, err := bustest.JetStream(t, cluster).Stream(t.Context(), "SEXTON_STATE")
	must(t, err)

	catchUp := func(t *testing.T, afterFirst func(replica *bus.Bus)) (read int, err error) {
		replica := bustest.Connect(t, bustest.Start(t), services.Planner)
		bustest.Prepare(t, replica)
		must(t, replica.Put(t.Context(), facts[0]))
		reader, err := replica.ReadState(t.Context(), bus.Objects("fenced"))
		must(t, err)
		defer reader.Close()
		reader.FollowLeader(leadersState)
		err = reader.CatchUp(t.Context(), func(bus.Message) error {
			if read == 0 {
				afterFirst(replica)
			}
			read++
			return nil
		})
		return read, err
	}
	t.Run("that comes late", func(t *testing.T) {
		read, err := catchUp(t, func(replica *bus.Bus) { must(t, replica.Put(t.Context(), facts[1])) })
		if read != 2 || err != nil {
			t.Errorf("it read %d facts: %v", read, err)
		}
	})
	t.Run("that never comes", func(t *testing.T) {
		if _, err := catchUp(t, func(*bus.Bus) {}); err == nil || !strings.Contains(err.Error(), "far behind") {
			t.Errorf("it ended with %v", err)
		}
	})
}

func TestAListHasOnlyTheLastVersionOfWhatChangesMeanwhile(t *testing.T) {
	t.Parallel()
	b := bustest.Connect(t, bustest.Start(t), services.Planner)
	bustest.Prepare(t, b)
	facts := bustest.Facts("pod", 3*jetstream.DefaultMaxMessages) // That is more than a reader asks for at once.
	must(t, b.PutAll(t.Context(), facts))
	removed, changed := facts[0].Data.(*pb.Object), facts[1].Data.(*pb.Object)
	changed.ResourceVersion = "2"

	listed, err := bus.List(t.Context(), b, bus.Objects("fenced"), func(fact *pb.Object) bool {
		if fact.GetRef().GetUid() == removed.GetRef().GetUid() {
			bustest.Put(t, b, &pb.Removed{Cluster: "fenced", Record: &pb.Removed_Object{Object: removed.GetRef()}}, changed)
		}
		return slices.Contains([]string{"pod0", "pod1", "pod2"}, fact.GetRef().GetUid())
	})
	must(t, err)
	var versions []string
	for _, fact := range listed {
		versions = append(versions, fact.GetRef().GetUid()+"@"+fact.GetResourceVersion())
	}
	if !slices.Equal(versions, []string{"pod2@", "pod1@2"}) {
		t.Errorf("the list has %q", versions)
	}
}
