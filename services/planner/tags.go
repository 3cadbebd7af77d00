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

// Tags are looked over so often in their retention, and at least as often as slowestSweep.
const sweepsPerRetention, slowestSweep = 10, 10 * time.Minute

// longestAbsence is how long an old tag must be seen unused, since its workload may only be being installed anew.
const longestAbsence = time.Hour

var (
	tagsKept    = promauto.NewGauge(prometheus.GaugeOpts{Name: "sexton_tags", Help: "Tags that the state has a record of."})
	tagsExpired = promauto.NewCounter(prometheus.CounterOpts{
		Name: "sexton_tags_expired_total", Help: "Unused tags that have been removed.",
	})
)

// tagAges is what decides when tags expire. It belongs to the loop.
type tagAges struct {
	byImage map[string]tagAge
	// expiredUpTo is when the youngest tag that has expired was written.
	expiredUpTo time.Time
	// due holds the old tags that the sweep which began at swept has yet to look at.
	due   []string
	swept time.Time
}

type tagAge struct {
	revision uint64
	// used is when this planner last found the tag in use, if it has, and unused since when it has found it not to be.
	written, used, unused time.Time
}

func (a *tagAges) apply(message bus.Message) {
	switch record := message.Data.(type) {
	case *pb.Tag:
		a.byImage[record.GetImage()] = tagAge{revision: message.Sequence, written: message.Time, used: a.byImage[record.GetImage()].used}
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

// beginSweep finds the tags that have not been written since a time.
func (a *tagAges) beginSweep(cutoff time.Time) {
	a.byImage = maps.Collect(maps.All(a.byImage)) // A map does not shrink.
	a.swept, a.due = time.Now(), nil
	for image, age := range a.byImage {
		if age.written.Before(cutoff) {
			a.due = append(a.due, image)
		}
	}
}

// expireTags removes one batch of the tags that have been neither written nor used for their retention. Call it when
// there is nothing to decide. What fails is left to the next sweep.
func (l *loop) expireTags(ctx context.Context) {
	ages, retention := &l.tags, cmp.Or(l.TagRetention, l.Layout.Retention)
	cutoff := time.Now().Add(-retention)
	if len(ages.due) == 0 && time.Since(ages.swept) > min(retention/sweepsPerRetention, slowestSweep) {
		ages.beginSweep(cutoff)
		l.agenda.View.ShrinkTags()
	}
	if len(ages.due) == 0 || l.DryRun || l.behind > 0 || len(l.messages) > 0 {
		return
	}
	some := ages.due[:min(len(ages.due), bus.MaxExpiry)]
	unused, known := l.agenda.UnusedTags(some)
	if !known {
		ages.due = nil
		return
	}
	ages.due = ages.due[len(some):]
	revisions, upTo := ages.choose(some, unused, cutoff)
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

// choose notes which of some tags are in use, and returns the revisions of those that expire, and the new expiredUpTo.
func (a *tagAges) choose(some, unused []string, cutoff time.Time) (revisions map[string]uint64, upTo time.Time) {
	revisions, upTo = map[string]uint64{}, a.expiredUpTo
	isUnused := map[string]bool{}
	for _, image := range unused {
		isUnused[image] = true
	}
	for _, image := range some {
		switch age, exists := a.byImage[image]; {
		case !exists:
		case !isUnused[image]:
			age.used, age.unused = time.Now(), time.Time{}
			a.byImage[image] = age
		case age.unused.IsZero():
			age.unused = time.Now()
			a.byImage[image] = age
		case age.written.Before(cutoff) && age.used.Before(cutoff) && time.Since(age.unused) > min(time.Since(cutoff)/2, longestAbsence):
			revisions[image], upTo = age.revision, later(upTo, age.written)
		}
	}
	return revisions, upTo
}
