package live

import (
	"sync"
	"sync/atomic"
	"testing"
)

func TestASharedReadIsNeverOlderThanTheQuestion(t *testing.T) {
	var (
		reads   shared[int64]
		truth   atomic.Int64
		callers sync.WaitGroup
	)
	for range 32 {
		callers.Go(func() {
			for range 500 {
				atLeast := truth.Add(1)
				if got, _ := reads.get("key", func() (int64, error) { return truth.Load(), nil }); got < atLeast {
					t.Errorf("read %d after %d was written", got, atLeast)
				}
			}
		})
	}
	if callers.Wait(); len(reads.reads) != 0 {
		t.Errorf("%d keys were left behind", len(reads.reads))
	}
}
