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
	// sparePerSecond is how many more it tries, of those that have only begun to wait. One namespace gets half.
	sparePerSecond = 20
)

// calendar spaces out the attempts at commands that wait, so that thousands of them neither hammer the API server nor
// crowd out fresh work. The zero value is ready for use.
type calendar struct {
	mu     sync.Mutex
	booked map[slot]*bookings
	// cleared is the second up to which the past has been dropped.
	cleared int64
}

// slot is one second of the commands that take turns with each other.
type slot struct {
	rule, reason string
	second       int64
}

type bookings struct {
	regular, spare int
	spareIn        map[string]int // by namespace
}

// book returns the delay, or a longer one if that second is full. Those that are put off come back together, and
// then share their reads.
func (c *calendar) book(waiting *pb.Entry, now time.Time, delay time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cleared != now.Unix() {
		c.cleared = now.Unix()
		maps.DeleteFunc(c.booked, func(s slot, _ *bookings) bool { return s.second < c.cleared })
	}
	due := slot{waiting.GetRule(), waiting.GetReason(), now.Add(delay).Unix()}
	if c.at(due).regular >= retriesPerSecond && newcomer(waiting, now, delay) && c.at(due).takeSpare(waiting.GetTarget().GetNamespace()) {
		return delay
	}
	for c.at(due).regular >= retriesPerSecond {
		due.second++
	}
	c.at(due).regular++
	return max(delay, time.Unix(due.second, 0).Sub(now))
}

// newcomer reports whether a command has waited no longer than delays that double would add up to. That ends once it
// has been put off, or its delay has stopped growing.
func newcomer(waiting *pb.Entry, now time.Time, delay time.Duration) bool {
	return now.Sub(waiting.GetTime().AsTime()) <= 2*delay+time.Second
}

func (c *calendar) at(s slot) *bookings {
	if c.booked == nil {
		c.booked = map[slot]*bookings{}
	}
	if c.booked[s] == nil {
		c.booked[s] = &bookings{spareIn: map[string]int{}}
	}
	return c.booked[s]
}

func (b *bookings) takeSpare(namespace string) bool {
	if b.spare >= sparePerSecond || b.spareIn[namespace] >= sparePerSecond/2 {
		return false
	}
	b.spare++
	b.spareIn[namespace]++
	return true
}
