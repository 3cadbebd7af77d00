package agenda

import (
	"container/heap"
	"time"

	"github.com/sexton-dev/sexton/internal/planning/view"
)

// timers holds at most one time per case. The zero value is ready for use.
type timers struct {
	byKey map[view.Key]*timer
	queue timerQueue
}

type timer struct {
	key   view.Key
	at    time.Time
	index int
}

// set replaces a case's time. The zero time clears it.
func (t *timers) set(key view.Key, at time.Time) {
	if old := t.byKey[key]; old != nil {
		heap.Remove(&t.queue, old.index)
		delete(t.byKey, key)
	}
	if at.IsZero() {
		return
	}
	if t.byKey == nil {
		t.byKey = map[view.Key]*timer{}
	}
	t.byKey[key] = &timer{key: key, at: at}
	heap.Push(&t.queue, t.byKey[key])
}

func (t *timers) next() time.Time {
	if len(t.queue) == 0 {
		return time.Time{}
	}
	return t.queue[0].at
}

// due clears and returns the cases whose time has come.
func (t *timers) due(now time.Time) (keys []view.Key) {
	for len(t.queue) > 0 && !t.queue[0].at.After(now) {
		keys = append(keys, t.queue[0].key)
		t.set(t.queue[0].key, time.Time{})
	}
	return keys
}

// timerQueue implements heap.Interface.
type timerQueue []*timer

func (q *timerQueue) Len() int           { return len(*q) }
func (q *timerQueue) Less(i, j int) bool { return (*q)[i].at.Before((*q)[j].at) }

func (q *timerQueue) Swap(i, j int) {
	timers := *q
	timers[i], timers[j] = timers[j], timers[i]
	timers[i].index, timers[j].index = i, j
}

func (q *timerQueue) Push(item any) {
	added := item.(*timer)
	added.index = len(*q)
	*q = append(*q, added)
}

func (q *timerQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
