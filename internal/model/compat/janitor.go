package compat

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const janitorTTL, janitorExpires = "janitor/ttl", "janitor/expires"

var (
	janitorLength = regexp.MustCompile(`^([0-9]+)([smhdw])$`)
	janitorUnits  = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour}
)

// JanitorTerms is what an object asks of kube-janitor.
type JanitorTerms struct {
	Findings
	// Marked is set if it has one of the annotations.
	Marked bool
	// End is the zero time for never. By names the annotation that sets it.
	End time.Time
	By  string
}

// ReadJanitor reads an object's annotations. Each of the two counts on its own, so the earlier end wins.
func ReadJanitor(created time.Time, annotations map[string]string) (j JanitorTerms) {
	j.Marked = len(Keys(Janitor, annotations)) > 0
	if ttl, set := annotations[janitorTTL]; set && !strings.EqualFold(strings.TrimSpace(ttl), "forever") {
		parts := append(janitorLength.FindStringSubmatch(strings.TrimSpace(ttl)), "", "", "")
		count, err := strconv.ParseInt(parts[1], 10, 64)
		if unit := janitorUnits[parts[2]]; err != nil || count > int64(math.MaxInt64/unit) {
			j.refuse(janitorTTL, "is %.40q; use a whole number with s, m, h, d or w, or forever", ttl)
		} else if count > 0 {
			j.End, j.By = created.Add(time.Duration(count)*unit), janitorTTL+" of "+parts[0]
		}
	}
	if text, set := annotations[janitorExpires]; set {
		if end, ok := ParseTime(text, "2006-01-02T15:04:05Z", "2006-01-02T15:04", time.DateOnly); !ok {
			j.refuse(janitorExpires, "is %.40q; use 2027-01-31T12:00:00Z, 2027-01-31T12:00 or 2027-01-31", text)
		} else if j.End.IsZero() || end.Before(j.End) {
			j.End, j.By = end, janitorExpires
		}
	}
	j.refuseOthers(Janitor, []string{janitorTTL, janitorExpires}, annotations)
	return j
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
