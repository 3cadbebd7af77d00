package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// stallCheck is how long a reader that is catching up waits for a message before it asks the server whether any is
	// left. It waits as long for the answer.
	stallCheck = time.Second
	// maxStalls is how many times in a row it asks before it gives up.
	maxStalls = 10
)

var (
	errStalled = errors.New("NATS has stopped delivering a stream that is being read; if its log tells of a bad checksum, " +
		"stop it, remove msgs/index.db from that stream's folder and start it again, or restore a backup")
	errReplicaBehind = errors.New("the NATS server that delivers the state is far behind the others; try again")
)

// CatchUp calls each with every message until none is left to read. It fails if they stop coming.
//
// A reader of the state gets every write that had been acknowledged when CatchUp was called. A reader of another stream
// may lack the last moment, if NATS has put it on a replica that lags.
func (r *Reader) CatchUp(ctx context.Context, each func(Message) error) error {
	goal, err := r.lastOnLeader(ctx)
	if err != nil {
		return err
	}
	for stalls := 0; !r.caughtUp || r.position < goal; {
		if stalls == maxStalls {
			return r.stallError()
		}
		message, err := r.nextWithin(ctx, stallCheck)
		switch {
		case err == nil:
			stalls = 0
			err = each(message)
		case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded):
			stalls++
			goal, err = r.passExpired(ctx, goal)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// catchUpAgain is CatchUp for a reader that has caught up before. It fails if the reader has lost its consumer meanwhile, since
// the stream may then be another.
func (r *Reader) catchUpAgain(ctx context.Context, each func(Message) error) error {
	info, err := r.info(ctx)
	if err != nil {
		return err
	}
	if info.Name != r.name {
		return jetstream.ErrConsumerNotFound
	}
	// A consumer hears of a write only after it has been acknowledged, so even a single server is asked for the last one.
	goal, err := r.lastInState(ctx)
	for err == nil && (r.delivered < info.Delivered.Consumer+info.NumPending || r.position < goal) {
		var message Message
		if message, err = r.nextWithin(ctx, stallCheck); err == nil {
			err = each(message)
		}
	}
	return err
}

// nextWithin is Next with a time limit, which it spares itself if a message is waiting.
func (r *Reader) nextWithin(ctx context.Context, limit time.Duration) (Message, error) {
	if len(r.messages) > 0 {
		return r.Next(ctx)
	}
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return r.Next(waiting)
}

func (r *Reader) stallError() error {
	if r.caughtUp {
		return errReplicaBehind
	}
	return errStalled
}

// passExpired stops a reader from waiting for messages that have expired before they were sent. It returns the goal that
// is left.
func (r *Reader) passExpired(ctx context.Context, goal uint64) (uint64, error) {
	var err error
	r.caughtUp, err = r.nothingIsLeft(ctx)
	if err != nil || !r.caughtUp {
		return goal, err
	}
	last, err := r.lastOnLeader(ctx)
	return min(goal, last), err
}

// lastOnLeader returns the sequence of the last record that the reader selects, as the leader of a replicated state stream
// has it. NATS puts a reader on any replica, and a replica stores a write only after the leader has acknowledged it.
//
// It returns 0 for a single server, which cannot lag, and for the other streams, whose readers have no right to ask.
func (r *Reader) lastOnLeader(ctx context.Context) (uint64, error) {
	if r.stream.CachedInfo().Config.Replicas <= 1 {
		return 0, nil
	}
	return r.lastInState(ctx)
}

// lastInState is lastOnLeader for any number of servers.
func (r *Reader) lastInState(ctx context.Context) (last uint64, err error) {
	if r.stream.CachedInfo().Config.Name != stateStream {
		return 0, nil
	}
	for _, filter := range r.filters {
		err := RetryInterrupted(ctx, func() error {
			asking, cancel := context.WithTimeout(ctx, stallCheck)
			defer cancel()
			msg, err := r.stream.GetLastMsgForSubject(asking, filter)
			if err == nil {
				last = max(last, msg.Sequence)
			}
			return err
		})
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return 0, fmt.Errorf("reading the state: %w", err)
		}
	}
	return last, nil
}

// nothingIsLeft asks the server whether the reader has read all that there is. No answer counts as a no: the consumer may
// have been on a server that has gone, and the client then makes another.
func (r *Reader) nothingIsLeft(ctx context.Context) (bool, error) {
	info, err := r.info(ctx)
	if isAnyOf(err, context.DeadlineExceeded, context.Canceled, jetstream.ErrConsumerNotFound) || IsInterruption(err) {
		return false, ctx.Err()
	}
	if err != nil {
		return false, err
	}
	nothingIsOnItsWay := info.Delivered.Consumer == 0 || info.Delivered.Stream <= r.position
	return info.NumPending == 0 && nothingIsOnItsWay, nil
}

// info asks the server about the reader's consumer, and waits for stallCheck at most.
func (r *Reader) info(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	// Info needs a timeout: it has no default one, and it holds the lock that replacing a consumer needs.
	asking, cancel := context.WithTimeout(ctx, stallCheck)
	defer cancel()
	type answer struct {
		info *jetstream.ConsumerInfo
		err  error
	}
	answers := make(chan answer, 1)
	// Info also ignores its context while it waits for that lock, so it runs in a goroutine.
	go func() {
		info, err := r.consumer.Info(asking)
		answers <- answer{info, err}
	}()
	select {
	case <-asking.Done():
		return nil, asking.Err()
	case a := <-answers:
		return a.info, cmp.Or(asking.Err(), a.err)
	}
}
