package coalesce

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestASharedReadIsNeverOlderThanTheQuestion(t *testing.T) {
	var (
		reads   Reads[int64]
		truth   atomic.Int64
		callers sync.WaitGroup
	)
	for range 32 {
		callers.Go(func() {
			for range 500 {
				atLeast := truth.Add(1)
				if got, _ := reads.Get("key", time.Time{}, func() (int64, error) { return truth.Load(), nil }); got < atLeast {
					t.Errorf("read %d after %d was written", got, atLeast)
				}
			}
		})
	}
	callers.Wait()
	if len(reads.queues) != 0 {
		t.Errorf("%d keys were left behind", len(reads.queues))
	}
}

func TestAReadUnderWayIsSharedOnlyIfItBeganLateEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			reads   Reads[int64]
			made    atomic.Int64
			callers sync.WaitGroup
		)
		ask := func(after time.Time, want int64) {
			callers.Go(func() {
				if got, _ := reads.Get("key", after, func() (int64, error) { return made.Add(1), nil }); got != want {
					t.Errorf("a caller got read %d, and should get read %d", got, want)
				}
			})
		}
		early := time.Now()
		time.Sleep(time.Second)
		_, _ = reads.Get("key", time.Time{}, func() (int64, error) {
			ask(early, 1)
			ask(time.Now(), 2)
			ask(time.Time{}, 2)
			for waiting := 0; waiting < 4; runtime.Gosched() {
				reads.mu.Lock()
				waiting = reads.queues["key"].callers
				reads.mu.Unlock()
			}
			return made.Add(1), nil
		})
		callers.Wait()
	})
}

func TestAGatheredReadCoversWhatEachCallerWants(t *testing.T) {
	var (
		reads   Calls[string, []string]
		callers sync.WaitGroup
	)
	for caller := range 32 {
		callers.Go(func() {
			for i := range 500 {
				want := fmt.Sprint(caller, " ", i)
				got, _ := reads.Gather("key", want, func(wants []string) ([]string, error) { return wants, nil })
				if !slices.Contains(got, want) {
					t.Errorf("%q is not in %q", want, got)
				}
			}
		})
	}
	callers.Wait()
}

func TestAResultIsKeptAMomentForCallersThatAskedBeforeItsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads Reads[int]
		made := 0
		expect := func(who string, after time.Time, want int) {
			t.Helper()
			if got, _ := reads.Get("key", after, func() (int, error) { made++; return made, nil }); got != want {
				t.Errorf("%s got read %d, and should get read %d", who, got, want)
			}
		}
		batch := time.Now()
		time.Sleep(time.Millisecond)
		expect("the first of a batch", batch, 1)
		time.Sleep(keptFor / 2)
		expect("a late one of that batch", batch, 1)
		expect("one of the next batch", time.Now(), 2)
		expect("one that asks for now", time.Time{}, 3)

		time.Sleep(keptFor)
		synctest.Wait()
		if len(reads.queues) != 0 {
			t.Errorf("%d keys were left behind", len(reads.queues))
		}
		expect("one that is too late", batch, 4)
	})
}
