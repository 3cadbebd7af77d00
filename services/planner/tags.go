package planner

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// Old tags are looked for sweepsPerRetention times in their retention, and at least once in slowestSweep.
	sweepsPerRetention = 10
	slowestSweep       = 10 * time.Minute
	// An old tag must be seen unused for half its retention, or for longestUnused if that is less. Its workload may only
	// be in the middle of being installed anew.
	longestUnused = time.Hour
)

var (
	tagsKept    = promauto.NewGauge(prometheus.GaugeOpts{Name: "sexton_tags", Help: "Tags that the state has a record of."})
	tagsExpired = promauto.NewCounter(prometheus.CounterOpts{
		Name: "sexton_tags_expired_total", Help: "Unused tags that have been removed.",
	})
)

// tagAges decides when tags expire. It belongs to the loop.
type tagAges struct {
	byImage map[string]tagAge
	// expiredUpTo is when the youngest tag that has expired was written.
	expiredUpTo time.Time
	// swept is when the last sweep began, and due holds the old tags that it has yet to look at.
	swept time.Time
	due   []string
}

type tagAge struct {
	revision uint64
	written  time.Time
	// lastUsed is when this planner last found the tag in use, if it ever has.
	lastUsed time.Time
	// unusedSince is when it first found the tag unused, if it has not been used or written since.
	unusedSince time.Time
}

// hasExpired reports whether an unused tag is to be removed. The cutoff is one retention ago.
func (a tagAge) hasExpired(cutoff time.Time) bool {
	isOld := a.written.Before(cutoff) && a.lastUsed.Before(cutoff)
	return isOld && time.Since(a.unusedSince) > min(time.Since(cutoff)/2, longestUnused)
}

func (a *tagAges) apply(message bus.Message) {
	switch record := message.Data.(type) {
	case *pb.Tag:
		image := record.GetImage()
		a.byImage[image] = tagAge{revision: message.Sequence, written: message.Time, lastUsed: a.byImage[image].lastUsed}
	case *pb.Removed:
		delete(a.byImage, record.GetTagImage())
	case *pb.Cursor:
		if record.GetSource() == bus.ExpiredTags {
			a.expiredUpTo = later(a.expiredUpTo, record.GetTime().AsTime())
		}
	}
	tagsKept.Set(float64(len(a.byImage)))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// beginSweep finds the tags that have not been written since the cutoff.
func (a *tagAges) beginSweep(cutoff time.Time) {
	a.byImage = maps.Collect(maps.All(a.byImage)) // A map never shrinks, so only a copy frees the room of removed tags.
	a.swept = time.Now()
	a.due = nil
	for image, age := range a.byImage {
		if age.written.Before(cutoff) {
			a.due = append(a.due, image)
		}
	}
}

// expireTags removes one batch of the tags that have been neither written nor used for their retention. Call it when
// there is nothing to decide. What fails is left to the next sweep.
func (l *loop) expireTags(ctx context.Context) {
	ages := &l.tagAges
	retention := cmp.Or(l.TagRetention, l.Layout.Retention)
	cutoff := time.Now().Add(-retention)
	if len(ages.due) == 0 && time.Since(ages.swept) > min(retention/sweepsPerRetention, slowestSweep) {
		ages.beginSweep(cutoff)
		l.agenda.View.ShrinkTags()
	}
	viewIsBehind := l.behind > 0 || len(l.messages) > 0
	if len(ages.due) == 0 || l.DryRun || viewIsBehind {
		return
	}
	batch := ages.due[:min(len(ages.due), bus.MaxExpiry)]
	unused, known := l.agenda.UnusedTags(batch)
	if !known {
		ages.due = nil
		return
	}
	ages.due = ages.due[len(batch):]
	revisions, upTo := ages.chooseExpired(batch, unused, cutoff)
	if len(revisions) == 0 {
		return
	}
	removed, err := l.term.ExpireTags(ctx, revisions, upTo)
	if err != nil {
		ages.due = nil
		l.Log.WarnContext(ctx, "cannot remove unused tags; trying again later", "error", err)
	}
	if removed {
		ages.expiredUpTo = upTo
		tagsExpired.Add(float64(len(revisions)))
	}
}

// chooseExpired notes which tags of a batch are in use. It returns the revisions of those that expire, by image, and what
// expiredUpTo will be once they are removed.
func (a *tagAges) chooseExpired(batch, unused []string, cutoff time.Time) (revisions map[string]uint64, upTo time.Time) {
	revisions = map[string]uint64{}
	upTo = a.expiredUpTo
	isUnused := map[string]bool{}
	for _, image := range unused {
		isUnused[image] = true
	}
	for _, image := range batch {
		age, exists := a.byImage[image]
		if !exists {
			continue
		}
		switch {
		case !isUnused[image]:
			age.lastUsed = time.Now()
			age.unusedSince = time.Time{}
		case age.unusedSince.IsZero():
			age.unusedSince = time.Now()
		case age.hasExpired(cutoff):
			revisions[image] = age.revision
			upTo = later(upTo, age.written)
		}
		a.byImage[image] = age
	}
	return revisions, upTo
}
