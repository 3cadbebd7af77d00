package bus

import (
	"cmp"
	"context"
	"crypto/des"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Page asks for the newest events that match.
type Page struct {
	// Before is the sequence before which the page ends, or 0 for the stream's end.
	Before uint64
	Size   int
	// Match selects the events. If it is nil, all match.
	Match func(Event) bool
	// Since, if set, leaves out older events.
	Since time.Time
	// Timeout, if set, is how long the search may go on. The page may then have fewer events than Size.
	Timeout time.Duration
	// Sealed enciphers Before, here and in Found, since a sequence tells how many events there are that do not match.
	Sealed bool
}

// Found is a page's events, newest first.
type Found struct {
	Events []Event
	// Before is the Page.Before of the next page, and is 0 after the last. End is the last sequence that the stream had.
	Before, End uint64
}

// NewestEntries reads a page of the ledger.
func (b *Bus) NewestEntries(ctx context.Context, filter LedgerFilter, page Page) (Found, error) {
	return b.newest(ctx, ledgerStream, filter.subjects(), page)
}

// NewestInHistory reads a page of the past versions of what a filter selects.
func (b *Bus) NewestInHistory(ctx context.Context, filter Filter, page Page) (Found, error) {
	return b.newest(ctx, historyStream, []string{filter.inHistory()}, page)
}

// busyRange is the number of messages in one range of a stream from which on the next range is not made longer.
const busyRange = 2000

var errEndOfRange = errors.New("the stretch ends")

func (b *Bus) newest(ctx context.Context, name string, subjects []string, page Page) (Found, error) {
	stream, err := b.stream(ctx, name)
	if err != nil {
		return Found{}, err
	}
	info := stream.CachedInfo()
	if !page.Sealed {
		return b.readBackwards(ctx, name, info.State, subjects, page)
	}
	// Every gateway knows the nanosecond in which the stream was made, and none of their callers does.
	key := sha256.Sum256([]byte(info.Created.UTC().Format(time.RFC3339Nano)))
	block, err := des.NewTripleDESCipher(key[:24]) // It is the standard library's cipher for 64 bits.
	if err != nil {
		return Found{}, err
	}
	page.Before = min(cipherSequence(block.Decrypt, page.Before), info.State.LastSeq+1)
	found, err := b.readBackwards(ctx, name, info.State, subjects, page)
	found.Before = cipherSequence(block.Encrypt, found.Before)
	return found, err
}

// cipherSequence leaves 0 as it is, since that stands for no sequence.
func cipherSequence(cipher func(to, from []byte), sequence uint64) uint64 {
	if sequence == 0 {
		return 0
	}
	block := binary.BigEndian.AppendUint64(nil, sequence)
	cipher(block, block)
	return binary.BigEndian.Uint64(block)
}

// readBackwards reads ever earlier ranges of a stream until the page is full, since JetStream only reads forwards.
func (b *Bus) readBackwards(ctx context.Context, name string, state jetstream.StreamState, subjects []string, page Page) (Found, error) {
	began := time.Now()
	length := uint64(2 * page.Size)
	// The server has an index of the subjects, so without a wildcard the whole stream is cheap to search.
	if !strings.Contains(subjects[0], "*") {
		length = state.LastSeq
	}
	first := max(1, state.FirstSeq)
	found := Found{Before: cmp.Or(page.Before, state.LastSeq+1), End: state.LastSeq}
	for found.Before > first {
		if page.Timeout > 0 && time.Since(began) > page.Timeout {
			return found, nil
		}
		from := found.Before - min(length, found.Before-first)
		result, err := b.readRange(ctx, name, subjects, from, found.Before, page)
		if err != nil {
			return Found{}, err
		}
		slices.Reverse(result.matches)
		found.Events = append(found.Events, result.matches...)
		if len(found.Events) >= page.Size {
			found.Events = found.Events[:page.Size]
			found.Before = found.Events[page.Size-1].Sequence
			return found, nil
		}
		if result.reachedSince {
			break
		}
		found.Before = from
		if result.read < busyRange {
			length *= 8
		}
	}
	found.Before = 0
	return found, nil
}

// rangeResult is what one range of a stream holds.
type rangeResult struct {
	// matches has the newest events that match, at most a page of them, oldest first.
	matches []Event
	// read counts the messages that were read, whether or not they match.
	read int
	// reachedSince is set if the range has a message from before Page.Since. No earlier range can have a match then.
	reachedSince bool
}

func (b *Bus) readRange(ctx context.Context, name string, subjects []string, from, before uint64, page Page) (rangeResult, error) {
	var result rangeResult
	err := b.walkFrom(ctx, name, subjects, from, before, page.Before == 0, func(message Message) error {
		result.read++
		switch {
		case message.Sequence >= before:
			return errEndOfRange
		case message.stored.Before(page.Since):
			result.reachedSince = true
		case message.Err == nil && (page.Match == nil || page.Match(message.Event)):
			surplus := max(0, len(result.matches)+1-page.Size)
			result.matches = append(result.matches[surplus:], message.Event)
		}
		return nil
	})
	if errors.Is(err, errEndOfRange) {
		err = nil
	}
	return result, err
}

// walkFrom calls each with the messages from a sequence on, at least with those before another. Only the newest page is likely
// to be asked for again.
func (b *Bus) walkFrom(
	ctx context.Context, name string, subjects []string, from, before uint64, isNewest bool, each func(Message) error,
) error {
	if isNewest {
		wholeTo := before - 1
		if name == historyStream { // It is a copy of the state, and so lacks the last moment in any case.
			wholeTo = 0
		}
		if messages, isKept := b.readKept(ctx, name, subjects, from, wholeTo); isKept {
			return replay(messages, each)
		}
	}
	reader, err := b.newReader(ctx, name, startingAt(from, subjects))
	if err != nil {
		return err
	}
	defer reader.Close()
	return reader.CatchUp(ctx, each)
}
