package bus_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// startWork queues commands for the cluster "c", and has a handler work on that queue until the end of the test.
func startWork(t *testing.T, commands []bus.Event, concurrency int, handle func(bus.QueueMessage)) *bus.Bus {
	t.Helper()
	b := bustest.Connect(t, bustest.Start(t), services.Deleter)
	bustest.Prepare(t, b)
	must(t, b.PutAll(t.Context(), commands))
	must(t, b.PrepareCluster(t.Context(), "c"))
	queue, err := b.Commands(t.Context(), services.Deleter, "c")
	must(t, err)
	var working sync.WaitGroup
	working.Go(func() {
		err := queue.Work(t.Context(), concurrency, func(_ context.Context, message bus.QueueMessage) time.Duration {
			handle(message)
			return 0
		})
		if t.Context().Err() == nil {
			t.Errorf("the work has ended: %v", err)
		}
	})
	t.Cleanup(working.Wait)
	return b
}

func awaitCount(t *testing.T, count *atomic.Int32, atLeast int32) {
	t.Helper()
	bustest.Eventually(t, func() error {
		if got := count.Load(); got < atLeast {
			return fmt.Errorf("%d handlers have come so far, not %d", got, atLeast)
		}
		return nil
	})
}

func TestACommandThatIsAloneDoesNotWaitForItsFetchToFill(t *testing.T) {
	t.Parallel()
	var handled atomic.Int32
	b := startWork(t, nil, 64, func(message bus.QueueMessage) {
		message.AwaitBatch()
		handled.Add(1)
	})
	// A worker that waited for each fetch to run out would need far longer for these than Eventually allows.
	const commands = 50
	queued := bustest.Evictions("c", "alone", commands)
	bustest.Eventually(t, func() error {
		done := int(handled.Load())
		if done >= commands {
			return nil
		}
		must(t, b.PutAll(t.Context(), queued[done:done+1]))
		return fmt.Errorf("%d of %d commands have been handled", done, commands)
	})
}

func TestASlowHandlerHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	b := startWork(t, bustest.Evictions("c", "c", 20), 4, func(message bus.QueueMessage) {
		switch message.Data.(*pb.Command).GetId() {
		case "c0":
			message.AwaitBatch()
			<-t.Context().Done()
		case "c1": // A handler that returns early counts as having come.
		default:
			message.AwaitBatch()
		}
	})
	bustest.AwaitQueued(t, b, "c", 1)
}

func TestOnlyHandlersThatHaveMadeRoomRunBeyondTheConcurrency(t *testing.T) {
	t.Parallel()
	const concurrency, commands = 4, 40
	var started, busy atomic.Int32
	proceed := make(chan struct{})
	b := startWork(t, bustest.Evictions("c", "c", commands), concurrency, func(message bus.QueueMessage) {
		if now := busy.Add(1); now > concurrency {
			t.Errorf("%d handlers are busy", now)
		}
		number := started.Add(1)
		select {
		case <-proceed:
		case <-t.Context().Done():
		}
		busy.Add(-1)
		if number%2 == 0 {
			message.MakeRoom()
			message.MakeRoom() // Neither a second call nor the return makes more.
		}
		if number%4 == 0 {
			<-t.Context().Done()
		}
	})
	for finished := int32(0); finished < commands; finished += concurrency {
		awaitCount(t, &started, finished+concurrency)
		// What the worker has no room for stays in the queue, for other replicas.
		if untaken, err := b.Untaken(t.Context(), "c"); err != nil || untaken != int(commands-finished-concurrency) {
			t.Fatalf("after %d commands, %d are untaken: %v", finished, untaken, err)
		}
		for range concurrency {
			proceed <- struct{}{}
		}
	}
	// Making room acknowledges nothing.
	bustest.AwaitQueued(t, b, "c", commands/4)
}
