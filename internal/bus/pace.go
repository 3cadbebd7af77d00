package bus

import (
	"time"

	"golang.org/x/time/rate"
)

// A write costs much, and a further record in it little. So after a burst, a writer makes only so many in a second.
const (
	writeBurst               = 30
	newsWritesPerSecond      = 10
	aftermathWritesPerSecond = 4
)

// Pace gathers a flood of records into few writes. A flood of deletes comes back as removals and outcomes. Those have a
// pace of their own, so that news of anything else does not wait behind them.
type Pace struct {
	news, aftermath *rate.Limiter
}

// NewPace returns a pace that allows the first few writes at once.
func NewPace() *Pace {
	return &Pace{news: rate.NewLimiter(newsWritesPerSecond, writeBurst), aftermath: rate.NewLimiter(aftermathWritesPerSecond, writeBurst)}
}

// Take counts a write and returns 0 if it can be made now. Otherwise it returns how long the write has to wait.
func (p *Pace) Take(hasNews bool) time.Duration {
	limiter := p.aftermath
	if hasNews {
		limiter = p.news
	}
	now := time.Now()
	if limiter.AllowN(now, 1) {
		return 0
	}
	return max(time.Millisecond, time.Duration((1-limiter.TokensAt(now))/float64(limiter.Limit())*float64(time.Second)))
}
