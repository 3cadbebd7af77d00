package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
)

// Reader reads a stream in order, with no acknowledgements and no effect on other readers.
type Reader struct {
	consumer jetstream.Consumer
	// messages is closed once err is set.
	messages chan Message
	err      error
	// Close ends the reading.
	Close func()
	// position is the stream sequence of the last message read.
	position uint64
	caughtUp bool
}

const (
	// A reader that is catching up asks how far it is after so long without a message, and waits as long for the answer.
	stallCheck = time.Second
	// stallPatience is how many times in a row it does so before it gives up.
	stallPatience = 10
	// shortReadAhead is for readers of which there may be hundreds. All that they ask for at once must fit what NATS
	// holds for their one connection.
	shortReadAhead = 32
)

var errStalled = errors.New("NATS has stopped delivering a stream that is being read; if its log tells of a bad checksum, " +
	"stop it, remove msgs/index.db from that stream's folder and start it again, or restore a backup")

// ReadState reads the records that stand, and then each new one.
func (b *Bus) ReadState(ctx context.Context, filters ...Filter) (*Reader, error) {
	var config jetstream.OrderedConsumerConfig
	for _, filter := range filters {
		config.FilterSubjects = append(config.FilterSubjects, string(filter))
	}
	return b.newReader(ctx, stateStream, config)
}

// ReadLedger reads the entries after a sequence or, if that is 0, since a time, and then each new one.
func (b *Bus) ReadLedger(ctx context.Context, filter LedgerFilter, after uint64, since time.Time) (*Reader, error) {
	config := jetstream.OrderedConsumerConfig{FilterSubjects: filter.subjects()}
	if after > 0 {
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, after+1
	} else if !since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &since
	}
	return b.openReader(ctx, ledgerStream, config, shortReadAhead)
}

// ReadHistory reads the past versions of what the filters select in the state, oldest first.
func (b *Bus) ReadHistory(ctx context.Context, filters ...Filter) (*Reader, error) {
	var config jetstream.OrderedConsumerConfig
	for _, filter := range filters {
		config.FilterSubjects = append(config.FilterSubjects, filter.inHistory())
	}
	return b.newReader(ctx, historyStream, config)
}

func (f Filter) inHistory() string { return historyPrefix + strings.TrimPrefix(string(f), statePrefix) }

// Opener opens a reader: ReadState or ReadHistory.
type Opener func(context.Context, ...Filter) (*Reader, error)

// Each calls each with every event that there is to read now.
func Each(ctx context.Context, open Opener, filters []Filter, each func(Event)) error {
	reader, err := open(ctx, filters...)
	if err != nil {
		return err
	}
	defer reader.Close()
	return reader.CatchUp(ctx, func(message Message) error {
		if message.Err == nil {
			each(message.Event)
		}
		return nil
	})
}

func (b *Bus) newReader(ctx context.Context, name string, config jetstream.OrderedConsumerConfig) (*Reader, error) {
	return b.openReader(ctx, name, config, jetstream.DefaultMaxMessages)
}

// openReader holds little more than so many messages that its caller has yet to take.
func (b *Bus) openReader(ctx context.Context, name string, config jetstream.OrderedConsumerConfig, readAhead int) (*Reader, error) {
	stream, err := b.stream(ctx, name)
	if err != nil {
		return nil, err
	}
	config.InactiveThreshold = 30 * time.Second
	consumer, err := stream.OrderedConsumer(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("reading stream %s: %w", name, err)
	}
	source, err := consumer.Messages(
		jetstream.PullExpiry(4*time.Second), jetstream.PullHeartbeat(time.Second), jetstream.PullMaxMessages(readAhead))
	if err != nil {
		return nil, fmt.Errorf("reading stream %s: %w", name, err)
	}
	reading, stop := context.WithCancel(context.WithoutCancel(ctx))
	reader := &Reader{
		consumer: consumer, messages: make(chan Message, readAhead/8), Close: stop, caughtUp: consumer.CachedInfo().NumPending == 0,
	}
	// While the client replaces a consumer that was lost, it heeds no context for many seconds. Callers must not wait for that.
	go reader.pump(reading, source)
	context.AfterFunc(reading, func() {
		source.Stop()
		if info := consumer.CachedInfo(); info != nil && b.Connected() { // the server would drop it too, but allows a stream only so many
			_ = stream.DeleteConsumer(context.WithoutCancel(ctx), info.Name)
		}
	})
	return reader, nil
}

func (r *Reader) pump(ctx context.Context, source jetstream.MessagesContext) {
	defer close(r.messages)
	for {
		var msg jetstream.Msg
		if msg, r.err = source.Next(); r.err != nil {
			return
		}
		select {
		case r.messages <- read(msg):
		case <-ctx.Done():
			r.err = ctx.Err()
			return
		}
	}
}

// Next waits for the next message.
func (r *Reader) Next(ctx context.Context) (Message, error) {
	select {
	case <-ctx.Done():
		return Message{}, ctx.Err()
	case message, open := <-r.messages:
		if !open {
			return Message{}, r.err
		}
		r.position, r.caughtUp = message.Sequence, message.Pending == 0
		return message, nil
	}
}

// CatchUp calls each with every message until none is left to read. It fails if they stop coming.
func (r *Reader) CatchUp(ctx context.Context, each func(Message) error) error {
	for stalls := 0; !r.caughtUp; {
		if stalls == stallPatience {
			return errStalled
		}
		waiting, cancel := context.WithTimeout(ctx, stallCheck)
		message, err := r.Next(waiting)
		cancel()
		switch {
		case err == nil:
			stalls, err = 0, each(message)
		case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded):
			stalls++
			r.caughtUp, err = r.nothingIsLeft(ctx) // the last messages may have expired before they were sent
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nothingIsLeft asks the server. No answer counts as a no: the consumer may have been on a server that has gone, and
// the client then makes another.
func (r *Reader) nothingIsLeft(ctx context.Context) (bool, error) {
	// Unlike the client's other calls, this one has no default timeout, and holds the lock that replacing a consumer needs.
	asking, cancel := context.WithTimeout(ctx, stallCheck)
	defer cancel()
	type answer struct {
		info *jetstream.ConsumerInfo
		err  error
	}
	answers := make(chan answer, 1)
	go func() { // nor does it heed its context while it waits for that lock
		info, err := r.consumer.Info(asking)
		answers <- answer{info, err}
	}()
	select {
	case <-asking.Done():
		return false, ctx.Err()
	case a := <-answers:
		if asking.Err() != nil || errors.Is(a.err, jetstream.ErrConsumerNotFound) || IsInterruption(a.err) {
			return false, ctx.Err()
		}
		return a.err == nil && a.info.NumPending == 0 && (a.info.Delivered.Consumer == 0 || a.info.Delivered.Stream <= r.position), a.err
	}
}

// Scan calls each with every standing record of type T that the filter selects.
func Scan[T proto.Message](ctx context.Context, b *Bus, filter Filter, each func(T)) error {
	return Each(ctx, b.ReadState, []Filter{filter}, func(event Event) {
		if record, ok := event.Data.(T); ok {
			each(record)
		}
	})
}
