package bus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// roomWait is the longest that a worker with room for one command waits for room for more.
	roomWait = 200 * time.Millisecond
	// finishWait is how long it then waits for each further handler of a batch that is finishing.
	finishWait = 10 * time.Millisecond
	// batchWait is the longest that a message waits for those that the server says are behind it. Another replica may get them.
	batchWait = 2 * time.Millisecond
	// maxSettling is how many handlers may have called MakeRoom and not have returned.
	maxSettling = 512
)

// QueueMessage is a message that a queue has handed over.
type QueueMessage struct {
	Message
	// MaybeRepeated is set unless this is known to be the first delivery.
	MaybeRepeated bool
	// Received is when the queue handed it over. The messages of one batch have the same time.
	Received time.Time
	// AwaitBatch returns once each handler of the batch has called it, or has returned.
	AwaitBatch func()
	// MakeRoom lets the queue take another message, while this one's handler only waits to have its result stored.
	MakeRoom func()
}

// Handler deals with one message. It returns 0 to acknowledge it, or how long to wait before it is delivered again.
// Its context outlives a shutdown, so that work in hand is finished.
type Handler func(context.Context, QueueMessage) (again time.Duration)

// shift is one call of Work.
type shift struct {
	*Queue
	handle  Handler
	working sync.WaitGroup
	// freed gets a value for each handler that has made room, and settling holds one for each of those that still runs.
	freed, settling chan struct{}
}

// Work runs handle on up to concurrency messages at a time, until ctx ends or the queue breaks. It returns once the
// work in hand is finished.
func (q *Queue) Work(ctx context.Context, concurrency int, handle Handler) error {
	s := &shift{Queue: q, handle: handle, freed: make(chan struct{}, concurrency), settling: make(chan struct{}, maxSettling)}
	defer s.working.Wait()
	idle := concurrency
	for {
		// Ask only for what can start at once: a prefetched message would be withheld from other replicas.
		idle = awaitRoom(ctx, idle, s.freed)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		started, err := s.fetch(ctx, idle)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("fetching work: %w", err)
		}
		idle -= started
	}
}

// awaitRoom returns how many more messages can be handled, once there is room for one. It adds to idle what it takes from freed,
// whose capacity is the concurrency. Commands that start together share their reads and commits, so a busy worker waits for more.
func awaitRoom(ctx context.Context, idle int, freed <-chan struct{}) int {
	all, half := cap(freed), (cap(freed)+1)/2
	// take counts the next handler that makes room, and reports false if none does so in time.
	take := func(timeout <-chan time.Time) bool {
		select {
		case <-freed:
			idle++
			return true
		case <-timeout:
		case <-ctx.Done():
		}
		return false
	}

	// A worker that is at most half busy waits for nothing.
	if idle >= half {
		for ; len(freed) > 0; idle++ {
			<-freed
		}
		return idle
	}
	// One that is full waits for as long as it takes.
	if idle == 0 && !take(nil) {
		return idle
	}
	// One that has a little room waits a moment for half of its handlers.
	for timeout := time.After(roomWait); idle < half; {
		if !take(timeout) {
			return idle
		}
	}
	// So many have finished that the rest of their batch is likely to follow.
	for idle < all {
		if !take(time.After(finishWait)) {
			break
		}
	}
	return idle
}

// fetch asks for so many messages, and starts their handlers batch by batch as they come.
func (s *shift) fetch(ctx context.Context, room int) (started int, err error) {
	fetching, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	fetched, err := s.consumer.Fetch(room, jetstream.FetchContext(fetching), jetstream.FetchHeartbeat(time.Second))
	if err != nil {
		return 0, err
	}
	for first := range fetched.Messages() {
		batch := completeBatch(first, fetched.Messages())
		received := time.Now()
		var behind sync.WaitGroup
		behind.Add(len(batch))
		for _, msg := range batch {
			s.working.Go(func() { s.settle(context.WithoutCancel(ctx), msg, received, &behind) })
		}
		started += len(batch)
	}
	return started, fetched.Error()
}

// completeBatch returns a message with those that are on their way behind it. One that is alone does not wait.
func completeBatch(first jetstream.Msg, more <-chan jetstream.Msg) []jetstream.Msg {
	batch := []jetstream.Msg{first}
	for len(more) > 0 || hasFollowers(batch[len(batch)-1]) {
		select {
		case msg, open := <-more:
			if !open {
				return batch
			}
			batch = append(batch, msg)
		case <-time.After(batchWait):
			return batch
		}
	}
	return batch
}

func hasFollowers(msg jetstream.Msg) bool {
	meta, err := msg.Metadata()
	return err == nil && meta.NumPending > 0
}

// settle runs the handler, keeps the message from being delivered to another meanwhile, and tells the server the result. It
// ignores errors in that, since a lost answer only leads to a redelivery, which is harmless.
func (s *shift) settle(ctx context.Context, msg jetstream.Msg, received time.Time, behind *sync.WaitGroup) {
	delivery := QueueMessage{Message: read(msg), Received: received}
	delivery.MaybeRepeated = delivery.Deliveries > 1 || delivery.stored.Before(s.countedSince)
	arrive := sync.OnceFunc(behind.Done)
	delivery.AwaitBatch = func() {
		arrive()
		behind.Wait()
	}
	hasMadeRoom := false
	delivery.MakeRoom = sync.OnceFunc(func() {
		s.settling <- struct{}{}
		s.freed <- struct{}{}
		hasMadeRoom = true
	})
	stopReporting := reportProgress(msg)
	again := s.handle(ctx, delivery)
	arrive()
	stopReporting()
	if again > 0 {
		_ = msg.NakWithDelay(again)
	} else {
		_ = msg.Ack()
	}
	if hasMadeRoom {
		<-s.settling
	} else {
		s.freed <- struct{}{}
	}
}

// reportProgress tells the server again and again that a message is being worked on. No report follows a call of stop.
func reportProgress(msg jetstream.Msg) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	// Most handlers return before the first report, and then need no goroutine for this.
	first := time.AfterFunc(AckWait/4, func() {
		defer close(stopped)
		for {
			_ = msg.InProgress()
			select {
			case <-stopping:
				return
			case <-time.After(AckWait / 4):
			}
		}
	})
	return func() {
		close(stopping)
		if !first.Stop() {
			<-stopped
		}
	}
}
