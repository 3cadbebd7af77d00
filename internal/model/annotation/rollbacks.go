package annotation

import (
	"strings"
	"time"
)

// Rollbacks records the builds that Sexton's last rollbacks of a workload have taken out.
type Rollbacks struct {
	// Time is up to when their pushes are covered.
	Time time.Time
	// Builds holds each as NAME:TAG@DIGEST. The digest is empty if it was not known.
	Builds []string
}

// ParseRollbacks reads the value of RolledBack. One whose time is damaged still names its builds.
func ParseRollbacks(value string) Rollbacks {
	_, builds, _ := strings.Cut(value, " ")
	return Rollbacks{Time: StampTime(value), Builds: strings.Fields(builds)}
}

// String returns the value of RolledBack, or "" if there are no builds.
func (r Rollbacks) String() string {
	if len(r.Builds) == 0 {
		return ""
	}
	return Stamp(r.Time, strings.Join(r.Builds, " "))
}
