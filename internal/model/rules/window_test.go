package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAWindowGoesByItsZonesClocks(t *testing.T) {
	for _, c := range []struct{ cron, length, zone, now, want string }{
		{"0 3 * * *", "2h", "Europe/Berlin", "2027-01-10T01:59:59Z", "closed until 2027-01-10T02:00:00Z"},
		{"0 3 * * *", "2h", "Europe/Berlin", "2027-01-10T02:00:00Z", "open until 2027-01-10T04:00:00Z"},
		{"0 3 * * *", "2h", "Europe/Berlin", "2027-01-10T04:00:00Z", "closed until 2027-01-11T02:00:00Z"},
		{"0 3 * * *", "2h", "Europe/Berlin", "2027-07-10T00:00:00Z", "closed until 2027-07-10T01:00:00Z"},
		// The clocks skip 02:30 on 28 March, and show it twice on 31 October.
		{"30 2 * * *", "10m", "Europe/Berlin", "2027-03-27T12:00:00Z", "closed until 2027-03-28T01:00:00Z"},
		{"30 2 * * *", "10m", "Europe/Berlin", "2027-03-28T01:05:00Z", "open until 2027-03-28T01:10:00Z"},
		{"30 2 * * *", "10m", "Europe/Berlin", "2027-10-31T00:35:00Z", "open until 2027-10-31T00:40:00Z"},
		{"30 2 * * *", "10m", "Europe/Berlin", "2027-10-31T01:35:00Z", "closed until 2027-11-01T01:30:00Z"},
		{"0 1 * * *", "2h", "Europe/Berlin", "2027-10-31T00:30:00Z", "open until 2027-10-31T01:00:00Z"},
		{"@daily", "1h", "America/Santiago", "2027-09-04T12:00:00Z", "closed until 2027-09-05T04:00:00Z"},
		{"0 22 * * FRI", "2d", "UTC", "2027-01-10T12:00:00Z", "open until 2027-01-10T22:00:00Z"},
		{"0 0 29 2 *", "1h", "UTC", "2027-01-10T12:00:00Z", "closed until 2028-02-29T00:00:00Z"},
	} {
		now, _ := time.Parse(time.RFC3339, c.now)
		spec := fmt.Sprintf(`{"window": {"cron": %q, "duration": %q, "timeZone": %q}}`, c.cron, c.length, c.zone)
		open, until := compile(spec).Window.At(now)
		if got := map[bool]string{true: "open", false: "closed"}[open] + " until " + until.UTC().Format(time.RFC3339); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestAWindowThatCannotBeReadNamesItsFieldAndStaysClosed(t *testing.T) {
	for window, field := range map[string]string{
		`"cron": "0 25 * * *", "duration": "1h"`: "cron", `"cron": "0 0 30 2 *", "duration": "1h"`: "cron",
		`"cron": "@every 1m", "duration": "1h"`: "cron",
		`"cron": "* * * * *", "duration": "0s"`: "duration", `"cron": "* * * * *", "duration": "1h", "timeZone": "Berlin"`: "timeZone",
		`"cron": "* * * * *", "duration": "1h", "timeZone": "Local"`: "timeZone",
	} {
		rule := compile(`{"window": {` + window + `}}`)
		if open, _ := rule.Window.At(time.Now()); open || !strings.Contains(rule.Problem, "spec.window."+field) {
			t.Errorf("%s: open=%t, problem %q", window, open, rule.Problem)
		}
	}
}
