package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// After a look-up has taken longer than slowLookUp to fail, those in the same cluster fail at once for breakerPeriod.
	slowLookUp    = time.Second
	breakerPeriod = 5 * time.Second
)

// LookUp has a cluster's watcher read an object live. It returns nil only if that cluster's API server says that
// nothing has the name.
func (a Attempt) LookUp(ctx context.Context, cluster string, query *pb.ObjectQuery) (*pb.Object, error) {
	if err := a.worker.lookUpBreaker.allow(cluster); err != nil {
		return nil, err
	}
	began := time.Now()
	answer, err := a.worker.Bus.AskObject(ctx, cluster, query)
	if err == nil && answer.GetObject() == nil && !answer.GetGone() {
		err = errors.New(cmp.Or(answer.GetProblem(), answer.GetMistake(), "the watcher's answer is empty"))
	}
	a.worker.lookUpBreaker.record(cluster, time.Since(began), err)
	return answer.GetObject(), err
}

// lookUpBreaker is a circuit breaker for each cluster. Without it, a cluster whose look-ups hang would keep every slot
// of the worker waiting. The zero value is ready for use.
type lookUpBreaker struct {
	mu sync.Mutex
	// failures holds the last look-up of each cluster, if that failed slowly.
	failures map[string]slowFailure
}

type slowFailure struct {
	at  time.Time
	err error
}

// allow returns the cluster's last failure for breakerPeriod. After that it lets one caller try, and the period begins
// anew for the others.
func (b *lookUpBreaker) allow(cluster string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	last, hasFailed := b.failures[cluster]
	if !hasFailed {
		return nil
	}
	if time.Since(last.at) < breakerPeriod {
		return last.err
	}
	b.failures[cluster] = slowFailure{at: time.Now(), err: last.err}
	return nil
}

func (b *lookUpBreaker) record(cluster string, took time.Duration, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil || took <= slowLookUp {
		delete(b.failures, cluster)
		return
	}
	if b.failures == nil {
		b.failures = map[string]slowFailure{}
	}
	b.failures[cluster] = slowFailure{at: time.Now(), err: err}
}
