// Package ledger is the vocabulary of Sexton's explanations. Each action, skip and failure has one reason, the same
// in the ledger, the log, metrics, spans and Kubernetes Events. Users depend on these spellings.
package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Verdict is a result with its explanation.
type Verdict struct {
	Result, Reason, Message string
}

// Say builds a Verdict with a formatted message. The message may quote a server, and only valid UTF-8 can be stored.
func Say(result, reason, format string, args ...any) *Verdict {
	return &Verdict{Result: result, Reason: reason, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "?")}
}

// WithResult returns the same explanation with another result.
func (v *Verdict) WithResult(result string) *Verdict {
	return &Verdict{Result: result, Reason: v.Reason, Message: v.Message}
}

// Explained is a stored record that has a verdict: an entry or a standing.
type Explained interface {
	GetResult() string
	GetReason() string
	GetMessage() string
}

// VerdictOf returns the verdict in a record.
func VerdictOf(record Explained) *Verdict {
	return &Verdict{Result: record.GetResult(), Reason: record.GetReason(), Message: record.GetMessage()}
}

// Error lets a verdict stop a write.
func (v *Verdict) Error() string { return v.Reason + ": " + v.Message }

// Final reports whether a command with this outcome will not be attempted again.
func Final(outcome *pb.Outcome) bool {
	if outcome.GetPersists() && Dead(outcome) { // Such a command is tried again even as a dead letter.
		return false
	}
	result := outcome.GetEntry().GetResult()
	return result == Done || result == Skipped || result == Failed
}

// Dead reports whether the outcome is a dead letter that nobody has answered.
func Dead(outcome *pb.Outcome) bool {
	return outcome.GetEntry().GetResult() == Failed && outcome.GetResolution() == pb.Outcome_RESOLUTION_UNSPECIFIED
}

// AsksForApproval reports whether a worker holds its command because of a harm that an operator can accept.
func AsksForApproval(outcome *pb.Outcome) bool {
	return outcome.GetObjection() != "" && outcome.GetEntry().GetResult() == Held
}

// ID derives an id from what identifies a thing, so that a replay arrives at the same one.
func ID(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:10])
}

// FactID is the id of the event that carries a fact, and so the cause of what is decided on it.
func FactID(fact *pb.Object) string {
	fields := slices.Sorted(maps.Keys(fact.GetFields()))
	return ID(append(fields, fact.GetRef().GetUid(), fact.GetResourceVersion())...)
}
