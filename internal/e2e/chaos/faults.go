package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// The faults.
const (
	Kill         = "kill -9"
	Ambush       = "kill -9 after a write"
	Freeze       = "SIGSTOP"
	NATSLeader   = "NATS leader lost"
	NATSDown     = "all of NATS down"
	NATSFull     = "streams full"
	NATSWiped    = "JetStream data lost"
	APIRestart   = "API server restart"
	Throttled    = "429s"
	Failing      = "500s"
	Dropped      = "dropped connections"
	LostReplies  = "lost replies"
	WatchExpired = "expired watches"
)

var (
	// The slow faults come once in a run, and the others by these weights.
	slowFaults  = []string{NATSDown, NATSWiped, OldStore, APIRestart}
	quickFaults = []string{
		Kill, Kill, Kill, Kill, Ambush, Ambush, Ambush, Freeze, Freeze, Freeze, NATSLeader, NATSFull, DiskFull,
		Throttled, Failing, Dropped, LostReplies, LostReplies, WatchExpired, SlowAPI,
	}
	mischiefs = map[string]mischief{
		Throttled: throttle, Failing: fail, Dropped: dropConnection, LostReplies: loseReply, WatchExpired: expireWatches, SlowAPI: slowDown,
	}
)

// Schedule returns so many faults in the seed's order. From 24 on, every kind is among them.
func Schedule(seed uint64, count int) []string {
	random := rand.New(rand.NewPCG(seed, 1))
	faults := slices.Clone(slowFaults)
	for len(faults) < count {
		faults = append(faults, quickFaults[(len(faults)-len(slowFaults))%len(quickFaults)])
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for i, name := range faults {
		if name == DiskFull && !rig.CanFillDisks {
			faults[i] = NATSFull
		}
	}
	return faults[:count]
}

// cure ends a fault.
type cure struct {
	due   time.Time
	apply func() error
}

// heal ends the faults that are due or, with all, waits for each and ends it.
func (r *run) heal(ctx context.Context, all bool) error {
	for _, key := range slices.SortedFunc(maps.Keys(r.healing), func(a, b string) int { return r.healing[a].due.Compare(r.healing[b].due) }) {
		if all || time.Now().After(r.healing[key].due) {
			if err := r.end(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// end waits for the fault that occupies something, if any, and ends it.
func (r *run) end(ctx context.Context, key string) error {
	c := r.healing[key]
	if c == nil {
		return nil
	}
	select {
	case <-time.After(time.Until(c.due)):
	case <-ctx.Done():
		return ctx.Err()
	}
	delete(r.healing, key)
	return c.apply()
}

// inject begins a fault. It draws the same numbers whatever the fault and the timing, so that a seed stays on course.
func (r *run) inject(ctx context.Context, name string) error {
	victim, inHub, lasting, which := r.services[r.random.IntN(len(r.services))], r.random.IntN(3) == 0, r.upTo(3*time.Second), r.random.IntN(4)
	proxy, cluster, where := r.appProxy, r.Cluster, "app"
	if inHub {
		proxy, cluster, where = r.hubProxy, r.hub, "hub"
	}
	key := cmp.Or(map[string]string{
		Kill: victim.LogFile, Freeze: victim.LogFile, Ambush: Ambush,
		NATSLeader: "nats", NATSDown: "nats", NATSFull: "nats", DiskFull: "nats", NATSWiped: "nats", OldStore: "nats",
	}[name], where)
	if err := r.end(ctx, key); err != nil {
		return err
	}
	var (
		apply func() error
		err   error
	)
	switch name {
	case Kill:
		victim.Kill()
		where, apply = victim.name, func() error { return victim.restart(ctx) }
	case Ambush:
		where, lasting = []string{"deleter", "restarter", "adopter", "finalizer"}[which], lasting+2*time.Second
		apply, err = r.ambush(ctx, where)
	case Freeze:
		frozen := time.Now()
		victim.Signal(syscall.SIGSTOP)
		where, lasting, apply = victim.name, 3*lasting, func() error { // often longer than a lease
			victim.Signal(syscall.SIGCONT)
			r.longestFreeze = max(r.longestFreeze, time.Since(frozen))
			if victim.Exited() { // in an ambush
				return victim.restart(ctx)
			}
			return nil
		}
	case NATSLeader:
		node := r.nats.Nodes[r.leaderOf(ctx, []string{"SEXTON_STATE", "SEXTON_COMMANDS", "SEXTON_LEDGER", "KV_SEXTON_PRESENCE"}[which])]
		node.Kill()
		where, apply = node.Name, func() error { return node.Start(ctx) }
	case NATSDown:
		r.nats.Kill()
		where, lasting, apply = "", r.Outage, func() error { return r.nats.Start(ctx) }
	case NATSFull:
		where, lasting, err, apply = "", lasting+time.Second, r.nats.SetFull(true), func() error { return r.nats.SetFull(false) }
	case DiskFull:
		lasting += time.Second
		where, apply, err = r.fillDisks(ctx, which)
	case NATSWiped:
		r.nats.Kill()
		where, err, apply = "", r.nats.Wipe(), func() error { return errors.Join(r.allowForWipe(ctx), r.nats.Start(ctx)) }
	case OldStore:
		where, lasting = "", lasting+3*time.Second
		apply, err = r.backUp(ctx)
	case APIRestart: // the churn needs it, so it is back before the next
		cluster.StopAPIServer()
		time.Sleep(lasting)
		apply, err = func() error { return nil }, cluster.StartAPIServer(ctx)
	default:
		if mischiefs[name] == none {
			return errors.New("there is no such fault")
		}
		if proxy.mischief.Store(int32(mischiefs[name])); name == Dropped || name == WatchExpired || name == SlowAPI {
			proxy.server.CloseClientConnections()
		}
		if name == SlowAPI {
			lasting += slowLasting
		}
		lasting, apply = lasting+time.Second, func() error {
			proxy.mischief.Store(int32(none))
			return nil
		}
	}
	r.say("%s %s, for %s", name, where, lasting.Round(100*time.Millisecond))
	r.healing[key] = &cure{due: time.Now().Add(lasting), apply: apply}
	return err
}

// allowForWipe gives up what the judge can no longer demand of a bus that comes back empty.
func (r *run) allowForWipe(ctx context.Context) error {
	r.wipes, r.listed = append(r.wipes, time.Now()), false
	err := r.abandonScripts()
	r.forgetAnswers()
	r.forgetPushes(ctx)
	return err
}

func (s *service) restart(ctx context.Context) error {
	s.Kill()
	s.Address = "127.0.0.1:0"
	return s.Start(ctx)
}

// ambush has both workers of a kind killed at their next write, and makes work for them.
func (r *run) ambush(ctx context.Context, worker string) (restart func() error, err error) {
	workers := slices.DeleteFunc(slices.Clone(r.services), func(s *service) bool { return s.name != worker })
	var processes []*os.Process
	for _, s := range workers {
		processes = append(processes, s.Handle())
	}
	r.appProxy.ambush.Store(&ambush{worker, func() {
		for _, process := range processes {
			_ = process.Kill() // another fault may have been first
		}
	}})
	m := r.newMaker(ctx)
	work := map[string]func(choices){"deleter": m.instances, "restarter": m.push, "adopter": m.orphans, "finalizer": m.inventory}
	work[worker](choices(r.random.IntN(2)))
	return func() (err error) {
		if r.appProxy.ambush.Swap(nil) != nil {
			r.result.Duds++
		}
		for _, s := range workers {
			if r.healing[s.LogFile] == nil {
				err = errors.Join(err, s.restart(ctx))
			}
		}
		return err
	}, m.err
}

// leaderOf returns the index of the node that leads a stream, or 0 during an election.
func (r *run) leaderOf(ctx context.Context, name string) int {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := nats.Connect(r.nats.URL())
	if err != nil {
		return 0
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return 0
	}
	stream, err := js.Stream(ctx, name)
	if err != nil || stream.CachedInfo().Cluster == nil {
		return 0
	}
	var index int
	_, _ = fmt.Sscanf(stream.CachedInfo().Cluster.Leader, "n%d", &index) // without a leader it stays 0
	return index
}
