package kube

import (
	"testing"
	"time"
)

func TestClocksDifferOnlyAsFarAsAResponseProves(t *testing.T) {
	sent := time.Date(2026, 1, 1, 12, 0, 0, 900e6, time.UTC)
	for name, c := range map[string]struct {
		took time.Duration
		date time.Time
		skew time.Duration
	}{
		"a date cut to the second": {50 * time.Millisecond, sent.Truncate(time.Second), 0},
		"a slow response":          {time.Minute, sent.Truncate(time.Second), 0},
		"a server that is behind":  {0, sent.Add(-48 * time.Hour), 48*time.Hour - time.Second},
		"a server that is ahead":   {0, sent.Add(time.Hour), -time.Hour},
	} {
		reading := readClock(sent, sent.Add(c.took), c.date)
		if skew := reading.own.Sub(reading.cluster); skew != c.skew {
			t.Errorf("%s: the skew is %s, want %s", name, skew, c.skew)
		}
	}
}
