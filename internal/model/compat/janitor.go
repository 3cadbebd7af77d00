package compat

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	janitorTTL     = "janitor/ttl"
	janitorExpires = "janitor/expires"
)

var (
	janitorLength = regexp.MustCompile(`^([0-9]+)([smhdw])$`)
	janitorUnits  = map[string]time.Duration{
		"s": time.Second,
		"m": time.Minute,
		"h": time.Hour,
		"d": 24 * time.Hour,
		"w": 7 * 24 * time.Hour,
	}
)

// JanitorTerms is what an object asks of kube-janitor.
type JanitorTerms struct {
	Unhonoured
	// Marked is set if it has one of the annotations.
	Marked bool
	// End is the zero time for never. By names the annotation that sets it.
	End time.Time
	By  string
}

// ReadJanitor reads an object's annotations. Each of the two counts on its own, so the earlier end wins.
func ReadJanitor(created time.Time, annotations map[string]string) JanitorTerms {
	terms := JanitorTerms{Marked: len(Keys(Janitor, annotations)) > 0}
	if ttl, set := annotations[janitorTTL]; set {
		terms.readTTL(created, ttl)
	}
	if text, set := annotations[janitorExpires]; set {
		terms.readExpires(text)
	}
	terms.refuseOthers(Janitor, []string{janitorTTL, janitorExpires}, annotations)
	return terms
}

// readTTL sets no end for forever, nor for a length of zero.
func (j *JanitorTerms) readTTL(created time.Time, text string) {
	trimmed := strings.TrimSpace(text)
	if strings.EqualFold(trimmed, "forever") {
		return
	}
	length, valid := parseJanitorLength(trimmed)
	if !valid {
		j.refuse(janitorTTL, "is %.40q; use a whole number with s, m, h, d or w, or forever", text)
	} else if length > 0 {
		j.End = created.Add(length)
		j.By = janitorTTL + " of " + trimmed
	}
}

func parseJanitorLength(text string) (length time.Duration, valid bool) {
	parts := janitorLength.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	unit := janitorUnits[parts[2]]
	count, err := strconv.ParseInt(parts[1], 10, 64)
	if err != nil || count > int64(math.MaxInt64/unit) {
		return 0, false
	}
	return time.Duration(count) * unit, true
}

func (j *JanitorTerms) readExpires(text string) {
	end, valid := ParseTime(text, "2006-01-02T15:04:05Z", "2006-01-02T15:04", time.DateOnly)
	if !valid {
		j.refuse(janitorExpires, "is %.40q; use 2027-01-31T12:00:00Z, 2027-01-31T12:00 or 2027-01-31", text)
	} else if j.End.IsZero() || end.Before(j.End) {
		j.End = end
		j.By = janitorExpires
	}
}

// ParseTime reads a time in one of some layouts. It refuses one from before 2000, which is what a template makes of a missing value.
func ParseTime(text string, layouts ...string) (_ time.Time, ok bool) {
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return parsed, parsed.Year() >= 2000
		}
	}
	return time.Time{}, false
}
