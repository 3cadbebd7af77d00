package bus_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keeper reads the outcomes and the ledger of the cluster "kept" with kept readers.
type keeper struct {
	*testing.T
	bus *bus.Bus
	js  jetstream.JetStream
}

func newKeeper(t *testing.T, options bus.Options) keeper {
	t.Helper()
	k := keeper{T: t, bus: bustest.Connect(t, options, services.Gateway), js: bustest.JetStream(t, options)}
	k.bus.KeepReaders()
	bustest.Prepare(t, k.bus)
	return k
}

func keptOutcome(id string, delivery uint64) *pb.Outcome {
	return &pb.Outcome{Cluster: "kept", Id: id, Delivery: delivery}
}

// expectOutcomes takes each id with its delivery. It reads three times: a reader is opened, kept, and used again.
func (k keeper) expectOutcomes(want ...string) {
	k.Helper()
	for range 3 {
		var got []string
		must(k.T, bus.Scan(k.Context(), k.bus, bus.Outcomes("kept"), func(outcome *pb.Outcome) {
			got = append(got, fmt.Sprint(outcome.GetId(), outcome.GetDelivery()))
			outcome.Id = "changed by its reader"
		}))
		if !slices.Equal(got, want) {
			k.Fatalf("the scan has %q, want %q", got, want)
		}
	}
}

// expectNewest takes the ids of a page of two entries.
func (k keeper) expectNewest(want ...string) {
	k.Helper()
	for range 3 {
		found, err := k.bus.NewestEntries(k.Context(), bus.LedgerFilter{Cluster: "kept"}, bus.Page{Size: 2})
		must(k.T, err)
		var got []string
		for _, event := range found.Events {
			got = append(got, event.Data.(*pb.Entry).GetId())
		}
		if !slices.Equal(got, want) {
			k.Fatalf("the page has %q, want %q", got, want)
		}
	}
}

func (k keeper) stream(name string) jetstream.Stream {
	k.Helper()
	stream, err := k.js.Stream(k.Context(), name)
	must(k.T, err)
	return stream
}

// countConsumers returns a function that says how many consumers have been asked for since.
func (k keeper) countConsumers() func() int {
	k.Helper()
	requests, err := k.js.Conn().SubscribeSync("$JS.API.CONSUMER.CREATE.>")
	must(k.T, err)
	must(k.T, k.js.Conn().Flush())
	return func() int {
		must(k.T, k.js.Conn().Flush())
		count, _, err := requests.Pending()
		must(k.T, err)
		return count
	}
}

func testKeptReadAfterWrite(t *testing.T, options bus.Options) {
	k, writer := newKeeper(t, options), bustest.Connect(t, options, services.Deleter)
	k.expectOutcomes()
	for round := range uint64(10) {
		bustest.Put(t, writer, keptOutcome("a", round), keptOutcome("b", round))
		k.expectOutcomes(fmt.Sprint("a", round), fmt.Sprint("b", round))
		bustest.Put(t, writer, &pb.Removed{Cluster: "kept", Record: &pb.Removed_OutcomeId{OutcomeId: "b"}})
		k.expectOutcomes(fmt.Sprint("a", round))
	}
}

func TestRepeatedReadsShareTheirConsumers(t *testing.T) {
	t.Parallel()
	k := newKeeper(t, bustest.Start(t))
	made, all := k.countConsumers(), entries("kept", 10)
	must(t, k.bus.PutAll(t.Context(), all[:1]))
	k.expectOutcomes()
	k.expectNewest("kept0")
	before := made()
	for i := 1; i < len(all); i++ {
		bustest.Put(t, k.bus, all[i].Data, keptOutcome("a", uint64(i)))
		k.expectOutcomes(fmt.Sprint("a", i))
		k.expectNewest(fmt.Sprint("kept", i), fmt.Sprint("kept", i-1))
	}
	// A page that overtakes the news of its last entry needs a consumer, which is rare.
	if after := made(); before == 0 || after-before > 2 {
		t.Errorf("the first reads made %d consumers, and the repeated ones %d", before, after-before)
	}
}

func TestARepeatedReadLacksWhatHasExpired(t *testing.T) {
	t.Parallel()
	k := newKeeper(t, bustest.Start(t))
	must(t, k.bus.PutAll(t.Context(), entries("kept", 3)))
	k.expectNewest("kept2", "kept1")
	must(t, k.stream("SEXTON_LEDGER").Purge(t.Context(), jetstream.WithPurgeKeep(1))) // The retention takes the oldest too.
	k.expectNewest("kept2")

	bustest.Put(t, k.bus, keptOutcome("a", 1), keptOutcome("b", 1))
	k.expectOutcomes("a1", "b1")
	bustest.Put(t, k.bus, &pb.Removed{Cluster: "kept", Record: &pb.Removed_OutcomeId{OutcomeId: "b"}})
	k.expectOutcomes("a1")
	state := k.stream("SEXTON_STATE")
	must(t, state.DeleteMsg(t.Context(), state.CachedInfo().State.LastSeq)) // The removal expires.
	k.expectOutcomes("a1")
}

