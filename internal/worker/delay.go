package worker

import (
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// A command that waits is tried again after firstWait. That doubles with each delivery, up to longestWait.
	firstWait   = 250 * time.Millisecond
	longestWait = 10 * time.Second
	// longestObjectionWait is longer than other waits, since looking again may list all that a Namespace holds.
	longestObjectionWait = time.Minute
	// longestRetry is the longest delay after a failure.
	longestRetry = 5 * time.Minute
	// persistentRetryFactor times Config.RetryDelay is the longest delay of a command that persists.
	persistentRetryFactor = 60
	// recheckDelay is the delay of a parked command, and of one whose state could not be read or stored.
	recheckDelay = time.Second
)

// scheduleNext returns how long an unfinished command waits for its next attempt. That is its own delay, or longer if
// the API server has asked for that or many other commands are due then.
func (w *Worker) scheduleNext(result Result, outcome *pb.Outcome) time.Duration {
	delay := max(w.ownDelay(result, outcome), result.retryAfter)
	if result.step == stepProceed {
		return delay
	}
	return w.calendar.book(outcome.GetEntry(), time.Now(), delay)
}

// ownDelay returns the delay that follows from a command's own history.
func (w *Worker) ownDelay(result Result, outcome *pb.Outcome) time.Duration {
	longest := longestRetry
	if outcome.GetPersists() {
		longest = min(longest, persistentRetryFactor*w.RetryDelay)
	}
	switch {
	case ledger.Dead(outcome): // The command persists, or its outcome would be final.
		return backoff.Delay(1, longest, longest)
	case result.step == stepRetry:
		return backoff.Delay(int(outcome.GetFailures()), w.RetryDelay, longest)
	case result.step == stepProceed:
		return time.Millisecond
	case outcome.GetObjection() != "":
		return backoff.Delay(int(outcome.GetDelivery()), firstWait, longestObjectionWait)
	case outcome.GetSweep() != nil: // The longer nothing has moved, the less likely it is about to.
		unchangedFor := time.Since(outcome.GetSweep().GetChanged().AsTime())
		return min(max(unchangedFor/2, firstWait), longestWait)
	default:
		return backoff.Delay(int(outcome.GetDelivery()), firstWait, longestWait)
	}
}
