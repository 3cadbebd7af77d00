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
// crowd out fresh work. The zero value is ready for use.
type calendar struct {
	mu     sync.Mutex
	booked map[slot]int
	// behind holds the last second to which a command of a group has been put off.
	behind map[group]int64
	// cleared is the second up to which the past has been dropped.
	cleared int64
}

type lane int

const (
	regular lane = iota
	// spareForCrowded and spareForOthers are apart, so that a crowd's own newcomers leave room for other namespaces.
	spareForCrowded
	spareForOthers
)

type slot struct {
	rule, reason string
	lane         lane
	second       int64
}

type group struct{ rule, reason, namespace string }

// book returns the delay, or a longer one if that second is full. Those that are put off come back together, and
// then share their reads.
func (c *calendar) book(waiting *pb.Entry, now time.Time, delay time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropBefore(now.Unix())
	own := group{waiting.GetRule(), waiting.GetReason(), waiting.GetTarget().GetNamespace()}
	due := slot{own.rule, own.reason, regular, now.Add(delay).Unix()}
	if c.take(due, retriesPerSecond) {
		return delay
	}
	spare := slot{own.rule, own.reason, spareForOthers, due.second}
	if _, crowded := c.behind[own]; crowded {
		spare.lane = spareForCrowded
	}
	if newcomer(waiting, now, delay) && c.take(spare, sparePerSecond) {
		return delay
	}
	for !c.take(due, retriesPerSecond) {
		due.second++
	}
	c.behind[own] = max(c.behind[own], due.second)
	return time.Unix(due.second, 0).Sub(now)
}

// newcomer reports whether a command has waited no longer than delays that double would add up to. That ends once it
// has been put off for long, or its delay has stopped growing.
func newcomer(waiting *pb.Entry, now time.Time, delay time.Duration) bool {
	return now.Sub(waiting.GetTime().AsTime()) <= 2*delay+time.Second
}

func (c *calendar) take(s slot, room int) bool {
	if c.booked[s] >= room {
		return false
	}
	c.booked[s]++
	return true
}

func (c *calendar) dropBefore(second int64) {
	if c.booked == nil {
		c.booked, c.behind = map[slot]int{}, map[group]int64{}
	}
	if c.cleared != second {
		c.cleared = second
		maps.DeleteFunc(c.booked, func(s slot, _ int) bool { return s.second < second })
		maps.DeleteFunc(c.behind, func(_ group, last int64) bool { return last < second })
	}
}
