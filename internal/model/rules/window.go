package rules

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
	"k8s.io/utils/lru"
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
	problemsBefore := len(c.problems)
	window := &Window{length: c.Duration("spec.window.duration", spec.Duration, 0)}
	schedule, err := parseCron(spec.Cron)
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
	if len(c.problems) == problemsBefore {
		window.schedule = schedule
	}
	return window
}

// parsedWindows saves loading a zone for each decision on each object of an annotated namespace.
var parsedWindows = lru.New(1024)

// ParseWindow reads a window from one line: the fields of cron, a duration, and a zone unless that is UTC.
func ParseWindow(text string) (*Window, error) {
	cached, _ := parsedWindows.Get(text)
	if window, found := cached.(*Window); found {
		return window, nil
	}
	fields, ofCron := strings.Fields(text), 5
	if strings.HasPrefix(strings.TrimSpace(text), "@") {
		ofCron = 1
	}
	if len(fields) <= ofCron || len(fields) > ofCron+2 {
		return nil, errors.New(windowForm)
	}
	var c Compiler
	window := c.window(&WindowSpec{
		Cron: strings.Join(fields[:ofCron], " "), Duration: Duration(fields[ofCron]), TimeZone: strings.Join(fields[ofCron+1:], ""),
	})
	if len(c.problems) > 0 {
		return nil, fmt.Errorf("%s; %s", strings.TrimPrefix(c.problems[0], "spec.window."), windowForm)
	}
	parsedWindows.Add(text, window)
	return window, nil
}

const windowForm = `write five fields of cron, a duration and a zone, such as "0 3 * * MON-FRI 2h Europe/Berlin"`

// parseCron refuses an interval such as "@every 1m", and a date such as 30 February.
func parseCron(text string) (cron.Schedule, error) {
	schedule, err := cron.ParseStandard("TZ=UTC " + strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	leapYear := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	if _, namesTimes := schedule.(*cron.SpecSchedule); !namesTimes || schedule.Next(leapYear).IsZero() {
		return nil, errors.New("it names no time that exists")
	}
	return schedule, nil
}

// At reports whether the window is open, and until when that holds at least. The time is zero for never.
func (w *Window) At(now time.Time) (open bool, until time.Time) {
	if w.schedule == nil {
		return false, time.Time{}
	}
	// The search begins two hours early, since after the clocks have gone back an earlier reading stands for a later moment.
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

// reading returns what the zone's clocks show at a moment, as if that were a time in UTC.
func (w *Window) reading(moment time.Time) time.Time { return moment.UTC().Add(w.offset(moment)) }

// moment returns when the clocks first show a reading. For one that they skip, that is when they jump over it.
func (w *Window) moment(reading time.Time) time.Time {
	// The zone's offset is that of the day before or that of the day after.
	byFormer := reading.Add(-w.offset(reading.Add(-24 * time.Hour)))
	byLatter := reading.Add(-w.offset(reading.Add(24 * time.Hour)))
	for _, moment := range []time.Time{byFormer, byLatter} {
		if w.reading(moment).Equal(reading) {
			return moment.In(w.zone)
		}
	}
	jump, _ := byFormer.In(w.zone).ZoneBounds()
	return jump
}
