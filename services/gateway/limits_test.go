package gateway

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLimitersOfCallersWhoHaveGoneAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimits(10)
		for i := range 1000 {
			l.allow(fmt.Sprint("run ", i), 1)
		}
		time.Sleep(900 * time.Millisecond)
		l.allow("busy", 10)
		time.Sleep(200 * time.Millisecond)
		if l.allow("busy", 10) || len(l.rates) != 1 {
			t.Errorf("a busy caller's limit was forgotten, or there are still %d limiters", len(l.rates))
		}
	})
}
