package bus_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const flood = 2 * bus.MinBatch

// expectStored demands that a stream has one message on each of so many subjects.
func expectStored(t *testing.T, options bus.Options, name, subjects string, want int) {
	t.Helper()
	stream, err := bustest.JetStream(t, options).Stream(t.Context(), name)
	must(t, err)
	info, err := stream.Info(t.Context(), jetstream.WithSubjectFilter(subjects))
	must(t, err)
	if counts := slices.Collect(maps.Values(info.State.Subjects)); !slices.Equal(counts, slices.Repeat([]uint64{1}, want)) {
		t.Errorf("%s has %v, want one message on each of %d subjects", name, info.State.Subjects, want)
	}
}

// entries returns n ledger entries, each about a target of its own.
func entries(cluster string, n int) (events []bus.Event) {
	for i := range n {
		id := fmt.Sprint(cluster, i)
		events = append(events, bus.Event{Data: &pb.Entry{Id: id, Cluster: cluster, Target: &pb.Ref{Kind: "Pod", Name: id}}})
	}
	return events
}

func testFloodsWithDuplicates(t *testing.T, options bus.Options) {
	b := bustest.Connect(t, options, "planner")
	for cluster, callsFor := range map[string]func([]bus.Event) [][]bus.Event{
		"none-twice":   func(all []bus.Event) [][]bus.Event { return [][]bus.Event{all} },
		"first-twice":  func(all []bus.Event) [][]bus.Event { return [][]bus.Event{all[:1], all} },
		"middle-twice": func(all []bus.Event) [][]bus.Event { return [][]bus.Event{all[7:8], all} },
		"last-twice":   func(all []bus.Event) [][]bus.Event { return [][]bus.Event{all[flood-1:], all} },
		"all-twice":    func(all []bus.Event) [][]bus.Event { return [][]bus.Event{all, all} },
		"twice-in-one": func(all []bus.Event) [][]bus.Event { return [][]bus.Event{slices.Concat(all[7:8], all)} },
	} {
		for _, events := range slices.Concat(callsFor(bustest.Evictions(cluster, "c", flood)), callsFor(entries(cluster, flood))) {
			must(t, bus.RetryInterrupted(t.Context(), func() error { return b.PutAll(t.Context(), events) }))
		}
		expectStored(t, options, "SEXTON_COMMANDS", "sexton.command."+cluster+".>", flood)
		expectStored(t, options, "SEXTON_LEDGER", "sexton.ledger."+cluster+".>", flood)
	}
	if problem := b.Problem(); problem != "" {
		t.Errorf("the bus reports %q", problem)
	}
}

func testStreamWithoutBatches(t *testing.T, options bus.Options) {
	js := bustest.JetStream(t, options)
	config := bustest.StreamInfo(t, js, "SEXTON_COMMANDS").Config
	allowBatches := func(allow bool) {
		config.AllowAtomicPublish = allow
		_, err := js.UpdateStream(t.Context(), config)
		must(t, err)
	}
	allowBatches(false)
	defer allowBatches(true)
	b := bustest.Connect(t, options, "planner")
	must(t, b.PutAll(t.Context(), bustest.Evictions("unbatched", "c", flood)))
	expectStored(t, options, "SEXTON_COMMANDS", "sexton.command.unbatched.>", flood)
	if problem := b.Problem(); problem != "" {
		t.Errorf("the bus reports %q", problem)
	}
}

func testSwap(t *testing.T, options bus.Options) {
	b := bustest.Connect(t, options, "deleter")
	// swapsTo returns swaps of three outcomes as they are now.
	swapsTo := func(delivery uint64) (swaps []bus.Swap) {
		for _, id := range []string{"a", "b", "c"} {
			outcome := &pb.Outcome{Cluster: "swapped", Id: id, Delivery: delivery}
			_, revision := bustest.Get(t, b, outcome)
			swaps = append(swaps, bus.Swap{Event: bus.Event{Data: outcome}, Revision: revision})
		}
		return swaps
	}
	expectAll := func(delivery uint64) {
		t.Helper()
		stored := bustest.Records[*pb.Outcome](t, b, bus.Outcomes("swapped"))
		if len(stored) != 3 || slices.ContainsFunc(stored, func(outcome *pb.Outcome) bool { return outcome.GetDelivery() != delivery }) {
			t.Errorf("the state has %v, want three of delivery %d", stored, delivery)
		}
	}
	must(t, b.SwapAtomically(t.Context(), swapsTo(1)))
	for i := range 3 {
		for _, wrong := range []uint64{0, swapsTo(2)[i].Revision + 1} {
			swaps := swapsTo(2)
			swaps[i].Revision = wrong
			if err := b.SwapAtomically(t.Context(), swaps); !bus.IsRefusal(err) {
				t.Errorf("with revision %d for swap %d: %v", wrong, i, err)
			}
			expectAll(1)
		}
	}
	must(t, b.SwapAtomically(t.Context(), swapsTo(2)))
	expectAll(2)
}
