package view

import (
	"iter"
	"maps"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Key identifies a case within its cluster.
type Key struct {
	Job, UID string
}

// KeyOf converts a stored key.
func KeyOf(key *pb.CaseKey) Key { return Key{Job: key.GetJob(), UID: key.GetUid()} }

// Proto converts a key for storing.
func (k Key) Proto() *pb.CaseKey { return &pb.CaseKey{Job: k.Job, Uid: k.UID} }

// decisions indexes a cluster's cases. Limits are counted from here, so they hold across a change of planner.
type decisions struct {
	cases     map[Key]*pb.Case
	outcomes  map[string]*pb.Outcome
	occupants index[*pb.Case]    // by limit
	waiters   index[*pb.Case]    // by limit
	stalled   index[*pb.Case]    // by push
	tracking  index[*pb.Case]    // by tag
	budgets   map[string]*Budget // by the rule's KIND/NAME
	watching  index[*pb.Case]    // by tag, and shared by all clusters
	// letters holds the outcomes that set a case aside.
	letters map[Key]*pb.Outcome
	// inGrace counts the cases whose grace is running.
	inGrace int
}

func newDecisions(watching index[*pb.Case]) decisions {
	return decisions{
		watching: watching, letters: map[Key]*pb.Outcome{},
		cases: map[Key]*pb.Case{}, outcomes: map[string]*pb.Outcome{}, budgets: map[string]*Budget{},
		occupants: index[*pb.Case]{}, waiters: index[*pb.Case]{}, stalled: index[*pb.Case]{}, tracking: index[*pb.Case]{},
	}
}

func (d *decisions) setCase(key Key, decided *pb.Case) {
	if old := d.cases[key]; old != nil {
		d.indexCase(old, false)
		delete(d.cases, key)
	}
	if decided != nil {
		d.cases[key] = decided
		d.indexCase(decided, true)
	}
}

func (d *decisions) indexCase(decided *pb.Case, present bool) {
	for _, rule := range decided.GetOccupies() {
		d.occupants.set(rule, decided, present)
	}
	d.indexDoom(decided, present)
	d.waiters.set(decided.GetAwaits(), decided, present)
	for _, track := range Tracks(decided) {
		d.tracking.set(track.GetImage(), decided, present)
	}
	for _, watch := range decided.GetWatches() {
		d.watching.set(watch.GetImage(), decided, present)
	}
	for _, push := range StalledPushes(decided) {
		d.stalled.set(pushes.Key(push), decided, present)
	}
}

// Case returns a case, or nil.
func (d *decisions) Case(key Key) *pb.Case { return d.cases[key] }

// Cases returns every case, in no order.
func (d *decisions) Cases() iter.Seq[*pb.Case] { return maps.Values(d.cases) }

// Outcome returns the latest outcome of a command, or nil.
func (d *decisions) Outcome(id string) *pb.Outcome { return d.outcomes[id] }

// Outcomes returns every outcome, in no order.
func (d *decisions) Outcomes() iter.Seq[*pb.Outcome] { return maps.Values(d.outcomes) }

// Occupied counts the cases that count against a rule's concurrency limit.
func (d *decisions) Occupied(rule string) int { return len(d.occupants[rule]) }

// Occupants returns those cases, in no order.
func (d *decisions) Occupants(rule string) iter.Seq[*pb.Case] { return maps.Keys(d.occupants[rule]) }

// Waiters returns the cases that wait for a place under a rule's limit, in no order.
func (d *decisions) Waiters(rule string) iter.Seq[*pb.Case] { return maps.Keys(d.waiters[rule]) }

// Awaited returns the limits that some case waits for, in no order.
func (d *decisions) Awaited() iter.Seq[string] { return maps.Keys(d.waiters) }

// Tracking returns the cases that follow a fully qualified tag, in no order. It finds those that have no pods too.
func (d *decisions) Tracking(tag string) iter.Seq[*pb.Case] { return maps.Keys(d.tracking[tag]) }

// Stalled returns the cases in which a push has stalled, in no order.
func (d *decisions) Stalled(push *pb.Push) iter.Seq[*pb.Case] {
	return maps.Keys(d.stalled[pushes.Key(push)])
}
