package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// strike does a fault's damage, and fills in how the fault ends.
func (r *run) strike(ctx context.Context, name string, f *fault) (err error) {
	switch name {
	case Kill:
		kill(ctx, f)
	case KillAfterWrite:
		err = r.killAfterWrite(ctx, f)
	case Freeze:
		r.freeze(ctx, f)
	case NATSLeader:
		r.killLeader(ctx, f)
	case NATSDown:
		r.killNATS(ctx, f)
	case NATSFull:
		err = r.fillStreams(f)
	case DiskFull:
		err = r.fillDisks(ctx, f)
	case NATSWiped:
		err = r.wipeNATS(ctx, f)
	case OldStore:
		err = r.backUp(ctx, f)
	case APIRestart:
		err = restartAPIServer(ctx, f)
	case ReceiverDown:
		err = r.stopReceiver(ctx, f, nil)
	case KillUnsent:
		err = r.stopReceiver(ctx, f, r.servicesNamed("notifier"))
	default:
		err = disturbProxy(name, f)
	}
	return err
}

func kill(ctx context.Context, f *fault) {
	f.victim.Kill()
	f.where = f.victim.name
	f.end = func() error { return f.victim.restart(ctx) }
}

// killAfterWrite has both processes of a worker killed at their next write, and makes work for them.
func (r *run) killAfterWrite(ctx context.Context, f *fault) error {
	target := []struct {
		worker   string
		scenario scenario
	}{
		{"deleter", (*maker).instances},
		{"restarter", (*maker).push},
		{"adopter", (*maker).orphans},
		{"finalizer", (*maker).inventory},
	}[f.variant]
	name, proxy := target.worker, r.appProxy
	if name == "restarter" && f.cluster == r.hub {
		name, proxy, target.scenario = "hub restarter", r.hubProxy, (*maker).brokenRelease
	}
	workers := r.servicesNamed(name)
	var processes []*os.Process
	for _, s := range workers {
		processes = append(processes, s.Handle())
	}
	proxy.pendingKill.Store(&pendingKill{worker: target.worker, kill: func() {
		for _, process := range processes {
			_ = process.Kill() // Another fault may have killed it first.
		}
	}})

	f.where = name
	f.length += 2 * time.Second
	f.end = func() error {
		if proxy.pendingKill.Swap(nil) != nil {
			r.result.PlainKills++
		}
		return r.restartAll(ctx, workers)
	}

	m := r.newMaker(ctx)
	target.scenario(m, choices(r.random.IntN(2)))
	return m.err
}

func (r *run) freeze(ctx context.Context, f *fault) {
	frozen := time.Now()
	f.victim.Signal(syscall.SIGSTOP)
	f.where = f.victim.name
	f.length *= 3 // That is often longer than a lease.
	f.end = func() error {
		f.victim.Signal(syscall.SIGCONT)
		r.longestFreeze = max(r.longestFreeze, time.Since(frozen))
		if f.victim.Exited() { // A KillAfterWrite fault has killed it meanwhile.
			return f.victim.restart(ctx)
		}
		return nil
	}
}

// killLeader kills the NATS server that leads one of the streams.
func (r *run) killLeader(ctx context.Context, f *fault) {
	stream := []string{"SEXTON_STATE", "SEXTON_COMMANDS", "SEXTON_LEDGER", "KV_SEXTON_PRESENCE"}[f.variant]
	node := r.nats.Nodes[r.leaderOf(ctx, stream)]
	node.Kill()
	f.where = node.Name
	f.end = func() error { return node.Start(ctx) }
}

func (r *run) killNATS(ctx context.Context, f *fault) {
	r.nats.Kill()
	f.where = ""
	f.length = r.Outage
	f.end = func() error { return r.nats.Start(ctx) }
}

func (r *run) fillStreams(f *fault) error {
	f.where = ""
	f.length += time.Second
	f.end = func() error { return r.nats.SetFull(false) }
	return r.nats.SetFull(true)
}

func (r *run) wipeNATS(ctx context.Context, f *fault) error {
	r.nats.Kill()
	f.where = ""
	f.end = func() error { return errors.Join(r.allowForWipe(ctx), r.nats.Start(ctx)) }
	return r.nats.Wipe()
}

// restartAPIServer returns only once the API server is back, since no work can be made without it.
func restartAPIServer(ctx context.Context, f *fault) error {
	f.cluster.StopAPIServer()
	time.Sleep(f.length)
	f.end = func() error { return nil }
	return f.cluster.StartAPIServer(ctx)
}

// proxyModes holds the faults that a proxy injects.
var proxyModes = map[string]proxyMode{
	Throttled:    throttle,
	Failing:      fail,
	Dropped:      dropConnection,
	LostReplies:  loseReply,
	WatchExpired: expireWatches,
	SlowAPI:      slowDown,
}

func disturbProxy(name string, f *fault) error {
	mode, known := proxyModes[name]
	if !known {
		return errors.New("there is no such fault")
	}
	f.proxy.mode.Store(int32(mode))
	if name == Dropped || name == WatchExpired || name == SlowAPI { // These must reach the watches that are open already.
		f.proxy.server.CloseClientConnections()
	}
	f.length += time.Second
	if name == SlowAPI {
		f.length += slowAPIExtra
	}
	f.end = func() error {
		f.proxy.mode.Store(int32(passThrough))
		return nil
	}
	return nil
}

// allowForWipe gives up what the judge can no longer demand of a bus that comes back empty.
func (r *run) allowForWipe(ctx context.Context) error {
	r.wipes = append(r.wipes, time.Now())
	r.listed = false
	err := r.abandonScripts()
	r.forgetAnswers()
	r.forgetPushes(ctx)
	return err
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
	_, _ = fmt.Sscanf(stream.CachedInfo().Cluster.Leader, "n%d", &index) // Without a leader the index stays 0.
	return index
}
