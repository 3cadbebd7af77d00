package worker

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/telemetry"
)

const (
	// In a flood, a result waits up to commitWait for others to share its commit, until there are maxCommit of them.
	commitWait = 500 * time.Millisecond
	maxCommit  = 400
)

// report is what one attempt has to store.
type report struct {
	// entry is nil if the ledger is to get none.
	entry   *bus.Event
	outcome bus.Swap
}

// commit stores the reports of several attempts: all their entries as one, and then all their outcomes. It only saves work.
// Whatever it has not stored, each attempt stores for itself.
type commit struct {
	reports []report
	// due is closed when no further report is to be waited for, and done once the fields below are set.
	due, done chan struct{}

	hasEntries, hasOutcomes bool
	// mayHaveEntries is set if the ledger has not said whether it took them.
	mayHaveEntries bool
}

// committer gathers reports into commits. The zero value is ready for use.
type committer struct {
	mu sync.Mutex
	// underWay counts the attempts that may yet have a report.
	underWay int
	// open is the commit that further reports join, or nil.
	open *commit
}

// expect counts an attempt as under way, until the function that it returns is first called.
func (c *committer) expect() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.underWay++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.underWay--
		if c.open != nil && !c.isWorthWaiting(len(c.open.reports)) {
			c.close(c.open)
		}
	})
}

// isWorthWaiting reports whether a commit with so many reports has room, and may come to a size that pays. One that has
// that size waits for the next batch too.
func (c *committer) isWorthWaiting(reports int) bool {
	return reports < maxCommit && reports+c.underWay >= bus.MinBatch
}

// close lets no further report join a commit. The caller holds mu.
func (c *committer) close(which *commit) {
	if c.open == which {
		c.open = nil
		close(which.due)
	}
}

// join adds the report of an attempt that is under way to a commit. It returns nil if too few are under way for one. The
// attempt that isFirst has to store it.
func (c *committer) join(r report) (joined *commit, isFirst bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		if !c.isWorthWaiting(0) {
			return nil, false
		}
		c.open = &commit{due: make(chan struct{}), done: make(chan struct{})}
	}
	c.open.reports = append(c.open.reports, r)
	return c.open, len(c.open.reports) == 1
}

// store waits until a commit is due, and stores it.
func (c *committer) store(ctx context.Context, b *bus.Bus, which *commit) {
	defer close(which.done)
	select {
	case <-which.due:
	case <-time.After(commitWait):
	}
	c.mu.Lock()
	c.close(which)
	c.mu.Unlock()
	if len(which.reports) < bus.MinBatch {
		return
	}
	var entries []bus.Event
	var outcomes []bus.Swap
	for _, r := range which.reports {
		if r.entry != nil {
			entries = append(entries, *r.entry)
		}
		outcomes = append(outcomes, r.outcome)
	}
	if err := b.PutAtomically(ctx, entries); err != nil {
		which.mayHaveEntries = !bus.IsRefusal(err)
		return
	}
	which.hasEntries = true
	which.hasOutcomes = b.SwapAtomically(ctx, outcomes) == nil
}

// storeTogether has a report stored with those of other attempts, if there are enough of them. It returns how far that came.
func (w *Worker) storeTogether(ctx context.Context, d delivery, r report) *commit {
	joined, isFirst := w.committer.join(r)
	d.endAttempt()
	if joined == nil {
		return &commit{}
	}
	if isFirst {
		// MakeRoom may wait for attempts that wait for this very commit, so the commit must not wait for MakeRoom.
		go w.committer.store(ctx, w.Bus, joined)
	}
	d.MakeRoom()
	<-joined.done
	return joined
}

// eventOf wraps a record that tells of a command, in the trace of its attempt.
func eventOf(ctx context.Context, commandID string, record proto.Message) bus.Event {
	return bus.Event{Data: record, Cause: commandID, Trace: telemetry.TraceOf(ctx)}
}
