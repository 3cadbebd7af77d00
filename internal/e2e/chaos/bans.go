package chaos

import (
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// These are what the judge calls a write that a ban covers.
const (
	wasNotApproved = "written without approval"
	wasRejected    = "written though rejected"
	wasDropped     = "written though dropped"
	passedBudget   = "disruption budget passed"
)

// ban is a time in which an operator or a disruption budget forbids writing to an object. It needs no allowance for
// attempts in flight, since it begins before the write is called for.
type ban struct {
	// violation is what the judge calls a write in that time.
	violation string
	// until is zero while the ban lasts.
	from, until time.Time
}

func newBan(violation string) *ban { return &ban{violation: violation, from: time.Now()} }

// lift must be called before whatever ends the ban is first sent.
func (b *ban) lift() { setOnce(&b.until) }

func (b *ban) covers(write sandbox.Write) bool {
	return write.Time.After(b.from) && (b.until.IsZero() || write.Finished.Before(b.until))
}

// examineBans finds a write that one of the bans covers. They may be nil.
func examineBans(write sandbox.Write, bans ...*ban) error {
	for _, b := range bans {
		if b != nil && b.covers(write) {
			return harmf("%s: a %s of %s %s at %s", b.violation, write.Verb, write.Resource, write.Name, write.Time.Format(clock))
		}
	}
	return nil
}

// release lifts the ban on a subject, which must then be deleted.
func (s *subject) release() {
	s.ban.lift()
	s.actions = []string{"delete"}
	s.gone = true
	s.controller = ""
}
