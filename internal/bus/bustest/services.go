package bustest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Eventually waits until check returns nil, and fails the test with its last complaint after a minute.
func Eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Service is a service that runs in the test's process.
type Service struct {
	State bus.State
	// Signal tells the service to stop, as SIGTERM would.
	Signal func()

	running sync.WaitGroup
}

// Stop returns once the service has ended. The end of the test calls it too.
func (s *Service) Stop() {
	s.Signal()
	s.running.Wait()
}

// Run runs a service, with its heartbeat.
func Run(t *testing.T, b *bus.Bus, cluster string, run func(context.Context, *bus.State)) *Service {
	ctx, cancel := context.WithCancel(t.Context())
	s := &Service{Signal: cancel}
	s.running.Go(func() { run(ctx, &s.State) })
	s.running.Go(func() { b.Heartbeat(ctx, cluster, false, &s.State) })
	t.Cleanup(s.Stop)
	return s
}

// Await waits until the service is in a state.
func (s *Service) Await(t *testing.T, state string) {
	t.Helper()
	Eventually(t, func() error {
		if got := s.State.Get(); got != state {
			return fmt.Errorf("the service is %s, not %s", got, state)
		}
		return nil
	})
}

// Put stores records, and queues commands.
func Put(t *testing.T, b *bus.Bus, records ...proto.Message) {
	t.Helper()
	for _, record := range records {
		must(t, b.Put(t.Context(), bus.Event{Data: record}))
	}
}

// Get returns the record with a key, or nil, and its place in the state stream.
func Get[T proto.Message](t *testing.T, b *bus.Bus, key T) (record T, sequence uint64) {
	t.Helper()
	record, sequence, err := bus.Get(t.Context(), b, key)
	must(t, err)
	return record, sequence
}

// Records returns the standing records that a filter selects.
func Records[T proto.Message](t *testing.T, b *bus.Bus, filter bus.Filter) []T {
	t.Helper()
	records, err := bus.List[T](t.Context(), b, filter, nil)
	must(t, err)
	return records
}

// Ledger returns the ledger's entries, oldest first.
func Ledger(t *testing.T, b *bus.Bus) (entries []*pb.Entry) {
	t.Helper()
	reader, err := b.ReadLedger(t.Context(), bus.LedgerFilter{}, 0, time.Time{})
	must(t, err)
	defer reader.Close()
	must(t, reader.CatchUp(t.Context(), func(message bus.Message) error {
		if entry, ok := message.Data.(*pb.Entry); ok {
			entries = append(entries, entry)
		}
		return message.Err
	}))
	return entries
}

// AwaitQueued waits until a cluster's queues hold just so many commands that no worker has finished.
func AwaitQueued(t *testing.T, b *bus.Bus, cluster string, want int) {
	t.Helper()
	Eventually(t, func() error {
		backlogs, err := b.Backlogs(t.Context(), cluster)
		queued := 0
		for _, backlog := range backlogs {
			queued += backlog.Unfinished
		}
		if err == nil && queued != want {
			return fmt.Errorf("%d commands are queued, not %d", queued, want)
		}
		return err
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
