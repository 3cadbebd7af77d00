package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// resumedAt returns the time from which resumeHistory has had a stream copy the state again, or nil if it has not.
func resumedAt(config jetstream.StreamConfig) *time.Time {
	if len(config.Sources) == 0 {
		return nil
	}
	return config.Sources[0].OptStartTime
}

// resumeHistory has history copy the state again if the state's sequence has gone backwards. Otherwise the server would
// copy nothing until the state is back at the sequence at which the copying had stopped.
func (b *Bus) resumeHistory(ctx context.Context) error {
	history, err := b.stream(ctx, historyStream)
	if err != nil {
		return err
	}
	ahead, err := b.isAheadOfState(ctx, history)
	if err != nil || !ahead {
		return err
	}
	info := history.CachedInfo()
	from := info.State.LastTime
	if from.Unix() <= 0 { // History has never had a message.
		from = info.Created
	}
	// The server knows a source by its filters, so one more filter, which matches nothing, makes this a new source.
	unique := fmt.Sprint("resumed.", time.Now().UnixNano())
	source := historySource()
	source.OptStartTime = &from
	source.SubjectTransforms = append(source.SubjectTransforms, jetstream.SubjectTransformConfig{
		Source: statePrefix + unique, Destination: historyPrefix + unique,
	})
	config := info.Config
	config.Sources = []*jetstream.StreamSource{source}
	if _, err := b.js.UpdateStream(ctx, config); err != nil {
		return fmt.Errorf("resuming history: %w", err)
	}
	b.log.WarnContext(ctx, "the state is older than its history, which now carries on from the state as it is")
	return nil
}

// isAheadOfState reports whether history has copied a message that the state no longer has under that sequence.
func (b *Bus) isAheadOfState(ctx context.Context, history jetstream.Stream) (bool, error) {
	info := history.CachedInfo()
	last, err := history.GetMsg(ctx, max(info.State.LastSeq, 1))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		last, err = &jetstream.RawStreamMsg{}, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading history: %w", err)
	}
	state, err := b.stream(ctx, stateStream)
	if err != nil {
		return false, err
	}
	end := state.CachedInfo().State.LastSeq
	copied := copiedSequence(last, info.Config)
	sourceIsPastEnd := len(info.Sources) > 0 && info.Sources[0].Seq > end
	if copied > end || sourceIsPastEnd {
		return true, nil
	}
	if copied == 0 {
		return false, nil
	}
	original, err := state.GetMsg(ctx, copied)
	if errors.Is(err, jetstream.ErrMsgNotFound) { // A later record has replaced it.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return original.Header.Get("ce-time") != last.Header.Get("ce-time"), nil
}

// copiedSequence returns the sequence that a message of history had in the state, or 0 if an earlier source copied it.
func copiedSequence(msg *jetstream.RawStreamMsg, history jetstream.StreamConfig) uint64 {
	// The header's first fields are the source's name, the sequence, and the source's filters.
	fields := strings.Split(msg.Header.Get(sourceHeader), " ")
	if len(fields) < 3 || len(history.Sources) == 0 {
		return 0
	}
	filters := history.Sources[0].SubjectTransforms
	if len(filters) == 0 || !strings.HasSuffix(fields[2], filters[len(filters)-1].Source) {
		return 0
	}
	sequence, _ := strconv.ParseUint(fields[1], 10, 64) // It is 0 after an error, which means unknown.
	return sequence
}
