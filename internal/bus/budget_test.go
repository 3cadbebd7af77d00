package bus_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func keepBulkyCopy(t *testing.T, b *bus.Bus, id int) error {
	return b.KeepCopy(t.Context(), &pb.Copy{Id: fmt.Sprint(id), Cluster: "c", Manifest: []byte(bustest.Bulk)})
}

func TestHistoryTheLedgerAndCopiesGiveWayBeforePushesAndPauses(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"the server's limit": "jetstream: {max_file_store: 20M}", "the account's": account("max_file: 20M"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testGivingWay(t, startOneWith(t, config))
		})
	}
}

func testGivingWay(t *testing.T, options bus.Options) {
	ctx, b := t.Context(), bustest.Connect(t, options, services.Deleter)
	bustest.Prepare(t, b)
	began := time.Now()
	var refused error
	for i := range 100 { // Each of the three is offered more than all the room.
		refused = keepBulkyCopy(t, b, i)
		must(t, b.Put(ctx, bus.Event{Data: &pb.Entry{Id: fmt.Sprint(i), Message: bustest.Bulk}}))
		must(t, b.Put(ctx, bus.Event{Data: bustest.BulkyFact(i % 10)}))
	}
	bustest.ExpectText(t, refused, "the copies have used up their part of the budget; raise --storage")
	must(t, b.Put(ctx, bus.Event{Data: &pb.Tag{Image: "pushed"}}))
	must(t, b.Put(ctx, bus.Event{Data: &pb.Controls{Pauses: []*pb.Pause{{}}}}))
	if first, err := b.ReadCopy(ctx, "c", "0"); err != nil || first == nil {
		t.Errorf("the first copy is gone: %v", err)
	}
	bustest.Eventually(t, func() error {
		findings := fmt.Sprint(doctor.JudgeBus(b.Inspect(ctx)))
		for _, want := range []string{"deletes wait until their copies fit", "the ledger drops", "history drops"} {
			if !strings.Contains(findings, want) {
				return fmt.Errorf("%s lacks %q", findings, want)
			}
		}
		return nil
	})
	if totals, err := b.Totals(ctx); err != nil || totals.HistoryBegins.Before(began) {
		t.Errorf("history is said to begin at %v: %v", totals.HistoryBegins, err)
	}

	must(t, b.Prepare(ctx, bus.Layout{Retention: time.Hour, Storage: 30 << 20}))
	must(t, keepBulkyCopy(t, b, 100))
}

func TestABudgetNeverCutsWhatAStoreHolds(t *testing.T) {
	t.Parallel()
	options := startOneWith(t, "")
	ctx, b := t.Context(), bustest.Connect(t, options, services.Deleter)
	js := bustest.JetStream(t, options)
	bustest.Prepare(t, b)
	names := []string{"SEXTON_HISTORY", "SEXTON_LEDGER", "SEXTON_COPIES"}
	for _, name := range names { // The first release made them without limits.
		config := bustest.StreamInfo(t, js, name).Config
		config.MaxBytes, config.Discard = -1, jetstream.DiscardOld
		_, err := js.UpdateStream(ctx, config)
		must(t, err)
	}
	const messages = 20
	for i := range messages {
		must(t, keepBulkyCopy(t, b, i))
		bustest.Put(t, b, &pb.Entry{Id: fmt.Sprint(i), Message: bustest.Bulk}, bustest.BulkyFact(i))
	}
	for range 2 {
		bustest.Eventually(t, func() error {
			for _, name := range names {
				if held := bustest.StreamInfo(t, js, name).State.Msgs; held != messages {
					return fmt.Errorf("%s has %d messages", name, held)
				}
			}
			return nil
		})
		must(t, b.Prepare(ctx, bus.Layout{Retention: time.Hour, Storage: bus.LeastStorage}))
	}
	for _, name := range names {
		if info := bustest.StreamInfo(t, js, name); info.State.Msgs != messages || info.Config.MaxBytes <= 0 {
			t.Errorf("%s has %d messages, and the limit %d", name, info.State.Msgs, info.Config.MaxBytes)
		}
	}
}

func TestABudgetThatDoesNotFitStopsNoStoreThatWorks(t *testing.T) {
	t.Parallel()
	b := bustest.Connect(t, startOneWith(t, "jetstream: {max_file_store: 100M}"), services.Planner)
	tooLarge := bus.Layout{Retention: time.Hour, Storage: 1 << 30}
	bustest.ExpectText(t, b.Prepare(t.Context(), tooLarge), "--storage")
	bustest.Prepare(t, b)
	must(t, b.Prepare(t.Context(), tooLarge))
}
