package ledger

import (
	"cmp"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MaxNote is how many characters an operator's reason may have. It is stored with each action that it is given for.
const MaxNote = 500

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
