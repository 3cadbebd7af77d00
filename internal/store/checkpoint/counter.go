// Package checkpoint counts what the store holds, and finds what it has lost since an earlier count. It does no I/O.
//
// NATS drops what it cannot read and carries on. But a record leaves the state only by way of a removal, and is replaced
// only by a later one. So neither the number of records, with the removals since, nor the sum of their sequences can fall.
package checkpoint

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// nouns names, for people, each sort of record that cannot be rebuilt. A record's sort is the token of its subject after
// "sexton.state".
var nouns = map[string]string{
	"tag":      "tags with their pushes",
	"controls": "the list of pauses",
	"ruling":   "approvals and rejections",
	"answer":   "operators' latest answers",
	"case":     "decisions that will be made again",
	"outcome":  "outcomes of commands and dead letters",
	"identity": "clusters' identities",
	"downtime": "counts of clusters' downtime",
	"cursor":   "positions in Docker's events",
}

// Message is what a counter needs to know of a message of the state.
type Message struct {
	Sort, Subject string
	Sequence      uint64
	Stored        time.Time
	// Removal is set if the message removes the record on its subject.
	Removal bool
	// MayHaveExpired is set if a removal that was stored just after this message may be gone by now.
	MayHaveExpired bool
}

// Counter counts the records of the state. It must be given every message, in order, from the start.
type Counter struct {
	// earlier is the checkpoint that the state is to be compared with, or nil.
	earlier *pb.Checkpoint
	// tallies has one for each sort of record in nouns.
	tallies map[string]*tally
	seed    maphash.Seed

	// position is the sequence of the last message, and latest is the latest time at which any was stored.
	position uint64
	latest   time.Time
	// lastSurvivor is when the last message was stored that the earlier checkpoint can have covered.
	lastSurvivor time.Time
	// reused is set if a sequence that the earlier checkpoint covered has been given out again.
	reused bool
	// unseen counts the messages since that checkpoint that are gone, and may have been removals that have expired.
	unseen uint64
	// mayExpire is set if the messages just after the last one are old enough for that.
	mayExpire bool
}

// tally counts the records of one sort.
type tally struct {
	// sequences holds the sequence of each record, by the hash of its subject. sum is their sum.
	sequences map[uint64]uint64
	sum       uint64
	// removals counts the removals since the earlier checkpoint.
	removals uint64
}

// NewCounter begins to count. earlier may be nil. isOld says whether removals stored just after it may have expired.
func NewCounter(earlier *pb.Checkpoint, isOld bool) *Counter {
	c := &Counter{earlier: earlier, tallies: map[string]*tally{}, seed: maphash.MakeSeed(), mayExpire: isOld}
	for name := range nouns {
		c.tallies[name] = &tally{sequences: map[uint64]uint64{}}
	}
	return c
}

// Count counts the next message, and reports whether it is of a sort that cannot be rebuilt.
func (c *Counter) Count(message Message) bool {
	isLater := message.Sequence > c.earlier.GetPosition()
	switch {
	case isLater:
		if c.mayExpire {
			c.unseen += message.Sequence - max(c.position, c.earlier.GetPosition()) - 1
		}
		c.mayExpire = message.MayHaveExpired
	case message.Stored.After(c.earlier.GetLatest().AsTime()):
		c.reused = true
	default:
		c.lastSurvivor = message.Stored
	}
	c.position = message.Sequence
	if message.Stored.After(c.latest) {
		c.latest = message.Stored
	}

	counted := c.tallies[message.Sort]
	if counted == nil {
		return false
	}
	key := maphash.String(c.seed, message.Subject)
	counted.sum -= counted.sequences[key]
	delete(counted.sequences, key)
	if !message.Removal {
		counted.sequences[key] = message.Sequence
		counted.sum += message.Sequence
	} else if isLater {
		counted.removals++
	}
	return true
}

// Checkpoint returns the count as it stands. The caller adds the extents of the other streams.
func (c *Counter) Checkpoint() *pb.Checkpoint {
	taken := &pb.Checkpoint{Position: c.position, Latest: timestamppb.New(c.latest)}
	for _, name := range slices.Sorted(maps.Keys(c.tallies)) {
		if counted := c.tallies[name]; len(counted.sequences) > 0 {
			taken.Tallies = append(taken.Tallies, &pb.Tally{Sort: name, Count: uint64(len(counted.sequences)), Sequences: counted.sum})
		}
	}
	return taken
}

// Same reports whether a checkpoint would detect no loss that the one before it would miss. before may be nil.
func Same(now, before *pb.Checkpoint) bool {
	return before != nil && now.GetPosition() == before.GetPosition() &&
		slices.EqualFunc(now.GetExtents(), before.GetExtents(), func(a, b *pb.Extent) bool {
			return a.GetMessages() == b.GetMessages() && a.GetLast() == b.GetLast()
		})
}
