// Package coalesce lets concurrent callers share a call, without ever handing one a stale result.
package coalesce

import (
	"cmp"
	"errors"
	"sync"
	"time"
)

// keptFor is how long the result of a call stays for callers that are a little late, as some of a batch always are.
const keptFor = 100 * time.Millisecond

// Calls makes one call at a time for each key. Callers that ask while one runs all share the next. Want is what a caller
// adds to a shared call. The zero value is ready for use.
type Calls[Want, Result any] struct {
	mu     sync.Mutex
	queues map[string]*queue[Want, Result]
}

// Reads is Calls for callers that all want the same.
type Reads[Result any] = Calls[struct{}, Result]

// queue holds the calls of one key. It exists while the key has callers, or a result that is kept.
type queue[Want, Result any] struct {
	// turn is held by the caller that makes a call, or takes its result.
	turn sync.Mutex

	// The other fields are guarded by Calls.mu.
	callers int
	// last is the call that began last, and next the one that newcomers join.
	last, next *call[Want, Result]
}

type call[Want, Result any] struct {
	began  time.Time
	wants  []Want
	result Result
	err    error
}

// chooser picks the call that a caller shares. It runs with Calls.mu held.
type chooser[Want, Result any] func(*queue[Want, Result]) *call[Want, Result]

var errCutShort = errors.New("a shared call was cut short")

// Get returns the result of a call that began after a time. The zero time means now.
func (c *Calls[Want, Result]) Get(key string, after time.Time, do func() (Result, error)) (Result, error) {
	return c.run(key, func(q *queue[Want, Result]) *call[Want, Result] {
		if q.last != nil && !after.IsZero() && q.last.began.After(after) {
			return q.last
		}
		return q.next
	}, func([]Want) (Result, error) {
		if !after.IsZero() {
			defer c.keep(key)
		}
		return do()
	})
}

// Join returns the result of the call that is under way, however long ago that began, or else of a new one. Unlike Get, it
// never gives a result to a caller that comes after the last of those that shared it.
func (c *Calls[Want, Result]) Join(key string, do func() (Result, error)) (Result, error) {
	return c.run(key, func(q *queue[Want, Result]) *call[Want, Result] { return cmp.Or(q.last, q.next) },
		func([]Want) (Result, error) { return do() })
}

// keep has a key's queue stay for keptFor, by counting as one more caller. One of its callers calls it.
func (c *Calls[Want, Result]) keep(key string) {
	q, _ := c.join(key, func(*queue[Want, Result]) *call[Want, Result] { return nil })
	time.AfterFunc(keptFor, func() { c.leave(key, q) })
}

// Gather returns the result of a call that began after this one, for what this caller and others want.
func (c *Calls[Want, Result]) Gather(key string, want Want, do func([]Want) (Result, error)) (Result, error) {
	return c.run(key, func(q *queue[Want, Result]) *call[Want, Result] {
		q.next.wants = append(q.next.wants, want)
		return q.next
	}, do)
}

// run joins a call, and waits for its turn. The first of the call's callers to get a turn makes it.
func (c *Calls[Want, Result]) run(key string, choose chooser[Want, Result], do func([]Want) (Result, error)) (Result, error) {
	q, shared := c.join(key, choose)
	defer c.leave(key, q)
	q.turn.Lock()
	defer q.turn.Unlock()
	if c.begin(q, shared) {
		shared.err = errCutShort // The other callers get this error if do panics.
		shared.result, shared.err = do(shared.wants)
	}
	return shared.result, shared.err
}

func (c *Calls[Want, Result]) join(key string, choose chooser[Want, Result]) (*queue[Want, Result], *call[Want, Result]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queues == nil {
		c.queues = map[string]*queue[Want, Result]{}
	}
	if c.queues[key] == nil {
		c.queues[key] = &queue[Want, Result]{next: &call[Want, Result]{}}
	}
	q := c.queues[key]
	q.callers++
	return q, choose(q)
}

// begin reports whether the call has yet to be made, and if so closes it to newcomers.
func (c *Calls[Want, Result]) begin(q *queue[Want, Result], shared *call[Want, Result]) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if shared != q.next {
		return false
	}
	shared.began = time.Now()
	q.last = shared
	q.next = &call[Want, Result]{}
	return true
}

func (c *Calls[Want, Result]) leave(key string, q *queue[Want, Result]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q.callers--
	if q.callers == 0 {
		delete(c.queues, key)
	}
}
