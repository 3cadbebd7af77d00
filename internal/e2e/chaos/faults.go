package chaos

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// These are the names of the faults. The others are declared in the files that inject them.
const (
	Kill           = "kill -9"
	KillAfterWrite = "kill -9 after a write"
	Freeze         = "SIGSTOP"
	NATSLeader     = "NATS leader lost"
	NATSDown       = "all of NATS down"
	NATSFull       = "streams full"
	NATSWiped      = "JetStream data lost"
	APIRestart     = "API server restart"
	Throttled      = "429s"
	Failing        = "500s"
	Dropped        = "dropped connections"
	LostReplies    = "lost replies"
	WatchExpired   = "expired watches"
)

var (
	// The slow faults come once in a run, and the others by these weights.
	slowFaults  = []string{NATSDown, NATSWiped, OldStore, APIRestart}
	quickFaults = []string{
		Kill, Kill, Kill, Kill, KillAfterWrite, KillAfterWrite, KillAfterWrite, Freeze, Freeze, Freeze, NATSLeader, NATSFull, DiskFull,
		Throttled, Failing, Dropped, LostReplies, LostReplies, WatchExpired, SlowAPI, ReceiverDown, KillUnsent,
	}
)

// Schedule returns so many faults in the seed's order. From 26 on, every kind is among them.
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

// fault is one injected fault.
type fault struct {
	// victim, cluster and proxy are what the fault strikes, if it is one that strikes a service or an API server.
	victim  *service
	cluster *sandbox.Cluster
	proxy   *proxy
	// variant is a number from 0 to 3, by which a fault chooses among workers or streams.
	variant int

	// where says what was struck, for the progress line. It is the cluster's name unless the fault sets it.
	where string
	// length is how long the fault lasts. It is drawn as up to 3 s, which some faults then change.
	length time.Duration
	// end must be called, no sooner than endsAt.
	end    func() error
	endsAt time.Time
}

// drawFault draws the same numbers whatever the fault and the timing, so that a seed stays on course.
func (r *run) drawFault() *fault {
	f := &fault{cluster: r.Cluster, proxy: r.appProxy, where: "app"}
	f.victim = r.services[r.random.IntN(len(r.services))]
	if r.random.IntN(3) == 0 {
		f.cluster = r.hub
		f.proxy = r.hubProxy
		f.where = "hub"
	}
	f.length = r.upTo(3 * time.Second)
	f.variant = r.random.IntN(4)
	return f
}

// occupiedBy returns a key for what a fault takes over. Two faults with the same key never overlap.
func occupiedBy(name string, drawn *fault) string {
	switch name {
	case Kill, Freeze:
		return drawn.victim.LogFile
	case KillAfterWrite:
		return KillAfterWrite
	case ReceiverDown, KillUnsent:
		return "receiver"
	case NATSLeader, NATSDown, NATSFull, DiskFull, NATSWiped, OldStore:
		return "nats"
	default: // The others strike a cluster's API server or its proxy.
		return drawn.where
	}
}

// inject begins a fault, after the end of any other that occupies the same thing.
func (r *run) inject(ctx context.Context, name string) error {
	f := r.drawFault()
	key := occupiedBy(name, f)
	if err := r.endFault(ctx, key); err != nil {
		return err
	}
	err := r.strike(ctx, name, f)
	r.say("%s %s, for %s", name, f.where, f.length.Round(100*time.Millisecond))
	f.endsAt = time.Now().Add(f.length)
	r.activeFaults[key] = f
	return err

}

// endDueFaults ends the faults whose time is over.
func (r *run) endDueFaults(ctx context.Context) error {
	for _, key := range r.keysByEnd() {
		if !time.Now().After(r.activeFaults[key].endsAt) {
			continue
		}
		if err := r.endFault(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// endAllFaults waits for each fault's time to be over, and ends it.
func (r *run) endAllFaults(ctx context.Context) error {
	for _, key := range r.keysByEnd() {
		if err := r.endFault(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// keysByEnd returns the keys of the active faults, beginning with the one that ends first.
func (r *run) keysByEnd() []string {
	return slices.SortedFunc(maps.Keys(r.activeFaults), func(a, b string) int {
		return r.activeFaults[a].endsAt.Compare(r.activeFaults[b].endsAt)
	})
}

// endFault waits for the fault that occupies something, if any, and ends it.
func (r *run) endFault(ctx context.Context, key string) error {
	f := r.activeFaults[key]
	if f == nil {
		return nil
	}
	select {
	case <-time.After(time.Until(f.endsAt)):
	case <-ctx.Done():
		return ctx.Err()
	}
	delete(r.activeFaults, key)
	return f.end()
}
