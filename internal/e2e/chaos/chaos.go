// Package chaos runs every job on real processes under injected faults, and judges by the API servers' audit logs
// and final state whether Sexton's guarantees held.
//
// A seed fixes the faults and the churn, and their order. It does not fix timing, so a replay makes a failure likely,
// not certain. The node is simulated; everything else is real.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// burst is how many faults follow each other, overlapping, before Sexton is left to recover and is judged.
const burst = 10

// retryDelay has a deleter make a dead letter in 5 to 10 s. The default takes minutes.
const retryDelay = 20 * time.Millisecond

// clock is the layout of times in progress lines and findings.
const clock = "15:04:05.000"

// Moves, besides the ledger's actions for what operators do.
const (
	TakenBack       = "refusals taken back"
	RuleChanges     = "rules edited, suspended or applied anew after a refusal"
	BudgetsBlocked  = "disruption budgets that blocked an eviction"
	RepeatedPushes  = "pushes delivered again"
	OvertakenPushes = "pushes overtaken by a newer one"
	LatePushes      = "pushes delivered after a newer one"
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
	// Linger is how long it then runs on, for a redelivery to do harm, before it is judged once more.
	Linger time.Duration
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
	// Duds counts the ambushes that saw no write in time, and so were a plain kill -9.
	Duds int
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
	appProxy, hubProxy *proxy
	nats               *rig.NATSCluster
	services           []*service

	// healing holds the faults that are in force, by what they occupy.
	healing       map[string]*cure
	longestFreeze time.Duration
	churn
	result Result
}

// service is one of Sexton's processes.
type service struct {
	*rig.Process
	name string
}

// Run sets everything up, injects the faults, and takes everything down again.
func Run(ctx context.Context, options Options) (_ Result, err error) {
	r := &run{Options: options, random: rand.New(rand.NewPCG(options.Seed, 0)), healing: map[string]*cure{}}
	r.result.Moves = map[string]int{}
	if r.Rig, err = rig.Start(ctx, options.Binary); err != nil {
		return Result{}, err
	}
	defer func() {
		r.stop()
		if r.KeepDir = err != nil && options.Keep; r.KeepDir {
			err = fmt.Errorf("%w\nthe logs are in %s", err, r.Dir)
		}
		err = errors.Join(err, r.Stop())
	}()
	if err := r.start(ctx); err != nil {
		return Result{}, err
	}
	for faults := range slices.Chunk(options.Faults, burst) {
		r.newMaker(ctx).deadLetters(r.draw()) // These take about as long as a burst.
		for _, name := range faults {
			if err := r.step(ctx, name); err != nil {
				return r.result, fmt.Errorf("fault %s: %w", name, err)
			}
		}
		if err := r.heal(ctx, true); err != nil {
			return r.result, err
		}
		if err := r.judge(ctx); err != nil {
			return r.result, Verdict{err}
		}
	}
	time.Sleep(options.Linger)
	if err := r.judge(ctx); err != nil {
		return r.result, Verdict{err}
	}
	return r.result, nil
}

// step makes work, and injects a fault while that work is in flight.
func (r *run) step(ctx context.Context, name string) error {
	if err := errors.Join(r.heal(ctx, false), r.stir(ctx)); err != nil {
		return err
	}
	time.Sleep(r.upTo(60 * time.Millisecond))
	if err := r.inject(ctx, name); err != nil {
		return err
	}
	if err := r.stir(ctx); err != nil {
		return err
	}
	time.Sleep(r.upTo(1500 * time.Millisecond))
	return ctx.Err()
}

func (r *run) upTo(longest time.Duration) time.Duration {
	return time.Duration(r.random.Int64N(int64(longest)))
}

func (r *run) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.Progress, "%s seed %d: %s\n", time.Now().Format(clock), r.Seed, fmt.Sprintf(format, args...))
}

func (r *run) start(ctx context.Context) (err error) {
	if r.hub, err = r.AddCluster(ctx, "hub", false); err != nil {
		return err
	}
	if r.appProxy, err = startProxy(r.Cluster); err != nil {
		return err
	}
	if r.hubProxy, err = startProxy(r.hub); err != nil {
		return err
	}
	if r.nats, err = rig.StartNATSCluster(ctx, r.Dir, r.Rig.Binary.Run(ctx, nil, "nats-users", "app", "hub").Stdout); err != nil {
		return err
	}
	if err := r.setUp(ctx); err != nil {
		return err
	}
	for range 2 {
		for _, name := range []string{"gateway", "planner", "watcher", "hub watcher", "deleter", "restarter", "adopter", "finalizer"} {
			kind, cluster := name, "app="+r.appProxy.kubeconfig
			if name == "hub watcher" {
				kind, cluster = "watcher", "hub="+r.hubProxy.kubeconfig
			}
			user := kind
			if kind != "gateway" && kind != "planner" {
				user += "." + cluster[:strings.IndexByte(cluster, '=')]
			}
			env := []string{"SEXTON_WATCH_SECRETS=true", "SEXTON_HASH_KEY=shared by both watchers"}
			if kind == "deleter" {
				env = append(env, "SEXTON_RETRY_DELAY="+retryDelay.String())
			}
			process, err := r.Rig.Binary.Launch(ctx, r.Dir, env, "serve", kind, "--cluster", cluster,
				"--nats", r.nats.URL(), "--nats-user", user, "--nats-password", rig.NATSPassword)
			if process != nil {
				r.services = append(r.services, &service{process, name})
			}
			if err != nil {
				return err
			}
		}
	}
	for _, s := range r.services {
		if err := s.AwaitReady(ctx); err != nil {
			return err
		}
	}
	r.began = time.Now()
	return nil
}

func (r *run) stop() {
	for _, s := range r.services {
		s.Kill()
	}
	if r.nats != nil {
		r.nats.Kill()
	}
	for _, p := range []*proxy{r.appProxy, r.hubProxy} {
		if p != nil {
			p.stop()
		}
	}
}

// gateway returns one that no fault occupies, or nil.
func (r *run) gateway() *service {
	for _, s := range r.services {
		if s.name == "gateway" && r.healing[s.LogFile] == nil {
			return s
		}
	}
	return nil
}
