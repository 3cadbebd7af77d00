package worker

import (
	"maps"
	"sync"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// retriesPerSecond is how many commands that wait for one reason under one rule a worker tries again in a second.
	retriesPerSecond = 100
	// sparePerSecond is how many newcomers each of the two spare lanes takes on top of that.
	sparePerSecond = 10
)

// calendar spaces out the attempts at commands that wait, so that thousands of them neither hammer the API server nor
// keep the worker from fresh work. The zero value is ready for use.
//
// Each command books the second in which its own delay ends. For each rule and reason, a second has room for
// retriesPerSecond commands. If it is full, the command is postponed to the first later second with room. Behind a
// backlog of 5,000 that is 50 s, which is too long for a command that has only just met its first error. So such a
// newcomer may keep its second by using a spare lane.
//
// The simpler ways fall short beside such a backlog. Backoff with jitter alone makes about 670 attempts a second. A
// rate.Limiter makes newcomers queue too, and a second one for newcomers counts when a command asks and not when it comes
// back, so a long Retry-After has all of them return at once. A single spare lane is used up by the backlog itself, whose
// commands all begin as newcomers.
type calendar struct {
	mu sync.Mutex
	// booked counts the commands in each slot.
	booked map[slot]int
	// backlogUntil holds the last second to which a command of a group has been postponed.
	backlogUntil map[group]int64
	// prunedAt is the second in which the past was last dropped from the maps.
	prunedAt int64
}

type lane int

const (
	// laneRegular is for any command.
	laneRegular lane = iota
	// laneSpareBacklogged is for the newcomers of namespaces that have a backlog.
	laneSpareBacklogged
	// laneSpareOthers is for the newcomers of all other namespaces.
	laneSpareOthers
)

// slot is one lane of one second, for the commands that wait for one reason under one rule.
type slot struct {
	rule, reason string
	lane         lane
	second       int64
}

// group is the commands of one namespace that wait for one reason under one rule.
type group struct{ rule, reason, namespace string }

// book returns the delay, or a longer one if the second in which it ends is full. Postponed commands come back at the
// start of their second, so that they can share their reads.
func (c *calendar) book(waiting *pb.Entry, now time.Time, delay time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prune(now.Unix())
	own := group{rule: waiting.GetRule(), reason: waiting.GetReason(), namespace: waiting.GetTarget().GetNamespace()}
	regular := slot{rule: own.rule, reason: own.reason, lane: laneRegular, second: now.Add(delay).Unix()}
	if c.take(regular, retriesPerSecond) {
		return delay
	}
	spare := regular
	spare.lane = c.spareLaneFor(own)
	if isNewcomer(waiting, now, delay) && c.take(spare, sparePerSecond) {
		return delay
	}
	for !c.take(regular, retriesPerSecond) {
		regular.second++
	}
	c.backlogUntil[own] = max(c.backlogUntil[own], regular.second)
	return time.Unix(regular.second, 0).Sub(now)
}

// isNewcomer reports whether a command has only begun to wait. Delays that double add up to about twice the last one. A
// command that has waited for longer than that has been postponed, or its delay has stopped growing.
func isNewcomer(waiting *pb.Entry, now time.Time, delay time.Duration) bool {
	return now.Sub(waiting.GetTime().AsTime()) <= 2*delay+time.Second
}

func (c *calendar) spareLaneFor(g group) lane {
	if _, hasBacklog := c.backlogUntil[g]; hasBacklog {
		return laneSpareBacklogged
	}
	return laneSpareOthers
}

// take books a place in a slot, and reports false if the slot is full.
func (c *calendar) take(s slot, room int) bool {
	if c.booked[s] >= room {
		return false
	}
	c.booked[s]++
	return true
}

// prune drops the bookings and backlogs from before a second.
func (c *calendar) prune(second int64) {
	if c.booked == nil {
		c.booked = map[slot]int{}
		c.backlogUntil = map[group]int64{}
	}
	if c.prunedAt == second {
		return
	}
	c.prunedAt = second
	maps.DeleteFunc(c.booked, func(s slot, _ int) bool { return s.second < second })
	maps.DeleteFunc(c.backlogUntil, func(_ group, last int64) bool { return last < second })
}
