package bus

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAfterABurstWritesKeepAPaceThatHoldsUpNoneOfTheOtherSort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expectPace(t, true, time.Second/newsWritesPerSecond)
		expectPace(t, false, time.Second/aftermathWritesPerSecond)
	})
}

func expectPace(t *testing.T, hasNews bool, interval time.Duration) {
	pace := NewPace()
	for i := range writeBurst {
		if wait := pace.Take(hasNews); wait != 0 {
			t.Fatalf("news=%t: write %d of the burst waits %s", hasNews, i+1, wait)
		}
	}
	for range 3 {
		// A write that has to wait is not counted, so asking again costs nothing.
		if first, again := pace.Take(hasNews), pace.Take(hasNews); first != interval || again != interval {
			t.Errorf("news=%t: a write waits %s, and then %s, want %s", hasNews, first, again, interval)
		}
		if wait := pace.Take(!hasNews); wait != 0 {
			t.Errorf("news=%t: a write of the other sort waits %s", hasNews, wait)
		}
		time.Sleep(interval)
		if wait := pace.Take(hasNews); wait != 0 {
			t.Errorf("news=%t: a write that has waited waits %s more", hasNews, wait)
		}
	}
}
