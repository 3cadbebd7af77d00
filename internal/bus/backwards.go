package bus

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Page asks for the newest events that match.
type Page struct {
	// Before is a sequence, or 0 for the stream's end.
	Before uint64
	Size   int
	// Match may be nil for all.
	Match func(Event) bool
	// Since, if set, leaves out older events. Patience, if set, ends a search that finds too few.
	Since    time.Time
	Patience time.Duration
}

// Found is a page's events, newest first.
type Found struct {
	Events []Event
	// Before leads to the next page, and is 0 after the last. End is the last sequence that the stream had.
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

// busyStretch is how many messages in one stretch of a stream keep the next from being longer.
const busyStretch = 2000

var errStretchEnds = errors.New("the stretch ends")

// newest reads ever earlier stretches of a stream, since JetStream only reads forwards.
func (b *Bus) newest(ctx context.Context, name string, subjects []string, page Page) (Found, error) {
	stream, err := b.stream(ctx, name)
	if err != nil {
		return Found{}, err
	}
	state, began, length := stream.CachedInfo().State, time.Now(), uint64(2*page.Size)
	if !strings.Contains(subjects[0], "*") { // the server has an index for that
		length = state.LastSeq
	}
	found := Found{Before: cmp.Or(page.Before, state.LastSeq+1), End: state.LastSeq}
	for first := max(1, state.FirstSeq); found.Before > first; {
		if page.Patience > 0 && time.Since(began) > page.Patience {
			return found, nil
		}
		from := found.Before - min(length, found.Before-first)
		matches, read, tooOld, err := b.readStretch(ctx, name, subjects, from, found.Before, page)
		if err != nil {
			return Found{}, err
		}
		slices.Reverse(matches)
		if found.Events, found.Before = append(found.Events, matches...), from; len(found.Events) >= page.Size {
			found.Events, found.Before = found.Events[:page.Size], found.Events[page.Size-1].Sequence
			return found, nil
		}
		if tooOld {
			break
		}
		if read < busyStretch {
			length *= 8
		}
	}
	found.Before = 0
	return found, nil
}

func (b *Bus) readStretch(
	ctx context.Context, name string, subjects []string, from, before uint64, page Page,
) (matches []Event, read int, tooOld bool, err error) {
	reader, err := b.newReader(ctx, name, jetstream.OrderedConsumerConfig{
		FilterSubjects: subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
	})
	if err != nil {
		return nil, 0, false, err
	}
	defer reader.Close()
	err = reader.CatchUp(ctx, func(message Message) error {
		if read++; message.Sequence >= before {
			return errStretchEnds
		}
		if message.stored.Before(page.Since) {
			tooOld = true
		} else if message.Err == nil && (page.Match == nil || page.Match(message.Event)) {
			matches = append(matches[max(0, len(matches)+1-page.Size):], message.Event)
		}
		return nil
	})
	if errors.Is(err, errStretchEnds) {
		err = nil
	}
	return matches, read, tooOld, err
}

// Totals counts all that has ever been stored.
type Totals struct {
	Facts, Commands, Entries uint64
	// HistoryBegins is the time from which no history has expired.
	HistoryBegins time.Time
}

// Totals reads them.
func (b *Bus) Totals(ctx context.Context) (totals Totals, err error) {
	for name, total := range map[string]*uint64{historyStream: &totals.Facts, commandsStream: &totals.Commands, ledgerStream: &totals.Entries} {
		stream, err := b.stream(ctx, name)
		if err != nil {
			return Totals{}, err
		}
		info := stream.CachedInfo()
		if *total = info.State.LastSeq; name == historyStream {
			if totals.HistoryBegins = time.Now().Add(-info.Config.MaxAge); info.Created.After(totals.HistoryBegins) {
				totals.HistoryBegins = info.Created
			}
			if usageOf(info).isFull() && info.State.FirstTime.After(totals.HistoryBegins) {
				totals.HistoryBegins = info.State.FirstTime
			}
		}
	}
	return totals, nil
}
