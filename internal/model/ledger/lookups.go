package ledger

import (
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// LookUp is the action of a report on asking a registry. It changes nothing.
const LookUp = "lookUp"

// Reasons for such a report.
const (
	PollFailed      = "PollFailed"
	LookUpFailed    = "LookUpFailed"
	LookUpRecovered = "LookUpRecovered"
)

// ForFailingLookUp says what fails, what comes of that, and the way out. A push goes on without its look-up, so only a poll
// counts as failed.
func ForFailingLookUp(failing *pb.FailingLookUp) *Verdict {
	if failing.GetPoll() {
		return Say(Failed, PollFailed, "the poll of %s fails, so a new build goes unnoticed: %s", failing.GetImage(), failing.GetProblem())
	}
	return Say(Skipped, LookUpFailed, "the look-up of %s fails, so a push is taken as it was announced: %s",
		failing.GetImage(), failing.GetProblem())
}
