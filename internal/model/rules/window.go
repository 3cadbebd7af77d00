package rules

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/robfig/cron/v3"
)

// WindowSpec says when a rule may act.
type WindowSpec struct {
	// When it opens, as five fields of cron such as "0 3 * * *", or as @daily and the like.
	// +kubebuilder:validation:Pattern=`^\s*(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[^\s=]+(\s+\S+){4})\s*$`
	// +kubebuilder:validation:MaxLength=256
	Cron string `json:"cron"`
	// How long it stays open.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero"
	Duration Duration `json:"duration"`
	// The zone whose clocks it goes by, such as Europe/Berlin.
	// +kubebuilder:default=UTC
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// Window is a compiled WindowSpec. One that could not be compiled never opens.
type Window struct {
	// schedule counts in the zone's clock readings, which are given to it as if they were UTC.
	schedule cron.Schedule
	zone     *time.Location
	length   time.Duration
}

func (c *Compiler) window(spec *WindowSpec) *Window {
	if spec == nil {
		return nil
	}
	window, before := &Window{length: c.Duration("spec.window.duration", spec.Duration, 0)}, len(c.problems)
	schedule, err := cron.ParseStandard("TZ=UTC " + strings.TrimSpace(spec.Cron))
	if _, fixed := schedule.(*cron.SpecSchedule); err == nil && (!fixed || schedule.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero()) {
		err = errors.New("it names no time that exists")
	}
	if err != nil {
		c.Fail("spec.window.cron", err)
	}
	// "Local" would be another zone for each service.
	if window.zone, err = time.LoadLocation(spec.TimeZone); err != nil || spec.TimeZone == "Local" {
		c.Fail("spec.window.timeZone", fmt.Errorf("%q is not a zone such as Europe/Berlin", spec.TimeZone))
	}
	if window.length <= 0 {
		c.Fail("spec.window.duration", errors.New("must be longer than zero"))
	}
	if len(c.problems) == before {
		window.schedule = schedule
	}
	return window
}

// At reports whether the window is open, and until when that holds at least. The time is zero for never.
func (w *Window) At(now time.Time) (open bool, until time.Time) {
	if w.schedule == nil {
		return false, time.Time{}
	}
	// An earlier reading can stand for a later moment, by as much as the clocks change.
	reading := w.reading(now.Add(-w.length)).Add(-2 * time.Hour)
	for reading = w.schedule.Next(reading); !reading.IsZero(); reading = w.schedule.Next(reading) {
		switch opens := w.moment(reading); {
		case opens.After(now):
			return false, opens
		case opens.Add(w.length).After(now):
			return true, opens.Add(w.length)
		}
	}
	return false, time.Time{}
}

func (w *Window) offset(at time.Time) time.Duration {
	_, seconds := at.In(w.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (w *Window) reading(moment time.Time) time.Time { return moment.UTC().Add(w.offset(moment)) }

// moment returns when the clocks first show a reading. For one that they skip, that is when they jump over it.
func (w *Window) moment(reading time.Time) time.Time {
	byFormer, byLatter := reading.Add(-w.offset(reading.Add(-24*time.Hour))), reading.Add(-w.offset(reading.Add(24*time.Hour)))
	for _, moment := range []time.Time{byFormer, byLatter} {
		if w.reading(moment).Equal(reading) {
			return moment.In(w.zone)
		}
	}
	jump, _ := byFormer.In(w.zone).ZoneBounds()
	return jump
}
