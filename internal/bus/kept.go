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
	// keptFor is how long a read is remembered, and its reader kept. A reader that was kept longer could miss a removal.
	keptFor = shortestRemoval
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
	// wholeTo is a sequence up to which the reader is known to have missed nothing, though its position may be lower.
	wholeTo uint64
	// isTooLarge is set once the read has passed keptBytes, and isOver once it is forgotten.
	isTooLarge, isOver bool
}

// KeepReaders has Scan, List, EachInState, the pages of the ledger and of history, and RecentInstances keep their readers for a
// while. It has to be called before those. A record that is purged by hand, and so leaves no removal, may show for that while.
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

// readKept returns a stream's messages on some subjects from a sequence on, which are the caller's own. They lack none up to
// the sequence wholeTo, which may be 0. It reports false if the caller has to read them itself, for whatever reason.
func (b *Bus) readKept(ctx context.Context, stream string, subjects []string, from, wholeTo uint64) (messages []Message, isKept bool) {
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
	isWhole, err := read.catchUp(ctx, from, wholeTo)
	if err == nil && !isWhole {
		err = read.open(ctx, b, stream, subjects, from)
		read.wholeTo = wholeTo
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

// catchUp reads on, and reports whether the read is then sure to have all between two sequences. A consumer hears of a write
// only after the stream has it. So unless the reader gets that far, only a new consumer can tell that nothing is on its way.
func (k *keptRead) catchUp(ctx context.Context, from, wholeTo uint64) (isWhole bool, err error) {
	if k.reader == nil || from < k.from {
		return false, nil
	}
	err = k.reader.catchUpAgain(ctx, k.add)
	return wholeTo <= max(k.wholeTo, k.reader.position), err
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
