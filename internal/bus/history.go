package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// resumedAt returns from when a stream's source copies, if it has been resumed.
func resumedAt(config jetstream.StreamConfig) *time.Time {
	if len(config.Sources) == 0 {
		return nil
	}
	return config.Sources[0].OptStartTime
}

// resumeHistory has history copy the state again if the state's sequence has gone backwards. The server would wait for
// the sequence at which it had stopped.
func (b *Bus) resumeHistory(ctx context.Context) error {
	history, err := b.stream(ctx, historyStream)
	if err != nil {
		return err
	}
	ahead, err := b.isAheadOfState(ctx, history)
	if err != nil || !ahead {
		return err
	}
	config, from := history.CachedInfo().Config, history.CachedInfo().State.LastTime
	if from.Unix() <= 0 {
		from = history.CachedInfo().Created
	}
	// The server knows a source by its filters, so one more filter, which matches nothing, makes this a new source.
	mark, source := fmt.Sprint("resumed.", time.Now().UnixNano()), historySource()
	source.OptStartTime = &from
	source.SubjectTransforms = append(source.SubjectTransforms, jetstream.SubjectTransformConfig{
		Source: statePrefix + mark, Destination: historyPrefix + mark,
	})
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
	end, copied := state.CachedInfo().State.LastSeq, copiedSequence(last, info.Config)
	if copied > end || len(info.Sources) > 0 && info.Sources[0].Seq > end {
		return true, nil
	}
	if copied == 0 {
		return false, nil
	}
	original, err := state.GetMsg(ctx, copied)
	if errors.Is(err, jetstream.ErrMsgNotFound) { // It has been replaced.
		return false, nil
	}
	return err == nil && original.Header.Get("ce-time") != last.Header.Get("ce-time"), err
}

// copiedSequence returns the sequence that a message of history had in the state, or 0 if an earlier source copied it.
func copiedSequence(msg *jetstream.RawStreamMsg, history jetstream.StreamConfig) uint64 {
	fields := strings.Split(msg.Header.Get(server.JSStreamSource), " ")
	if len(fields) < 3 || len(history.Sources) == 0 {
		return 0
	}
	if filters := history.Sources[0].SubjectTransforms; len(filters) == 0 || !strings.HasSuffix(fields[2], filters[len(filters)-1].Source) {
		return 0
	}
	sequence, _ := strconv.ParseUint(fields[1], 10, 64) // 0 is unknown
	return sequence
}
