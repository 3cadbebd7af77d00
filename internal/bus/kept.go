package bus

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
)

// The console asks for the same every few seconds. A reader costs the server a consumer, and on a cluster a round of its
// meta group. So where a read is repeated, its reader is kept with what it has read, and only has to catch up.
const (
	// keptFor is how long a read is remembered, and its reader kept.
	keptFor = time.Minute
	// maxKept is how many reads are remembered. A reader that has read more than keptBytes is not kept.
	maxKept, keptBytes = 32, 1 << 20
)

// keptReads holds the reads that may be repeated. Nil keeps none.
type keptReads struct {
	mu    sync.Mutex
	reads map[string]*keptRead
}

// keptRead is one stream's messages on some subjects.
type keptRead struct {
	// turn is held by the caller that uses the other fields.
	turn chan struct{}
	// reader is nil until the read is repeated. It began at the sequence from, and messages has all that it has read.
	reader   *Reader
	from     uint64
	messages []Message
	bytes    int
	// isTooLarge is set once the read has passed keptBytes, and isOver once it is forgotten.
	isTooLarge, isOver bool
}

// KeepReaders has Scan, List, EachInState, the pages of the ledger and of history, and RecentInstances keep their readers for a
// while. It has to be called before those.
func (b *Bus) KeepReaders() { b.kept = &keptReads{reads: map[string]*keptRead{}} }

// repeated returns the read with a key if it has been made of late, and otherwise nil.
func (k *keptReads) repeated(key string) *keptRead {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if read := k.reads[key]; read != nil || len(k.reads) >= maxKept {
		return read
	}
	read := &keptRead{turn: make(chan struct{}, 1)}
	k.reads[key] = read
	time.AfterFunc(keptFor, func() {
		k.mu.Lock()
		delete(k.reads, key)
		k.mu.Unlock()
		read.turn <- struct{}{}
		read.close()
		read.isOver = true
		<-read.turn
	})
	return nil
}

// readKept returns a stream's messages on some subjects from a sequence on, which are the caller's own. It reports false if
// the caller has to read them itself, for whatever reason.
func (b *Bus) readKept(ctx context.Context, stream string, subjects []string, from uint64) (messages []Message, isKept bool) {
	read := b.kept.repeated(stream + " " + strings.Join(subjects, " "))
	if read == nil {
		return nil, false
	}
	select {
	case read.turn <- struct{}{}:
		defer func() { <-read.turn }()
	case <-ctx.Done():
		return nil, false
	}
	if read.isOver || read.isTooLarge && from <= read.from {
		return nil, false
	}
	var err error
	if read.reader != nil && read.from <= from {
		err = read.reader.catchUpAgain(ctx, read.add)
	} else {
		err = read.open(ctx, b, stream, subjects, from)
	}
	if err != nil {
		read.close()
		return nil, false
	}
	for _, message := range read.messages {
		if message.Sequence >= from {
			message.Data = proto.Clone(message.Data)
			messages = append(messages, message)
		}
	}
	return messages, true
}

func (k *keptRead) open(ctx context.Context, b *Bus, stream string, subjects []string, from uint64) (err error) {
	k.close()
	k.from, k.isTooLarge = from, false
	if k.reader, err = b.newReader(ctx, stream, startingAt(from, subjects)); err != nil {
		return err
	}
	return k.reader.CatchUp(ctx, k.add)
}

var errTooLargeToKeep = errors.New("the read is too large to keep")

func (k *keptRead) add(message Message) error {
	k.messages = append(k.messages, message)
	k.bytes += len(message.Subject) + proto.Size(message.Data)
	if k.bytes > keptBytes {
		k.isTooLarge = true
		return errTooLargeToKeep
	}
	return nil
}

func (k *keptRead) close() {
	if k.reader != nil {
		k.reader.Close()
	}
	k.reader, k.messages, k.bytes = nil, nil, 0
}

func startingAt(sequence uint64, subjects []string) jetstream.OrderedConsumerConfig {
	return jetstream.OrderedConsumerConfig{
		FilterSubjects: subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sequence,
	}
}

// lastOnEachSubject drops the messages that a later one has replaced, as the state has.
func lastOnEachSubject(messages []Message) []Message {
	last := map[string]uint64{}
	for _, message := range messages {
		last[message.Subject] = message.Sequence
	}
	return slices.DeleteFunc(messages, func(message Message) bool { return last[message.Subject] != message.Sequence })
}
