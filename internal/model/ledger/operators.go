package ledger

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MaxNote is how many characters an operator's reason may have. It is stored with each action that it is given for.
const MaxNote = 500

// Note returns an operator's reason as it is stored, on one line. It fails if that is longer than MaxNote.
func Note(reason string) (string, error) {
	note := strings.Join(strings.Fields(reason), " ")
	if length := utf8.RuneCountInString(note); length > MaxNote {
		return "", fmt.Errorf("the reason has %d characters, and may have %d", length, MaxNote)
	}
	return note, nil
}

// Who names an actor in a message. An API without tokens knows no names.
func Who(actor string) string { return cmp.Or(actor, "an operator") }

// Because returns an operator's note as the end of a clause, or "" if there is none.
func Because(note string) string {
	if note == "" {
		return ""
	}
	return " (" + note + ")"
}

// ByOperator reports whether an entry tells of an operator's action, and not of one of Sexton's.
func ByOperator(entry *pb.Entry) bool {
	switch entry.GetAction() {
	case Approve, Reject, Pause, Resume, Retry, Drop, Forget, Backup, Notify, Unpin, RemoveFinalizer:
		return true
	default:
		return false
	}
}

// AskedByOperator reports whether an entry tells of what an operator did or asked for, such as a `sexton reap`.
func AskedByOperator(entry *pb.Entry) bool {
	return ByOperator(entry) || entry.GetReason() == Requested
}
