package bus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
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
	// position is the stream sequence of the last message that was read, or that lies before the reading's start.
	position uint64
	// caughtUp is set if the server that the reader is on has nothing more for it.
	caughtUp bool
	// name is that of its first consumer, and delivered is how many messages it has had from its present one.
	name      string
	delivered uint64
	stream    jetstream.Stream
	filters   []string
}

// shortReadAhead is for readers of which there may be hundreds. All that they ask for at once must fit what NATS holds
// for their one connection.
const shortReadAhead = 32

// ReadState reads the records that stand, and then each new one.
func (b *Bus) ReadState(ctx context.Context, filters ...Filter) (*Reader, error) {
	return b.ReadStateAfter(ctx, 0, filters...)
}

// ReadStateAfter is ReadState for the records that were stored after a sequence.
func (b *Bus) ReadStateAfter(ctx context.Context, sequence uint64, filters ...Filter) (*Reader, error) {
	return b.newReader(ctx, stateStream, startingAt(sequence+1, subjectsOf(filters)))
}

// ReadLedger reads the entries after a sequence or, if that is 0, since a time, and then each new one.
func (b *Bus) ReadLedger(ctx context.Context, filter LedgerFilter, after uint64, since time.Time) (*Reader, error) {
	config := jetstream.OrderedConsumerConfig{FilterSubjects: filter.subjects()}
	if after > 0 {
		config.DeliverPolicy = jetstream.DeliverByStartSequencePolicy
		config.OptStartSeq = after + 1
	} else if !since.IsZero() {
		config.DeliverPolicy = jetstream.DeliverByStartTimePolicy
		config.OptStartTime = &since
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

// Walk calls each with every event that there is to read now. It is EachInState or EachInHistory.
type Walk func(ctx context.Context, filters []Filter, each func(Event)) error

// EachInState is a Walk of the records that stand, and of removals. One that has only just been changed or removed may come in
// its former version too.
func (b *Bus) EachInState(ctx context.Context, filters []Filter, each func(Event)) error {
	return b.walkState(ctx, filters, onlyEvents(each))
}

// EachInHistory is a Walk of the past versions of what the filters select in the state, oldest first.
func (b *Bus) EachInHistory(ctx context.Context, filters []Filter, each func(Event)) error {
	reader, err := b.ReadHistory(ctx, filters...)
	if err != nil {
		return err
	}
	defer reader.Close()
	return reader.CatchUp(ctx, onlyEvents(each))
}

func onlyEvents(each func(Event)) func(Message) error {
	return func(message Message) error {
		if message.Err == nil {
			each(message.Event)
		}
		return nil
	}
}

func (b *Bus) walkState(ctx context.Context, filters []Filter, each func(Message) error) error {
	if messages, isKept := b.readKept(ctx, stateStream, subjectsOf(filters), 1, 0); isKept {
		return replay(lastOnEachSubject(messages), each)
	}
	reader, err := b.ReadState(ctx, filters...)
	if err != nil {
		return err
	}
	defer reader.Close()
	return reader.CatchUp(ctx, each)
}

func replay(messages []Message, each func(Message) error) error {
	for _, message := range messages {
		if err := each(message); err != nil {
			return err
		}
	}
	return nil
}

func subjectsOf(filters []Filter) (subjects []string) {
	for _, filter := range filters {
		subjects = append(subjects, string(filter))
	}
	return subjects
}

func (b *Bus) newReader(ctx context.Context, name string, config jetstream.OrderedConsumerConfig) (*Reader, error) {
	return b.openReader(ctx, name, config, jetstream.DefaultMaxMessages)
}

// openReader returns a reader that holds little more than readAhead messages which its caller has yet to take.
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
		consumer: consumer,
		messages: make(chan Message, readAhead/8),
		Close:    stop,
		position: max(1, config.OptStartSeq) - 1,
		caughtUp: consumer.CachedInfo().NumPending == 0,
		name:     consumer.CachedInfo().Name,
		stream:   stream,
		filters:  config.FilterSubjects,
	}
	// The reading has a goroutine of its own, so that a caller can give up. While the client replaces a consumer that was
	// lost, it ignores every context for many seconds.
	go reader.pump(reading, source)
	context.AfterFunc(reading, func() {
		source.Stop()
		// The server would delete the consumer in time, but it allows a stream only so many.
		if info := consumer.CachedInfo(); info != nil && b.Connected() {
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
		r.position, r.delivered = message.Sequence, message.delivered
		r.caughtUp = message.Pending == 0
		return message, nil
	}
}

// Scan calls each with every standing record of type T that the filter selects. One that has only just been changed or
// removed may come in its former version too. List has no such versions, but holds its result in memory.
func Scan[T proto.Message](ctx context.Context, b *Bus, filter Filter, each func(T)) error {
	return b.EachInState(ctx, []Filter{filter}, func(event Event) {
		if record, ok := event.Data.(T); ok {
			each(record)
		}
	})
}

// List returns the standing records of type T that the filter selects and that match, each once, in the order of their
// last change. If match is nil, all do.
func List[T proto.Message](ctx context.Context, b *Bus, filter Filter, match func(T) bool) ([]T, error) {
	bySubject := map[string]Event{}
	if err := b.walkState(ctx, []Filter{filter}, func(message Message) error {
		if record, ok := message.Data.(T); ok && (match == nil || match(record)) {
			bySubject[message.Subject] = message.Event
		} else {
			delete(bySubject, message.Subject)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	var records []T
	bySequence := func(a, b Event) int { return cmp.Compare(a.Sequence, b.Sequence) }
	for _, event := range slices.SortedFunc(maps.Values(bySubject), bySequence) {
		records = append(records, event.Data.(T))
	}
	return records, nil
}

// SendOrDone sends a value on a Go channel, unless ctx ends first. It is for handing what was read to a service's loop.
func SendOrDone[T any](ctx context.Context, channel chan<- T, value T) {
	select {
	case channel <- value:
	case <-ctx.Done():
	}
}
