package finalizer

import (
	"hash/fnv"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// state is how far one entry has come.
type state int

const (
	untouched state = iota
	// failing is for an entry that could not be read or deleted, or that has to wait. It is tried again.
	failing
	// asked is for an entry whose deletion the API server has accepted. Neither it nor the states below are tried again.
	asked
	gone
	skipped
)

// progress is a stored sweep in the form that an attempt works on. Losing it costs only reads.
type progress struct {
	// states goes by the keys of the items.
	states map[uint64]state
	// doubted holds the keys of the items that an attempt may have deleted without saying so.
	doubted map[uint64]bool
	// deleted counts the objects that Sexton has deleted.
	deleted int32
	// holder is the item that holds the owner, and cursor the failing one after which the last attempt ran out of time.
	holder, cursor uint64
}

func hash(parts ...string) uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(strings.Join(parts, "\x00"))) // A write to a hash cannot fail.
	return sum.Sum64()
}

// lists returns where a stored sweep has the keys of each state.
func lists(stored *pb.Sweep) map[state]*[]uint64 {
	return map[state]*[]uint64{failing: &stored.Failing, asked: &stored.Asked, gone: &stored.Gone, skipped: &stored.Skipped}
}

func loadProgress(stored *pb.Sweep) *progress {
	p := &progress{
		states: map[uint64]state{}, doubted: map[uint64]bool{},
		deleted: stored.GetDeleted(), holder: stored.GetHolder(), cursor: stored.GetCursor(),
	}
	for _, key := range stored.GetDoubted() {
		p.doubted[key] = true
	}
	for state, keys := range lists(stored) {
		for _, key := range *keys {
			p.states[key] = state
		}
	}
	return p
}

// store writes the progress back. It forgets the entries that have left the inventory, so that it is
// never larger than that.
func (p *progress) store(stored *pb.Sweep, items []item) {
	stored.Deleted = p.deleted
	stored.Holder = p.holder
	stored.Cursor = p.cursor
	for state, keys := range lists(stored) {
		*keys = nil
		for _, item := range p.in(state, items) {
			*keys = append(*keys, item.key)
		}
	}
	stored.Doubted = nil
	for _, item := range items {
		if p.doubted[item.key] && p.states[item.key] < asked {
			stored.Doubted = append(stored.Doubted, item.key)
		}
	}
}

// in returns the items that are in a state.
func (p *progress) in(wanted state, items []item) []item {
	return slices.DeleteFunc(slices.Clone(items), func(item item) bool { return p.states[item.key] != wanted })
}

// toRetry returns the failing entries: the holder first, so that it stays the one reported, and then the others from
// where the last attempt stopped.
func (p *progress) toRetry(items []item) []item {
	failed := p.in(failing, items)
	next := slices.IndexFunc(failed, func(item item) bool { return item.key == p.cursor }) + 1
	failed = slices.Concat(failed[next:], failed[:next])
	if i := slices.IndexFunc(failed, func(item item) bool { return item.key == p.holder }); i > 0 {
		failed = slices.Concat(failed[i:i+1], failed[:i], failed[i+1:])
	}
	return failed
}

// withinReach returns the items that an attempt which began with this progress can have tried.
func (p *progress) withinReach(items []item) []item {
	fresh := p.in(untouched, items)
	return slices.Concat(fresh[:min(len(fresh), sliceEntries)], p.in(failing, items))
}

// summary is the verdict on an inventory that has been dealt with.
func (p *progress) summary() *ledger.Verdict {
	var count [skipped + 1]int32
	for _, state := range p.states {
		count[state]++
	}
	goneAlready := max(0, count[gone]-p.deleted)
	return ledger.Say(ledger.Done, ledger.InventoryGone,
		"of its inventory, %d deleted, %d gone already, %d skipped", p.deleted, goneAlready, count[skipped])
}
