// Package chaos runs every job on real processes under injected faults, and judges by the API servers' audit logs
// and final state whether Sexton's guarantees held.
//
// A seed fixes the faults and the churn, and their order. It does not fix timing, so a replay makes a failure likely,
// not certain. The node is simulated; everything else is real.
//
// A run alternates between making work and injecting a fault. After each burst of faults it ends them all, and the judge
// waits until Sexton has caught up. The package uses these words:
//
//   - A scenario makes work for Sexton, and records what must come of it. The churn is all of that work.
//   - A subject is an object with the writes that it must get. A decoy is a subject that must get none.
//   - A trap changes an object just as Sexton's write to it is on its way, so that the write must fail.
//   - A script is what an operator or a sender of pushes does, step by step, while faults come and go.
//   - A pipeline is a repository whose versions go to a staging workload in the hub, and then to a production one.
//   - A ban is a time in which a write to an object is forbidden.
//   - A problem is whatever the judge finds amiss. It is harm if waiting cannot undo it.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// burst is how many faults follow each other, overlapping, before Sexton is left to recover and is judged.
const burst = 10

// retryDelay has a deleter make a dead letter in 5 to 10 s. The default takes minutes.
const retryDelay = 20 * time.Millisecond

// clock is the layout of times in progress lines and in the judge's problems.
const clock = "15:04:05.000"

// These are the keys of Result.Moves, besides the ledger's names for what operators do.
const (
	TakenBack        = "refusals taken back"
	RuleChanges      = "rules edited, suspended or applied anew after a refusal"
	BudgetsBlocked   = "disruption budgets that blocked an eviction"
	RepeatedPushes   = "pushes delivered again"
	OvertakenPushes  = "pushes overtaken by a newer one"
	LatePushes       = "pushes delivered after a newer one"
	UsesEnded        = "last uses of a ConfigMap ended"
	Promotions       = "versions that reached production after staging"
	StrayVersions    = "versions pushed that are too low or outside the range"
	BrokenRolledBack = "broken builds rolled back"
	GoodRolledBack   = "good builds that stalled and were rolled back"
)

// Options describe one run.
type Options struct {
	Seed   uint64
	Binary rig.Binary
	// Faults names the faults, in order. Schedule makes such a list.
	Faults []string
	// Outage is how long all of NATS is down.
	Outage time.Duration
	// Patience is how long Sexton gets to recover from a burst.
	Patience time.Duration
	// ExtraTime is how long Sexton runs on after the last burst before it is judged once more. A command that is delivered
	// again would do its harm in that time.
	ExtraTime time.Duration
	// Progress gets a line for each fault.
	Progress io.Writer
	// Keep leaves the logs of a run that fails.
	Keep bool
}

// Result is what a run came to.
type Result struct {
	// Effects counts Sexton's writes that the judge checked, and Decoys the objects that had to stay as they were.
	Effects, Decoys int
	// Recovery is the longest time from the end of a burst until every effect was there, and every script had ended.
	Recovery time.Duration
	// Warnings is the most warnings and errors that one process logged.
	Warnings int
	// PlainKills counts the KillAfterWrite faults that saw no write in time, and so were a plain kill -9.
	PlainKills int
	// Moves counts what operators and senders did that a gateway acknowledged, and what else the scripts came to.
	Moves map[string]int
}

// Verdict is a run's error if the judge found a guarantee broken. Any other error is the harness's own.
type Verdict struct{ error }

// run is the state of one run.
type run struct {
	Options
	*rig.Rig
	random *rand.Rand
	began  time.Time

	hub                *sandbox.Cluster
	hubNode            *sandbox.SimulatedNode
	appProxy, hubProxy *proxy
	nats               *rig.NATSCluster
	services           []*service
	receiver           *rig.Receiver
	// placesFound is when each channel must have had a place in the ledger: the start, or the end of the last burst that lost data.
	placesFound time.Time
	// recovered is when the judge last found every effect there.
	recovered time.Time

	// activeFaults holds the faults that are in force, by what they occupy.
	activeFaults  map[string]*fault
	longestFreeze time.Duration
	churn
	result Result
}

// Run sets everything up, injects the faults, and takes everything down again.
func Run(ctx context.Context, options Options) (_ Result, err error) {
	r := &run{
		Options:      options,
		random:       rand.New(rand.NewPCG(options.Seed, 0)),
		activeFaults: map[string]*fault{},
		result:       Result{Moves: map[string]int{}},
	}
	if r.Rig, err = rig.Start(ctx, options.Binary); err != nil {
		return Result{}, err
	}
	defer func() {
		r.stop()
		r.KeepDir = err != nil && options.Keep
		if r.KeepDir {
			err = fmt.Errorf("%w\nthe logs are in %s", err, r.Dir)
		}
		err = errors.Join(err, r.Stop())
	}()
	if err := r.start(ctx); err != nil {
		return Result{}, err
	}
	for faults := range slices.Chunk(options.Faults, burst) {
		if err := r.runBurst(ctx, faults); err != nil {
			return r.result, err
		}
	}
	time.Sleep(time.Until(r.recovered.Add(options.ExtraTime)))
	err = r.judge(ctx)
	return r.result, err
}

// runBurst injects faults one after the other, ends them all, and has the judge wait for Sexton's recovery.
func (r *run) runBurst(ctx context.Context, faults []string) error {
	r.newMaker(ctx).deadLetters(r.draw()) // These take about as long as a burst.
	for _, name := range faults {
		if err := r.injectAmidWork(ctx, name); err != nil {
			return fmt.Errorf("fault %s: %w", name, err)
		}
	}
	if err := r.endAllFaults(ctx); err != nil {
		return err
	}
	if r.isWiped(r.placesFound) {
		r.placesFound = time.Now()
	}
	return r.judge(ctx)
}

// injectAmidWork makes work, and injects a fault while that work is in flight.
func (r *run) injectAmidWork(ctx context.Context, name string) error {
	if err := errors.Join(r.endDueFaults(ctx), r.makeWork(ctx)); err != nil {
		return err
	}
	time.Sleep(r.upTo(60 * time.Millisecond))
	if err := r.inject(ctx, name); err != nil {
		return err
	}
	if err := r.makeWork(ctx); err != nil {
		return err
	}
	time.Sleep(r.upTo(1500 * time.Millisecond))
	return ctx.Err()
}

// upTo draws a duration from the seed.
func (r *run) upTo(longest time.Duration) time.Duration {
	return time.Duration(r.random.Int64N(int64(longest)))
}

// say prints a line of progress.
func (r *run) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.Progress, "%s seed %d: %s\n", time.Now().Format(clock), r.Seed, fmt.Sprintf(format, args...))
}
