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
	failing
	asked
	gone
	skipped
)

// progress is a stored sweep in the form that an attempt works on. Losing it costs only reads.
type progress struct {
	states         map[uint64]state
	deleted        int32
	holder, cursor uint64
}

func hash(parts ...string) uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(strings.Join(parts, "\x00"))) // it cannot fail
	return sum.Sum64()
}

func lists(stored *pb.Sweep) map[state]*[]uint64 {
	return map[state]*[]uint64{failing: &stored.Failing, asked: &stored.Asked, gone: &stored.Gone, skipped: &stored.Skipped}
}

func loadProgress(stored *pb.Sweep) *progress {
	p := &progress{states: map[uint64]state{}, deleted: stored.GetDeleted(), holder: stored.GetHolder(), cursor: stored.GetCursor()}
	for state, keys := range lists(stored) {
		for _, key := range *keys {
			p.states[key] = state
		}
	}
	return p
}

// store forgets the entries that have left the inventory, so that progress is never larger than it.
func (p *progress) store(stored *pb.Sweep, items []item) {
	stored.Deleted, stored.Holder, stored.Cursor = p.deleted, p.holder, p.cursor
	for state, keys := range lists(stored) {
		*keys = nil
		for _, item := range p.in(state, items) {
			*keys = append(*keys, item.key)
		}
	}
}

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

func (p *progress) summary() *ledger.Verdict {
	var count [skipped + 1]int32
	for _, state := range p.states {
		count[state]++
	}
	return ledger.Say(ledger.Done, ledger.InventoryGone, "of its inventory, %d deleted, %d gone already, %d skipped", p.deleted, max(0, count[gone]-p.deleted), count[skipped])
}