// A caller that follows the ledger goes on from a page's End, and so would never get an entry that the page lacks.
func TestARepeatedPageReachesItsEndWhileEntriesCome(t *testing.T) {
	t.Parallel()
	options := bustest.Start(t)
	k, writer := newKeeper(t, options), bustest.Connect(t, options, services.Deleter)
	all := entries("kept", 2000)
	bustest.Put(t, writer, all[0].Data)
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		for batch := range slices.Chunk(all[1:], 5) {
			if err := writer.PutAll(t.Context(), batch); err != nil {
				t.Error(err)
			}
		}
	})
	for end := uint64(0); end < uint64(len(all)) && !t.Failed(); {
		found, err := k.bus.NewestEntries(t.Context(), bus.LedgerFilter{Cluster: "kept"}, bus.Page{Size: 1})
		must(t, err)
		if end = found.End; found.Events[0].Sequence != end {
			t.Errorf("the page has entry %d, and ends at %d", found.Events[0].Sequence, end)
		}
	}
}

func TestARepeatedReadStartsOverInAStreamThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	k := newKeeper(t, bustest.Start(t))
	bustest.Put(t, k.bus, keptOutcome("old", 1), keptOutcome("old", 2), &pb.Entry{Cluster: "kept", Id: "old"})
	k.expectOutcomes("old2")
	k.expectNewest("old")
	must(t, k.js.DeleteStream(t.Context(), "SEXTON_STATE"))
	must(t, k.js.DeleteStream(t.Context(), "SEXTON_LEDGER"))
	bustest.Prepare(t, k.bus)
	bustest.Put(t, k.bus, keptOutcome("new", 1), &pb.Entry{Cluster: "kept", Id: "new"})
	k.expectOutcomes("new1")
	k.expectNewest("new")
}

func TestAReadThatIsTooLargeToKeepIsWholeAndLeavesNoConsumer(t *testing.T) {
	t.Parallel()
	k := newKeeper(t, bustest.Start(t))
	for uid := range 6 {
		bustest.Put(t, k.bus, bustest.BulkyFact(uid))
		if facts := bustest.Records[*pb.Object](t, k.bus, bus.Objects("c")); len(facts) != uid+1 {
			t.Errorf("the list has %d of %d facts", len(facts), uid+1)
		}
	}
	bustest.Eventually(t, func() error {
		for info := range k.stream("SEXTON_STATE").ListConsumers(t.Context()).Info() {
			if slices.Contains(append(info.Config.FilterSubjects, info.Config.FilterSubject), string(bus.Objects("c"))) {
				return fmt.Errorf("consumer %s is left", info.Name)
			}
		}
		return nil
	})
}

func TestFollowedHeartbeatsComeAndGoAsStoredOnesDo(t *testing.T) {
	t.Parallel()
	options := bustest.Start(t)
	k := newKeeper(t, options)
	run := func(service string) *bustest.Service {
		return bustest.Run(t, bustest.Connect(t, options, service), "c", func(context.Context, *bus.State) {})
	}
	made := k.countConsumers()
	// await waits for a listing of just these instances, which has to come from the heartbeats that are followed.
	await := func(want ...string) {
		t.Helper()
		bustest.Eventually(t, func() error {
			before := made()
			instances, err := k.bus.RecentInstances(t.Context())
			must(t, err)
			var got []string
			for _, instance := range instances {
				got = append(got, instance.GetService()+" "+instance.GetState())
			}
			slices.Sort(got)
			if !slices.Equal(got, want) || made() != before {
				return fmt.Errorf("the instances are %q, want %q without a new consumer", got, want)
			}
			return nil
		})
	}
	gateway, deleter := run(services.Gateway), run(services.Deleter)
	await("deleter starting", "gateway starting")

	// This one is killed after a single heartbeat, so it ages out.
	beat, err := proto.Marshal(&pb.Instance{Cluster: "c", Service: services.Adopter, Id: "killed", State: bus.Ready})
	must(t, err)
	_, err = k.js.Publish(t.Context(), "$KV.SEXTON_PRESENCE.instance.c.adopter.killed", beat)
	must(t, err)
	gateway.State.Set(bus.Ready)
	deleter.Stop()
	await("adopter ready", "gateway ready")
	await("gateway ready")
}
