package live

import (
	"sync"
	"time"
)

// shared lets concurrent callers share reads without ever serving a stale one: each gets the result of a read that
// began after it asked. The zero value is ready for use.
type shared[T any] struct {
	mu    sync.Mutex
	reads map[string]*sharedRead[T]
}

type sharedRead[T any] struct {
	callers int // guarded by shared.mu

	turn  sync.Mutex
	began time.Time
	value T
	err   error
}

func (s *shared[T]) get(key string, read func() (T, error)) (T, error) {
	asked := time.Now()
	r := s.join(key)
	defer s.leave(key, r)
	r.turn.Lock()
	defer r.turn.Unlock()
	if !r.began.After(asked) {
		began := time.Now()
		r.value, r.err = read()
		r.began = began
	}
	return r.value, r.err
}

func (s *shared[T]) join(key string) *sharedRead[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reads == nil {
		s.reads = map[string]*sharedRead[T]{}
	}
	if s.reads[key] == nil {
		s.reads[key] = &sharedRead[T]{}
	}
	s.reads[key].callers++
	return s.reads[key]
}

func (s *shared[T]) leave(key string, r *sharedRead[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.callers--; r.callers == 0 {
		delete(s.reads, key)
	}
}
